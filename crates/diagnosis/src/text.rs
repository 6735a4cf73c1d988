//! A diagnosis in a few plain sentences.

use isobench_document::{Unit, printable};

use crate::diagnosis::{Diagnosis, Outcome, Victim};
use crate::finding::{Cause, Culprit, Finding, Resource};
use crate::observation::{Limit, LimitKind, Observation};

const WIDTH: usize = 80;
/// Later victims get one line each.
const MOST_LINES: usize = 5;

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn wrapped(text: &str) -> String {
    let options =
        textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), options)
}

impl Cause {
    /// What a victim waits for.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::DiskQueue => "its turn in the disk's queue",
            Self::Journal => "the filesystem's journal",
            Self::Iocost => "iocost",
            Self::IoMax => "a cap on its IO",
            Self::DirtyPages => "dirty pages to be written",
            Self::Memory => "memory",
            Self::Cpu => "a CPU",
            Self::CpuQuota => "its CPU quota",
            Self::OwnLoad => "its own load",
            Self::Unknown => "something unknown",
        }
    }
}

impl Victim {
    pub fn in_one_line(&self) -> String {
        let by = self.culprits.first().map(|culprit| format!(", by {}", culprit.name));
        printable(&format!(
            "{}: stalled {}, {}{}",
            self.name,
            percent(self.stalled),
            self.cause,
            by.unwrap_or_default()
        ))
    }

    pub(crate) fn lead(&self, seconds: f64) -> String {
        format!(
            "{} was stalled for {} of the last {seconds:.0} seconds, mostly waiting for {}.",
            self.name,
            percent(self.stalled),
            self.cause.in_words()
        )
    }

    /// Who caused it, and how that is known.
    pub(crate) fn evidence(&self, seen: &Observation) -> String {
        let Finding { cause, resource, own_share, culprits, limit, .. } = &self.finding;
        let (verb, what) = match resource {
            Resource::Disk(place) => ("made", format!("the load on {}", seen.disks[*place].name)),
            Resource::Writes(place) => ("made", format!("the writes to {}", seen.disks[*place].name)),
            Resource::Memory { is_growing: true } => ("took", "the memory that was newly taken".to_owned()),
            Resource::Memory { is_growing: false } => {
                ("holds", "the memory that large processes hold".to_owned())
            }
            Resource::Cpu => ("used", "the CPU time".to_owned()),
            Resource::Unknown => {
                return match &seen.parties[&self.party].strange_function {
                    Some(function) => format!(
                        "Its threads were blocked in the kernel's {function}, which isobench does not know."
                    ),
                    None => "Its threads were blocked in the kernel.".to_owned(),
                };
            }
        };
        let mut sentences = Vec::from_iter(limit.as_ref().map(limit_met));
        sentences.extend(match &culprits[..] {
            [first, others @ ..] => {
                let rest: String = others.iter().map(|other| format!(", and {} {}", other.name, percent(other.share))).collect();
                Some(format!("{} caused it: it {verb} {} of {what}{rest}.", with_programs(first, seen), percent(first.share)))
            }
            [] if limit.is_some() => None,
            [] if *own_share > 0.0 && [Cause::OwnLoad, Cause::Iocost].contains(cause) => Some(format!("Nobody else is to blame: it {verb} {} of {what} itself.", percent(*own_share))),
            [] if *cause == Cause::OwnLoad => Some("Nobody else is to blame, since no IO had to wait for another.".to_owned()),
            [] if seen.is_privileged => Some(format!("No one process stands out in {what}, so the cause may be many small ones, or one that has ended.")),
            [] => Some("Without root, it cannot be seen whose IO that is.".to_owned()),
        });
        sentences.extend(state_of(resource, culprits.first(), seen).filter(|_| limit.is_none()));
        sentences.join(" ")
    }
}

fn limit_met(Limit { cgroup, kind }: &Limit) -> String {
    let name = cgroup.rsplit('/').next().unwrap_or_default();
    match kind {
        LimitKind::IoMax { disk, key, value } => {
            format!("{name} is at its limit of {key}={value} on {disk}.")
        }
        LimitKind::CpuQuota(time) => {
            format!("{name} used up its quota, and was held back for {}.", Unit::Seconds.show(*time))
        }
        LimitKind::Memory => format!("{name} is at its own memory limit."),
    }
}

