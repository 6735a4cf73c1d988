//! Turns the vrates that a rule chose into a model and QoS settings.

use isobench_model::dist::{Direction, LatencyTable, ReadWrite};
use isobench_model::iocost::{IocostParams, Qos};
use isobench_model::percentile::Percentile::P99;
use isobench_model::percentile::Statistic::Mean;
use isobench_model::search::{Search, scaled_params};
use isobench_model::series::{DEFAULT_LATENCIES, SeriesName};
use isobench_model::tune::{Solution, Target};
use isobench_model::units::{Micros, Seconds};

use super::back_off;
use super::bracket::Bracket;
use super::choice::{Choice, Curves, Uncertainty, Unsolved};
use super::curve::VrateSpan;
use super::rules::latency_series;
use crate::tune::curve::round;

/// Scales the model so that the upper of the chosen vrates becomes 100%.
pub fn build(
    curves: &Curves<'_>,
    target: &Target,
    Choice { vrates, uncertainty }: Choice,
) -> Result<Solution, Unsolved> {
    let scale_factor = vrates.high / 100.0;
    let model = curves.measured.base.model.scaled(scale_factor);
    if model.values().contains(&0) {
        return Err(Unsolved::EmptyModel(vrates.high));
    }
    let at = |name| curves.curve(name).ok().map(|curve| curve.at(vrates.high));
    let table = |direction| {
        let mut table = LatencyTable::default();
        for (each, over) in DEFAULT_LATENCIES {
            let latency = at(SeriesName::Latency(direction, each, over));
            table.0.entry(each).or_default().0.insert(over, latency.unwrap_or(0.0));
        }
        table
    };

    let mut qos = Qos { min: round(vrates.low / scale_factor), max: 100.0, ..Qos::default() };
    if !matches!(target, Target::VrateRange(..) | Target::LatRange(..)) {
        // With vrate pinned these steer nothing, but they set the controller's period.
        let typical =
            |direction| Seconds(at(SeriesName::Latency(direction, P99, Mean)).unwrap_or(0.0)).micros();
        (qos.rlat, qos.wlat) = (typical(Direction::Read), typical(Direction::Write));
    }
    for name in latency_series(target) {
        let latency = match (Seconds(curves.curve(name)?.at(vrates.high)).micros(), name) {
            // A search's service may write nothing in the few seconds that it runs alone.
            (Micros(0), SeriesName::Latency(Direction::Write, ..))
                if curves.measured.search.is_some() && matches!(target, Target::VrateRange(..)) =>
            {
                curves.measured.base.qos.wlat
            }
            (Micros(0), _) => return Err(Unsolved::NoLatency(name)),
            (latency, _) => latency,
        };
        if let SeriesName::Latency(direction, percentile, _) = name {
            let goal = (round(percentile.percent()), latency);
            match direction {
                Direction::Read => (qos.rpct, qos.rlat) = goal,
                Direction::Write => (qos.wpct, qos.wlat) = goal,
            }
        }
    }
    let uncertainty = uncertainty.filter(|_| !target.fixes_its_scale());
    let (verdict, measure_next) = uncertainty.as_ref().map(Uncertainty::verdict).unzip();
    let scales = |VrateSpan { low, high }| (low / 100.0, high / 100.0);
    Ok(Solution {
        target: target.clone(),
        model,
        qos,
        scale_factor,
        read_scale: None,
        scale_interval: uncertainty.map(|uncertainty| scales(uncertainty.interval)),
        verdict,
        measure_next: measure_next.flatten().map(scales),
        mem_profile: curves.measured.mem_profile,
        mem_offload_factor: at(SeriesName::Mof),
        adjusted_mem_offload_factor: at(SeriesName::Amof),
        adjusted_mem_offload_delta: at(SeriesName::AmofDelta),
        isol: at(SeriesName::Isol),
        rlat: table(Direction::Read),
        wlat: table(Direction::Write),
    })
}

/// A search has no curves of MOF and isolation, so the figures are those of a trial. Its footprint is
/// only the least that the disk can carry.
pub fn as_tried(
    solution: Solution,
    base: IocostParams,
    search: &Search,
    read_failure: Option<f64>,
) -> Solution {
    let (vrate, bracket) = (round(100.0 * solution.scale_factor), Bracket::of(search));
    let reads = search.read_vrate.filter(|_| solution.target.protects());
    let reads = reads.map(|reads| read_failure.map_or(reads, |failure| back_off::lowered(reads, failure)));
    let IocostParams { model, qos } = match solution.target.protects() {
        true => scaled_params(base, ReadWrite(reads.unwrap_or(vrate), vrate)),
        false => solution.params(),
    };
    let supporting_trial = bracket
        .supporting_trial(vrate)
        .filter(|trial| solution.target.protects() || trial.vrate >= Some(vrate));
    let factor = supporting_trial.map(|trial| trial.footprint.as_f64() / search.memory.as_f64());
    Solution {
        model,
        qos,
        read_scale: reads.map(|reads| reads / 100.0),
        mem_offload_factor: factor,
        adjusted_mem_offload_factor: factor,
        adjusted_mem_offload_delta: None,
        isol: supporting_trial.and_then(|trial| trial.isol),
        ..solution
    }
}
