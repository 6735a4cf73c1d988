//! `try`: its flags, the pair that they name, and what it prints.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};
use isobench_live_trial::{Schedule, Source};
use isobench_model::control_comparison::{Builtin, Configuration, Gauge, Pair, TrySizes};
use isobench_model::parse::{self, UsageError};
use isobench_model::units::Seconds;
use isobench_report::control_comparison::ControlComparisonView;
use isobench_results::page;
use isobench_runner::control_comparison::TryRequest;
use isobench_runner::pair_file::{self, ANY_TIME, Latency, PairFile, PartyFile};
use isobench_runner::{Measuring, shell};

use crate::deploying::Deploying;
use crate::live_trial::{self, LiveArgs};
use crate::output::{self, Format};

pub const HELP: &str = "\
The built-in scenarios:
  backup      a database-like service beside a sequential copy
  fsync       an etcd-like log beside a neighbour that syncs
  writeback   a database-like service beside a buffered writer
  cpu         a database-like service beside a neighbour that only computes
  leak        a database-like service beside a memory leak";

/// A probe of a live service adds little to its load.
const LIVE_RATE: f64 = 10.0;

const OWN: &str = "Your own commands";

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("gauge").requires("service")), group(ArgGroup::new("other").args(["neighbour", "live"])))]
pub struct TryArgs {
    /// A built-in scenario, or a TOML file of your own commands [default: backup]
    #[arg(conflicts_with = "service")]
    scenario: Option<String>,

    /// The latency to tune each control to, such as 20ms [default: 1.5 times the p99 alone]
    #[arg(long, value_name = "TIME", value_parser = parse::latency)]
    p99: Option<Seconds>,

    /// Requests a second, where isobench makes them [default: 500, in the lab 100, with --live 10]
    #[arg(long, value_name = "N", value_parser = |text: &str| parse::count_within(1, 100_000)(text))]
    rate: Option<u32>,

    /// Try only these of iocost, io.max, io.latency and bfq
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    controls: Vec<Configuration>,

    /// How often each control runs; a larger number adds to the same file [default: 4]
    #[arg(long, value_name = "N", value_parser = |text: &str| parse::count_within(2, TrySizes::MOST_ROUNDS)(text))]
    rounds: Option<u32>,

    /// How many seconds it runs each time [default: 7 or the neighbour's cycle, with --live 30]
    #[arg(long, value_name = "N", value_parser = |text: &str| parse::count_within(2, TrySizes::MOST_SECONDS)(text))]
    seconds: Option<u32>,

    /// The file for the result, where -r names iocost's parameters
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// A shell command that runs the service, or with --live its unit or container
    #[arg(long, value_name = "CMD", requires = "other", help_heading = OWN)]
    service: Option<String>,

    /// A shell command that runs the neighbour; it is started again whenever it succeeds
    #[arg(long, alias = "neighbor", value_name = "CMD", requires = "service", help_heading = OWN)]
    neighbour: Option<String>,

    /// A command that succeeds once the service is ready
    #[arg(long, value_name = "CMD", requires = "service", help_heading = OWN)]
    ready: Option<String>,

    /// A command that keeps the service busy
    #[arg(long, value_name = "CMD", requires = "service", help_heading = OWN)]
    load: Option<String>,

    /// Take the latency from how long this command takes [default: from the service's pressure]
    #[arg(long, value_name = "CMD", group = "gauge", help_heading = OWN)]
    probe: Option<String>,

    /// Take the latency from requests to this address
    #[arg(long, value_name = "URL", group = "gauge", help_heading = OWN)]
    http: Option<String>,

    /// Take the latency from the lines that the load or the service prints: the first time in each, or as in 'took (?<ms>[0-9.]+)'
    #[arg(long, value_name = "PATTERN", group = "gauge", num_args = 0..=1, default_missing_value = ANY_TIME, help_heading = OWN)]
    lines: Option<String>,

    /// Whom the commands run as [default: whoever called sudo, or else nobody]
    #[arg(long, value_name = "NAME", help_heading = OWN)]
    user: Option<String>,

    #[command(flatten)]
    pub live: LiveArgs,
}

