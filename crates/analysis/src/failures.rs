//! The failed verifications that still stand, and which solutions each speaks against.

use isobench_model::dist::{Direction, ReadWrite};
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::latency_check::Neighbour;
use isobench_model::records::PooledFailure;
use isobench_model::search::Outcome;
use isobench_model::tune::{Measurements, Solution};
use isobench_model::verification::Verification;

/// Scales are stored with two decimals in percent.
const SAME_SCALE: f64 = 1e-6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A neighbour slowed the service, or the weights did not hold. So they would at any higher scale of this direction.
    TooGenerous(Direction),
    /// The service was starved of IO, as it would be at any lower scale.
    Starved,
    /// The failure says nothing of other scales.
    Other,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// The highest share of the base model that the failed parameters allowed: in the direction of the cause, or else to writes.
    pub scale: f64,
    pub cause: Cause,
    /// The names of the checks that failed, in words.
    pub checks: String,
    /// Whether a buffered writer raised the p99 too far.
    pub was_outrun: bool,
    /// The parameters are unknown where a merge of format 1 kept only a warning.
    params: Option<IocostParams>,
}

/// The failures on the result's own drive that no later verification of the same parameters has overruled.
pub fn standing(measured: &Measurements, verifications: &[Verification]) -> Vec<Failure> {
    let decisive: Vec<&Verification> =
        verifications.iter().filter(|each| !each.is_elsewhere && each.is_decisive()).collect();
    let stands = |(index, tried): &(usize, &&Verification)| {
        !tried.passed() && decisive[index + 1..].iter().all(|later| !later.params.is_alike(tried.params))
    };
    let failures = |(_, failed): (usize, &&Verification)| {
        let failure = |cause, direction| Failure {
            scale: failed.scales_of(measured.base.model).get(direction) * (failed.params.qos.max / 100.0),
            cause,
            checks: failed.failures().join(" and "),
            was_outrun: failed
                .latency
                .iter()
                .any(|check| !check.passed && check.neighbour == Neighbour::BufferedWriter),
            params: Some(failed.params),
        };
        let generous = Direction::BOTH.into_iter().filter(|direction| failed.allowed_too_much(*direction));
        match failed.outcome() {
            _ if failed.was_too_generous() => {
                generous.map(|way| failure(Cause::TooGenerous(way), way)).collect()
            }
            Outcome::Starved => vec![failure(Cause::Starved, Direction::Write)],
            _ => vec![failure(Cause::Other, Direction::Write)],
        }
    };
    let warned_of =
        measured.pool.iter().flat_map(|pool| pool.failures.clone()).map(|PooledFailure { scale, checks }| {
            Failure {
                scale,
                cause: Cause::TooGenerous(Direction::Write),
                checks,
                was_outrun: false,
                params: None,
            }
        });
    decisive.iter().enumerate().filter(stands).flat_map(failures).chain(warned_of).collect()
}

impl Failure {
    pub fn is_of(&self, solution: &Solution) -> bool {
        self.params.is_some_and(|params| params.is_alike(solution.params()))
    }

    pub fn rules_out(&self, solution: &Solution) -> bool {
        self.is_of(solution)
            || match self.cause {
                Cause::TooGenerous(direction) => solution.max_scale(direction) >= self.scale - SAME_SCALE,
                Cause::Starved => solution.max_scale(Direction::Write) <= self.scale + SAME_SCALE,
                Cause::Other => false,
            }
    }

    /// What this failure says against a solution that it rules out. It reads after that solution's name.
    pub fn against(&self, solution: &Solution) -> String {
        let Self { checks, .. } = self;
        let scale = format!("{:.1}%", 100.0 * self.scale);
        match (self.is_of(solution), self.cause) {
            (true, Cause::Starved) => "failed verification: it starved the service of IO".to_owned(),
            (true, _) => format!("failed verification on {checks}"),
            (false, Cause::Starved) => {
                format!(
                    "throttles at least as much as a scale of {scale}, which starved the service in a verification"
                )
            }
            (false, _) => {
                format!("throttles no more than a scale of {scale}, which failed verification on {checks}")
            }
        }
    }
}

/// Lists each verification once, oldest first, with its scale as a share of `base`.
pub fn gather<'a>(all: impl Iterator<Item = &'a Verification>, base: Model) -> Vec<Verification> {
    let mut gathered: Vec<Verification> = Vec::new();
    for verification in all {
        if !gathered.iter().any(|known| known.is_copy_of(verification)) {
            let ReadWrite(reads, scale_factor) = verification.scales_of(base);
            let read_scale = verification.read_scale.map(|_| reads);
            gathered.push(Verification { scale_factor, read_scale, ..verification.clone() });
        }
    }
    // A failure sorts after a pass of the same time, and so has the last word.
    gathered.sort_by_key(|verification| (verification.period.1, !verification.passed()));
    gathered
}

/// Why a verification did not pass, after the solution's name.
pub fn explain(verification: &Verification) -> String {
    match verification.outcome() {
        Outcome::Starved => {
            "starved the service of IO, so it needs a higher scale or a smaller footprint".to_owned()
        }
        _ if !verification.is_decisive() => {
            "could not be verified; mend what the warnings name, and verify again".to_owned()
        }
        _ => format!("failed on {}", verification.failures().join(" and ")),
    }
}
