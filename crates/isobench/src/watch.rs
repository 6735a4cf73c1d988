//! `status`, `top` and `metrics`, which change nothing.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use isobench_analysis::tune::Solve;
use isobench_db::Directory;
use isobench_deploy::{Database, Disks};
use isobench_diagnosis::recorder::{self, StallTimes};
use isobench_diagnosis::{Diagnosis, history, unit_loads};
use isobench_model::parse::{self, BadValue};

use isobench_model::units::Seconds;
use isobench_names::Names;
use isobench_status::metrics::Metrics;
use isobench_status::table::Column;
use isobench_status::{Activity, Health, Report, Snapshot, server};
use isobench_telemetry::block::Disk;
use isobench_tui::top::Top;
use isobench_tui::{screen, warn};

use crate::output::Format;

const STATUS_INTERVAL: Seconds = Seconds(1.0);
/// A mistake that shows only in the rates has to hold over this time, so that one burst fails no check.
const CONFIRMING: Seconds = Seconds(5.0);

/// The server looks for new containers this often.
const NAMING: Seconds = Seconds(10.0);
const MOST_CGROUPS: u32 = 100;

#[derive(Debug, Args)]
pub struct MachineArgs {
    /// Read the copy of /sys and /proc that is in this folder
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// The database to hold each disk against [default: that of db fetch]
    #[arg(long, value_name = "DIR")]
    database: Option<PathBuf>,
}

impl MachineArgs {
    pub fn this_one(database: Option<PathBuf>) -> Self {
        Self { root: None, database }
    }
}

#[derive(Debug, Args)]
pub struct StatusArgs {
    /// Exit with 1 if there is any mistake
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    pub machine: MachineArgs,
}

#[derive(Debug, Args)]
pub struct TopArgs {
    /// The column to sort by: cgroup, weight, share, usage, wait, debt, stall, iops, read or write
    #[arg(long, value_name = "COLUMN", default_value = "stall")]
    sort: Column,

    /// The seconds between readings
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds_within(0.1, 3600.0))]
    interval: Seconds,

    #[command(flatten)]
    pub machine: MachineArgs,
}

#[derive(Debug, Args)]
pub struct MetricsArgs {
    /// Serve them over HTTP. A port alone is on loopback; 0.0.0.0:PORT is open to the network
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "9734", value_parser = address)]
    listen: Option<SocketAddr>,

    /// Replace this file whole, as node_exporter's textfile collector needs
    #[arg(short, long, value_name = "FILE", conflicts_with = "listen")]
    output: Option<PathBuf>,

    /// While serving, keep the stalls that `why --since` lists in this file
    #[arg(long, value_name = "FILE", default_value = history::PATH)]
    history: PathBuf,

    /// At most so many cgroups, counted for each disk that they use: the protected ones, then the busiest
    #[arg(long, value_name = "N", default_value_t = MOST_CGROUPS, value_parser = |text: &str| parse::count_within(0, 10_000)(text))]
    max_cgroups: u32,

    #[command(flatten)]
    pub machine: MachineArgs,
}

/// A bare number is seconds.
pub fn seconds_within(least: f64, most: f64) -> impl Fn(&str) -> Result<Seconds, BadValue> + Clone {
    move |text| {
        let time = parse::number(text).map(Seconds).or_else(|_| parse::time(text)).ok();
        time.filter(|time| (least..=most).contains(&time.0))
            .ok_or_else(|| BadValue::new(text, format!("a number of seconds from {least} to {most}")))
    }
}

pub fn address(text: &str) -> Result<SocketAddr, BadValue> {
    let port = text.trim().trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
    let on_loopback = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.trim().parse())
        .map_err(|_| BadValue::new(text, "a port, or a numeric address such as 0.0.0.0:9734"))
}

/// This machine, or a copy of one.
pub struct Watched {
    root: PathBuf,
    device: Option<String>,
    database: Option<(PathBuf, Directory)>,
    solve: Solve,
    /// What a thread that still has its privilege last read.
    names: Option<Arc<Mutex<Names>>>,
}