pub fn run_live(args: &TryArgs, request: &Deploying<'_>, asks: bool) -> Result<()> {
    let lines = args.lines.clone().or(args.live.log.as_ref().map(|_| ANY_TIME.to_owned()));
    let latency = Latency { probe: args.probe.clone(), http: args.http.clone(), lines, ..Latency::default() };
    let rate = args.rate.map_or(LIVE_RATE, f64::from);
    let source = match (latency.into_gauge().map_err(UsageError)?, args.live.log.clone()) {
        (Gauge::Probe(script), _) => Source::Probe(script, shell::account_of(args.user.as_deref())?, rate),
        (Gauge::Http { address, .. }, _) => Source::Http(address, rate),
        (Gauge::Lines(pattern), Some(path)) => Source::Log(path, pattern),
        (Gauge::Lines(_), None) => {
            bail!(UsageError("name the file that has those lines with --log".to_owned()))
        }
        (Gauge::Pressure, _) => Source::Stalls,
    };
    let (rounds, seconds) =
        (args.rounds.unwrap_or(live_trial::ROUNDS), args.seconds.unwrap_or(live_trial::SECONDS));
    let schedule = Schedule { rounds, seconds, patience: args.live.wait };
    live_trial::run(&args.live, args.service.as_deref().unwrap_or_default(), source, schedule, request, asks)
}

pub fn run(args: &TryArgs, request: &Measuring, named: Option<&Path>, format: Format) -> Result<()> {
    ensure!(
        args.live.caps.volume()?.is_none(),
        UsageError("a volume's caps are for --live; name a file of parameters with -r".to_owned())
    );
    let (comparison, path) = isobench_runner::control_comparison::run(args.request()?, request, named)?;
    let (page, name) =
        (page::leave_beside(&path, &page::comparison_document(&comparison, &path)), path.to_string_lossy());
    let view = ControlComparisonView::of(&comparison, &name);
    format.print(&view.json(), &output::with_files(&view.summary(), &path, page.as_deref()))
}

impl TryArgs {
    fn request(&self) -> Result<TryRequest<'_>> {
        let (pair, p99, rate) = match self.own_pair_file()? {
            Some((mut file, folder)) => {
                file.user = self.user.clone().or(file.user);
                let (p99, rate) = (file.p99, file.latency.rate);
                let pair = file.into_pair(&folder).map_err(|cause| match &self.scenario {
                    Some(path) => anyhow::anyhow!("{path}: {cause}"),
                    None => UsageError(cause).into(),
                })?;
                (Pair::Own(Box::new(pair)), p99, rate)
            }
            None if self.user.is_some() => {
                bail!(UsageError("--user is for your own commands; leave it out".to_owned()))
            }
            None => (Pair::Builtin(self.builtin().unwrap_or(Builtin::Backup)), None, None),
        };
        let rate = self.rate.or(rate).map(f64::from);
        if rate.is_some() && pair.own_commands().is_some_and(|own_pair| !own_pair.gauge.is_paced()) {
            bail!(UsageError(
                "a rate is for a probe or an HTTP address, and this service makes its own; leave it out"
                    .to_owned()
            ));
        }
        let controls = Configuration::CONTROLS
            .into_iter()
            .filter(|control| self.controls.is_empty() || self.controls.contains(control));
        let (rounds, seconds, output) = (self.rounds, self.seconds, self.output.as_deref());
        Ok(TryRequest {
            pair,
            is_folder_optional: self.service.is_some(),
            p99: self.p99.or(p99),
            rate,
            controls: controls.collect(),
            rounds,
            seconds,
            output,
        })
    }

    fn builtin(&self) -> Option<Builtin> {
        parse::one_of(self.scenario.as_ref()?, &Builtin::ALL).ok()
    }

    /// Returns the user's own commands, if any, with the folder that their `folder` is relative to.
    fn own_pair_file(&self) -> Result<Option<(PairFile, PathBuf)>> {
        if let Some((service, neighbour)) = self.service.clone().zip(self.neighbour.clone()) {
            let file = PairFile {
                folder: Some(".".into()),
                service: PartyFile {
                    command: service,
                    ready: self.ready.clone(),
                    load: self.load.clone(),
                    ..PartyFile::default()
                },
                neighbour: PartyFile { command: neighbour, ..PartyFile::default() },
                latency: Latency {
                    probe: self.probe.clone(),
                    http: self.http.clone(),
                    lines: self.lines.clone(),
                    ..Latency::default()
                },
                ..PairFile::default()
            };
            return Ok(Some((file, std::env::current_dir().context("cannot tell the current folder")?)));
        }
        let Some(name) = self.scenario.as_ref().filter(|_| self.builtin().is_none()) else { return Ok(None) };
        if !name.contains(['.', '/']) && !Path::new(name).is_file() {
            let known = Builtin::ALL.map(|builtin| builtin.to_string());
            let advice = parse::suggest(name, &known.each_ref().map(String::as_str));
            bail!(UsageError(format!("{name:?} is neither a scenario nor a file: {advice}")));
        }
        let path = Path::new(name);
        Ok(Some((pair_file::read(path)?, path.parent().unwrap_or(path).to_owned())))
    }
}
