//! Tries the linear model on loads that it was not measured on.

use isobench_model::baseline::ModelCheck;
use isobench_model::dist::Direction::{Read, Write};
use isobench_model::event::Step;
use isobench_model::extension::WarningKind;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::iocost::Model;
use isobench_model::profile::Profile;
use isobench_model::units::{Bytes, Seconds};

use crate::error::ExperimentError;
use crate::io_load::{paired_job, small_job};
use crate::session::Session;

const MIDDLE_BLOCKS: [Bytes; 2] = [Bytes::kib(16), Bytes::kib(64)];
pub(super) const RUNS: usize = 2 * MIDDLE_BLOCKS.len() + 1;
/// The disk may do this many times what the model allows, or this share of it, without a warning.
const TOO_STRICT: f64 = 1.25;
const TOO_GENEROUS: f64 = 0.7;
/// How near the lower of two separate caps a rate must be to count as held by it.
const AT_CAP: f64 = 0.15;
const EQUAL_WEIGHT: u32 = 100;
/// A check has to be right only to a tenth.
const LONGEST_RUN: Seconds = Seconds(2.5);

pub(super) fn time(profile: &Profile) -> Seconds {
    Seconds(profile.iogen.duration.0.min(LONGEST_RUN.0))
}

pub(super) fn run(session: &mut Session, model: &Model) -> Result<Vec<ModelCheck>, ExperimentError> {
    let (mut checks, mut has_separate_caps) = (Vec::new(), true);
    let duration = time(session.profile());
    for (direction, word) in [(Read, "reads"), (Write, "writes")] {
        for block in MIDDLE_BLOCKS {
            let load = format!("random {} KiB {word}", block.0 / 1024);
            session.recorder.step(Step::CheckingModel(&load));
            let job = small_job(session, direction, Pattern::Random);
            let outcome = session.run_io(IoJob { block, depth: job.depth.div_ceil(4), duration, ..job })?;
            let (bps, iops) = model.random_limits(direction);
            has_separate_caps &=
                (outcome.iops() / iops.min(bps / outcome.block.as_f64()) - 1.0).abs() <= AT_CAP;
            checks.push(ModelCheck {
                load,
                ratio: outcome.iops() * model.random_cost(direction, outcome.block).0,
            });
        }
    }

    let load = ModelCheck::MIXED_LOAD.to_owned();
    session.recorder.step(Step::CheckingModel(&load));
    let jobs = [Read, Write]
        .map(|direction| (IoJob { duration, ..paired_job(session, direction) }, Some(EQUAL_WEIGHT)));
    let outcomes = session.run_io_together(&jobs)?;
    let shares = outcomes
        .iter()
        .zip([Read, Write])
        .map(|(done, way)| done.iops() * model.random_cost(way, done.block).0);
    checks.push(ModelCheck { load, ratio: shares.sum() });
    warn(session, &checks, has_separate_caps);
    Ok(checks)
}

fn warn(session: &mut Session, checks: &[ModelCheck], has_separate_caps: bool) {
    let by_ratio = |a: &&ModelCheck, b: &&ModelCheck| a.ratio.total_cmp(&b.ratio);
    if let Some(ModelCheck { load, ratio }) =
        checks.iter().max_by(by_ratio).filter(|check| check.ratio > TOO_STRICT)
    {
        let cause = match has_separate_caps {
            true => "the disk has separate IOPS and bandwidth caps, which a linear model adds up",
            false => "the disk is faster at middle loads than a linear model can say",
        };
        let lost = 100.0 * (1.0 - ratio.recip());
        session.recorder.warn(
            WarningKind::NonLinear,
            format!("{cause}: even at a scale of 100%, {load} would lose {lost:.0}% of their throughput"),
        );
    }
    if let Some(ModelCheck { load, ratio }) =
        checks.iter().min_by(by_ratio).filter(|check| check.ratio < TOO_GENEROUS)
    {
        let text = format!(
            "the disk does only {:.0}% of what its model allows for {load}, so a higher scale than that will not control them",
            100.0 * ratio
        );
        session.recorder.warn(WarningKind::NonLinear, text);
    }
}
