//! A diagnosis as a page: the victim's waits in time, beside what its culprits did.

use isobench_document::chart::{Chart, Figure, Layer, Plot, Scale};
use isobench_document::{Block, Document, Ink, Section, Tone, Unit};

use crate::diagnosis::{Diagnosis, Victim};
use crate::finding::Resource;
use crate::observation::{Moment, Observation, Tally, Wait};

const MOST_VICTIMS: usize = 3;
const SHORTEST: f64 = 0.5;
const WAITS: [(Wait, &str); 6] = [
    (Wait::Disk, "the disk"),
    (Wait::Journal, "the journal"),
    (Wait::Iocost, "iocost"),
    (Wait::DirtyPages, "dirty pages"),
    (Wait::Memory, "memory"),
    (Wait::Unknown, "unknown"),
];

pub fn document(diagnosis: &Diagnosis, seen: &Observation) -> Document {
    let mut sections: Vec<Section> =
        diagnosis.victims.iter().take(MOST_VICTIMS).map(|victim| section(victim, seen)).collect();
    sections.extend(sections.is_empty().then(|| {
        Section::new("The answer", vec![Block::Lead(Tone::Plain, diagnosis.without_victim().into())])
    }));
    Document {
        title: "Who stalls whom".into(),
        byline: vec![format!("Watched for {:.0} seconds", diagnosis.seconds).into()],
        sections,
        footer: "From isobench why".into(),
        ..Document::default()
    }
}

/// A party has no moment for a scan in which it did nothing, so the scans are taken from all parties.
fn trace(seen: &Observation, tally: &Tally, amount: impl Fn(&Moment) -> f64) -> Vec<(f64, f64)> {
    // The first and the last scan may cover too little time for a rate.
    let whole = |moment: &&Moment| moment.length >= SHORTEST;
    let mut ends: Vec<f64> = seen
        .parties
        .values()
        .flat_map(|tally| &tally.timeline)
        .filter(whole)
        .map(|moment| moment.end)
        .collect();
    ends.sort_by(f64::total_cmp);
    ends.dedup();
    let mut moments = tally.timeline.iter().filter(whole).peekable();
    let point = |end: f64| {
        (
            end,
            moments.next_if(|moment| moment.end == end).map_or(0.0, |moment| amount(moment) / moment.length),
        )
    };
    ends.into_iter().map(point).collect()
}

fn chart(
    title: String,
    about: &str,
    up: Scale,
    traces: Vec<(String, Vec<(f64, f64)>)>,
    first_ink: usize,
    seen: &Observation,
) -> Figure {
    let layer =
        |(place, (name, points))| Layer::new(name, Ink::Series(first_ink + place), Plot::Trace(points));
    let across = Scale::linear("seconds", Unit::Plain).including([0.0, seen.seconds]);
    Chart {
        title: title.into(),
        about: about.into(),
        across,
        up,
        layers: traces.into_iter().enumerate().map(layer).collect(),
    }
    .into()
}

fn section(victim: &Victim, seen: &Observation) -> Section {
    let tally = &seen.parties[&victim.party];
    let of_wait = |(wait, name): (Wait, &str)| {
        (
            name.to_owned(),
            trace(seen, tally, |moment| moment.waits.get(&wait).map_or(0.0, |time| time.min(moment.length))),
        )
    };
    let mut waits: Vec<_> = WAITS
        .map(of_wait)
        .into_iter()
        .chain([("a CPU".to_owned(), trace(seen, tally, |moment| moment.runnable))])
        .collect();
    waits.retain(|(_, points)| points.iter().any(|(_, share)| *share > 0.0));

    let (what, unit, amount): (_, _, fn(&Moment) -> f64) = match victim.finding.resource {
        Resource::Cpu => ("CPUs used", Unit::Plain, |moment| moment.cpu),
        Resource::Memory { .. } => ("memory taken", Unit::BytesPerSecond, |moment| moment.grown.max(0.0)),
        _ => ("read and written", Unit::BytesPerSecond, |moment| moment.bytes),
    };
    let parties = victim.culprits.iter().filter_map(|culprit| culprit.party.as_ref()).chain([&victim.party]);
    let loads = parties.map(|party| (party.name(), trace(seen, &seen.parties[party], amount))).collect();
    let (stalled, first_ink) =
        (Scale::linear("share of the time", Unit::Share).including([0.0, 1.0]), waits.len());
    let figures = [
        chart(
            format!("What {} waited for", victim.name),
            "The share of each second in which any of its threads waited.",
            stalled,
            waits,
            0,
            seen,
        ),
        chart(
            "What each did meanwhile".to_owned(),
            "A buffered write counts when it dirties its pages.",
            Scale::linear(what, unit).including([0.0]),
            loads,
            first_ink,
            seen,
        ),
    ];
    let mut blocks = vec![
        Block::Lead(Tone::Bad, victim.lead(seen.seconds).into()),
        Block::paragraph(victim.evidence(seen)),
    ];
    blocks.push(match &victim.command {
        Some(command) => Block::Commands(victim.advice.as_str().into(), vec![command.as_str().into()]),
        None => Block::paragraph(victim.advice.as_str()),
    });
    blocks.push(Block::Figures(figures.into()));
    Section::new(victim.name.as_str(), blocks)
}
