//! `why`, on the machine as it runs or from the history of its stalls.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, anyhow};
use clap::Args;
use isobench_deploy::{Machine, Target};
use isobench_diagnosis::history::{self, Episode};
use isobench_diagnosis::{Diagnosis, Party};
use isobench_linux::{priority, systemd};
use isobench_model::parse::{self};
use isobench_model::units::{Seconds, UnixTime};
use isobench_results::page::Destination;
use serde::Serialize;

use crate::output::Format;
use crate::watch::seconds_within;

#[derive(Debug, Args)]
pub struct WhyArgs {
    /// A unit, a slice, a name such as container:db, a program or a process id [default: whatever stalls]
    target: Option<String>,

    /// How long to watch
    #[arg(long, value_name = "N", default_value = "10", value_parser = seconds_within(1.0, 3600.0))]
    seconds: Seconds,

    /// Also draw the victim's waits and the culprits' IO, as FILE.html or FILE.pdf
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Instead of watching, list the stalls that `metrics --listen` has recorded in this time, such as 12h
    #[arg(long, value_name = "TIME", value_parser = parse::time, conflicts_with_all = ["seconds", "output"])]
    since: Option<Seconds>,

    /// The file of those stalls
    #[arg(long, value_name = "FILE", default_value = history::PATH, requires = "since")]
    history: PathBuf,
}

pub fn why(args: &WhyArgs, format: Format) -> Result<()> {
    if let Some(time) = args.since {
        return earlier(args, time, format);
    }
    let (root, page) = (Path::new("/"), args.output.as_deref().map(Destination::named).transpose()?);
    args.output.as_deref().map(isobench_store::check_writable).transpose()?;
    priority::stay_responsive();
    let has_set_up = Machine::read(root, None)
        .and_then(|machine| machine.deployment())
        .is_ok_and(|stored| stored.protection.is_some());
    isobench_tui::log(&format!("watching for {:.0} seconds; nothing is changed", args.seconds.0));
    let seen = isobench_diagnosis::watch(root, args.seconds)?;
    let by_alias = |error| {
        args.target
            .as_deref()
            .and_then(unit_behind)
            .map_or(Err(error), |unit| Diagnosis::of(&seen, Some(&unit), has_set_up))
    };
    let diagnosis = Diagnosis::of(&seen, args.target.as_deref(), has_set_up)
        .or_else(by_alias)
        .map_err(|error| anyhow!("{error}"))?;
    format.print(&diagnosis, &diagnosis.text(&seen))?;
    page.map_or(Ok(()), |page| page.write(&isobench_diagnosis::document(&diagnosis, &seen), &[]))
}

/// The unit that an alias such as `mysql` stands for.
fn unit_behind(alias: &str) -> Option<String> {
    let unit = alias
        .parse::<Target>()
        .ok()
        .filter(|unit| unit.is_unit() && systemd::is_reachable(Path::new("/")))?;
    systemd::properties(unit.name(), &["Id"]).ok()?.remove("Id").filter(|id| id != unit.name())
}

#[derive(Serialize)]
struct Episodes {
    episodes: Vec<Episode>,
}

fn earlier(args: &WhyArgs, time: Seconds, format: Format) -> Result<()> {
    let since = UnixTime(SystemTime::UNIX_EPOCH.elapsed()?.as_secs().saturating_sub(time.0 as u64));
    let mut episodes = history::read(&args.history, since)?;
    if let Some(word) = &args.target {
        let word = unit_behind(word).unwrap_or_else(|| word.clone());
        episodes.retain(|episode| {
            Party::of(&episode.cgroup, "").is_called(&word)
                || episode.name.split(" in ").next() == Some(&word)
                || isobench_names::ends_in(&episode.name, &word)
        });
    }
    let text = match episodes.is_empty() {
        true => "No stall was recorded in that time. Stalls are recorded only while `isobench metrics --listen` runs.".to_owned(),
        false => history::table(&episodes),
    };
    format.print(&Episodes { episodes }, &text)
}
