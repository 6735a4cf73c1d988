//! The scenarios of a `protection` job, one in each later group.

use isobench_experiments::protection::{DEFAULT_SPEED, FootprintSearch, Goal, HogScenario};
use isobench_model::parse;
use isobench_model::parse::BadValue;
use isobench_model::percentile::{Criterion, PERCENTILES, Percentile};
use isobench_model::spec::{PropGroup, PropReader, SpecError};
use isobench_model::units::Bytes;

use super::service::MAX_LOOPS;

pub fn scenarios(groups: &[PropGroup]) -> Result<Vec<HogScenario>, SpecError> {
    if groups.is_empty() {
        return Ok([1.0, 0.8]
            .map(|load| HogScenario { load, ..HogScenario::at_full_load(Goal::Measure { loops: None }) })
            .to_vec());
    }
    groups.iter().map(scenario).collect()
}

fn scenario(group: &PropGroup) -> Result<HogScenario, SpecError> {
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
        let (size_min, size_max) =
            (reader.get("size-min", parse::size)?.unwrap_or_default(), reader.get("size-max", parse::size)?);
        let size_max = size_max.filter(|max| *max >= size_min.max(Bytes::mib(1)));
        Goal::Tune(FootprintSearch {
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
    let scenario = HogScenario {
        load: reader.get("load", share)?.unwrap_or(1.0),
        speed: reader.get("speed", speed)?.unwrap_or(DEFAULT_SPEED),
        goal,
    };
    reader.finish()?;
    Ok(scenario)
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
