//! The scenarios of a `protection` job, read from its property groups.

use isobench_model::parse::{self, BadValue};
use isobench_model::percentile::{Criterion, PERCENTILES, Percentile};
use isobench_model::profile::Profile;
use isobench_model::spec::{PropGroup, PropReader, SpecError};
use isobench_model::units::{Bytes, Seconds};

use crate::storage::MAX_LOOPS;

pub(super) const DEFAULT_SPEED: f64 = 2.0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scenario {
    /// The service's rate as a share of its full rate.
    pub load: f64,
    /// The hog's rate as a multiple of the disk's write bandwidth.
    pub speed: f64,
    pub goal: Goal,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Goal {
    /// `mem-hog`.
    Measure { loops: Option<u32> },
    /// `mem-hog-tune`.
    Tune(Tuning),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tuning {
    pub size_min: Bytes,
    pub size_max: Bytes,
    pub intervals: Option<u32>,
    pub criterion: Criterion,
    /// Bisect from here, rather than scan from the top.
    pub guess: Option<Bytes>,
}

pub(crate) fn read_criterion(reader: &mut PropReader) -> Result<Criterion, SpecError> {
    let usual = Criterion::default();
    Ok(Criterion {
        percentile: reader
            .get("isol-pct", |text| Percentile::among(&PERCENTILES, text))?
            .unwrap_or(usual.percentile),
        threshold: reader.get("isol-thr", share)?.unwrap_or(usual.threshold),
    })
}

fn share(text: &str) -> Result<f64, BadValue> {
    let share = parse::fraction(text)?;
    (share > 0.0 && share <= 1.0)
        .then_some(share)
        .ok_or_else(|| BadValue::new(text, "above 0 and at most 1 (100%)"))
}

fn speed(text: &str) -> Result<f64, BadValue> {
    match text {
        "10%" => Ok(0.1),
        "25%" => Ok(0.25),
        "50%" => Ok(0.5),
        "1x" => Ok(1.0),
        "2x" => Ok(2.0),
        _ => Err(BadValue::new(text, "one of 10%, 25%, 50%, 1x or 2x")),
    }
}

impl Scenario {
    pub fn at_full_load(goal: Goal) -> Self {
        Self { load: 1.0, speed: DEFAULT_SPEED, goal }
    }

    pub fn read_all(groups: &[PropGroup]) -> Result<Vec<Self>, SpecError> {
        if groups.is_empty() {
            return Ok([1.0, 0.8]
                .map(|load| Self { load, ..Self::at_full_load(Goal::Measure { loops: None }) })
                .to_vec());
        }
        groups.iter().map(Self::read).collect()
    }

    fn read(group: &PropGroup) -> Result<Self, SpecError> {
        let inconsistent = |text: &str| SpecError::Inconsistent(text.to_owned());
        let mut reader = PropReader::new(group);
        let tunes = reader.get("scenario", |text| match text {
            "mem-hog" => Ok(false),
            "mem-hog-tune" => Ok(true),
            _ => Err(BadValue::new(text, "mem-hog or mem-hog-tune")),
        })?;
        let goal = if tunes
            .ok_or_else(|| inconsistent("each later group needs scenario=mem-hog or scenario=mem-hog-tune"))?
        {
            let (size_min, size_max) = (
                reader.get("size-min", parse::size)?.unwrap_or_default(),
                reader.get("size-max", parse::size)?,
            );
            let size_max = size_max.filter(|max| *max >= size_min.max(Bytes::mib(1)));
            Goal::Tune(Tuning {
                size_min,
                size_max: size_max.ok_or_else(|| {
                    inconsistent("mem-hog-tune needs a size-max of at least 1M and at least size-min")
                })?,
                intervals: reader.get("intvs", parse::count_within(1, 1000))?,
                criterion: read_criterion(&mut reader)?,
                guess: None,
            })
        } else {
            Goal::Measure { loops: reader.get("loops", parse::count_within(1, MAX_LOOPS))? }
        };
        let scenario = Self {
            load: reader.get("load", share)?.unwrap_or(1.0),
            speed: reader.get("speed", speed)?.unwrap_or(DEFAULT_SPEED),
            goal,
        };
        reader.finish()?;
        Ok(scenario)
    }

    pub fn estimate(&self, profile: &Profile) -> Seconds {
        let profile = &profile.protection;
        let settling = 2 * profile.settle_window_seconds;
        let seconds = match self.goal {
            Goal::Measure { loops } => loops.unwrap_or(profile.loops) * (settling + profile.hog_seconds),
            Goal::Tune(_) => 3 * settling + 3 * profile.tune_seconds / 2,
        };
        Seconds((profile.baseline_seconds + seconds).into())
    }
}
