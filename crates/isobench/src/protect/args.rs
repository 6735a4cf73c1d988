//! The flags of `protect`, and the order that they come to.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use isobench_deploy::{Amendment, Candidate, MemoryLow, Order, Parameters, Request, Target};
use isobench_model::parse::{self, BadValue, UsageError};
use isobench_model::units::Seconds;

use crate::deploying::{ApplyArgs, Deploying};
use crate::volume::CapsArgs;

pub const HELP: &str = "\
A target is a systemd unit, or one of these. A star stands for any characters, and a bare name will do if it fits only one thing.

  container:NAME                     a container of Docker or Podman
  compose:PROJECT[/SERVICE]          the containers of a Compose project
  vm:NAME                            a guest of libvirt or Proxmox
  pod:NAMESPACE/NAME, namespace:NAME the pods on this node
  user:USER/UNIT                     a unit of a user's own systemd
  cgroup:PATH                        any other cgroup

--adapt needs no parameters, and starts from any that it is given. Give a volume's caps as they were provisioned. Without caps, -r \
or --database, a disk keeps the parameters that it has, or gets its entry in the database of `isobench db fetch`.";

/// Each user's systemd runs the compositor, the shell and the sound server in this slice.
const SESSION: &str = "user:*/session.slice";
const SESSIONS_MEMORY: MemoryLow = MemoryLow::Percent(10);

const GOVERNOR: &str = "The governor";
const LATER: &str = "The stored set-up";

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("units").required(true).multiple(true))]
pub struct ProtectArgs {
    /// What to protect: systemd units, or names such as container:db
    #[arg(long = "service", value_name = "TARGET", num_args = 1.., value_delimiter = ',', group = "units")]
    services: Vec<Target>,

    /// What has to yield to them, or to all if no service is named [default: everything else]
    #[arg(long, value_name = "TARGET", num_args = 1.., value_delimiter = ',', group = "units")]
    background: Vec<Target>,

    /// Protect the users' sessions from system services, and each desktop's shell from its user's programs
    #[arg(long, conflicts_with = "services", group = "units")]
    desktop: bool,

    /// The memory that each service, or one, keeps under pressure, such as 4G or 25% [default: 56% among them]
    #[arg(long, value_name = "[TARGET=]SIZE", value_delimiter = ',', value_parser = memory_low)]
    memory_low: Vec<(Option<Target>, MemoryLow)>,

    /// One unit's own IO weight: over 100 for a service, and under 100 for the background
    #[arg(long, value_name = "TARGET=N", value_delimiter = ',', value_parser = weight)]
    weight: Vec<(Target, u32)>,

    /// Have systemd-oomd end a background unit that leaks memory
    #[arg(long, requires = "background", conflicts_with = "desktop")]
    kill_leaks: bool,

    /// Change nothing, and write the drop-ins and the udev rule under this folder
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["show", "add", "remove", "remove_disk", "again"])]
    pub output: Option<PathBuf>,

    /// Have a service learn the disk from its own IO, and hold neighbours back only while they compete
    #[arg(long, help_heading = GOVERNOR, conflicts_with_all = ["output", "show"])]
    pub adapt: bool,

    /// The mean latency to keep the disk's IOs under, such as 5ms [default: about three times that of the idle disk]
    #[arg(long, value_name = "TIME", help_heading = GOVERNOR, requires = "adapt", value_parser = latency)]
    pub latency: Option<Seconds>,

    /// Change nothing, and say for so long what it would do
    #[arg(long, value_name = "TIME", help_heading = GOVERNOR, requires = "adapt", value_parser = parse::time)]
    #[arg(num_args = 0..=1, default_missing_value = "60s")]
    pub watch: Option<Seconds>,

    /// Print what it has learned as fixed parameters, which -r reads
    #[arg(long, help_heading = GOVERNOR, group = "units")]
    #[arg(conflicts_with_all = ["services", "background", "desktop", "add", "remove", "remove_disk", "again", "show", "adapt", "output"])]
    pub learned: bool,

    /// Print it, and change nothing
    #[arg(long, help_heading = LATER, group = "units")]
    #[arg(conflicts_with_all = ["services", "background", "desktop", "add", "remove", "remove_disk", "again"])]
    pub show: bool,

    /// Add the units and settings to it, instead of replacing it
    #[arg(long, help_heading = LATER, group = "units")]
    add: bool,

    /// Take targets out of it
    #[arg(long, value_name = "TARGET", num_args = 1.., value_delimiter = ',', help_heading = LATER, group = "units")]
    remove: Vec<Target>,

    /// Take an absent disk out of it, by the name that status gives
    #[arg(long, value_name = "SERIAL", help_heading = LATER, group = "units")]
    remove_disk: Vec<String>,

    /// Put all of it in force again, without asking; with -D, on that disk too
    #[arg(long, help_heading = LATER, group = "units", conflicts_with_all = ["services", "background", "desktop"])]
    pub(super) again: bool,

    #[command(flatten)]
    pub apply: ApplyArgs,

    #[command(flatten)]
    caps: CapsArgs,
}

