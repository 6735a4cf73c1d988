//! `try`: a service and a neighbour, under each IO control in turn.

mod checks;
mod meter;
mod pair_workloads;
#[cfg(test)]
mod tests;
mod timing;
#[cfg(test)]
mod toy;
mod window_runner;

use isobench_analysis::control_comparison::{Next, Tally, next};
use isobench_model::control::{BfqWeights, IoControl, Limits};
use isobench_model::control_comparison::{
    Builtin, Configuration, ControlComparison, IocostBase, Pair, Stage, Window, WindowSpec,
};
use isobench_model::event::{Notice, Step};
use isobench_model::extension::WarningKind;
use isobench_model::iocost::{IocostParams, Qos};
use isobench_model::load::Shell;
use isobench_model::rig::RigError;
use isobench_model::sysinfo::Requirement;
use isobench_model::units::Micros;

use self::checks::CheckResult;
use self::pair_workloads::PairWorkloads;
pub use self::timing::time_left;
use self::window_runner::WindowRunner;
use crate::{ExperimentError, Session, Strategy, iocost_params, requirements};

/// Goes on from the windows that `comparison` has, and saves it after each. `shell` is for a user's own commands, and
/// its `log` is the folder for their logs.
pub fn run(
    session: &mut Session,
    comparison: &mut ControlComparison,
    shell: &Shell,
    save: &mut dyn FnMut(&ControlComparison) -> Result<(), ExperimentError>,
) -> Result<(), ExperimentError> {
    session.begin(Strategy::Adaptive);
    session.recorder.expect(time_left(comparison));
    let system = session.rig.inspect()?.report.clone();
    requirements::check(session, &[Requirement::Controllers])?;
    let workloads = PairWorkloads::of(comparison, session, shell);
    let mut runner = WindowRunner::open(session, workloads, comparison.rate.unwrap_or_default())?;
    if comparison.windows.is_empty() {
        if system.missed.contains_key(&Requirement::IoCost) {
            comparison.skipped.insert(
                Configuration::Iocost,
                "this kernel has no iocost (CONFIG_BLK_CGROUP_IOCOST)".to_owned(),
            );
        }
        skip_what_the_kernel_lacks(&mut runner, comparison)?;
        comparison.system = Some(system);
    } else if let Some(then) =
        comparison.system.as_ref().filter(|then| then.kernel_version != system.kernel_version)
    {
        let text = format!(
            "the first windows ran on kernel {}, and later ones on {}",
            then.kernel_version, system.kernel_version
        );
        runner.session.recorder.warn(WarningKind::KernelChanged, text);
    }
    runner.set_up()?;
    loop {
        runner.session.recorder.expect(time_left(comparison));
        match next(comparison) {
            Next::End => {
                // A throttled command might not end in time.
                runner.control(Configuration::None, IoControl::None)?;
                return runner.session.stop_workloads();
            }
            Next::Model => {
                let model = runner.with_all_paused(iocost_params::measure_beside_paused)?.model;
                comparison.iocost =
                    Some(IocostBase { params: IocostParams { model, qos: Qos::PINNED }, flushiops: None });
            }
            Next::Window(spec)
                if spec.configuration == Configuration::Iocost
                    && lacks_flush_cost(&mut runner, comparison, spec)? =>
            {
                let flushiops = runner.syncs_per_second()?.ceil() as u64;
                comparison.iocost.iter_mut().for_each(|base| base.flushiops = Some(flushiops.max(1)));
            }
            Next::Window(spec) => {
                let title = title(spec, comparison);
                runner.session.recorder.step(Step::OfComparison(&title));
                let window = runner.window(spec, comparison)?;
                let check = if spec.stage == Stage::Peak {
                    CheckResult::Sound
                } else {
                    checks::assess(&window, comparison)?
                };
                let notice = match check {
                    CheckResult::Sound => {
                        let notice = format!("{title}: {}", gist(&window, &comparison.options.pair));
                        comparison.windows.push(window);
                        notice
                    }
                    CheckResult::TooFast { slower } => {
                        comparison.rate = Some(slower);
                        format!("the service cannot keep up even alone; going on at {slower} requests/s")
                    }
                };
                runner.session.recorder.notice(Notice::OfComparison(&notice));
            }
        }
        for warning in std::mem::take(runner.session.recorder.warnings()) {
            if !comparison.warnings.contains(&warning) {
                comparison.warnings.push(warning);
            }
        }
        save(comparison)?;
    }
}

