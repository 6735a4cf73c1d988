//! What a solution buys beside iocost off, and what it costs.

use isobench_analysis::price::Price;
use isobench_document::Unit;
use isobench_model::dist::OffOn;
use isobench_model::job::Job;
use isobench_model::latency_check::{LatencyCheck, latency_limit};
use isobench_model::percentile::Percentile;
use isobench_model::search::Outcome;
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::units::{Bytes, Seconds};
use serde::{Deserialize, Serialize};

/// A footprint within this share of another is as large, to one step of a sweep.
const AS_LARGE: f64 = 0.95;

/// The field names are keys of `--json`, and of a database's index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worth {
    pub on: Protection,
    /// The protection with iocost off, if that was measured.
    pub off: Option<Protection>,
    /// Whether each side's request rate is that at a footprint of its own, so that the two cannot be compared.
    #[serde(skip)]
    pub footprints_differ: bool,
    pub isol_pct: Percentile,
    /// The share of its throughput that the disk gives up, at the load where that is most.
    pub cost: f64,
    pub cost_load: Option<String>,
    /// The most that the middle IO sizes can lose, where they were not measured.
    pub cost_bound: Option<f64>,
    /// The most that reads give up, where they have a scale of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_cost: Option<f64>,
    /// A service's p99 beside each neighbour, if a verification measured that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub latency: Vec<LatencyCheck>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Protection {
    /// The footprint that was protected, if any was.
    pub footprint: Option<Bytes>,
    pub isol: Option<f64>,
}

/// One figure in words.
pub struct Row {
    pub label: String,
    pub off: String,
    pub on: String,
}

impl Worth {
    pub fn of(job: &Job, result: &TuneResult, solution: &Solution) -> Self {
        let footprint = |amof: Option<f64>| Some(job.memory_under_test()?.scaled(amof?));
        let mut on =
            Protection { footprint: footprint(solution.adjusted_mem_offload_factor), isol: solution.isol };
        let off_trial =
            result.measured.search.as_ref().and_then(|search| search.unprotected()).map(|trial| Protection {
                footprint: (trial.outcome == Outcome::Protected).then_some(trial.footprint),
                isol: trial.isol,
            });
        let off_probe =
            result.measured.off.map(|off| Protection { footprint: footprint(off.amof), isol: off.isol });
        let mut off = off_trial.or(off_probe);
        let footprints = off.and_then(|off| off.footprint).zip(on.footprint);
        let mut footprints_differ =
            footprints.is_some_and(|(off, on)| off.min(on) < off.max(on).scaled(AS_LARGE));
        // A verification has both sides at one footprint.
        if let Some(check) =
            result.verification_of(solution).filter(|latest| latest.passed()).map(|it| &it.isolation)
        {
            let held = check.isol.off >= Some(result.measured.criterion.threshold);
            let footprint = off.map_or(held.then_some(check.footprint), |off| off.footprint);
            (on.isol, off) = (check.isol.on, Some(Protection { footprint, isol: check.isol.off }));
            footprints_differ = false;
        }
        let Price { share, load, bound, reads } = Price::of(result, solution);
        Self {
            on,
            off,
            footprints_differ,
            isol_pct: result.measured.criterion.percentile,
            cost: share,
            cost_load: load,
            cost_bound: bound,
            read_cost: reads,
            latency: result
                .verification_of(solution)
                .map(|latest| latest.latency.clone())
                .unwrap_or_default(),
        }
    }

    /// A sentence on the highest p99 beside any neighbour.
    pub fn felt(&self) -> Option<String> {
        let worst = |side: fn(OffOn<Seconds>) -> Seconds| {
            let all = self.latency.iter().map(|check| side(check.p99).0);
            all.reduce(f64::max).map(|p99| Unit::Seconds.show(p99))
        };
        let (on, off) = (worst(|p99| p99.on)?, worst(|p99| p99.off)?);
        Some(format!("A service's worst p99 was {on} with it, and {off} without."))
    }

    fn latency_row(check: &LatencyCheck) -> Row {
        let OffOn { off, on } = check.p99.map(|p99| Unit::Seconds.show(p99.0));
        Row { label: format!("p99 beside {}", check.neighbour), off, on }
    }

    /// The footprint, the request rate and the cost.
    pub fn rows(&self) -> [Row; 3] {
        let row = |label: String, show: &dyn Fn(Protection) -> String| Row {
            label,
            off: self.off.map_or_else(|| "not measured".to_owned(), show),
            on: show(self.on),
        };
        let size = |side: Protection| {
            side.footprint.map_or("none".to_owned(), |size| Unit::Bytes.show(size.as_f64()))
        };
        let rate = |side: Protection| side.isol.map_or("no score".to_owned(), |isol| Unit::Share.show(isol));
        [
            row("Footprint protected".to_owned(), &size),
            row(format!("Request rate kept (isol-{})", self.isol_pct), &rate),
            Row {
                label: "Throughput given up".to_owned(),
                off: "none".to_owned(),
                on: Unit::Share.show(self.cost),
            },
        ]
    }

    /// Says which IO the cost applies to.
    pub fn cost_note(&self) -> String {
        let reads = self.read_cost.filter(|reads| *reads < self.cost);
        let reads = reads.map(|reads| format!("; reads give up at most {}", Unit::Share.show(reads)));
        let note = match (&self.cost_load, self.cost_bound.map(|bound| Unit::Share.show(bound))) {
            (Some(load), None) => format!("of {load}, the worst load measured"),
            (None, None) => "at the worst load measured".to_owned(),
            (load, Some(bound)) => format!(
                "of {}; sizes in between were not measured, and may lose up to {bound}",
                load.as_deref().unwrap_or("the smallest and the largest IOs")
            ),
        };
        note + &reads.unwrap_or_default()
    }

    /// A sentence, if iocost off did about as well.
    pub fn small_gain(&self) -> Option<&'static str> {
        let (off, on) = (self.off?.footprint?, self.on.footprint?);
        let was_quick = self.latency.iter().all(|check| check.p99.off <= latency_limit(check.alone));
        (was_quick && off >= on.scaled(AS_LARGE)).then_some(
            "With iocost off, this disk protected about as large a service in this test, or a larger one, so there is little to gain.",
        )
    }

    /// The rows as a small table, with its notes.
    pub fn lines(&self) -> Vec<String> {
        let head = Row { label: String::new(), off: "iocost off".to_owned(), on: "with it".to_owned() };
        let line = |Row { label, off, on }| format!("{label:28} {off:>12} {on:>10}");
        let mut lines: Vec<String> = [head]
            .into_iter()
            .chain(self.latency.iter().map(Self::latency_row))
            .chain(self.rows())
            .map(line)
            .collect();
        lines.extend(crate::wrap(&format!("That is {}.", self.cost_note()), 76));
        lines.extend(
            self.footprints_differ.then(|| "Each request rate is that at its own footprint.".to_owned()),
        );
        lines.extend(self.small_gain().into_iter().flat_map(|text| crate::wrap(text, 76)));
        lines
    }
}
