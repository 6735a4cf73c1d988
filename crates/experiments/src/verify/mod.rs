//! `verify`: a solution on the running kernel, against iocost off.

mod isolation;
pub(crate) mod proof;
mod throughput;

use isobench_model::profile::Profile;
use isobench_model::search::ScaleTrial;
use isobench_model::spec::Kind;
use isobench_model::sysinfo::Enforce;
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::units::{Seconds, Span};
use isobench_model::verification::{OffOn, Verification};

use crate::error::BenchError;
use crate::requirements;
use crate::rig::Setup;
use crate::session::Session;

const RETRIES: u32 = 1;

pub(crate) fn estimate(profile: &Profile) -> Seconds {
    Seconds(isolation::estimate(profile).0 + throughput::estimate(profile).0)
}

/// Of one that takes its isolation check from the search before it.
pub(crate) fn estimate_after_search(profile: &Profile) -> Seconds {
    throughput::estimate(profile)
}

/// Isolation comes first, since a sweep leaves its service warm. `confirmed` stands in for that check.
fn measure(
    session: &mut Session,
    result: &TuneResult,
    name: &str,
    solution: &Solution,
    confirmed: Option<OffOn<&ScaleTrial>>,
) -> Result<Verification, BenchError> {
    session.clear();
    session.is_adaptive = true;
    session.context = format!("verifying {name} at {:.2}%: ", 100.0 * solution.scale_factor);
    session.expect(if confirmed.is_some() { estimate_after_search } else { estimate }(session.profile()));
    session.configure(Setup {
        enforce: Enforce::EVERYTHING,
        balloon: session.setup.balloon,
        ..Setup::default()
    })?;
    session.inspect()?;
    requirements::check(session, &requirements::of(Kind::IocostQos, Enforce::EVERYTHING))?;

    let start = session.now();
    let isolation = match confirmed {
        Some(trials) => isolation::of_trials(session, trials),
        None => session.retrying(RETRIES, |session| isolation::check(session, result, solution))?,
    };
    session.expect(throughput::estimate(session.profile()));
    let (weights, peaks, overhead) = session.retrying(RETRIES, |session| {
        throughput::check(session, &result.measured.base.model, solution.params())
    })?;
    Ok(Verification {
        solution: name.to_owned(),
        params: solution.params(),
        scale_factor: solution.scale_factor,
        origin: session.options.origin.clone(),
        kernel: session.machine.report.kernel_version.clone(),
        period: Span(start, session.now()),
        warnings: std::mem::take(session.warnings()),
        isolation,
        weights,
        peaks,
        overhead,
    })
}