impl Watched {
    pub fn open(args: &MachineArgs, device: Option<&str>, solve: Solve) -> Result<Self> {
        let root = args.root.clone().unwrap_or_else(|| "/".into());
        ensure!(
            root.join("sys").is_dir(),
            "{} has no sys folder; give --root the folder that holds the copies of sys and proc",
            root.display()
        );
        let open = |path: PathBuf| Directory::open(&path, solve).map(|directory| (path, directory));
        let unusable = |error: &_| {
            warn(format!(
                "going on without the database of `isobench db fetch`, which fetches it again: {error}"
            ))
        };
        let fetched = || open(isobench_db::fetch::fetched()?).inspect_err(unusable).ok();
        let database = args.database.clone().map(open).transpose()?.or_else(fetched);
        ensure!(
            Disk::all(&root).iter().any(|disk| disk.size.0 > 0),
            "no disk can be read in {}, so there is nothing to judge; a copy needs each disk's folder, and not only its link",
            root.join("sys/block").display()
        );
        let mut watched = Self { root, device: None, database, solve, names: None };
        if let Some(name) = device {
            let short = name.trim_start_matches("/dev/");
            let is_in_copy = watched.root.join("sys/block").join(short).exists();
            ensure!(watched.is_live() || is_in_copy, "the copy has no disk {name:?}; see its sys/block");
            watched.device = Some(if watched.is_live() {
                isobench_host::find_disk(name).map_err(|reason| anyhow!(reason))?.name
            } else {
                short.to_owned()
            });
        }
        Ok(watched)
    }

    fn is_live(&self) -> bool {
        self.root == Path::new("/")
    }

    fn read(&self) -> Snapshot {
        let known =
            self.names.as_ref().map(|names| names.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let names = known.map_or_else(|| Names::read(&self.root), |known| known.renewed(&self.root));
        let mut machine = Snapshot::with_names(&self.root, names);
        self.device.iter().for_each(|name| machine.narrow_to(name));
        machine
    }

    fn judge(&self, machine: &Snapshot, activity: &Activity) -> Health {
        Health::of(machine, activity, &|disk| {
            let disks = Disks { root: &self.root, all: &[], named: Some(disk) };
            self.database
                .as_ref()
                .and_then(|(_, directory)| Database::solutions_for(directory, &disks))
                .unwrap_or_default()
        })
    }

    /// A copy stands still, so it needs no `earlier` reading, and its rates are those since its machine booted.
    fn report_since(&self, earlier: Option<&Snapshot>) -> (Snapshot, Report) {
        let now = self.read();
        let activity = earlier
            .filter(|_| self.is_live())
            .map_or_else(|| Activity::since_boot(&now), |earlier| Activity::between(earlier, &now));
        let health = self.judge(&now, &activity);
        (now, Report { activity, health, diagnosis: None })
    }

    /// Watches for `interval`, and then up to `longest` while a mistake may be a burst.
    fn report(&self, interval: Seconds, longest: Seconds) -> (Snapshot, Report) {
        let earlier = self.is_live().then(|| self.read());
        loop {
            earlier.iter().for_each(|_| thread::sleep(interval.duration()));
            let (now, report) = self.report_since(earlier.as_ref());
            if earlier.is_none()
                || !report.health.may_be_a_burst()
                || report.activity.seconds >= Some(longest)
            {
                return (now, report);
            }
        }
    }

    /// A build may be replaced while a server runs, and is quick to read again.
    fn refresh_database(&mut self) {
        if let Some((path, directory)) = self
            .database
            .as_mut()
            .filter(|(path, directory)| directory.is_built() && !path.starts_with("/dev"))
            && let Ok(newer) = Directory::open(path, self.solve)
        {
            *directory = newer;
        }
    }
}

pub fn status(args: &StatusArgs, watched: &Watched, format: Format) -> Result<()> {
    let (_, report) = watched.report(STATUS_INTERVAL, CONFIRMING);
    format.print(&report, &report.text(Column::Usage))?;
    let count = report.health.mistakes.len();
    ensure!(!args.check || count == 0, "found {}", isobench_report::counted(count, "mistake"));
    Ok(())
}

/// Without a terminal, `top` prints one reading.
pub fn top(args: &TopArgs, watched: &Watched, format: Format) -> Result<()> {
    if format == Format::Json || !screen::has_terminal() {
        let earlier = watched.read();
        let seen =
            watched.is_live().then(|| isobench_diagnosis::watch(&watched.root, args.interval)).transpose()?;
        let (_, mut report) = watched.report_since(Some(&earlier));
        report.activity.add_units(&seen.iter().flat_map(unit_loads).collect::<Vec<_>>());
        report.diagnosis = seen.map(|seen| Diagnosis::of(&seen, None, false)).transpose()?;
        return format.print(&report, &report.text(args.sort));
    }
    let top = Top {
        read: &|| watched.read(),
        judge: &|machine, activity| watched.judge(machine, activity),
        interval: args.interval.duration(),
        sort: args.sort,
        is_live: watched.is_live(),
    };
    top.run().context("cannot use the terminal")
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address)
        .map_err(|cause| anyhow!("cannot listen on {address}: {cause}; choose another address or port"))?;
    isobench_tui::log(&format!("serving http://{}/metrics", listener.local_addr()?));
    Ok(listener)
}

