//! `try --live`: its flags, the set-up that it tries, and the offer to keep that.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use isobench_deploy::{
    Candidate, Change, Deployment, Lifetime, Machine, Order, Parameters, Request, Selection, Target, Usage,
    plan, speed,
};
use isobench_linux::signals;
use isobench_live_trial::{Gauge, Outcome, SETTLE_SECONDS, Schedule, Source, Switch, Verdict};
use isobench_model::parse::{self, UsageError};
use isobench_model::units::Seconds;
use isobench_report::{NextCommand, printable, quoted};
use isobench_tui::{log, noting};
use serde::Serialize;

use crate::deploying::Deploying;
use crate::output;
use crate::volume::CapsArgs;

const LIVE: &str = "On the running machine";
pub const ROUNDS: u32 = 4;
/// The kernel writes a dirty page back after this long at the latest, so a turn covers a buffered neighbour's cycle.
pub const SECONDS: u32 = 30;

#[derive(Debug, Args)]
pub struct LiveArgs {
    /// Switch protection off and on in turns, under the real --service and --background. Nothing is stopped
    #[arg(long, help_heading = LIVE, requires_all = ["service", "background"])]
    #[arg(conflicts_with_all = ["scenario", "neighbour", "ready", "load", "controls", "p99", "output"])]
    pub live: bool,

    /// What slows the service: units, or names such as container:backup
    #[arg(long, value_name = "TARGET", num_args = 1.., value_delimiter = ',', requires = "live", help_heading = LIVE)]
    background: Vec<Target>,

    /// Try the governor, starting from any parameters [default: only if none are given or in force]
    #[arg(long, requires = "live", help_heading = LIVE)]
    adapt: bool,

    /// Take the latency from the lines that this file gets; --lines says how
    #[arg(long, value_name = "FILE", requires = "live", conflicts_with_all = ["probe", "http"], help_heading = LIVE)]
    pub log: Option<PathBuf>,

    /// The longest wait for the background to get to work
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = parse::time, help_heading = LIVE)]
    pub wait: Seconds,

    /// If the protection helps, leave it on until the next boot, without asking
    #[arg(long, requires = "live", help_heading = LIVE)]
    keep: bool,

    #[command(flatten)]
    pub caps: CapsArgs,
}

#[derive(Serialize)]
struct Tried {
    #[serde(flatten)]
    outcome: Outcome,
    kept: bool,
}

/// What `protect` would deploy, and the fixed parameters that it would check the disks against.
fn set_up(
    args: &LiveArgs,
    services: Vec<Target>,
    request: &Deploying<'_>,
    machine: &Machine,
) -> Result<(Deployment, Selection)> {
    let stored = machine.deployment()?;
    ensure!(
        stored.disks.is_empty() && stored.protection.is_none(),
        "this machine is set up already, and a trial ends by undoing all of that; `isobench status` shows whether it works, or run `sudo isobench restore` first"
    );
    let parameters = match (args.caps.volume()?, request.named_parameters()?) {
        (Some(_), Some(_)) => {
            return Err(UsageError("the caps give the parameters, so leave -r out".to_owned()).into());
        }
        (Some(volume), None) => Parameters::Candidates(vec![Candidate::Caps(volume)]),
        (None, named) => named.unwrap_or(Parameters::InForce(None)),
    };
    let asked = Request { services, background: args.background.clone(), ..Request::default() };
    let order = Order { request: asked, lifetime: Lifetime::ThisBoot, amendment: None, force: request.force };
    let order = noting(|notes| order.settle(machine, notes))?;
    let units = order.request.as_ref().context("name the service with --service")?;
    let usage = noting(|notes| Usage::find(units, machine, request.force, notes))?;
    let fixed = request.choose(&parameters, machine, Some((units, &usage)))?;
    let governed = (args.adapt || fixed.chosen.is_empty())
        .then(|| crate::protect::governed(None, request, &fixed, &usage, machine))
        .transpose()?;
    let wanted = noting(|notes| {
        Deployment::protecting(governed.as_ref().unwrap_or(&fixed), &order, &usage, machine, notes)
    })?;
    Ok((wanted, fixed))
}

pub fn run(
    args: &LiveArgs,
    service: &str,
    source: Source,
    schedule: Schedule,
    request: &Deploying<'_>,
    asks: bool,
) -> Result<()> {
    let services = service
        .split(',')
        .map(str::parse)
        .collect::<Result<_, _>>()
        .map_err(|error| UsageError(format!("--service: {error}")))?;
    let (journal, machine) = (request.open_journal("try --live")?, request.machine()?);
    let (wanted, fixed) = set_up(args, services, request, &machine)?;
    let checks = speed::checks(&fixed, Lifetime::ThisBoot, true, &machine)?;
    let changes = plan(&wanted, &machine);
    let lines: Vec<String> = checks
        .iter()
        .map(speed::Check::describe)
        .chain(changes.iter().filter_map(Change::describe))
        .collect();
    let minutes = (2 * schedule.rounds * (schedule.seconds + SETTLE_SECONDS)).div_ceil(60);
    let listed = format!(
        "For about {minutes} minutes, isobench will do this and undo it in turns:\n{}",
        output::bullets(&lines)
    );
    let Some(journal) = &journal else {
        return request.format.print(&lines, &(listed + "Nothing was changed."));
    };
    let mut gauge = Gauge::new(source)?;
    log(listed.trim_end());
    asks.then(output::ask).transpose()?;
    noting(|notes| {
        checks.iter().try_for_each(|check| check.run(request.waivers(), &machine, journal, notes))
    })
    .context("nothing was changed")?;

    let (units, mut switch) = (
        &wanted.protection.as_ref().context("nothing is to be protected")?.request,
        Switch::new(&wanted, journal)?,
    );
    let outcome = match signals::deferring(|| {
        isobench_live_trial::run(units, &mut switch, &mut gauge, schedule, &|line| log(line))
    })? {
        Ok(outcome) => outcome,
        Err(error) => return switch.leave(false).and(Err(error)),
    };
    let helps = outcome.verdict == Verdict::Helps;
    let offers = helps && asks && !args.keep && io::stdin().is_terminal();
    if offers {
        log(&format!("\n{outcome}\n\nisobench will leave the protection on until the next boot."));
    }
    let kept = helps && (args.keep || (offers && output::ask().is_ok()));
    switch.leave(kept)?;
    let names =
        |targets: &[Target]| targets.iter().map(|target| quoted(target.name())).collect::<Vec<_>>().join(" ");
    let next = match (kept, helps) {
        (true, _) => format!(
            "The protection is on. `{}` keeps it across boots.",
            NextCommand::new("protect --again --persist").as_root().for_terminal()
        ),
        (false, true) => {
            let governs = wanted.disks.iter().any(|policy| policy.control.adaptive().is_some());
            let words = format!(
                "protect{} --service {} --background {}",
                if governs { " --adapt" } else { "" },
                names(&units.services),
                names(&units.background)
            );
            let rest = if request.file.is_some() || args.caps.volume()?.is_some() {
                ", with the same parameters,"
            } else {
                ""
            };
            printable(&format!(
                "All was put back. This{rest} deploys it: {}",
                NextCommand::new(&words).as_root().for_terminal()
            ))
        }
        (false, false) => "All was put back.".to_owned(),
    };
    let text = if offers { next } else { format!("{outcome}\n\n{next}") };
    request.format.print(&Tried { outcome, kept }, &text)
}
