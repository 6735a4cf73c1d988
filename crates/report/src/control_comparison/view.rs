//! A comparison of controls as every rendering sees it.

use isobench_analysis::compare::Estimate;
use isobench_analysis::control_comparison::{Conclusion, Figures, Table, Yielding};
use isobench_document::Unit;
use isobench_model::control::{IoControl, Limits, bfq_weight};
use isobench_model::control_comparison::{Configuration, ControlComparison};

pub struct ControlComparisonView<'a> {
    pub(super) comparison: &'a ControlComparison,
    pub(super) table: Table,
    pub(super) verdict: Conclusion,
    /// The result's file, for the commands to copy.
    pub(super) file: &'a str,
}

/// A value, and its interval in the same multiple of the unit.
pub(super) type Shown = (String, String);

pub(super) fn shown(unit: Unit, Estimate { value, low, high }: Estimate) -> Shown {
    let whole = unit.show(value);
    let (size, _) = unit.multiple(value);
    let decimals =
        whole.split_once('.').map_or(0, |(_, rest)| rest.chars().take_while(char::is_ascii_digit).count());
    let bound = |bound: f64| match bound / size {
        large @ 99.95.. => format!("{large:.0}"),
        middle @ 9.995.. => format!("{middle:.0$}", decimals.min(1)),
        small => format!("{small:.decimals$}"),
    };
    (whole, if high.is_finite() { format!("{}-{}", bound(low), bound(high)) } else { "one round".to_owned() })
}

impl<'a> ControlComparisonView<'a> {
    pub fn of(comparison: &'a ControlComparison, file: &'a str) -> Self {
        let table = Table::of(comparison);
        Self { verdict: Conclusion::of(comparison, &table), comparison, table, file }
    }

    pub(super) fn head(&self) -> [&'static str; 5] {
        let rate = if self.comparison.options.pair.goes_by_pressure() { "IOs/s" } else { "requests/s" };
        ["control", "p50", "p99", rate, "neighbour kept"]
    }

    pub(super) fn cells(&self, configuration: Configuration, figures: &Figures) -> [Shown; 4] {
        let kept = if configuration == Configuration::Alone {
            ("-".to_owned(), String::new())
        } else {
            shown(Unit::Share, figures.kept)
        };
        let rate = shown(if figures.rate.value < 100.0 { Unit::Plain } else { Unit::Count }, figures.rate);
        [shown(Unit::Seconds, figures.p50), shown(Unit::Seconds, figures.p99), rate, kept]
    }

    pub(super) const DETAIL_HEAD: [&'static str; 6] =
        ["control", "target", "lost peak", "wasted idle", "yields within", "tuned to"];

    /// The rows under [`Self::DETAIL_HEAD`], for `none` and each control.
    pub(super) fn details(&self) -> Vec<[String; 6]> {
        let row = |(configuration, figures): (Configuration, &Figures)| {
            let yielding =
                figures.yielding.map_or("-".to_owned(), |Yielding { within, watched, .. }| match within {
                    Some(second) => format!("{second} s"),
                    None => format!("over {watched} s"),
                });
            let [peak, waste] = [figures.lost_peak, figures.idle_waste]
                .map(|share| share.map_or("-".to_owned(), |share| format!("{:.0}%", 100.0 * share)));
            [
                configuration.to_string(),
                figures.standing.to_string(),
                peak,
                waste,
                yielding,
                self.setting(figures.control),
            ]
        };
        self.table
            .get(Configuration::None)
            .map(|none| (Configuration::None, none))
            .into_iter()
            .chain(self.table.controls())
            .map(row)
            .collect()
    }

    pub(super) fn setting(&self, control: IoControl) -> String {
        match control {
            IoControl::None => "-".to_owned(),
            IoControl::Cost(params) | IoControl::CostWithFlushes { params, .. } => {
                let whole = self.comparison.iocost.as_ref().map_or(params, |base| base.params);
                let of = if self.comparison.options.iocost.is_some() { " of the given model" } else { "" };
                format!("a scale of {:.0}%{of}", 100.0 * params.model.speed_over(whole.model))
            }
            IoControl::Max(Limits { rbps, wbps }) => {
                let limit = |(name, rate): (&str, Option<isobench_model::units::Bytes>)| {
                    Some(format!("{name} {}", Unit::BytesPerSecond.show(rate?.as_f64())))
                };
                let limits: Vec<String> =
                    [("read", rbps), ("write", wbps)].into_iter().filter_map(limit).collect();
                if limits.is_empty() { "no limit".to_owned() } else { limits.join(", ") }
            }
            IoControl::Latency(target) => format!("a target of {}", Unit::Seconds.show(target.seconds().0)),
            IoControl::Bfq(weights) => {
                format!("weights of {} and {}", bfq_weight(weights.service), bfq_weight(weights.neighbour))
            }
        }
    }

    pub(super) fn throughput(&self, amount: f64) -> String {
        match self.comparison.options.pair.only_computes() {
            true => format!("{} CPUs", Unit::Plain.show(amount)),
            false => Unit::BytesPerSecond.show(amount),
        }
    }
}