fn memory_low(text: &str) -> Result<(Option<Target>, MemoryLow), BadValue> {
    match text.rsplit_once('=') {
        Some((unit, size)) => Ok((Some(unit.parse()?), size.parse()?)),
        None => Ok((None, text.parse()?)),
    }
}

pub fn latency(text: &str) -> Result<Seconds, BadValue> {
    Some(parse::latency(text)?)
        .filter(|time| (1e-5..=10.0).contains(&time.0))
        .ok_or_else(|| BadValue::new(text, "a latency from 10us to 10s, such as 5ms"))
}

fn weight(text: &str) -> Result<(Target, u32), BadValue> {
    let (unit, weight) = text
        .rsplit_once('=')
        .ok_or_else(|| BadValue::new(text, "a unit and its weight, such as mysql=800"))?;
    Ok((unit.parse()?, parse::count_within(1, 10_000)(weight)?))
}

impl ProtectArgs {
    pub(super) fn amends(&self) -> bool {
        self.add || self.again || !self.remove.is_empty() || !self.remove_disk.is_empty()
    }

    pub(super) fn order(&self, force: bool) -> Result<Order> {
        let (services, background) = (self.services.clone(), self.background.clone());
        let mut request =
            Request { services, background, kills_leaks: self.kill_leaks, ..Request::default() };
        if self.desktop {
            request.services.extend(["user.slice".parse()?, SESSION.parse()?]);
            request.own.entry(SESSION.to_owned()).or_default().memory_low = Some(SESSIONS_MEMORY);
            request.background.push("system.slice".parse()?);
        }
        for (unit, size) in &self.memory_low {
            match unit {
                Some(unit) => request.own.entry(unit.name().to_owned()).or_default().memory_low = Some(*size),
                None => request.memory_low = Some(*size),
            }
        }
        for (unit, weight) in &self.weight {
            request.own.entry(unit.name().to_owned()).or_default().io_weight = Some(*weight);
        }
        let amendment =
            self.amends().then(|| Amendment { units: self.remove.clone(), disks: self.remove_disk.clone() });
        Ok(Order { request, lifetime: self.apply.lifetime(), amendment, force })
    }

    pub(super) fn parameters(&self, request: &Deploying<'_>) -> Result<Parameters> {
        let names_solution = self.apply.solution().is_some() || self.apply.policy.is_given();
        if let Some(volume) = self.caps.volume()? {
            ensure!(
                request.file.is_none() && self.apply.database.is_none() && !names_solution,
                UsageError(
                    "the caps give the parameters, so leave -r, --database and any solution out".to_owned()
                )
            );
            return Ok(Parameters::Candidates(vec![Candidate::Caps(volume)]));
        }
        let fetched = || isobench_db::fetch::fetched().map(|path| request.database(path));
        Ok(match (request.named_parameters()?, fetched()) {
            (Some(named), _) => named,
            (None, _) if self.amends() && !names_solution => Parameters::Stored,
            (None, Some(database)) if names_solution => Parameters::Database(database),
            (None, None) if self.output.is_some() => bail!(UsageError(
                "name the parameters with -r FILE, --database DIR, or --iops and --bps, or run `isobench db fetch` first".to_owned()
            )),
            (None, None) if names_solution => {
                bail!("a solution is named, but nothing to take it from; add -r FILE or --database DIR")
            }
            (None, database) => Parameters::InForce(database),
        })
    }
}
