//! Finds the scale of reads: the highest at which a service stays quick beside each kind of reader.

use isobench_model::dist::ReadWrite;
use isobench_model::event::{Notice, Phase};
use isobench_model::iocost::IocostParams;
use isobench_model::latency_check::{Neighbour, ReaderTrial};
use isobench_model::profile::Profile;
use isobench_model::search::scaled_params;
use isobench_model::units::Seconds;

use crate::error::ExperimentError;
use crate::latency::{Database, window_time};
use crate::session::Session;

/// At full speed the disk's own queue never empties, and no weight holds. So the first is short of that, and the room then grows.
const VRATES: [f64; 4] = [90.0, 80.0, 60.0, 40.0];
const READERS: [Neighbour; 2] = [Neighbour::RandomReader, Neighbour::SequentialReader];

/// The time if the first scale passes.
pub(super) fn estimate(profile: &Profile) -> Seconds {
    Seconds((1 + READERS.len()) as f64 * window_time(profile, None).0)
}

/// Returns the trials, and the scale in percent if one over `floor` passed.
pub(super) fn search(
    session: &mut Session,
    base: IocostParams,
    floor: f64,
) -> Result<(Vec<ReaderTrial>, Option<f64>), ExperimentError> {
    session.recorder.enter(Some(Phase::ReaderTrial { vrate: VRATES[0] }));
    let (mut database, mut trials, mut found) = (Database::start(session, &base.model)?, Vec::new(), None);
    'scales: for vrate in VRATES.into_iter().filter(|vrate| *vrate >= floor) {
        session.recorder.enter(Some(Phase::ReaderTrial { vrate }));
        database.control(session, Some(scaled_params(base, ReadWrite(vrate, vrate))), None)?;
        for neighbour in READERS {
            let (p99, passed) = database.judge(session, neighbour)?;
            let trial = ReaderTrial { vrate, neighbour, alone: database.alone, p99, passed };
            session.recorder.notice(Notice::TriedReader(trial));
            trials.push(trial);
            if !passed {
                continue 'scales;
            }
        }
        found = Some(vrate);
        break;
    }
    database.stop(session)?;
    session.recorder.enter(None);
    Ok((trials, found))
}
