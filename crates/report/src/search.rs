//! The text of a search for the cliff.

use isobench_analysis::tune::Bracket;
use isobench_document::Unit;
use isobench_model::latency_check::LatencyTrial;
use isobench_model::search::{Outcome, ScaleTrial, Search};

use crate::text::{Page, put};

/// The trial's setting, as `iocost off` or `scale 48.0%`.
pub fn setting(trial: &ScaleTrial) -> String {
    trial.vrate.map_or_else(|| "iocost off".to_owned(), |vrate| format!("scale {vrate:.1}%"))
}

/// A sentence on the pass and the failure around the cliff, or `None` if nothing passed.
pub fn bracket(search: &Search) -> Option<String> {
    let bracket = Bracket::of(search);
    let pass = bracket.pass()?;
    let cliff = match bracket.failure() {
        Some(failure) => format!(
            "The cliff, where protection ends, lies between a pass at {pass:.1}% and a failure at {failure:.1}%."
        ),
        None => format!(
            "No cliff was found: the service stayed protected up to {pass:.1}%, the highest scale tried."
        ),
    };
    let reached = |ceiling: Option<f64>| ceiling.filter(|ceiling| bracket.candidate() >= Some(*ceiling));
    Some(match (reached(search.write_ceiling), reached(search.ceiling)) {
        (Some(ceiling), _) => format!(
            "{cliff} Writes are held to {ceiling:.1}% all the same, since beside reads this disk writes little more, and a buffered writer outran it."
        ),
        (None, Some(ceiling)) => format!(
            "{cliff} A virtual disk is held to {ceiling:.0}% all the same, since at its caps a neighbour keeps its queue full."
        ),
        (None, None) => cliff,
    })
}

/// A latency trial's setting, outcome and finding.
pub fn latency_cells(trial: &LatencyTrial) -> [String; 3] {
    let [p99, alone] = [trial.p99, trial.alone].map(|p99| Unit::Seconds.show(p99.0));
    let outcome = if trial.passed { Outcome::Protected } else { Outcome::Disturbed };
    [
        format!("scale {:.1}%", trial.vrate),
        outcome.to_string(),
        format!("p99 {p99} beside {}, and {alone} alone", trial.neighbour),
    ]
}

/// A sentence on what the trials beside readers came to, if there were any.
pub fn read_scale(search: &Search) -> Option<String> {
    (!search.latency_trials.is_empty()).then(|| match search.read_vrate {
        Some(vrate) => {
            format!("Reads get a scale of {vrate:.1}%.")
        }
        None => "No scale passed beside both readers, so reads get the scale of writes.".to_owned(),
    })
}

pub fn write_trials(page: &mut Page, search: &Search) {
    if let Some(sentence) = read_scale(search) {
        page.line("Trials of the p99");
        for [setting, outcome, finding] in search.latency_trials.iter().map(latency_cells) {
            put!(page, "  {setting:12} {outcome:10}  {finding}");
        }
        page.line(&sentence);
        page.gap();
    }
    page.line(if search.runs > 1 { "Trials beside the hog, run by run" } else { "Trials beside the hog" });
    for trial in &search.trials {
        let ScaleTrial { footprint, outcome, finding, .. } = trial;
        let role = if trial.is_confirmation { "; the confirmation" } else { "" };
        put!(page, "  {:12} {:>6}  {outcome:14}  {finding}{role}", setting(trial), footprint.to_string());
    }
    bracket(search).iter().for_each(|bracket| page.line(bracket));
    page.gap();
}
