//! `node`, the loop that the DaemonSet runs on each node of a Kubernetes cluster.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use isobench_daemon::Cluster;
use isobench_deploy::{Change, Deployment, Selection, carry_out, plan};
use isobench_linux::journal::{Journal, Owner};
use isobench_linux::signals;
use isobench_model::parse::UsageError;
use isobench_model::units::Seconds;
use isobench_report::printable;
use isobench_tui::{log, warn};

use crate::apply::{check_speeds, restore};
use crate::deploying::{ApplyArgs, Deploying};
use crate::protect::latency;
use crate::watch::{self, Watched};

/// New disks and a replaced database are served this often.
const PERIOD: Duration = Duration::from_secs(30);

#[derive(Debug, Args)]
pub struct NodeArgs {
    /// Have the governor learn each disk, starting from its entry in any database
    #[arg(long)]
    adapt: bool,

    /// The mean latency for the governor to keep the disk's IOs under
    #[arg(long, value_name = "TIME", requires = "adapt", value_parser = latency)]
    latency: Option<Seconds>,

    /// The address of a kubectl proxy, through which to read the pods' labels and annotations
    #[arg(long, value_name = "URL", requires = "node_name")]
    api: Option<String>,

    /// This node's name in the cluster
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    node_name: Option<String>,

    /// Serve the metrics at this address, once all is in force
    #[arg(long, value_name = "ADDR", value_parser = watch::address)]
    listen: Option<std::net::SocketAddr>,

    /// If it is not empty, put the node back instead, and keep it so
    #[arg(long, value_name = "WORD", env = "ISOBENCH_RESTORE", num_args = 0..=1, default_missing_value = "1")]
    restore: Option<String>,

    #[command(flatten)]
    pub apply: ApplyArgs,
}

/// When it ends, all stays in force, so that a rollout leaves no gap.
pub fn node(
    args: &NodeArgs,
    request: &Deploying<'_>,
    watched: impl FnOnce() -> Result<Watched>,
) -> Result<()> {
    let (root, restores) = (Path::new("/"), args.restore.as_ref().is_some_and(|word| !word.is_empty()));
    let has_source = args.adapt
        || request.file.is_some()
        || args.apply.database.is_some()
        || args.apply.solution().is_some();
    ensure!(
        has_source || restores,
        UsageError("add --adapt, or name the parameters with --database DIR or -r FILE".to_owned())
    );
    ensure!(
        !args.apply.persist,
        UsageError("a pod sets its node up again at each boot; leave --persist out".to_owned())
    );
    let is_http = args.api.iter().all(|api| api.starts_with("http://"));
    ensure!(is_http, UsageError("--api takes the http:// address of a `kubectl proxy`".to_owned()));
    isobench_host::require_root("node")?;
    let serve_metrics =
        || args.listen.map(|address| watch::serve_in_background(address, watched()?)).transpose();
    signals::defer()?;
    if restores {
        restore(false, request.format)?;
        serve_metrics()?;
        while !signals::is_end_requested() {
            thread::sleep(Duration::from_secs(1));
        }
        return Ok(());
    }
    if !args.adapt {
        Journal::lock(root)?.undo(Owner::Daemon)?;
    }
    let (mut said, is_outdated) = (Vec::new(), AtomicBool::new(false));
    let mut in_force = deploy(args, request, &mut said)?;
    let api = args.api.as_deref().zip(args.node_name.as_deref());
    let cluster = api.map(|(api, node)| Cluster::watch(api, node, |text| warn(text))).unwrap_or_default();
    serve_metrics()?;
    while !signals::is_end_requested() {
        thread::scope(|scope| {
            let daemon =
                scope.spawn(|| isobench_daemon::serve(root, &cluster, &|| is_outdated.load(Relaxed), log));
            for second in (1..).take_while(|_| !daemon.is_finished()) {
                thread::sleep(Duration::from_secs(1));
                // A database that turns bad leaves the node as it is.
                if second % PERIOD.as_secs() == 0
                    && let Ok(now) =
                        deploy(args, request, &mut said).inspect_err(|error| warn(format!("{error:#}")))
                {
                    is_outdated.fetch_or(now.disks != in_force.disks, Relaxed);
                    in_force = now;
                }
            }
            daemon.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        is_outdated.store(false, Relaxed);
    }
    Ok(isobench_daemon::leave_fixed(root, log)?)
}

/// Gives each disk its parameters, and logs what it has not `said` the last time.
fn deploy(args: &NodeArgs, request: &Deploying<'_>, said: &mut Vec<String>) -> Result<Deployment> {
    let (journal, machine) = (Journal::lock(Path::new("/"))?, request.machine()?);
    let chosen = request.named_parameters()?.map(|parameters| request.choose(&parameters, &machine, None));
    let mut selection: Selection = chosen.transpose()?.unwrap_or_default();
    if args.adapt {
        let named = Some(request.disk.all_named()?).filter(|named| !named.is_empty());
        let disks = named.unwrap_or_else(|| machine.usable_disks().cloned().collect());
        selection = selection.adapting(&disks, args.latency, &machine);
    } else {
        check_speeds(request, &mut selection, &machine, &journal)?;
    }
    let wanted = Deployment::for_node(&selection, &machine)?;
    let mut changes = plan(&wanted, &machine);
    // The daemon weighs the pods, since it knows what they have chosen.
    changes.retain(|change| !matches!(change, Change::PodWeights));
    carry_out(&wanted, &changes, &machine, Some(&journal))?;
    let states = selection.chosen.iter().map(|(disk, choice)| format!("{disk} has {}.", choice.source.text));
    let lines: Vec<String> = states.chain(selection.skipped.iter().map(ToString::to_string)).collect();
    lines
        .iter()
        .filter(|line| !changes.is_empty() || !said.contains(line))
        .for_each(|line| log(&printable(line)));
    *said = lines;
    Ok(wanted)
}
