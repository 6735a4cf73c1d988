//! The figures of each benchmark, with their noise.
//!
//! One run cannot show how much the next would differ, so each range is at least as wide as the
//! differences between resctl-bench's repeated public runs.

use isobench_model::baseline::Baseline;
use isobench_model::dist::{Direction, Dist};
use isobench_model::iocost::Model;
use isobench_model::job::{Job, JobData};
use isobench_model::percentile::Percentile::{P01, P05, P10, P50, P99};
use isobench_model::percentile::Statistic::Mean;
use isobench_model::percentile::{Criterion, Percentile};
use isobench_model::profile::Profile;
use isobench_model::records::{ProtectionResult, ScenarioRecord, StorageResult};
use isobench_model::series::{Series, SeriesName};
use isobench_model::tune::{CAUTIOUS, FASTEST, TuneResult};
use isobench_model::units::Bytes;

use super::Better::{Higher, Lower, Neither};
use super::{Better, Estimate, Metric, Quantity};
use crate::trust::Judged;
use crate::tune::{MARGIN, Scatter, step_at};

type Figure = (Metric, Estimate);

/// Each noise is the half-width of a range, as a share of the value.
const READ_NOISE: f64 = 0.06;
const WRITE_NOISE: f64 = 0.12;
/// Write bandwidth depends on how full the drive's write cache was.
const WRITE_BANDWIDTH_NOISE: f64 = 0.22;
const LATENCY_NOISE: f64 = 0.2;
/// The half-width of a 90% interval, in standard deviations.
const Z: f64 = 1.645;
/// Seconds beside a hog follow each other closely, so a run counts as this many independent ones.
const INDEPENDENT_SECONDS: f64 = 10.0;
const LEAST_ISOL_NOISE: f64 = 0.015;
const LEAST_IMPACT_NOISE: f64 = 0.05;
/// One stretch of a curve rests on about this share of its samples.
const LOCAL_SHARE: f64 = 1.0 / 3.0;

const MODEL_LABELS: [&str; 6] = [
    "read bandwidth",
    "sequential read IOPS",
    "random read IOPS",
    "write bandwidth",
    "sequential write IOPS",
    "random write IOPS",
];
const LATENCIES: [(Direction, Percentile, &str); 3] = [
    (Direction::Read, P50, "median read"),
    (Direction::Read, P99, "p99 read"),
    (Direction::Write, P99, "p99 write"),
];

fn figure(key: String, label: String, quantity: Quantity, better: Better, estimate: Estimate) -> Figure {
    (Metric { key, label, quantity, better }, estimate)
}

fn around(value: f64, half_width: f64) -> Estimate {
    Estimate { value, low: (value - half_width).max(0.0), high: value + half_width }
}

/// The range is open where there is a second opinion that differs.
fn yes_or_no(answer: bool, second_opinion: bool) -> Estimate {
    let [value, low, high] = [answer, answer && second_opinion, answer || second_opinion].map(f64::from);
    Estimate { value, low, high }
}

/// The name, label, quantity and noise of each parameter, with its value.
fn parameters(model: Model) -> impl Iterator<Item = (&'static str, &'static str, Quantity, f64, f64)> {
    Model::NAMES.into_iter().zip(MODEL_LABELS).zip(model.values()).map(|((name, label), value)| {
        let quantity = if name.ends_with("bps") { Quantity::BytesPerSecond } else { Quantity::PerSecond };
        let noise = match name {
            "wbps" => WRITE_BANDWIDTH_NOISE,
            _ if name.starts_with('w') => WRITE_NOISE,
            _ => READ_NOISE,
        };
        (name, label, quantity, noise, value as f64)
    })
}

/// The first figures describe whichever solution a file recommends, though their keys name `isolation`.
pub fn solution_figures(tuned: &TuneResult, fitted: &TuneResult) -> Vec<Figure> {
    let named = |key: &str, label: &str| (format!("{CAUTIOUS}.{key}"), label.to_owned());
    let (key, label) = named("recommended", "a solution is recommended");
    let protects = yes_or_no(tuned.recommended().is_some(), fitted.recommended().is_some());
    let mut all = vec![figure(key, label, Quantity::YesNo, Higher, protects)];
    let solution = tuned.solved.solutions.get(tuned.default_solution());
    let tested = solution.and_then(|solution| tuned.verification_of(solution));
    all.extend(tested.filter(|latest| latest.is_decisive()).map(|latest| {
        let (key, label) = named("verified", "it passed verification");
        figure(key, label, Quantity::YesNo, Higher, yes_or_no(latest.passed(), latest.passed()))
    }));
    // Any rate over the threshold is protected, so only a fall of all that room counts.
    let Criterion { percentile, threshold } = tuned.measured.criterion;
    let isol =
        tested.and_then(|latest| latest.isolation.isol.on).or(solution.and_then(|solution| solution.isol));
    all.extend(isol.map(|isol| {
        let (key, label) = named("isol", &format!("its isol-{percentile}"));
        let estimate = around(isol, ((1.0 - threshold) / 2.0).max(LEAST_ISOL_NOISE));
        figure(key, label, Quantity::Fraction, Higher, Estimate { high: estimate.high.min(1.0), ..estimate })
    }));
    all.extend([FASTEST, CAUTIOUS].into_iter().flat_map(|name| rule_figures(name, tuned, fitted)));
    all
}