fn skip_what_the_kernel_lacks(
    runner: &mut WindowRunner,
    comparison: &mut ControlComparison,
) -> Result<(), ExperimentError> {
    let harmless = [
        (Configuration::IoMax, IoControl::Max(Limits::default())),
        (Configuration::IoLatency, IoControl::Latency(Micros(1_000_000))),
        (Configuration::Bfq, IoControl::Bfq(BfqWeights { service: 100, neighbour: 100 })),
    ];
    for (configuration, control) in harmless {
        if comparison.skipped.contains_key(&configuration) {
            continue;
        }
        match runner.control(configuration, control) {
            Err(ExperimentError::Rig(RigError::Failed(reason))) => {
                runner
                    .session
                    .recorder
                    .notice(Notice::OfComparison(&format!("skipping {configuration}, since {reason}")));
                comparison.skipped.insert(configuration, reason);
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Only a disk that has had iocost on shows whether the kernel's model has `flushiops`. A copy or a leak does not sync.
fn lacks_flush_cost(
    runner: &mut WindowRunner,
    comparison: &ControlComparison,
    spec: WindowSpec,
) -> Result<bool, ExperimentError> {
    let may_sync = matches!(comparison.options.pair, Pair::Builtin(Builtin::Fsync) | Pair::Own(_));
    let is_first = comparison.windows.iter().all(|window| window.spec.configuration != Configuration::Iocost);
    if !may_sync || !is_first || !matches!(spec.control, IoControl::Cost(_)) {
        return Ok(false);
    }
    runner.control(spec.configuration, spec.control)?;
    Ok(runner.session.rig.inspect()?.iocost.model.flushiops.is_some())
}

fn title(WindowSpec { stage, configuration, .. }: WindowSpec, comparison: &ControlComparison) -> String {
    let who = match configuration {
        Configuration::Alone => "the service alone".to_owned(),
        Configuration::NeighbourAlone => "the neighbour alone".to_owned(),
        Configuration::AsIs => "both on the machine as it is".to_owned(),
        Configuration::None => "both with no control".to_owned(),
        control => format!("both under {control}"),
    };
    match stage {
        Stage::Baseline => who,
        Stage::Tuning(rung) => format!("tuning {configuration}, setting {}", rung + 1),
        Stage::Round(round) => format!("round {}/{}, {who}", round + 1, comparison.method.rounds),
        Stage::Burst => format!("a burst, {who}"),
        Stage::Peak => format!("the service's peak under {configuration}"),
    }
}

fn gist(window: &Window, pair: &Pair) -> String {
    let tally = Tally::of(&[window]);
    let latency = format!("p99 {:.2} ms", 1e3 * tally.latency(99.0));
    let throughput = match pair.only_computes() {
        true => format!("{:.2} CPUs", tally.throughput(pair)),
        false => format!("{:.2} MiB/s", tally.throughput(pair) / f64::from(1 << 20)),
    };
    match window.spec.configuration {
        _ if window.spec.stage == Stage::Peak => {
            format!("{:.2} MiB/s", tally.service(|usage| usage.moved().as_f64()) / f64::from(1 << 20))
        }
        Configuration::Alone => latency,
        Configuration::NeighbourAlone => throughput,
        _ => format!("{latency}, neighbour {throughput}"),
    }
}
