//! The TOML file of a user's own service and neighbour.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use isobench_model::control_comparison::{Gauge, OwnPair, Party};
use isobench_model::parse::{self, BadValue};
use isobench_model::units::{Bytes, Seconds};
pub use isobench_workloads::command::ANY_TIME;
use isobench_workloads::command::LinePattern;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

const USUAL_TIMEOUT: Seconds = Seconds(600.0);
/// The timeout is capped, since a rig that takes much longer to answer counts as hung.
const LONGEST_TIMEOUT: Seconds = Seconds(1500.0);
const LEAST_MEMORY: Bytes = Bytes::mib(4);
/// A command goes to its shell in one argument, which the kernel ends at 128 KiB.
const LARGEST_FILE: Bytes = Bytes::kib(48);

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PairFile {
    pub user: Option<String>,
    pub folder: Option<PathBuf>,
    #[serde(default, deserialize_with = "latency")]
    pub p99: Option<Seconds>,
    #[serde(default, deserialize_with = "timeout")]
    pub timeout: Option<Seconds>,
    #[serde(default)]
    pub environment: BTreeMap<String, Scalar>,
    pub service: PartyFile,
    #[serde(default)]
    pub latency: Latency,
    #[serde(alias = "neighbor")]
    pub neighbour: PartyFile,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PartyFile {
    #[serde(alias = "set-up", alias = "set_up")]
    pub setup: Option<String>,
    pub command: String,
    pub ready: Option<String>,
    pub load: Option<String>,
    #[serde(default, deserialize_with = "memory")]
    pub memory: Option<Bytes>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Latency {
    pub probe: Option<String>,
    pub http: Option<String>,
    pub body: Option<String>,
    #[serde(default, deserialize_with = "lines")]
    pub lines: Option<String>,
    #[serde(default, deserialize_with = "rate")]
    pub rate: Option<u32>,
}

/// A value that people write with or without quotes.
#[derive(Debug, Deserialize, derive_more::Display)]
#[serde(untagged, expecting = "expected text or a number")]
pub enum Scalar {
    Text(String),
    Whole(i64),
    Number(f64),
    Truth(bool),
}

fn parsed<'de, T, D: Deserializer<'de>>(
    source: D,
    read: impl Fn(&str) -> Result<T, BadValue>,
) -> Result<Option<T>, D::Error> {
    read(&Scalar::deserialize(source)?.to_string()).map(Some).map_err(D::Error::custom)
}

fn latency<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Seconds>, D::Error> {
    parsed(source, parse::latency)
}

fn rate<'de, D: Deserializer<'de>>(source: D) -> Result<Option<u32>, D::Error> {
    parsed(source, parse::count_within(1, 100_000))
}

fn timeout<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Seconds>, D::Error> {
    parsed(source, |text| {
        let time = parse::time(text).ok().filter(|time| (1.0..=LONGEST_TIMEOUT.0).contains(&time.0));
        time.ok_or_else(|| BadValue::new(text, "a time from 1s to 25m"))
    })
}

fn memory<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Bytes>, D::Error> {
    parsed(source, |text| {
        let size = parse::size(text).ok().filter(|size| *size >= LEAST_MEMORY);
        size.ok_or_else(|| BadValue::new(text, "a size of 4M or more, such as 512M or 2G"))
    })
}

fn lines<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    Ok(match Scalar::deserialize(source)? {
        Scalar::Truth(is_wanted) => is_wanted.then(|| ANY_TIME.to_owned()),
        pattern => Some(pattern.to_string()),
    })
}

pub fn read(path: &Path) -> Result<PairFile> {
    let shown = path.display();
    ensure!(!isobench_store::holds_data(path), "{shown} holds a result, and not a scenario; name it with -r");
    let text = isobench_store::read_text(path)?;
    ensure!(
        text.len() as u64 <= LARGEST_FILE.0,
        "{shown} is over {LARGEST_FILE}; put long commands in scripts of their own"
    );
    // A shell would take a carriage return in a command for a part of its last word.
    toml::from_str(&text.replace("\r\n", "\n")).map_err(|cause| {
        anyhow!("{shown}: {}\n`isobench doc try` describes this file", cause.to_string().trim_end())
    })
}

impl PairFile {
    /// `base` is what `folder` is relative to.
    pub fn into_pair(self, base: &Path) -> Result<OwnPair, String> {
        let Self { user, folder, timeout, environment, service, latency, neighbour, .. } = self;
        if neighbour.ready.is_some() || neighbour.load.is_some() {
            return Err("ready and load are for the service; move them under [service]".to_owned());
        }
        let scripts = [&service.ready, &service.load, &latency.probe].into_iter().flatten();
        if scripts.chain([&service.command, &neighbour.command]).any(|script| script.trim().is_empty()) {
            return Err("a command is empty; fill it in".to_owned());
        }
        if let Some(name) = environment.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return Err(format!("{name:?} cannot name an environment variable"));
        }
        let whole = |folder: PathBuf| {
            let found = fs::canonicalize(base.join(&folder))
                .ok()
                .filter(|found| found.is_dir() && found.to_str().is_some());
            found.ok_or_else(|| {
                format!(
                    "{} is no folder, or its name is not UTF-8; create it, or name another",
                    base.join(folder).display()
                )
            })
        };
        let party = |PartyFile { setup, command, memory, .. }| Party { setup, command, memory };
        Ok(OwnPair {
            user,
            folder: folder.map(whole).transpose()?,
            environment: environment.into_iter().map(|(name, value)| (name, value.to_string())).collect(),
            timeout: timeout.unwrap_or(USUAL_TIMEOUT),
            ready: service.ready.clone(),
            load: service.load.clone(),
            service: party(service),
            gauge: latency.into_gauge()?,
            neighbour: party(neighbour),
        })
    }
}

impl Latency {
    pub fn into_gauge(self) -> Result<Gauge, String> {
        match (self.probe, self.http, self.lines) {
            (None, Some(address), None) => match address.trim().split_once("://") {
                Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") && !rest.is_empty() => {
                    Ok(Gauge::Http { address: format!("http://{rest}"), body: self.body })
                }
                None if !address.trim().is_empty() => {
                    Ok(Gauge::Http { address: format!("http://{}", address.trim()), body: self.body })
                }
                _ => Err(format!(
                    "{address:?} is not an http:// address; for any other kind, use a probe command such as curl"
                )),
            },
            _ if self.body.is_some() => {
                Err("body is for an http address; add one, or leave body out".to_owned())
            }
            (Some(script), None, None) => Ok(Gauge::Probe(script)),
            (None, None, Some(pattern)) => LinePattern::new(&pattern).map(|_| Gauge::Lines(pattern)),
            (None, None, None) => Ok(Gauge::Pressure),
            _ => Err("the latency has one source; keep only one of probe, http and lines".to_owned()),
        }
    }
}
