//! `status`, `top` and `metrics`, which change nothing.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use isobench_analysis::tune::Solve;
use isobench_db::Directory;
use isobench_deploy::{Database, Disks};
use isobench_model::parse::{self, BadValue};

use isobench_model::units::Seconds;
use isobench_status::metrics::Metrics;
use isobench_status::mistakes::{self, Mistake};
use isobench_status::table::Column;
use isobench_status::{Activity, Report, Snapshot, server};
use isobench_tui::screen;
use isobench_tui::top::Top;

use crate::output::Format;

const STATUS_INTERVAL: Seconds = Seconds(1.0);

#[derive(Debug, Args)]
pub struct MachineArgs {
    /// Read the copy of /sys and /proc that is in this folder
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// The database to hold each disk against [default: that of db fetch]
    #[arg(long, value_name = "DIR")]
    database: Option<PathBuf>,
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
    /// The column to sort by: cgroup, weight, share, usage, wait, debt, iops, read or write
    #[arg(long, value_name = "COLUMN", default_value = "usage")]
    sort: Column,

    /// The seconds between readings
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = interval)]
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

    /// At most so many cgroups, counted for each disk that they use: the protected ones, then the busiest
    #[arg(long, value_name = "N", default_value = "100", value_parser = |text: &str| parse::count_within(0, 10_000)(text))]
    max_cgroups: u32,

    #[command(flatten)]
    pub machine: MachineArgs,
}

fn interval(text: &str) -> Result<Seconds, BadValue> {
    let time = parse::number(text).map(Seconds).or_else(|_| parse::time(text)).ok();
    time.filter(|time| (0.1..=3600.0).contains(&time.0))
        .ok_or_else(|| BadValue::new(text, "a number of seconds from 0.1 to 3600"))
}

fn address(text: &str) -> Result<SocketAddr, BadValue> {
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
        let database = args.database.clone().or_else(isobench_db::fetch::fetched).map(open).transpose()?;
        let mut watched = Self { root, device: None, database, solve };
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
        let mut machine = Snapshot::take(&self.root);
        machine.disks.retain(|reading| self.device.as_ref().is_none_or(|name| *name == reading.disk.name));
        machine
    }

    fn mistakes(&self, machine: &Snapshot) -> Vec<Mistake> {
        self.mistakes_by(self.database.as_ref().map(|(_, directory)| directory), machine)
    }

    fn mistakes_by(&self, directory: Option<&Directory>, machine: &Snapshot) -> Vec<Mistake> {
        mistakes::find(machine, &|disk| {
            let disks = Disks { root: &self.root, all: &[], named: Some(disk) };
            directory.and_then(|directory| Database::solutions_for(directory, &disks)).unwrap_or_default()
        })
    }

    /// A copy stands still, so its rates are those since its machine booted.
    fn report(&self, interval: Seconds) -> Report {
        let earlier = self.is_live().then(|| self.read()).inspect(|_| thread::sleep(interval.duration()));
        let now = self.read();
        let activity =
            earlier.map_or_else(|| Activity::since_boot(&now), |earlier| Activity::between(&earlier, &now));
        Report { activity, mistakes: self.mistakes(&now) }
    }
}

pub fn status(args: &StatusArgs, watched: &Watched, format: Format) -> Result<()> {
    let report = watched.report(STATUS_INTERVAL);
    format.print(&report, &report.text(Column::Usage))?;
    let count = report.mistakes.len();
    ensure!(!args.check || count == 0, "found {}", isobench_report::counted(count, "mistake"));
    Ok(())
}

/// Without a terminal, `top` prints one reading.
pub fn top(args: &TopArgs, watched: &Watched, format: Format) -> Result<()> {
    if format == Format::Json || !screen::has_terminal() {
        let report = watched.report(args.interval);
        return format.print(&report, &report.text(args.sort));
    }
    let (read, count_mistakes) = (&|| watched.read(), &|machine: &Snapshot| watched.mistakes(machine).len());
    let top = Top {
        read,
        count_mistakes,
        interval: args.interval.duration(),
        sort: args.sort,
        is_live: watched.is_live(),
    };
    top.run().context("cannot use the terminal")
}

pub fn metrics(args: &MetricsArgs, watched: &Watched, format: Format) -> Result<()> {
    let read = |newer: Option<Directory>| {
        let machine = watched.read();
        let mistakes = newer
            .map_or_else(|| watched.mistakes(&machine), |newer| watched.mistakes_by(Some(&newer), &machine));
        Metrics::of(&machine, &mistakes, args.max_cgroups as usize)
    };
    if let Some(address) = args.listen {
        let listener = TcpListener::bind(address).map_err(|cause| {
            anyhow!("cannot listen on {address}: {cause}; choose another address or port")
        })?;
        isobench_tui::log(&format!("serving http://{}/metrics", listener.local_addr()?));
        // A build may be replaced while this runs, and is quick to read again.
        let built = watched
            .database
            .as_ref()
            .filter(|(path, directory)| directory.is_built() && !path.starts_with("/dev"));
        server::serve(&listener, || {
            read(built.and_then(|(path, _)| Directory::open(path, watched.solve).ok())).to_string()
        });
        return Ok(());
    }
    let metrics = read(None);
    let Some(path) = &args.output else { return format.print(&metrics, &metrics.to_string()) };
    ensure!(
        !isobench_store::holds_data(path),
        "{} holds a result or other data; name another file, such as isobench.prom",
        path.display()
    );
    Ok(isobench_store::replace(path, |out| write!(out, "{metrics}"))?)
}
