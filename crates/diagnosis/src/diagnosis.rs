//! Which parties are victims. The fields are the keys of `--json`.

use std::collections::BTreeMap;

use isobench_model::parse::{self, BadValue};
use serde::Serialize;

use crate::advice::{Advice, is_meant_to_wait};
use crate::causes::Judge;
use crate::finding::{Cause, Culprit, Finding};
use crate::observation::{Observation, Tally};
use crate::party::Party;

/// A party is a victim once one cause takes this share of its time, and a party that the user names at half of it.
const STALLED: f64 = 0.1;
/// Every thread waits for a CPU now and then, and every busy service for its own IO, so those two need more.
const STALLED_BY_CPU: f64 = 0.2;
const STALLED_BY_ITSELF: f64 = 0.5;
/// Threads have to be sampled for this share of the time before calm can be told from blindness.
const LEAST_SAMPLED: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Stalling,
    Calm,
    CouldNotTell,
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub outcome: Outcome,
    pub seconds: f64,
    /// Whether stacks and each process's IO could be read.
    pub privileged: bool,
    /// The worst comes first.
    pub victims: Vec<Victim>,
    /// The parties that the user named.
    pub targets: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Victim {
    pub name: String,
    pub cgroup: String,
    /// The share of the time in which any of its threads waited, for whatever cause.
    pub stalled: f64,
    pub cause: Cause,
    pub culprits: Vec<Culprit>,
    /// The share of the time for each cause.
    pub causes: BTreeMap<Cause, f64>,
    pub advice: String,
    pub command: Option<String>,
    #[serde(skip)]
    pub(crate) party: Party,
    #[serde(skip)]
    pub(crate) finding: Finding,
    #[serde(skip)]
    pub(crate) is_meant_to_wait: bool,
}

/// The parties that a user's word names: a unit, a slice or a cgroup, or else a program or a process id.
fn named<'a>(seen: &'a Observation, word: &str) -> Result<Vec<&'a Party>, BadValue> {
    let those = |test: &dyn Fn(&Party, &Tally) -> bool| {
        Some(
            seen.parties
                .iter()
                .filter(|(party, tally)| test(party, tally))
                .map(|(party, _)| party)
                .collect::<Vec<_>>(),
        )
        .filter(|found| !found.is_empty())
    };
    // The kernel keeps 15 bytes of a program's name.
    let is_program = |name: &String| *name == word || (name.len() == 15 && word.starts_with(name.as_str()));
    let by_process = || {
        those(&|_, tally| {
            tally.programs.keys().any(is_program)
                || word.parse().is_ok_and(|id| tally.processes.contains(&id))
        })
    };
    those(&|party, _| party.is_called(word)).or_else(by_process).ok_or_else(|| {
        let names = seen.parties.iter().flat_map(|(party, tally)| {
            tally.programs.keys().map(String::as_str).chain([party.unit().trim_end_matches(".service")])
        });
        let near = parse::nearest(word, names).map(|name| format!("; did you mean {name}?"));
        BadValue::new(
            word,
            format!("a unit, a program or a process id that is running{}", near.unwrap_or_default()),
        )
    })
}

impl Diagnosis {
    /// `has_set_up` says whether `protect` has stored one, which a command then has to add to.
    pub fn of(seen: &Observation, target: Option<&str>, has_set_up: bool) -> Result<Self, BadValue> {
        let targets =
            target.filter(|_| !seen.parties.is_empty()).map(|word| named(seen, word.trim())).transpose()?;
        let judge = Judge::of(seen);
        let victim = |(party, tally): (&Party, &Tally)| {
            let findings = judge.findings(party, tally);
            let counts = |finding: &&Finding| match finding.cause {
                Cause::OwnLoad => finding.share >= STALLED_BY_ITSELF,
                Cause::Cpu => finding.share >= STALLED_BY_CPU,
                _ => finding.share >= if targets.is_some() { STALLED / 2.0 } else { STALLED },
            };
            // A party that mostly waits for itself is nobody's victim, whatever else delays it a little.
            let finding = findings
                .first()
                .filter(counts)
                .or_else(|| findings.iter().filter(|_| findings[0].share < STALLED_BY_ITSELF).find(counts))?
                .clone();
            let Advice { text, command } = Advice::of(party, tally, &finding, seen, has_set_up);
            Some(Victim {
                name: party.name(),
                cgroup: party.cgroup.clone(),
                stalled: findings.iter().map(|finding| finding.share).sum::<f64>().min(1.0),
                cause: finding.cause,
                culprits: finding.culprits.clone(),
                causes: findings.iter().map(|finding| (finding.cause, finding.share.min(1.0))).collect(),
                advice: text,
                command,
                party: party.clone(),
                is_meant_to_wait: is_meant_to_wait(tally, &finding),
                finding,
            })
        };
        let asked = seen
            .parties
            .iter()
            .filter(|(party, _)| targets.as_ref().is_none_or(|targets| targets.contains(party)));
        let mut victims: Vec<Victim> = asked.filter_map(victim).collect();
        if targets.is_none() {
            victims = without_the_noisy(victims);
        }
        victims.sort_by(|one, other| other.stalled.total_cmp(&one.stalled));
        // A backup that is held back would lead otherwise, and its "nothing needs doing" would hide a true victim.
        victims.sort_by_key(|victim| victim.is_meant_to_wait);
        let outcome = match victims.is_empty() {
            false => Outcome::Stalling,
            true if seen.is_blind || seen.sampled < LEAST_SAMPLED * seen.seconds => Outcome::CouldNotTell,
            true => Outcome::Calm,
        };
        let targets = targets.iter().flatten().map(|party| party.name()).collect();
        Ok(Self { outcome, seconds: seen.seconds, privileged: seen.is_privileged, victims, targets })
    }
}

/// A backup waits more than anything that it slows, so a party that slows another, or only itself, is left out
/// where there is a true victim. Of two that slow each other, the lighter user stays.
fn without_the_noisy(victims: Vec<Victim>) -> Vec<Victim> {
    let blames = |one: &Victim, other: &Victim| {
        one.culprits.first().is_some_and(|culprit| culprit.party.as_ref() == Some(&other.party))
    };
    let is_noisy = |victim: &Victim| {
        let is_outranked = |other: &Victim| match (victim.cause == Cause::Cpu, other.cause == Cause::Cpu) {
            // A wait for the CPU is common, and does not show that its culprit is not the victim of something worse.
            (false, true) => false,
            (true, false) => true,
            _ => !blames(victim, other) || victim.finding.own_share > other.finding.own_share,
        };
        victim.cause == Cause::OwnLoad
            || victims.iter().any(|other| blames(other, victim) && is_outranked(other))
    };
    let quiet: Vec<Victim> = victims.iter().filter(|victim| !is_noisy(victim)).cloned().collect();
    if quiet.iter().all(|victim| victim.is_meant_to_wait) { victims } else { quiet }
}
