//! A comparison of controls for scripts. Times are in seconds, and shares are fractions.

use isobench_analysis::compare::Estimate;
use isobench_analysis::control_comparison::{Figures, Row};
use isobench_model::control::IoControl;
use isobench_model::control_comparison::Configuration;
use isobench_model::extension::Provenance;
use serde::Serialize;

use super::view::ControlComparisonView;

#[derive(Serialize)]
struct Document<'a> {
    scenario: String,
    file: &'a str,
    origin: Provenance,
    profile: String,
    kernel: Option<&'a str>,
    target_p99: Option<f64>,
    neighbour_alone: f64,
    controls: Vec<Control<'a>>,
    verdict: String,
    winner: Option<Configuration>,
    conclusion: String,
    deploy: Option<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Control<'a> {
    name: Configuration,
    #[serde(flatten)]
    figures: Option<Measured>,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<&'a String>,
}

#[derive(Serialize)]
struct Measured {
    #[serde(flatten)]
    values: Four<f64>,
    intervals: Four<[f64; 2]>,
    requests: u64,
    target: String,
    better_than_none: bool,
    setting: IoControl,
    lost_peak: Option<f64>,
    idle_waste: Option<f64>,
    burst_p99: Option<f64>,
    yields_within: Option<usize>,
}

#[derive(Serialize)]
struct Four<T> {
    p50: T,
    p99: T,
    rate: T,
    neighbour_kept: T,
}

fn four<T>(figures: &Figures, take: fn(Estimate) -> T) -> Four<T> {
    Four {
        p50: take(figures.p50),
        p99: take(figures.p99),
        rate: take(figures.rate),
        neighbour_kept: take(figures.kept),
    }
}

impl ControlComparisonView<'_> {
    pub fn json(&self) -> impl Serialize {
        let origin = &self.comparison.origin;
        Document {
            scenario: self.comparison.options.pair.name(),
            file: self.file,
            origin: origin.provenance,
            profile: origin.profile.name.to_string(),
            kernel: self.comparison.system.as_ref().map(|system| system.kernel_version.as_str()),
            target_p99: self.table.target,
            neighbour_alone: self.table.throughput,
            controls: self.table.rows.iter().map(|row| self.control(row)).collect(),
            verdict: self.verdict.to_string(),
            winner: self.verdict.choice(),
            conclusion: self.conclusion().join(" "),
            deploy: self.deployment().map(|(command, _)| command.to_string()),
            warnings: self.warnings(),
        }
    }

    fn control<'r>(&self, Row { configuration, figures }: &'r Row) -> Control<'r> {
        let measured = |figures: &Figures| Measured {
            values: four(figures, |estimate| estimate.value),
            intervals: four(figures, |estimate| [estimate.low, estimate.high]),
            requests: figures.requests,
            target: figures.standing.to_string(),
            better_than_none: configuration.is_control() && self.table.is_better_than_none(figures),
            setting: figures.control,
            lost_peak: figures.lost_peak,
            idle_waste: figures.idle_waste,
            burst_p99: figures.yielding.map(|yielding| yielding.p99),
            yields_within: figures.yielding.and_then(|yielding| yielding.within),
        };
        Control {
            name: *configuration,
            figures: figures.as_ref().ok().map(measured),
            skipped: figures.as_ref().err(),
        }
    }
}
