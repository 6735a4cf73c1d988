//! What a service feels beside a reader and beside a buffered writer, with a solution and without.

use isobench_model::dist::OffOn;
use isobench_model::latency_check::LatencyCheck;
use isobench_model::latency_check::Neighbour::{BufferedWriter, RandomReader};
use isobench_model::profile::Profile;
use isobench_model::tune::{Measurements, Solution};
use isobench_model::units::Seconds;

use crate::error::ExperimentError;
use crate::latency::{Database, window_time};
use crate::session::Session;

pub(super) fn estimate(profile: &Profile) -> Seconds {
    // There are five windows, and the writer takes about one more to get going.
    Seconds(6.0 * window_time(profile).0)
}

/// The writer comes last, and with iocost off at the very end, since a drive is long busy with what was written.
pub(super) fn check(
    session: &mut Session,
    measured: &Measurements,
    solution: &Solution,
) -> Result<Vec<LatencyCheck>, ExperimentError> {
    let mut database = Database::start(session, &measured.base.model)?;
    let reader_off = database.p99(session, Some(RandomReader))?;
    database.control(session, Some(solution.deployed()), measured.write_bound(solution))?;
    let (reader_on, writer_on) =
        (database.judge(session, RandomReader)?, database.judge(session, BufferedWriter)?);
    database.control(session, None, None)?;
    let writer_off = database.p99(session, Some(BufferedWriter))?;
    let check = |neighbour, off, (on, passed)| LatencyCheck {
        neighbour,
        alone: database.alone,
        p99: OffOn { off, on },
        passed,
    };
    let checks =
        vec![check(RandomReader, reader_off, reader_on), check(BufferedWriter, writer_off, writer_on)];
    database.stop(session)?;
    Ok(checks)
}
