//! A comparison of controls in sentences: what was tried, the verdict, and what deploys it.

use std::path::Path;

use isobench_analysis::control_comparison::{Conclusion, Figures, Standing, TOLERANCE, cycle_seconds};
use isobench_document::Unit;
use isobench_model::control::{IoControl, bfq_weight};
use isobench_model::control_comparison::{Configuration, Gauge, Pair};

use super::view::ControlComparisonView;
use crate::view::command::NextCommand;

/// With fewer requests than this, a p99 rests on a handful of them.
const ENOUGH_REQUESTS: u64 = 500;

fn time(seconds: f64) -> String {
    Unit::Seconds.show(seconds)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

impl ControlComparisonView<'_> {
    pub(super) fn title(&self) -> String {
        match &self.comparison.options.pair {
            Pair::Builtin(builtin) => format!("{builtin}: {}", builtin.about()),
            Pair::Own(_) => "Your service beside its neighbour".to_owned(),
        }
    }

    pub(super) fn target(&self) -> Option<String> {
        let p99 = time(self.table.target?);
        Some(match self.comparison.options.p99 {
            Some(_) => format!("a p99 of {p99}"),
            None => format!("a p99 of {p99}, which is {TOLERANCE} times the p99 alone"),
        })
    }

    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let (comparison, commands) = (self.comparison, self.comparison.options.pair.own_commands());
        let brief = |script: &String| script.split_whitespace().collect::<Vec<_>>().join(" ");
        let storage =
            comparison.origin.host.as_ref().map(|storage| format!(", {storage}")).unwrap_or_default();
        let gauge = commands.map(|commands| match &commands.gauge {
            Gauge::Probe(script) => format!("the time that this takes: {}", brief(script)),
            Gauge::Http { address, .. } => format!("the time that {address} takes"),
            Gauge::Lines(_) => "as its lines say".to_owned(),
            Gauge::Pressure => {
                "each second's wait for IO and CPU over its IOs, so p99 is the worst second".to_owned()
            }
        });
        let facts = [
            ("Origin", Some(format!("{}{storage}", comparison.origin))),
            (
                "Machine",
                comparison
                    .system
                    .as_ref()
                    .map(|system| format!("{}, kernel {}", system.drive().model(), system.kernel_version)),
            ),
            ("Service", commands.map(|commands| brief(&commands.service.command))),
            ("Load", commands.and_then(|commands| commands.load.as_ref()).map(brief)),
            ("Latency", gauge),
            ("Neighbour", commands.map(|commands| brief(&commands.neighbour.command))),
            ("Target", self.target()),
        ];
        facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub(super) fn legend(&self) -> String {
        let method = self.comparison.method;
        format!(
            "The ranges are 90% intervals, from {} rounds of {} s. Alone, the neighbour does {}. as-is has the disk's \
             own settings and equal weights. The rows below it have the CPU weights and memory protection that protect \
             sets, and differ only in the IO control.",
            method.rounds,
            method.round_seconds.max(cycle_seconds(self.comparison)),
            self.throughput(self.table.throughput)
        )
    }

    pub(super) const DETAIL_LEGEND: &'static str = "A target is near where the p99 is within it, and the interval is not. \
        Lost peak is what the service loses of its own top speed. Wasted idle is what the \
        neighbour loses while the service does nothing. When the service then bursts, a control has yielded once nine \
        in ten requests meet the target.";

    /// The verdict, and then its grounds.
    pub(super) fn conclusion(&self) -> Vec<String> {
        let unfinished =
            || vec!["This comparison is unfinished. The command that began it resumes it.".to_owned()];
        let (Some(target), Some(none), Some(as_is)) =
            (self.table.target, self.table.get(Configuration::None), self.table.get(Configuration::AsIs))
        else {
            return unfinished();
        };
        let [target, none_p99, as_is_p99] = [target, none.p99.value, as_is.p99.value].map(time);
        let effect = |control: Configuration| {
            self.table.get(control).map_or_else(String::new, |figures| {
                format!("Its p99 is {}, against {none_p99} with no control, and the neighbour keeps {} of its throughput.", time(figures.p99.value), percent(figures.kept.value))
            })
        };
        let mut all = match self.verdict {
            Conclusion::Unfinished => return unfinished(),
            Conclusion::NothingNeeded => vec![
                "Nothing is needed.".to_owned(),
                format!(
                    "On the machine as it is, the p99 is {as_is_p99} beside this neighbour, within the target of {target}."
                ),
            ],
            Conclusion::WeightsSuffice => vec![
                "No IO control is needed.".to_owned(),
                format!(
                    "CPU weights, memory protection and no IO scheduler take the p99 from {as_is_p99} to {none_p99}, within the target of {target}."
                ),
            ],
            Conclusion::Winner(control) => vec![
                format!("{control} meets the target at the least cost to the neighbour."),
                effect(control),
            ],
            Conclusion::Nearest(control) => vec![
                format!("No control meets the target, but {control} helps most for its cost."),
                effect(control),
            ],
            Conclusion::NoControlHelps => vec![
                "No control helps.".to_owned(),
                format!(
                    "The p99 is {none_p99} with no control, against a target of {target}, and none does better beyond the noise."
                ),
            ],
            Conclusion::CouldNotTell => vec![
                "The rounds differ too much to tell.".to_owned(),
                format!(
                    "The p99 is {none_p99} with no control, against a target of {target}, and none does better beyond the noise. \
                     The same command with --rounds {} adds to this file.",
                    2 * self.comparison.method.rounds
                ),
            ],
        };
        match self.verdict {
            Conclusion::Winner(control) | Conclusion::Nearest(control) => {
                all.extend(self.about_choice(control))
            }
            Conclusion::NoControlHelps | Conclusion::CouldNotTell => {
                all.extend(
                    none.waits_more_for_cpu
                        .then(|| "The service waits more for a CPU than for the disk.".to_owned()),
                );
                all.extend(none.is_better_than(as_is).then(|| {
                    format!("Weights and memory protection do help, from {as_is_p99}; `protect none` deploys those alone.")
                }));
            }
            _ => {}
        }
        all
    }

    fn about_choice(&self, choice: Configuration) -> Vec<String> {
        let Some(chosen) = self.table.get(choice) else { return Vec::new() };
        let is_rival = |figures: &Figures| {
            self.table.is_better_than_none(figures)
                && figures.p99.value <= (TOLERANCE * chosen.p99.value).max(self.table.target.unwrap_or(0.0))
                && figures.kept.high >= chosen.kept.low
        };
        let rivals: Vec<String> = self
            .table
            .controls()
            .filter(|(name, figures)| *name != choice && is_rival(figures))
            .map(|(name, _)| name.to_string())
            .collect();
        let helpers = self.table.controls().filter(|(_, figures)| self.table.is_better_than_none(figures));
        let cheaper = helpers
            .filter(|(_, figures)| figures.kept.value > TOLERANCE * chosen.kept.value && !is_rival(figures));
        let cheaper = cheaper.min_by(|(_, one), (_, other)| one.p99.value.total_cmp(&other.p99.value));
        let is_doubtful = matches!(self.verdict, Conclusion::Winner(_)) && chosen.standing == Standing::Near;
        let remarks = [
            is_doubtful.then(|| {
                format!("Its interval reaches {}, so it may miss the target at times.", time(chosen.p99.high))
            }),
            (!rivals.is_empty())
                .then(|| format!("Within the noise, {} may be as good.", rivals.join(" or "))),
            cheaper.map(|(name, figures)| {
                format!(
                    "If a p99 of {} will do, {name} leaves the neighbour {}.",
                    time(figures.p99.value),
                    percent(figures.kept.value)
                )
            }),
            (choice == Configuration::IoMax).then(|| {
                "io.max's limit suits only this neighbour, and holds while the service is idle too."
                    .to_owned()
            }),
            (choice == Configuration::Iocost && self.comparison.options.iocost.is_none()).then(|| {
                "iocost's scale was tuned to this neighbour, and another may get past it. `isobench tune` finds one \
                 that holds readers, writers and leaks."
                    .to_owned()
            }),
        ];
        remarks.into_iter().flatten().collect()
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let (comparison, pair) = (self.comparison, &self.comparison.options.pair);
        let mut all: Vec<String> = comparison.warnings.iter().map(|warning| warning.text.clone()).collect();
        let few = self
            .table
            .get(Configuration::Alone)
            .map(|alone| alone.requests)
            .filter(|count| *count < ENOUGH_REQUESTS);
        all.extend(few.filter(|_| !pair.goes_by_pressure() && self.verdict != Conclusion::Unfinished).map(
            |count| {
                format!("each p99 rests on only about {count} requests; raise --rate, --seconds or --rounds")
            },
        ));
        let flushes_are_free = self
            .table
            .get(Configuration::Iocost)
            .is_some_and(|figures| matches!(figures.control, IoControl::Cost(_)));
        all.extend((flushes_are_free && pair.only_syncs()).then(|| {
            "this kernel's iocost has no flushiops, so it charged the neighbour for its writes, but not for its flushes".to_owned()
        }));
        all
    }

    /// The command that deploys the verdict, and what that writes to the kernel.
    pub(super) fn deployment(&self) -> Option<(NextCommand, Vec<(&'static str, String)>)> {
        let control = self.table.get(self.verdict.choice()?)?.control.deployed();
        let settings = match control {
            IoControl::None => Vec::new(),
            IoControl::Cost(_) | IoControl::CostWithFlushes { .. } => {
                ["io.cost.model", "io.cost.qos"].into_iter().zip(control.iocost_setting()?.lines()).collect()
            }
            IoControl::Max(limits) => vec![("the neighbour's io.max", limits.to_string())],
            IoControl::Latency(target) => vec![("the service's io.latency", format!("target={}", target.0))],
            IoControl::Bfq(weights) => {
                let [service, neighbour] = [weights.service, weights.neighbour].map(bfq_weight);
                vec![
                    ("the disk's scheduler", "bfq, with low_latency 0".to_owned()),
                    ("io.bfq.weight", format!("{service} for the service, {neighbour} for the neighbour")),
                ]
            }
        };
        let words = "protect --service UNIT --background UNIT --persist";
        Some((NextCommand::on(Path::new(self.file), words).as_root(), settings))
    }

    pub(super) fn deployment_lead(&self) -> &'static str {
        match self.comparison.origin.provenance.is_stand_in() {
            true => "These settings fit no real disk. After a run on your own, this deploys the verdict:",
            false => "This deploys it, with your units' names:",
        }
    }
}
