//! `verify`: a solution on the running kernel, against iocost off.

mod isolation;
mod p99;
mod throughput;

use isobench_model::dist::OffOn;
use isobench_model::event::Phase;
use isobench_model::profile::Profile;
use isobench_model::scenario::Setup;
use isobench_model::search::ScaleTrial;
use isobench_model::spec::Kind;
use isobench_model::sysinfo::Enforce;
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::units::{Seconds, Span};
use isobench_model::verification::Verification;

use crate::error::ExperimentError;
use crate::session::Session;
use crate::{Strategy, requirements};

const RETRIES: u32 = 1;

pub fn estimate(profile: &Profile) -> Seconds {
    Seconds(isolation::estimate(profile).0 + estimate_after_search(profile).0)
}

/// The time of a verification that takes its isolation check from the search before it.
pub fn estimate_after_search(profile: &Profile) -> Seconds {
    Seconds(p99::estimate(profile).0 + throughput::estimate(profile).0)
}

/// Isolation comes first, since a sweep leaves its service warm. `confirmed` stands in for that check.
pub fn measure(
    session: &mut Session,
    result: &TuneResult,
    name: &str,
    solution: &Solution,
    confirmed: Option<OffOn<&ScaleTrial>>,
) -> Result<Verification, ExperimentError> {
    session.begin(Strategy::Adaptive);
    session
        .recorder
        .enter(Some(Phase::Verification { solution: name.to_owned(), vrate: 100.0 * solution.scale_factor }));
    session
        .recorder
        .expect(if confirmed.is_some() { estimate_after_search } else { estimate }(session.profile()));
    session.configure(Setup {
        enforce: Enforce::EVERYTHING,
        balloon: session.rig.setup().balloon,
        ..Setup::default()
    })?;
    session.rig.inspect()?;
    requirements::check(session, &requirements::of(Kind::IocostQos, Enforce::EVERYTHING))?;

    let start = session.now();
    let isolation = match confirmed {
        Some(trials) => isolation::summarize_trials(session, trials),
        None => session.retrying(RETRIES, |session| isolation::check(session, result, solution))?,
    };
    session.recorder.expect(estimate_after_search(session.profile()));
    let (weights, peaks, overhead) = session.retrying(RETRIES, |session| {
        throughput::check(session, &result.measured.base.model, solution.params())
    })?;
    let latency = session.retrying(RETRIES, |session| p99::check(session, &result.measured, solution))?;
    Ok(Verification {
        solution: name.to_owned(),
        params: solution.params(),
        scale_factor: solution.scale_factor,
        read_scale: solution.read_scale,
        origin: session.options().origin.clone(),
        kernel: session.rig.machine().report.kernel_version.clone(),
        period: Span(start, session.now()),
        warnings: std::mem::take(session.recorder.warnings()),
        isolation,
        latency,
        weights,
        peaks,
        overhead,
        drive: session.options().origin.host.is_some().then(|| session.rig.machine().report.drive()),
        is_elsewhere: false,
    })
}
