//! The trials of a service's p99, which find the scale of reads, and whether a buffered writer bounds that of writes.

use isobench_analysis::tune::paced_scale;
use isobench_model::baseline::ModelCheck;
use isobench_model::dist::ReadWrite;
use isobench_model::event::{Notice, Phase};
use isobench_model::iocost::IocostParams;
use isobench_model::latency_check::{LatencyTrial, Neighbour};
use isobench_model::profile::Profile;
use isobench_model::search::{Search, scaled_params};
use isobench_model::units::Seconds;

use super::course::{FIRST_VRATE, FULL_SPEED};
use crate::error::ExperimentError;
use crate::latency::{Database, window_time};
use crate::session::Session;

/// At full speed the disk's own queue never empties, and no weight holds. So the first is short of that, and the room then grows.
const READ_VRATES: [f64; 4] = [90.0, 80.0, 60.0, 40.0];
const READERS: [Neighbour; 2] = [Neighbour::RandomReader, Neighbour::SequentialReader];

/// The time if the first scale passes.
pub(super) fn estimate(profile: &Profile) -> Seconds {
    Seconds((1 + READERS.len()) as f64 * window_time(profile).0)
}

/// Returns `search` with these trials and what they found. `checks` are those of the base model.
pub(super) fn try_neighbours(
    session: &mut Session,
    base: IocostParams,
    checks: &[ModelCheck],
    mut search: Search,
) -> Result<Search, ExperimentError> {
    session.recorder.enter(Some(Phase::LatencyTrial { vrate: READ_VRATES[0] }));
    let (mut database, mut trials) = (Database::start(session, &base.model)?, Vec::new());
    let mut passes = |neighbour: Neighbour, vrates: ReadWrite<f64>| {
        let vrate = *vrates.get(neighbour.direction());
        session.recorder.enter(Some(Phase::LatencyTrial { vrate }));
        let bound = ModelCheck::write_bound(checks, &base.model, vrates.1 / FULL_SPEED);
        database.control(session, Some(scaled_params(base, vrates)), bound)?;
        let (p99, passed) = database.judge(session, neighbour)?;
        let trial = LatencyTrial { vrate, neighbour, alone: database.alone, p99, passed };
        session.recorder.notice(Notice::TriedLatency(trial));
        trials.push(trial);
        Ok::<_, ExperimentError>(passed)
    };
    for vrate in READ_VRATES.into_iter().filter(|vrate| *vrate >= search.floor) {
        if passes(READERS[0], ReadWrite(vrate, vrate))? && passes(READERS[1], ReadWrite(vrate, vrate))? {
            search.read_vrate = Some(vrate);
            break;
        }
    }
    // io.max lets a filesystem's batch through whole, however large. If those outrun the disk, only iocost can pace them.
    let is_slow =
        ModelCheck::write_speed_beside_reads(checks).is_some_and(|speed| FULL_SPEED * speed < FIRST_VRATE);
    if let Some(paced) = paced_scale(checks, &search).filter(|paced| is_slow && *paced < FIRST_VRATE) {
        let mut holds_at =
            |vrate| passes(Neighbour::BufferedWriter, ReadWrite(search.read_vrate.unwrap_or(vrate), vrate));
        search.write_ceiling = (!holds_at(FIRST_VRATE)? && holds_at(paced)?).then_some(paced);
    }
    database.stop(session)?;
    session.recorder.enter(None);
    Ok(Search { latency_trials: trials, ..search })
}
