//! A result as a document to look at: the answer first, then the evidence.

mod answer;
mod contrast;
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

use isobench_analysis::trust::Judged;
use isobench_document::{Block, Document, Section, Tone};
use isobench_model::job::{Job, JobData};
use isobench_model::tune::TuneResult;

use self::sweep::Sweep;
use crate::view::JobView;

pub use self::system::banner as banner_of_origins;

pub const FOOTER: &str = concat!("Made by isobench ", env!("CARGO_PKG_VERSION"), ".");

/// A job, with what every section wants to know of it.
struct Part<'a> {
    job: &'a Job,
    view: JobView<'a>,
    /// The suffix follows a title, and tells the job from others of its kind.
    suffix: String,
}

impl Part<'_> {
    fn section(&self, title: &str, blocks: Vec<Block>) -> Section {
        Section::new(format!("{title}{}", self.suffix), blocks)
    }
}

/// `file_name` goes into the commands to copy.
pub fn document(jobs: &[Job], file_name: Option<&str>) -> Document {
    let parts: Vec<_> = (0..jobs.len()).map(|index| part(jobs, index)).collect();
    let mut sweeps: Vec<_> = parts.iter().filter_map(Sweep::of).collect();
    let mut sections = Vec::new();
    for (part, result) in parts.iter().filter_map(|part| Some((part, part.job.tuned()?))) {
        let sweep = sweeps.iter().position(|sweep| sweep.led_to(result)).map(|index| sweeps.remove(index));
        sections.extend(tune_sections(part, result, sweep.as_ref(), file_name));
    }
    sections.extend(protection::sections(&parts));
    sections.extend(sweeps.iter().flat_map(Sweep::sections_alone));
    let lesser = |part: &Part<'_>| match &part.job.data {
        JobData::Storage(record, result) => Some((0, params::storage(part, record, result))),
        JobData::HashdParams(record) => Some((1, params::service(part, record))),
        JobData::IocostParams(record) => Some((2, params::model(part, record))),
        JobData::MergeInfo(record) => Some((3, merge::sources(part, record))),
        _ => None,
    };
    let mut ranked: Vec<_> = parts.iter().filter_map(lesser).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    sections.extend(ranked.into_iter().map(|(_, section)| section));
    sections.retain(|section| !section.blocks.is_empty());
    // Only a verdict stands out after the opening.
    for block in sections.iter_mut().skip(1).flat_map(|section| &mut section.blocks) {
        if let Block::Lead(Tone::Plain, text) = block {
            *block = Block::Paragraph(text.clone());
        }
    }

    let mut document = system::around(sections, &parts);
    glossary::explain(&mut document);
    document
}

fn part(jobs: &[Job], index: usize) -> Part<'_> {
    let job = &jobs[index];
    let count = |jobs: &[Job]| jobs.iter().filter(|other| other.spec.kind == job.spec.kind).count();
    let suffix = match &job.spec.id {
        _ if count(jobs) == 1 => String::new(),
        Some(id) => format!(" ({id})"),
        None => format!(" ({})", count(&jobs[..=index])),
    };
    Part { job, view: JobView::of(job), suffix }
}

fn tune_sections(
    part: &Part<'_>,
    result: &TuneResult,
    sweep: Option<&Sweep<'_>>,
    file_name: Option<&str>,
) -> Vec<Section> {
    let vrate = result.recommended().map(|solution| 100.0 * solution.scale_factor);
    let [curves, latency_curves] =
        if result.measured.search.is_some() { Default::default() } else { curves::blocks(result) };
    vec![
        part.section(
            "The answer",
            answer::blocks(part, result, file_name, contrast::chart(part.job, result)),
        ),
        part.section("Solutions", solutions::blocks(result)),
        match &result.measured.search {
            Some(trials) => part.section("Trials", search::blocks(result, trials)),
            None => part.section("Curves", curves),
        },
        part.section("Latency curves", latency_curves).folded(),
        part.section("Beside the hog", sweep.map(|sweep| sweep.beside_hog(vrate)).unwrap_or_default()),
        part.section("Verification", verification::blocks(result)),
        part.section("IO latency", sweep.map(|sweep| sweep.latency(vrate)).unwrap_or_default()).folded(),
        part.section("Parameters", solutions::parameters(result)),
        part.section("Probes", sweep.map(Sweep::table).unwrap_or_default()),
    ]
}

/// A count with its noun, as `1 probe` or `2 probes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Adds a full stop, and a capital unless `text` starts with a name such as `aMOF` or `rlat-99`.
pub fn sentence(text: &str) -> String {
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