fn state_of(resource: &Resource, culprit: Option<&Culprit>, seen: &Observation) -> Option<String> {
    let rate = |bytes: f64| Unit::BytesPerSecond.show(bytes / seen.seconds);
    let tally = culprit.and_then(|culprit| seen.parties.get(culprit.party.as_ref()?));
    match resource {
        Resource::Disk(place) | Resource::Writes(place) => {
            let disk = &seen.disks[*place];
            let (busy, latency) = (percent(disk.busy / seen.seconds), Unit::Seconds.show(disk.latency()));
            Some(format!(
                "The disk was busy {busy} of the time, moved {}, and took {latency} for each IO.",
                rate(disk.all_bytes())
            ))
        }
        Resource::Memory { .. } => tally.map(|tally| {
            let swapped = Some(seen.swapped.0 + seen.swapped.1)
                .filter(|bytes| *bytes > 0.0)
                .map(|bytes| format!(", and the machine swapped {}", rate(bytes)));
            format!(
                "It has {}, grew by {}{}.",
                Unit::Bytes.show(tally.anonymous),
                rate(tally.grown.max(0.0)),
                swapped.unwrap_or_default()
            )
        }),
        Resource::Cpu => tally.map(|tally| format!("That is {:.1} CPUs.", tally.cpu / seen.seconds)),
        Resource::Unknown => None,
    }
}

/// A unit with the program that worked most in it.
fn with_programs(culprit: &Culprit, seen: &Observation) -> String {
    let tally = culprit
        .party
        .as_ref()
        .filter(|party| party.program.is_none())
        .and_then(|party| seen.parties.get(party));
    match tally.and_then(|tally| tally.programs.iter().max_by(|one, other| one.1.total_cmp(other.1))) {
        Some((program, _)) if !culprit.name.starts_with(program.as_str()) => {
            format!("{} ({program})", culprit.name)
        }
        _ => culprit.name.clone(),
    }
}

impl Diagnosis {
    /// The answer where there is no victim.
    pub fn without_victim(&self) -> String {
        let subject = match &self.targets[..] {
            [] => "anything".to_owned(),
            names @ ([_] | [_, _]) => names.join(" or "),
            names => format!("any of those {} units", names.len()),
        };
        match self.outcome {
            Outcome::CouldNotTell if self.privileged => format!(
                "Could not tell whether {subject} is stalling, since the threads could hardly be sampled."
            ),
            Outcome::CouldNotTell => format!(
                "Could not tell whether {subject} is stalling, since other users' processes cannot be seen. Try `sudo isobench why`."
            ),
            _ if self.targets.is_empty() => format!(
                "Nothing is stalling: in {:.0} seconds, nothing waited much for a disk, memory or a CPU.",
                self.seconds
            ),
            _ => format!(
                "Nothing is stalling {subject}: in {:.0} seconds, it did not wait much for a disk, memory or a CPU.",
                self.seconds
            ),
        }
    }

    pub fn in_one_line(&self) -> String {
        match (self.victims.first(), self.outcome) {
            (Some(worst), _) => worst.in_one_line(),
            (None, Outcome::Calm) => "Nothing is stalling.".to_owned(),
            (None, _) => "It cannot be told whether anything is stalling.".to_owned(),
        }
    }

    /// Who stalled and who caused it, without the advice.
    pub fn findings(&self, seen: &Observation) -> String {
        let Some((worst, others)) = self.victims.split_first() else {
            let later = (self.outcome == Outcome::Calm).then_some(" A lock in the program or a wait for the network does not show here. `isobench why --since 12h` lists earlier stalls.");
            return wrapped(&(self.without_victim() + later.unwrap_or_default()));
        };
        let mut paragraphs = vec![wrapped(&worst.lead(self.seconds)), wrapped(&worst.evidence(seen))];
        if worst.is_meant_to_wait && self.targets.is_empty() {
            paragraphs.insert(0, "Nothing is stalling but what is meant to wait.".to_owned());
        }
        if !others.is_empty() {
            let lines: String = others
                .iter()
                .take(MOST_LINES)
                .map(|victim| format!("\n  {}", victim.in_one_line()))
                .collect();
            let more = (others.len() > MOST_LINES)
                .then(|| format!("\n  and {} more, which --json lists", others.len() - MOST_LINES));
            paragraphs.push(format!("These stalled too:{lines}{}", more.unwrap_or_default()));
        }
        paragraphs.join("\n\n")
    }

    pub fn text(&self, seen: &Observation) -> String {
        let mut paragraphs = vec![self.findings(seen)];
        let Some(worst) = self.victims.first() else { return paragraphs.concat() };
        if !self.privileged && worst.command.as_deref() != Some("sudo isobench why") {
            paragraphs.push(wrapped("With root, it would also tell a journal and dirty pages from the disk's queue, and see each process's IO."));
        }
        paragraphs.push(wrapped(&worst.advice));
        paragraphs.extend(worst.command.iter().map(|command| format!("    {}", printable(command))));
        paragraphs.join("\n\n")
    }
}