/// Each verdict is on the time since the last scrape.
fn serve(listener: &TcpListener, mut watched: Watched, most_cgroups: u32, stalls: Option<Arc<StallTimes>>) {
    let mut earlier: Option<Snapshot> = None;
    server::serve(listener, || {
        watched.refresh_database();
        let (machine, report) = earlier.as_ref().map_or_else(
            || watched.report(STATUS_INTERVAL, STATUS_INTERVAL),
            |earlier| watched.report_since(Some(earlier)),
        );
        let mut metrics = Metrics::of(&machine, &report.health, most_cgroups as usize);
        stalls.iter().for_each(|times| metrics.add_stalls(&machine, &times.all()));
        earlier = Some(machine);
        metrics.to_string()
    });
}

/// A pod sees no other pod's processes, so this server records no stalls.
pub fn serve_in_background(address: SocketAddr, watched: Watched) -> Result<()> {
    let listener = listen(address)?;
    thread::spawn(move || serve(&listener, watched, MOST_CGROUPS, None));
    Ok(())
}

pub fn metrics(args: &MetricsArgs, mut watched: Watched, format: Format) -> Result<()> {
    if let Some(address) = args.listen {
        let (listener, stalls) = (listen(address)?, watched.is_live().then(Arc::<StallTimes>::default));
        if let Some(times) = stalls.clone() {
            let (root, path) = (Path::new("/"), args.history.clone());
            thread::spawn(move || recorder::record(root, path, &times, warn));
            let names = Arc::clone(watched.names.insert(Arc::new(Mutex::new(Names::read(root)))));
            thread::spawn(move || {
                loop {
                    thread::sleep(NAMING.duration());
                    let found = Names::read(root);
                    *names.lock().unwrap_or_else(PoisonError::into_inner) = found;
                }
            });
            // Only those two threads need any, and they never read from the network.
            isobench_linux::priority::drop_capabilities()?;
        }
        serve(&listener, watched, args.max_cgroups, stalls);
        return Ok(());
    }
    let (machine, report) = watched.report(STATUS_INTERVAL, CONFIRMING);
    let metrics = Metrics::of(&machine, &report.health, args.max_cgroups as usize);
    let Some(path) = &args.output else { return format.print(&metrics, &metrics.to_string()) };
    ensure!(
        !isobench_store::holds_data(path),
        "{} holds a result or other data; name another file, such as isobench.prom",
        path.display()
    );
    Ok(isobench_store::replace(path, |out| write!(out, "{metrics}"))?)
}