fn rule_figures(rule: &str, tuned: &TuneResult, fitted: &TuneResult) -> Vec<Figure> {
    let named = |key: &str, label: &str| (format!("{rule}.{key}"), format!("{rule}: {label}"));
    let mut all = Vec::new();
    let Some(solution) = tuned.sound(rule) else { return all };

    // Where nothing bounds the scale, no difference in it can be shown.
    let refitted = || fitted.solved.solutions.get(rule)?.scale_interval;
    let (scale, (low, high)) =
        (solution.scale_factor, solution.scale_interval.or_else(refitted).unwrap_or((0.0, 1.0)));
    let (low, high) = (low.min(scale), high.max(scale));
    // A search's interval reaches far up, to allow for a soft edge. A repeat is no likelier to end there, and that room would hide a loss.
    let high = if tuned.measured.search.is_some() { high.min(scale * scale / low) } else { high };
    let (key, label) = named("scale", "scale");
    all.push(figure(key, label, Quantity::Fraction, Neither, Estimate { value: scale, low, high }));
    for (name, label, quantity, noise, peak) in
        parameters(tuned.measured.base.model).filter(|(name, ..)| !name.contains("seq"))
    {
        // A scale of reads is one of a few steps, each of which is known to the next.
        let (scale, low, high) = match solution.read_scale.filter(|_| name.starts_with('r')) {
            Some(reads) => (reads, reads * MARGIN.sqrt(), reads / MARGIN.sqrt()),
            None => (scale, low, high),
        };
        let [below, above] = [scale - low, high - scale].map(|half_width| half_width.hypot(noise * scale));
        let estimate = Estimate {
            value: peak * scale,
            low: peak * (scale - below).max(0.0),
            high: peak * (scale + above),
        };
        let (key, label) = named(name, label);
        all.push(figure(key, label, quantity, Higher, estimate));
    }
    all
}

pub fn curve(fitted: &TuneResult, name: SeriesName) -> Option<&Series> {
    fitted.solved.series.get(&name).filter(|series| !series.lines.points.is_empty())
}

/// A sizing moves in steps of this share.
fn sizing_noise(profile: &Profile) -> f64 {
    1.0 - profile.sizing.refine_step
}

pub fn curve_figures(fitted: &TuneResult, vrate: Option<f64>, profile: &Profile) -> Vec<Figure> {
    let estimate = |name, series: &Series, height: f64, least: f64| {
        let samples = (LOCAL_SHARE * series.samples().len() as f64).max(1.0);
        let error =
            Scatter::of(name, series).map(|scatter| (scatter.around(height).1 - height) / samples.sqrt());
        around(height, error.map_or(2.0 * least, |error| error.hypot(least)))
    };
    let mut all = Vec::new();
    if let Some(series) = curve(fitted, SeriesName::Amof) {
        let peak = series.lines.points.iter().map(|point| point.y).fold(0.0, f64::max);
        let least = (sizing_noise(profile) * peak)
            .hypot(step_at(fitted.measured.ladder.unwrap_or_default(), peak) / 2.0);
        let estimate = estimate(SeriesName::Amof, series, peak, least);
        all.push(figure(
            "curve.aMOF".to_owned(),
            "highest aMOF".to_owned(),
            Quantity::Factor,
            Higher,
            estimate,
        ));
    }
    let latencies = LATENCIES.map(|(direction, percentile, label)| {
        (
            SeriesName::Latency(direction, percentile, Mean),
            format!("{label} latency"),
            Quantity::Seconds,
            Lower,
            LATENCY_NOISE,
        )
    });
    let mof = (SeriesName::Mof, "MOF".to_owned(), Quantity::Factor, Higher, sizing_noise(profile));
    for (name, label, quantity, better, noise) in [mof].into_iter().chain(latencies) {
        let Some((series, vrate)) = curve(fitted, name).zip(vrate) else { continue };
        if (series.lines.range.0.floor()..=series.lines.range.1).contains(&vrate) {
            let height = series.lines.at(vrate);
            let estimate = estimate(name, series, height, noise * height);
            all.push(figure(
                format!("curve.{name}"),
                format!("{label} at scale {vrate}%"),
                quantity,
                better,
                estimate,
            ));
        }
    }
    all
}

