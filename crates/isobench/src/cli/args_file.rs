//! resctl-bench's argument file: options and jobs as JSON, with comment lines.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use isobench_host::MemProfile;
use isobench_model::iocost::QosOverride;
use isobench_model::parse::{self, UsageError};
use isobench_model::profile::MemoryProfile;
use isobench_model::spec::{JobSpec, PropGroup};
use isobench_resctl::grammar;
use isobench_store as store;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::legacy_flags::CpuLoad;
use super::{Cli, Command};
use crate::cli::{JobArgs, legacy_flags};

pub struct ArgsFile {
    path: PathBuf,
    comments: Vec<String>,
    /// The values as they are on disk.
    stored: Map<String, Value>,
    values: Map<String, Value>,
}

/// resctl-bench writes every key, so a key with its default value counts as not given.
fn defaults() -> Map<String, Value> {
    let defaults = [
        ("dir", json!("/var/lib/resctl-demo")),
        ("dev", Value::Null),
        ("linux_tar", Value::Null),
        ("rep_retention", json!(604_800)),
        ("systemd_timeout", json!(120.0)),
        ("hashd_size", Value::Null),
        ("hashd_fake_cpu_load", Value::Null),
        ("mem_profile", json!(MemoryProfile::STANDARD_GIB)),
        ("mem_avail", json!(0)),
        ("mem_margin", json!(MemoryProfile::STANDARD_MARGIN)),
        ("mode", json!("Run")),
        ("iocost_qos_ovr", json!(QosOverride::default())),
        ("swappiness_ovr", Value::Null),
        ("job_specs", json!([])),
    ];
    defaults.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

impl ArgsFile {
    /// A file that does not exist yet holds the defaults.
    pub fn open(path: &Path) -> Result<Self> {
        if path.exists() {
            return Self::read(path);
        }
        Ok(Self { path: path.to_owned(), comments: Vec::new(), stored: Map::new(), values: defaults() })
    }

    pub fn jobs_of(path: &Path) -> Result<Vec<JobSpec>> {
        let specs = Self::read(path)?.jobs().with_context(|| path.display().to_string())?;
        ensure!(
            !specs.is_empty(),
            "{} has no job_specs; `isobench -a {} run JOB...` writes them",
            path.display(),
            isobench_report::quoted(&path.to_string_lossy())
        );
        Ok(specs)
    }

    fn read(path: &Path) -> Result<Self> {
        let text = store::read_text(path)?;
        let is_comment = |line: &&str| ["//", "#"].iter().any(|mark| line.trim_start().starts_with(mark));
        // Comments are blanked rather than removed, so that an error's line number holds.
        let bare: Vec<&str> = text.lines().map(|line| if is_comment(&line) { "" } else { line }).collect();
        let stored: Map<String, Value> = serde_json::from_str(&bare.join("\n")).map_err(|error| {
            let (path, cause) = (path.display(), store::brief(&error));
            anyhow!("{path} is not an argument file ({cause}); `isobench doc args` describes one")
        })?;
        let defaults = defaults();
        ensure!(
            stored.is_empty() || stored.keys().any(|key| defaults.contains_key(key)),
            "{} has none of an argument file's keys; `isobench doc args` lists them",
            path.display()
        );
        for key in stored.keys().filter(|key| !defaults.contains_key(*key)) {
            let nearest = parse::nearest(key, defaults.keys().map(String::as_str));
            let advice = nearest.map_or("`isobench doc args` lists the keys".to_owned(), |it| {
                format!("did you mean {it:?}?")
            });
            isobench_tui::notice(&format!("{key:?} in {} has no effect: {advice}", path.display()));
        }
        let comments = text.lines().filter(is_comment).map(str::to_owned).collect();
        Ok(Self { path: path.to_owned(), comments, values: stored.clone(), stored })
    }

    /// Stores what the command line gives, and fills in from the file what the command line lacks.
    pub fn exchange(&mut self, cli: &mut Cli) -> Result<()> {
        self.take_from(cli);
        self.give_to(cli).with_context(|| self.path.display().to_string())
    }

    /// Writes the file only if a value has changed.
    pub fn save(&self) -> Result<()> {
        if self.values != self.stored {
            store::replace(&self.path, |out| {
                self.comments.iter().try_for_each(|comment| writeln!(out, "{comment}"))?;
                writeln!(out, "{:#}", Value::Object(self.values.clone()))
            })?;
        }
        Ok(())
    }

    fn take_from(&mut self, cli: &mut Cli) {
        let jobs = cli
            .command
            .as_mut()
            .and_then(Command::jobs_mut)
            .filter(|jobs| !jobs.is_empty())
            .map(|jobs| json!(jobs));
        let flags = &cli.legacy;
        let profile = |profile| match profile {
            MemProfile::Off => Value::Null,
            MemProfile::Gib(gib) => json!(gib),
        };
        let given = [
            ("dir", flags.dir.as_ref().map(|dir| json!(dir.to_string_lossy()))),
            ("dev", flags.dev.as_ref().map(|dev| json!(dev))),
            ("linux_tar", flags.linux.as_ref().map(|tarball| json!(tarball))),
            ("rep_retention", flags.rep_retention.map(|time| json!(time.0 as u64))),
            ("systemd_timeout", flags.systemd_timeout.map(|time| json!(time))),
            ("hashd_size", flags.hashd_size.map(|size| json!(size))),
            ("hashd_fake_cpu_load", flags.hashd_cpu_load.map(|_| json!(flags.overrides().fake_cpu_load))),
            ("mem_profile", flags.mem_profile.map(profile)),
            ("mem_avail", flags.mem_avail.map(|size| json!(size))),
            ("mem_margin", flags.mem_margin.map(|margin| json!(margin))),
            ("mode", cli.command.as_ref().and_then(mode_of).map(|mode| json!(mode))),
            ("iocost_qos_ovr", flags.iocost_qos.as_ref().map(|qos| json!(qos.changes))),
            ("swappiness_ovr", flags.swappiness.map(|swappiness| json!(swappiness))),
            ("job_specs", jobs),
        ];
        self.values.extend(given.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    }

    fn give_to(&self, cli: &mut Cli) -> Result<()> {
        let text = |text: &str| Ok::<_, String>(text.to_owned());
        let flags = &mut cli.legacy;
        self.fill("dir", &mut flags.dir, |dir| text(dir).map(PathBuf::from))?;
        self.fill("dev", &mut flags.dev, text)?;
        self.fill("linux_tar", &mut flags.linux, text)?;
        self.fill("rep_retention", &mut flags.rep_retention, parse::duration)?;
        self.fill("systemd_timeout", &mut flags.systemd_timeout, parse::duration)?;
        self.fill("hashd_size", &mut flags.hashd_size, legacy_flags::footprint)?;
        self.fill("hashd_fake_cpu_load", &mut flags.hashd_cpu_load, |fake| {
            parse::boolean(fake).map(|fake| if fake { CpuLoad::Fake } else { CpuLoad::Real })
        })?;
        self.fill("mem_profile", &mut flags.mem_profile, legacy_flags::mem_profile)?;
        self.fill("mem_avail", &mut flags.mem_avail, parse::size)?;
        self.fill("mem_margin", &mut flags.mem_margin, legacy_flags::margin)?;
        self.fill("iocost_qos_ovr", &mut flags.iocost_qos, legacy_flags::qos_changes)?;
        self.fill("swappiness_ovr", &mut flags.swappiness, legacy_flags::swappiness)?;
        if cli.command.is_none() {
            let mode = self.values.get("mode").and_then(Value::as_str).unwrap_or("Run");
            let unknown = || {
                UsageError(format!(
                    "mode {mode:?} is not Run, Study, Solve, Format or Summary; name a command"
                ))
            };
            cli.command = Some(command_of(mode).ok_or_else(unknown)?);
        }
        if let Some(jobs) = cli.command.as_mut().and_then(Command::jobs_mut) {
            *jobs = self.jobs()?;
        }
        Ok(())
    }

    /// Sets a flag that was not given, by the flag's own parser.
    fn fill<T, E: Display>(
        &self,
        key: &str,
        flag: &mut Option<T>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<()> {
        let value = self.values.get(key).filter(|value| flag.is_none() && defaults().get(key) != Some(value));
        let text = match value {
            Some(Value::Null) if key == "mem_profile" => "off".to_owned(),
            None | Some(Value::Null) => return Ok(()),
            Some(Value::String(text)) => text.clone(),
            Some(Value::Object(fields)) => {
                let given =
                    fields.iter().filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
                given.map(|(key, value)| format!("{key}={value},")).collect()
            }
            Some(other) => other.to_string(),
        };
        *flag = Some(parse(&text).map_err(|problem| anyhow!("{key}: {problem}"))?);
        Ok(())
    }

    fn jobs(&self) -> Result<Vec<JobSpec>> {
        let Some(specs) = self.values.get("job_specs") else { return Ok(Vec::new()) };
        // The grammar's complaint about a kind names the nearest one.
        for kind in specs.as_array().into_iter().flatten().filter_map(|spec| spec.get("kind")?.as_str()) {
            grammar::job_spec(kind)?;
        }
        let mut specs = Vec::<JobSpec>::deserialize(specs)
            .map_err(|error| anyhow!("job_specs: {}", store::brief(&error)))?;
        specs
            .iter_mut()
            .filter(|spec| spec.props.is_empty())
            .for_each(|spec| spec.props.push(PropGroup::new()));
        Ok(specs)
    }
}

fn mode_of(command: &Command) -> Option<&'static str> {
    Some(match command {
        Command::Run(_) => "Run",
        Command::Study { .. } => "Study",
        Command::Solve(_) => "Solve",
        Command::Format { .. } => "Format",
        Command::Summary { .. } => "Summary",
        _ => return None,
    })
}

fn command_of(mode: &str) -> Option<Command> {
    let jobs = JobArgs::default;
    let commands = [
        Command::Run(jobs()),
        Command::Study { reports: None, jobs: jobs() },
        Command::Solve(jobs()),
        Command::Format { rstat: 0, jobs: jobs() },
        Command::Summary { answer: false, jobs: jobs() },
    ];
    commands
        .into_iter()
        .find(|command| mode_of(command).is_some_and(|name| name.eq_ignore_ascii_case(mode.trim())))
}
