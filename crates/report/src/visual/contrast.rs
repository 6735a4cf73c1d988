//! The chart of the opening: the service with iocost off, against the same with it on.

use isobench_analysis::trust::Judged;
use isobench_document::chart::{Chart, Layer, Plot, Scale};
use isobench_document::{Block, Ink, Unit};
use isobench_model::job::Job;
use isobench_model::search::{Outcome, ScaleTrial};
use isobench_model::series::{Point, SeriesName};
use isobench_model::tune::TuneResult;
use isobench_model::units::Bytes;

use super::hog;
use super::params::size;

/// Plots each second where one footprint was tried both ways, and otherwise the footprint that each way protects.
pub(super) fn chart(job: &Job, result: &TuneResult) -> Option<Block> {
    let latest = result.recommended().and_then(|solution| result.verification_of(solution));
    let scored = || result.own_verifications().rfind(|each| !each.isolation.seconds.on.is_empty());
    let verified =
        latest.or_else(|| scored().filter(|_| result.recommended().is_none())).map(|verification| {
            let check = &verification.isolation;
            by_second(
                result,
                check.footprint,
                verification.scale_factor,
                &check.seconds.off,
                &check.seconds.on,
            )
        });
    verified
        .or_else(|| trials_chart(result))
        .or_else(|| by_footprint(job, result))
        .map(|it| Block::Figures(vec![it.into()]))
}

/// Plots iocost off against the pass nearest to the recommended scale, or the last trial if none is recommended.
fn trials_chart(result: &TuneResult) -> Option<Chart> {
    let search = result.measured.search.as_ref()?;
    let mut scored = search.scaled().filter(|(_, trial)| !trial.seconds.is_empty());
    let (vrate, on) = match result.recommended() {
        Some(solution) => {
            let distance = |(vrate, _): &(f64, &ScaleTrial)| (vrate - 100.0 * solution.scale_factor).abs();
            let passes = scored.filter(|(_, trial)| trial.outcome == Outcome::Protected);
            passes.min_by(|a, b| distance(a).total_cmp(&distance(b)))?
        }
        None => scored.next_back()?,
    };
    Some(by_second(result, on.footprint, vrate / 100.0, &search.unprotected()?.seconds, &on.seconds))
}

fn by_second(result: &TuneResult, footprint: Bytes, scale: f64, off: &[f32], on: &[f32]) -> Chart {
    let trace = |shares: &[f32]| {
        Plot::Trace((0..).zip(shares).map(|(second, share)| (f64::from(second), f64::from(*share))).collect())
    };
    Chart {
        title: "Request rate kept beside the hog".into(),
        about: format!("The same service, with a footprint of {}, both ways.", size(footprint)).into(),
        across: Scale::linear(hog::ACROSS, Unit::Whole),
        up: Scale::linear("rate kept", Unit::Share).including([0.0, 1.0]),
        layers: vec![
            Layer::new("threshold", Ink::Text, Plot::Level(result.measured.criterion.threshold)),
            Layer::new("iocost off", hog::OFF, trace(off)),
            Layer::new(format!("iocost on, at {}", Unit::Share.show(scale)), hog::ON, trace(on)),
        ],
    }
}

fn by_footprint(job: &Job, result: &TuneResult) -> Option<Chart> {
    let (memory, series) = (job.memory_under_test()?.as_f64(), result.solved.series.get(&SeriesName::Amof)?);
    let in_bytes =
        |points: &[Point]| points.iter().map(|point| (point.x, point.y * memory)).collect::<Vec<_>>();
    let passes = series.samples();
    let has_failed = |probe: &&Point| passes.iter().all(|pass| (pass.x - probe.x).abs() > 1e-4);
    let failures =
        result.measured.samples_of(SeriesName::Mof).iter().filter(has_failed).map(|probe| (probe.x, 0.0));
    let mut layers = vec![
        Layer::new("iocost on", hog::ON, Plot::Points(in_bytes(&passes))),
        Layer::new("", hog::ON, Plot::Curve(in_bytes(&series.lines.points))),
        Layer::new("iocost on, nothing protected", hog::ON, Plot::Crosses(failures.collect())),
    ];
    layers.extend(result.measured.off.map(|off| {
        let name = if off.amof.is_some() { "iocost off" } else { "iocost off, nothing protected" };
        Layer::new(name, hog::OFF, Plot::Level(off.amof.unwrap_or(0.0) * memory))
    }));
    layers.extend(result.recommended().map(|solution| {
        let scale = Unit::Share.show(solution.scale_factor);
        let hint = format!("{} at {scale}", result.default_solution()).into();
        let flag = Plot::Flag { across: 100.0 * solution.scale_factor, tag: scale.into(), hint };
        Layer::new(result.default_solution(), Ink::Accent, flag)
    }));
    (result.measured.points() > 0).then(|| Chart {
        title: "Footprint protected, with iocost off and on".into(),
        about: "The largest service that kept its request rate; higher is better.".into(),
        across: Scale::linear("share of the disk's peak speed", Unit::Percent).including([0.0, 100.0]),
        up: Scale::linear("footprint", Unit::Bytes).including([0.0]),
        layers,
    })
}