/// The figures of the model, and of the benchmarks that run at one setting.
pub fn job_figures(jobs: &[&Job], sweep: Option<&TuneResult>, profile: &Profile) -> Vec<Figure> {
    let measured = jobs.iter().rev().find_map(|job| job.model_record());
    let model = sweep.map(|sweep| sweep.measured.base.model).or(measured.as_ref().map(|record| record.model));
    let baseline = measured
        .filter(|record| Some(record.model) == model)
        .and_then(|record| record.extension.as_ref()?.baseline.as_ref());
    let mut all = model.map(|model| model_figures(model, baseline)).unwrap_or_default();

    for (index, job) in jobs.iter().enumerate() {
        let is_alike = |other: &&&Job| other.spec.kind == job.spec.kind;
        // An id tells jobs of a kind apart. A lone job meets the other side's whatever its id.
        let name = match &job.spec.id {
            _ if jobs.iter().filter(is_alike).count() == 1 => job.spec.kind.to_string(),
            Some(id) => format!("{}[{id}]", job.spec.kind),
            None => format!("{}[{}]", job.spec.kind, jobs[..=index].iter().filter(is_alike).count()),
        };
        let named = |(key, quantity, better, estimate)| {
            figure(format!("{name}.{key}"), format!("{name} {key}"), quantity, better, estimate)
        };
        all.extend(single_job_figures(job, profile).into_iter().map(named));
    }
    all
}

pub fn model_figures(model: Model, baseline: Option<&Baseline>) -> Vec<Figure> {
    let mut all = Vec::new();
    for (name, label, quantity, noise, value) in parameters(model) {
        let runs = baseline.iter().flat_map(|baseline| &baseline.parameters);
        let spread = runs.filter(|run| run.name == name).map(|run| run.spread).fold(0.0, f64::max);
        let estimate = around(value, value * noise.hypot(spread));
        all.push(figure(format!("model.{name}"), format!("peak {label}"), quantity, Higher, estimate));
    }
    all
}

fn single_job_figures(job: &Job, profile: &Profile) -> Vec<(&'static str, Quantity, Better, Estimate)> {
    let mean = |dist: &Dist, least: f64| {
        around(dist.mean(), (Z * dist.stdev() / INDEPENDENT_SECONDS.sqrt()).max(least))
    };
    match &job.data {
        JobData::HashdParams(record) => {
            let footprint = record.params.footprint().as_f64();
            vec![(
                "footprint",
                Quantity::Bytes,
                Higher,
                around(footprint, 2.0 * sizing_noise(profile) * footprint),
            )]
        }
        &JobData::Storage(_, StorageResult { mem_offload_factor: mof, mem_size, mem_size_stdev, .. }) => {
            let spread = mem_size_stdev.as_f64() / mem_size.as_f64().max(1.0);
            vec![("MOF", Quantity::Factor, Higher, around(mof, mof * sizing_noise(profile).hypot(spread)))]
        }
        JobData::Protection(record, ProtectionResult { combined_mem_hog: None, .. }) => {
            let tuning = record.scenarios.iter().find_map(ScenarioRecord::tuning);
            let mut all = Vec::new();
            if let Some(tuning) = tuning {
                let is_protected = tuning.final_size.is_some();
                all.push(("protected", Quantity::YesNo, Higher, yes_or_no(is_protected, is_protected)));
                all.extend(tuning.final_size.map(Bytes::as_f64).map(|size| {
                    ("footprint", Quantity::Bytes, Higher, around(size, sizing_noise(profile) * size))
                }));
            }
            all
        }
        JobData::Protection(_, result) => result.combined_mem_hog.as_ref().map_or_else(Vec::new, |hog| {
            let isol = mean(&hog.isol, LEAST_ISOL_NOISE);
            let mut all =
                vec![("isol", Quantity::Fraction, Higher, Estimate { high: isol.high.min(1.0), ..isol })];
            // A few seconds decide isol-05, so a repeat may put it where its neighbours are.
            if let [Some(low), Some(value), Some(high)] = [P01, P05, P10].map(|key| hog.isol.get(key)) {
                let (low, high) = ((low - LEAST_ISOL_NOISE).max(0.0), (high + LEAST_ISOL_NOISE).min(1.0));
                let estimate = Estimate { value, low: low.min(value), high: high.max(value) };
                all.push(("isol-05", Quantity::Fraction, Higher, estimate));
            }
            let Criterion { percentile, threshold } = criterion_of(job);
            all.extend(hog.isol.get(percentile).map(|isol| {
                ("protected", Quantity::YesNo, Higher, yes_or_no(isol >= threshold, isol >= threshold))
            }));
            all.push(("lat-imp", Quantity::Fraction, Lower, mean(&hog.lat_imp, LEAST_IMPACT_NOISE)));
            all
        }),
        _ => Vec::new(),
    }
}

/// The criterion of the job's search for a footprint, or else the standard one.
fn criterion_of(job: &Job) -> Criterion {
    let mut scenarios = job.protection().into_iter().flat_map(|(record, _)| &record.scenarios);
    scenarios.find_map(ScenarioRecord::tuning).map(|tuning| tuning.criterion()).unwrap_or_default()
}
