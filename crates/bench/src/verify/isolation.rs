//! The service beside the hog, at the footprint that a solution claims to protect.

use isobench_analysis::study::{Timeline, isolation_scores};
use isobench_results::annex::WarningKind;
use isobench_results::profile::Profile;
use isobench_results::records::StorageRecord;
use isobench_results::tune::{Solution, TuneResult};
use isobench_results::units::Seconds;
use isobench_results::verification::{IsolationCheck, OffOn};

use crate::error::BenchError;
use crate::memory;
use crate::protection::{Criterion, Patience, Prober, Stage};
use crate::rig::Setup;
use crate::session::Session;
use crate::sizing::{self, ServiceProps};

/// Of aMOF. At aMOF itself, a sound solution would pass only about half of the time.
const FOOTPRINT_SHARE: f64 = 0.93;

pub(super) fn estimate(profile: &Profile) -> Seconds {
    let protection = profile.protection;
    Seconds(
        (4 * protection.settle_window_seconds + protection.tune_seconds + profile.search.hog_seconds).into(),
    )
}

pub(super) fn check(
    session: &mut Session,
    result: &TuneResult,
    solution: &Solution,
) -> Result<IsolationCheck, BenchError> {
    let profile = session.profile().clone();
    let config = sizing::service_config(session, &ServiceProps::default().unsized_params(&profile), None);
    let claimed = profile.memory.target.scaled(FOOTPRINT_SHARE * solution.adjusted_mem_offload_factor);
    let footprint =
        claimed.max(profile.memory.share.scaled(StorageRecord::SMALLEST_OF_SHARE)).min(config.max_footprint);
    let stage = Stage::at_full_load(config, &result.base_model);
    let criterion = Criterion { percentile: result.isol_pct.clone(), threshold: result.isol_thr };

    let recorded = session.record(|session| {
        // A service that started under throttling would begin in debt for its swap-outs.
        session.setup.iocost = None;
        memory::prepare_for_hog(session)?;
        session.set_load(config, stage.load(footprint))?;
        let mut prober = Prober::new(stage, &criterion);
        let mut trial = |iocost, word: &str, window, patience| {
            session.configure(Setup { iocost, ..session.setup })?;
            let verdict = prober.try_footprint(session, footprint, window, patience)?;
            let timeline = Timeline::new(session.samples());
            let scores = verdict.scored.iter().flat_map(|(record, _)| isolation_scores(record, &timeline));
            let seconds: Vec<f32> = scores.map(|score| score as f32).collect();
            if verdict.scored.is_none() {
                session.warn(
                    WarningKind::ProbeFailed,
                    format!("no score with iocost {word}: {}", verdict.finding),
                );
            }
            Ok::<_, BenchError>((verdict.passed, verdict.scored.map(|(_, isol)| isol), seconds))
        };
        let on =
            trial(Some(solution.params()), "on", profile.protection.tune_seconds, Patience::WholeWindow)?;
        let off = trial(None, "off", profile.search.hog_seconds, Patience::WholeWindow)?;
        Ok(IsolationCheck {
            footprint,
            isol: OffOn { off: off.1, on: on.1 },
            seconds: OffOn { off: off.2, on: on.2 },
            passed: on.0,
        })
    })?;
    Ok(recorded.value)
}
