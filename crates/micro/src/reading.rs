//! What a worker reports.

use isobench_model::units::Bytes;
use serde::{Deserialize, Serialize};

use crate::probe::Probe;
use crate::result::{Across, Evidence, Figure, Unit};

#[derive(Debug, Serialize, Deserialize)]
pub enum RoundResult {
    Round(RoundSamples),
    /// A figure that needs no pooling.
    Settled {
        metric: String,
        figure: Figure,
    },
    Skipped {
        metric: String,
        reason: String,
    },
    Warning(String),
}

/// One round's samples of one metric, or of one point of its curve.
#[derive(Debug, Serialize, Deserialize)]
pub struct RoundSamples {
    pub metric: String,
    pub place: Option<(Across, Bytes)>,
    pub unit: Unit,
    pub samples: Vec<f64>,
    /// Each sample is one operation, so that their tail means something.
    pub has_tail: bool,
    /// Less than this cannot be told from zero.
    pub resolution: f64,
    /// The samples' median probe, if the core was watched.
    pub probe: Option<Probe>,
    pub check: Option<Check>,
    pub note: Option<String>,
}

impl RoundSamples {
    pub fn new(metric: impl Into<String>, unit: Unit, samples: Vec<f64>) -> Self {
        let metric = metric.into();
        Self {
            metric,
            place: None,
            unit,
            samples,
            has_tail: false,
            resolution: 0.0,
            probe: None,
            check: None,
            note: None,
        }
    }

    pub fn times(metric: impl Into<String>, nanoseconds: Vec<f64>) -> Self {
        Self::new(metric, Unit::Nanoseconds, nanoseconds)
    }

    pub fn at(self, across: Across, size: Bytes) -> Self {
        Self { place: Some((across, size)), ..self }
    }

    pub fn checked(self, check: impl Into<Option<Check>>) -> Self {
        Self { check: check.into(), ..self }
    }

    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}

/// A count that must come out right over all rounds, or the figure is withheld.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub evidence: Evidence,
    tolerance: f64,
    allows_more: bool,
}

impl Check {
    pub fn within(tolerance: f64, event: &str, expected: u64, counted: u64) -> Self {
        Self {
            evidence: Evidence { event: event.to_owned(), expected, counted },
            tolerance,
            allows_more: false,
        }
    }

    /// Readahead and metadata only add to what the kernel counts.
    pub fn of_storage(event: &str, asked: Bytes, counted: Bytes) -> Self {
        const BYTE_TOLERANCE: f64 = 0.02;
        Self { allows_more: true, ..Self::within(BYTE_TOLERANCE, event, asked.0, counted.0) }
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.evidence.expected += other.evidence.expected;
        self.evidence.counted += other.evidence.counted;
        self
    }

    pub fn holds(&self) -> bool {
        let excess = self.evidence.ratio() - 1.0;
        excess >= -self.tolerance && (self.allows_more || excess <= self.tolerance)
    }
}
