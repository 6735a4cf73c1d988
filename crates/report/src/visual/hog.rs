//! The service beside the hog, second by second.

use isobench_analysis::study::Timeline;
use isobench_document::chart::{Chart, Figure, Layer, Plot, Scale, Xy};
use isobench_document::{Block, Ink, Unit};
use isobench_model::extension::Extension;
use isobench_model::records::{HogRecord, HogRun};
use isobench_model::sample::Sample;
use isobench_model::units::{Span, UnixTime};

pub const ON: Ink = Ink::Series(0);
pub const OFF: Ink = Ink::Series(1);
/// A trace begins this long before the hog swaps, so that the fall can be seen.
const LEAD_IN_SECONDS: u64 = 10;
pub const ACROSS: &str = "seconds since the hog began to swap";

/// The service under one setting. Each list holds one line for each life of the hog.
#[derive(Clone)]
pub struct Trace {
    pub name: String,
    pub ink: Ink,
    pub target_rps: f64,
    pub rates: Vec<Vec<Xy>>,
    pub latencies: Vec<Vec<Xy>>,
}

impl Trace {
    pub fn of(name: String, ink: Ink, record: &HogRecord, extension: &Extension) -> Self {
        let timeline = Timeline::new(&extension.samples);
        let line = |run: &HogRun, value: &dyn Fn(&Sample) -> f64| {
            let [start, end] = [&run.first_hog_rep, &run.last_hog_rep]
                .map(|report| UnixTime::from_rfc3339(&report.timestamp));
            let (start, end) = start.zip(end)?;
            // The second after a run that failed shows the service gone.
            let shown = Span(
                UnixTime(start.0.saturating_sub(LEAD_IN_SECONDS)),
                end.plus(run.failed.is_some().into()),
            );
            let samples = timeline.within(&[shown]).into_iter().skip_while(|sample| sample.service.is_none());
            Some(samples.map(|sample| (sample.at.0 as f64 - start.0 as f64, value(sample))).collect())
        };
        let lines =
            |value: &dyn Fn(&Sample) -> f64| record.runs.iter().filter_map(|run| line(run, value)).collect();
        let latency = |sample: &Sample| sample.request_p95(extension.origin.profile.service.latency_target).0;
        Self {
            name,
            ink,
            target_rps: record.base_rps,
            rates: lines(&Sample::rps),
            latencies: lines(&latency),
        }
    }
}

/// Returns `None` if no trace has any samples.
pub fn figures(traces: &[Trace]) -> Option<Block> {
    let layers = |lines: fn(&Trace) -> &Vec<Vec<Xy>>| {
        let layer =
            |trace: &Trace, line: &Vec<Xy>| Layer::new(&trace.name, trace.ink, Plot::Trace(line.clone()));
        let all = traces.iter().flat_map(|trace| {
            lines(trace).iter().filter(|line| !line.is_empty()).map(move |line| layer(trace, line))
        });
        all.collect::<Vec<_>>()
    };
    let chart = |title: &str, about: &str, up, layers| {
        Figure::from(Chart {
            title: title.into(),
            about: about.into(),
            across: Scale::linear(ACROSS, Unit::Whole),
            up,
            layers,
        })
    };
    let (mut rates, latencies) = (layers(|trace| &trace.rates), layers(|trace| &trace.latencies));
    if rates.is_empty() {
        return None;
    }
    rates.splice(
        ..0,
        traces.iter().map(|trace| Layer::new("target", Ink::Muted, Plot::Level(trace.target_rps))),
    );
    let up = Scale::linear("requests/s", Unit::Whole).including([0.0]);
    let mut figures =
        vec![chart("Requests per second", "A protected service stays at its target.", up, rates)];
    if !latencies.is_empty() {
        let about = "Each second's p95. A second in which nothing finished counts as ten times the target.";
        figures.push(chart("Request latency", about, Scale::log("p95", Unit::Seconds), latencies));
    }
    Some(Block::Figures(figures))
}
