//! `try`: a service and a neighbour, under each IO control in turn.

mod arena;
mod cast;
mod checks;
mod meter;
#[cfg(test)]
mod tests;
mod timing;
#[cfg(test)]
mod toy;

use isobench_analysis::contest::{Next, Tally, next};
use isobench_model::annex::WarningKind;
use isobench_model::contest::{Bout, Builtin, Contest, Entrant, IocostBase, Order, Pair, Stage};
use isobench_model::control::{BfqWeights, IoControl, Limits};
use isobench_model::event::{Notice, Step};
use isobench_model::iocost::{IocostParams, Qos};
use isobench_model::load::Shell;
use isobench_model::rig::RigError;
use isobench_model::sysinfo::Requirement;
use isobench_model::units::Micros;

use self::arena::Arena;
use self::cast::Cast;
use self::checks::Finding;
pub use self::timing::time_left;
use crate::{ExperimentError, Session, Strategy, iocost_params, requirements};

/// Goes on from the bouts that `contest` has, and saves it after each. `shell` is for a user's own commands, and
/// its `log` is the folder for theirs.
pub fn run(
    session: &mut Session,
    contest: &mut Contest,
    shell: &Shell,
    save: &mut dyn FnMut(&Contest) -> Result<(), ExperimentError>,
) -> Result<(), ExperimentError> {
    session.begin(Strategy::Adaptive);
    session.recorder.expect(time_left(contest));
    let system = session.rig.inspect()?.report.clone();
    requirements::check(session, &[Requirement::Controllers])?;
    let cast = Cast::of(contest, session, shell);
    let mut arena = Arena::open(session, cast, contest.rate.unwrap_or_default())?;
    if contest.bouts.is_empty() {
        if system.missed.contains_key(&Requirement::IoCost) {
            contest
                .skipped
                .insert(Entrant::Iocost, "this kernel has no iocost (CONFIG_BLK_CGROUP_IOCOST)".to_owned());
        }
        skip_what_the_kernel_lacks(&mut arena, contest)?;
        contest.system = Some(system);
    } else if let Some(then) =
        contest.system.as_ref().filter(|then| then.kernel_version != system.kernel_version)
    {
        let text = format!(
            "the first bouts ran on kernel {}, and later ones on {}",
            then.kernel_version, system.kernel_version
        );
        arena.session.recorder.warn(WarningKind::KernelChanged, text);
    }
    arena.set_up()?;
    loop {
        arena.session.recorder.expect(time_left(contest));
        match next(contest) {
            Next::End => return arena.session.stop_workloads(),
            Next::Model => {
                let model = arena.with_all_paused(iocost_params::measure_beside_paused)?.model;
                contest.iocost =
                    Some(IocostBase { params: IocostParams { model, qos: Qos::PINNED }, flushiops: None });
            }
            Next::Bout(order)
                if order.entrant == Entrant::Iocost && lacks_flush_cost(&mut arena, contest, order)? =>
            {
                let flushiops = arena.syncs_per_second()?.ceil() as u64;
                contest.iocost.iter_mut().for_each(|base| base.flushiops = Some(flushiops.max(1)));
            }
            Next::Bout(order) => {
                let title = title(order, contest);
                arena.session.recorder.step(Step::OfContest(&title));
                let bout = arena.bout(order, contest)?;
                let notice = match checks::of(&bout, contest)? {
                    Finding::Sound => {
                        let notice = format!("{title}: {}", gist(&bout, &contest.question.pair));
                        contest.bouts.push(bout);
                        notice
                    }
                    Finding::TooFast { slower } => {
                        contest.rate = Some(slower);
                        format!("the service cannot keep up even alone; going on at {slower} requests/s")
                    }
                };
                arena.session.recorder.notice(Notice::OfContest(&notice));
            }
        }
        for warning in std::mem::take(arena.session.recorder.warnings()) {
            if !contest.warnings.contains(&warning) {
                contest.warnings.push(warning);
            }
        }
        save(contest)?;
    }
}

fn skip_what_the_kernel_lacks(arena: &mut Arena, contest: &mut Contest) -> Result<(), ExperimentError> {
    let harmless = [
        (Entrant::IoMax, IoControl::Max(Limits::default())),
        (Entrant::IoLatency, IoControl::Latency(Micros(1_000_000))),
        (Entrant::Bfq, IoControl::Bfq(BfqWeights { service: 100, neighbour: 100 })),
    ];
    for (entrant, control) in harmless {
        if contest.skipped.contains_key(&entrant) {
            continue;
        }
        match arena.control(entrant, control) {
            Err(ExperimentError::Rig(RigError::Failed(reason))) => {
                arena
                    .session
                    .recorder
                    .notice(Notice::OfContest(&format!("skipping {entrant}, since {reason}")));
                contest.skipped.insert(entrant, reason);
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Only a disk that has had iocost on shows whether the kernel's model has `flushiops`. A copy or a leak does not sync.
fn lacks_flush_cost(arena: &mut Arena, contest: &Contest, order: Order) -> Result<bool, ExperimentError> {
    let may_sync = matches!(contest.question.pair, Pair::Builtin(Builtin::Fsync) | Pair::Own(_));
    let is_first = contest.bouts.iter().all(|bout| bout.order.entrant != Entrant::Iocost);
    if !may_sync || !is_first || !matches!(order.control, IoControl::Cost(_)) {
        return Ok(false);
    }
    arena.control(order.entrant, order.control)?;
    Ok(arena.session.rig.inspect()?.iocost.model.flushiops.is_some())
}

fn title(Order { stage, entrant, .. }: Order, contest: &Contest) -> String {
    let who = match entrant {
        Entrant::Alone => "the service alone".to_owned(),
        Entrant::NeighbourAlone => "the neighbour alone".to_owned(),
        Entrant::AsIs => "both on the machine as it is".to_owned(),
        Entrant::None => "both with no control".to_owned(),
        control => format!("both under {control}"),
    };
    match stage {
        Stage::Scouting => who,
        Stage::Tuning(rung) => format!("tuning {entrant}, setting {}", rung + 1),
        Stage::Round(round) => format!("round {}/{}, {who}", round + 1, contest.method.rounds),
        Stage::Burst => format!("a burst, {who}"),
    }
}

fn gist(bout: &Bout, pair: &Pair) -> String {
    let tally = Tally::of(&[bout]);
    let of_service = format!("p99 {:.2} ms", 1e3 * tally.latency(99.0));
    let of_neighbour = match pair.only_computes() {
        true => format!("{:.2} CPUs", tally.throughput(pair)),
        false => format!("{:.2} MiB/s", tally.throughput(pair) / f64::from(1 << 20)),
    };
    match bout.order.entrant {
        Entrant::Alone => of_service,
        Entrant::NeighbourAlone => of_neighbour,
        _ => format!("{of_service}, neighbour {of_neighbour}"),
    }
}
