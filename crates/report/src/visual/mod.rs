//! A result as a document to look at: the answer first, then the evidence.

mod answer;
pub(crate) mod curves;
pub(crate) mod glossary;
pub(crate) mod hog;
mod latency;
mod merge;
mod params;
pub(crate) mod protection;
mod search;
mod solutions;
mod sweep;
pub(crate) mod system;
mod verification;

use isobench_document::{Block, Document, Section, Tone};
use isobench_model::file::FileError;
use isobench_model::job::Job;
use isobench_model::spec::Kind;
use isobench_model::tune::TuneResult;

use self::sweep::Sweep;
use crate::source::Source;

pub(crate) const FOOTER: &str = concat!("Made by isobench ", env!("CARGO_PKG_VERSION"), ".");

/// A job, with what every section wants to know of it.
struct Part<'a> {
    job: &'a Job,
    source: Source,
    /// Tells it from others of its kind, after a title.
    suffix: String,
}

impl Part<'_> {
    fn section(&self, title: &str, blocks: Vec<Block>) -> Section {
        Section::new(format!("{title}{}", self.suffix), blocks)
    }
}

/// `file_name` goes into the commands to copy.
pub fn document(jobs: &[Job], file_name: Option<&str>) -> Result<Document, FileError> {
    let parts = (0..jobs.len()).map(|place| part(jobs, place)).collect::<Result<Vec<_>, _>>()?;
    let of_kind = |kind| parts.iter().filter(move |part| part.job.spec.kind == kind);
    let finished = |kind| of_kind(kind).filter(|part| part.job.is_finished());

    let mut sweeps = of_kind(Kind::IocostQos).map(Sweep::of).collect::<Result<Vec<_>, _>>()?;
    let mut sections = Vec::new();
    for part in finished(Kind::IocostTune) {
        let result: TuneResult = part.job.result()?;
        let own = sweeps.iter().position(|sweep| sweep.led_to(&result)).map(|place| sweeps.remove(place));
        sections.extend(of_tune(part, &result, own.as_ref(), file_name)?);
    }
    sections.extend(protection::sections(&finished(Kind::Protection).collect::<Vec<_>>())?);
    sections.extend(sweeps.iter().flat_map(Sweep::sections_alone));
    type Maker = fn(&Part<'_>) -> Result<Section, FileError>;
    let makers: [(Kind, Maker); 4] = [
        (Kind::Storage, params::storage),
        (Kind::HashdParams, params::service),
        (Kind::IocostParams, params::model),
        (Kind::MergeInfo, merge::sources),
    ];
    for (kind, make) in makers {
        sections.extend(finished(kind).map(make).collect::<Result<Vec<_>, _>>()?);
    }
    sections.retain(|section| !section.blocks.is_empty());
    // Only a verdict stands out after the opening.
    for block in sections.iter_mut().skip(1).flat_map(|section| &mut section.blocks) {
        if let Block::Lead(Tone::Plain, text) = block {
            *block = Block::Paragraph(text.clone());
        }
    }

    let mut document = system::around(sections, &parts)?;
    glossary::explain(&mut document);
    Ok(document)
}

fn part(jobs: &[Job], place: usize) -> Result<Part<'_>, FileError> {
    let job = &jobs[place];
    let count = |jobs: &[Job]| jobs.iter().filter(|other| other.spec.kind == job.spec.kind).count();
    let suffix = match &job.spec.id {
        _ if count(jobs) == 1 => String::new(),
        Some(id) => format!(" ({id})"),
        None => format!(" ({})", count(&jobs[..=place])),
    };
    Ok(Part { job, source: Source::of(job)?, suffix })
}

fn of_tune(
    part: &Part<'_>,
    result: &TuneResult,
    sweep: Option<&Sweep<'_>>,
    file_name: Option<&str>,
) -> Result<Vec<Section>, FileError> {
    let vrate = result.recommended().map(|solution| 100.0 * solution.scale_factor);
    let latest = result.recommended().and_then(|solution| result.verification_of(solution));
    let beside_hog = latest.or(result.verifications.last()).and_then(verification::beside_hog);
    Ok(vec![
        part.section("The answer", answer::blocks(part, result, file_name)?),
        part.section("Solutions", solutions::blocks(result)),
        match &result.measured.search {
            Some(trials) => part.section("Trials", search::blocks(result, trials)),
            None => part.section("Curves", curves::blocks(result)),
        },
        part.section(
            "Beside the hog",
            beside_hog.or(sweep.map(|sweep| sweep.beside_hog(vrate))).unwrap_or_default(),
        ),
        part.section("Verification", verification::blocks(result)),
        part.section("IO latency", sweep.map(|sweep| sweep.latency(vrate)).unwrap_or_default()),
        part.section("Parameters", solutions::parameters(result)),
        part.section("Probes", sweep.map(Sweep::table).unwrap_or_default()),
    ])
}

/// `1 probe`, `2 probes`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// With a full stop, and a capital unless it starts with a name such as `aMOF` or `rlat-99`.
pub(crate) fn sentence(text: &str) -> String {
    if text
        .split(' ')
        .next()
        .is_some_and(|word| word.contains(|c: char| c.is_ascii_digit() || c.is_uppercase()))
    {
        return format!("{}.", text.trim_end_matches('.'));
    }
    let mut letters = text.trim_end_matches('.').chars();
    letters.next().map_or_else(String::new, |first| format!("{}{}.", first.to_uppercase(), letters.as_str()))
}
