//! `db add`, `db build`, `db fetch` and `db lookup`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use isobench_analysis::trust::Waivers;
use isobench_analysis::tune::Solve;
use isobench_db::{
    Answer, Catalog, Choice, Directory, DriveEntry, HWDB_FILE, HwdbOptions, INDEX_FILE, Index, Intake,
    Output, Policy, Query, SITE_FILE, fetch,
};
use isobench_host::DiskChoice;
use isobench_model::parse::{BadValue, UsageError};
use isobench_model::records::Fate;
use isobench_model::tune::Certainty;
use isobench_report::{NextCommand, Worth, printable, quoted};
use isobench_resctl::file;
use isobench_results::merge;
use isobench_store::WriteLock;
use isobench_tui::warn;
use serde::Serialize;

use crate::output::Format;

#[derive(Debug, Args)]
pub struct DbArgs {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Debug, Subcommand)]
pub enum Action {
    /// Check results, take out what could name a machine, and file them
    Add(AddArgs),
    /// Merge the runs of each drive, and write an hwdb file, a JSON index and a site
    Build(BuildArgs),
    /// Clone a database's git repository and build it into the cache, where lookup, protect and status find it
    Fetch {
        /// The repository
        #[arg(default_value = fetch::PUBLIC_URL)]
        url: String,
    },
    /// Find this machine's disks, or a named model
    Lookup(LookupArgs),
}

#[derive(Debug, Args)]
pub struct AddArgs {
    /// The database, or a checkout that has it as database/
    #[arg(value_name = "DIR")]
    database: PathBuf,

    /// The results to file
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Take results from an emulated or simulated disk
    #[arg(long)]
    allow_emulated: bool,
}

#[derive(Debug, Args)]
pub struct BuildArgs {
    /// The database, or a checkout that has it as database/
    #[arg(value_name = "DIR")]
    database: PathBuf,

    /// The folder to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Add hwdb entries for the firmware versions that were not measured
    #[arg(long)]
    any_firmware: bool,

    /// Give emulated and simulated disks hwdb entries too
    #[arg(long)]
    allow_emulated: bool,

    /// Put solutions that need more data into the hwdb file too
    #[arg(long = "allow-doubtful")]
    takes_doubtful: bool,

    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Debug, Default, Args)]
pub struct PolicyArgs {
    /// Of a database, take only solutions that are this sure: solid, rough or needs-more-data
    #[arg(long, visible_alias = "min-verdict", value_name = "VERDICT", value_parser = verdict)]
    least_verdict: Option<Certainty>,

    /// Of a database, take this solution for the models with these words, or for all; may be repeated
    #[arg(long = "solution", value_name = "[MODEL=]SOLUTION")]
    choices: Vec<Choice>,
}

impl PolicyArgs {
    pub fn is_given(&self) -> bool {
        self.least_verdict.is_some() || !self.choices.is_empty()
    }

    pub fn policy(&self) -> Policy {
        Policy { least_verdict: self.least_verdict.clone(), choices: self.choices.clone() }
    }
}

fn verdict(text: &str) -> Result<Certainty, BadValue> {
    let typed = text.trim().replace(['-', '_'], " ");
    let found =
        Certainty::RANKED.into_iter().find(|verdict| verdict.to_string().eq_ignore_ascii_case(&typed));
    found.ok_or_else(|| BadValue::new(text, "solid, rough or needs-more-data"))
}

#[derive(Debug, Args)]
pub struct LookupArgs {
    /// A database, a folder that db build wrote, the index.json in one, or an hwdb file [default: that of db fetch]
    #[arg(value_name = "DIR")]
    database: Option<PathBuf>,

    /// The model's name, or some of its words [default: each disk of this machine]
    model: Option<String>,

    /// The named model's firmware [default: each that was measured]
    #[arg(long, value_name = "VERSION")]
    firmware: Option<String>,

    /// Where a firmware was not measured, take the model's best entry
    #[arg(long)]
    any_firmware: bool,
}

impl LookupArgs {
    /// A lone word that names no file is a model, if there is a fetched database to find it in.
    fn database_and_model(&self) -> Result<(PathBuf, Option<String>), UsageError> {
        let is_model =
            |word: &&PathBuf| self.model.is_none() && !word.exists() && word.components().count() == 1;
        let (database, model) = match (&self.database, fetch::fetched()) {
            (None, None) => {
                return Err(UsageError(
                    "name a database, or get the public one with `isobench db fetch`".to_owned(),
                ));
            }
            (Some(named), None) => (named.clone(), self.model.clone()),
            (Some(named), Some(_)) if !is_model(&named) => (named.clone(), self.model.clone()),
            (word, Some(fetched)) => (fetched, word.as_ref().map(|word| word.to_string_lossy().into_owned())),
        };
        match model.is_none() && self.firmware.is_some() {
            true => Err(UsageError("--firmware is for a named model; name one".to_owned())),
            false => Ok((database, model)),
        }
    }
}

pub fn fetch(url: &str, solve: Solve, format: Format) -> Result<()> {
    isobench_tui::log(&printable(&format!("cloning {url}")));
    let (folder, index) = fetch::fetch(url, solve)?;
    log_rejections(&index);
    let protecting = index.drives.iter().filter(|entry| entry.recommendation().is_some()).count();
    let lines = [
        format!(
            "{} now has {}, {protecting} with a recommended solution.",
            folder.display(),
            isobench_report::counted(index.drives.len(), "drive")
        ),
        "`isobench db lookup` finds this machine's disks in it, and `isobench protect` uses it.".to_owned(),
    ];
    print(format, &Fetched { url, folder: folder.to_string_lossy(), index: &index }, &lines)
}

pub fn add(args: &AddArgs, force: bool, format: Format) -> Result<()> {
    let mut intake = Intake::open(&args.database, Waivers::new(force, args.allow_emulated))?;
    let (mut added, mut refused, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    for file in &args.files {
        let name = file.to_string_lossy();
        match intake.add(file) {
            Ok((path, warnings)) => {
                warnings.iter().for_each(|warning| isobench_tui::log(&format!("warning: {name}: {warning}")));
                lines.push(format!("{name} is filed as {}", path.display()));
                added.push(Added { file: name.into(), path: path.to_string_lossy().into(), warnings });
            }
            Err(refusal) => {
                isobench_tui::log(&printable(&format!("refused {name}: {refusal}")));
                refused.push(Refused { file: name.into(), reason: refusal.to_string() });
            }
        }
    }
    let intakes = Intakes { added, refused };
    print(format, &intakes, &lines)?;
    ensure!(intakes.refused.is_empty(), "{} refused, {} filed", intakes.refused.len(), intakes.added.len());
    Ok(())
}

fn log_rejections(index: &Index) {
    index.rejections().for_each(warn);
}

pub fn build(args: &BuildArgs, solve: Solve, force: bool, format: Format) -> Result<()> {
    let BuildArgs {
        ref database,
        output: ref folder,
        any_firmware,
        allow_emulated,
        takes_doubtful,
        ref policy,
    } = *args;
    let mut catalog = Catalog::read(database, solve, Some(folder))?;
    catalog.restrict(&policy.policy())?;
    let index = Output::claim(folder, &catalog, force)?
        .write(&catalog, HwdbOptions { any_firmware, allow_emulated, takes_doubtful })?;
    log_rejections(&index);

    let widest =
        |name: fn(&DriveEntry) -> &str| index.drives.iter().map(|entry| name(entry).chars().count()).max();
    let (model, firmware) =
        (widest(|entry| &entry.model).unwrap_or(0), widest(|entry| &entry.firmware).unwrap_or(0));
    let mut lines = Vec::new();
    for entry in &index.drives {
        for warning in &entry.warnings {
            isobench_tui::log(&printable(&format!("warning: {} {}: {warning}", entry.model, entry.firmware)));
        }
        lines.push(format!("{:model$}  {:firmware$}  {}", entry.model, entry.firmware, advice(entry)));
    }
    let is_doubtful =
        |entry: &&DriveEntry| entry.recommendation().is_some_and(|(_, offer)| offer.is_doubtful());
    if let (false, count @ 1..) = (takes_doubtful, index.drives.iter().filter(is_doubtful).count()) {
        let drives = isobench_report::counted(count, "drive");
        warn(format!(
            "the hwdb file leaves out {drives} whose solution needs more data; --allow-doubtful puts them in"
        ));
    }
    let count = |fate| index.sources.iter().filter(|source| source.fate == fate).count();
    let [kept, dropped, rejected] = [Fate::Kept, Fate::Dropped, Fate::Rejected].map(count);
    lines.extend([
        String::new(),
        format!(
            "Drives: {}. Files: {kept} merged, {dropped} not needed, {rejected} skipped.",
            index.drives.len()
        ),
        format!("{} has {HWDB_FILE}, {INDEX_FILE} and {SITE_FILE}.", folder.display()),
    ]);
    print(format, &index, &lines)
}

fn advice(entry: &DriveEntry) -> String {
    match entry.recommendation() {
        Some((name, offer)) => format!("{name} at {}", offer.assurance()),
        None if entry.protects || entry.too_few_points => entry.lack().unwrap_or_default().to_owned(),
        None => "NO PROTECTING SOLUTION".to_owned(),
    }
}

fn open(database: &Path, solve: Solve) -> Result<Directory> {
    let directory = Directory::open(database, solve)?;
    if !directory.is_built() {
        log_rejections(&directory.index);
    }
    Ok(directory)
}

pub fn lookup(
    args: &LookupArgs,
    disk: &DiskChoice,
    result: Option<&Path>,
    solve: Solve,
    force: bool,
    format: Format,
) -> Result<()> {
    let (root, (database, model)) = (Path::new("/"), args.database_and_model()?);
    let disks = match (&model, &disk.device) {
        (Some(_), Some(_)) => bail!(UsageError("name a model, or a disk with -D, but not both".to_owned())),
        (Some(_), None) => Vec::new(),
        (None, _) => disk.disks()?,
    };
    let drives: Vec<_> = disks.iter().map(|disk| disk.drive(root)).collect();
    let named = model.as_deref().map(|model| Query::Named { model, firmware: args.firmware.as_deref() });
    let directory = open(&database, solve)?;
    let queries = drives.iter().map(Query::Disk).chain(named);
    let answers: Vec<Answer> = queries.flat_map(|query| directory.find(&query, args.any_firmware)).collect();

    let mut found: Vec<&DriveEntry> = answers.iter().filter_map(|answer| answer.entry).collect();
    found.sort_by_key(|entry| entry.rank);
    found.dedup_by_key(|entry| entry.rank);
    let saved = result.filter(|_| !found.is_empty());
    if let Some(path) = saved {
        let _lock = WriteLock::take(path)?;
        let jobs =
            found.iter().map(|entry| directory.jobs_of(entry)).collect::<Result<Vec<_>, _>>()?.concat();
        merge::check_replaceable(path, &jobs, force)?;
        file::save(path, &jobs)?;
    }

    let mut lines: Vec<String> = answers.iter().flat_map(describe).collect();
    if found.iter().any(|entry| entry.recommended.is_some()) {
        lines.push(String::new());
        let next = match saved {
            Some(path) => NextCommand::on(path, "protect --service UNIT"),
            None if args.database.as_ref() == Some(&database) => NextCommand::new(format!(
                "protect --database {} --service UNIT",
                quoted(&database.to_string_lossy())
            )),
            None => NextCommand::new("protect --service UNIT"),
        };
        let (before, after) = saved.map_or(("", ""), |_| ("Saved. ", ", with -D to choose a disk"));
        lines.push(format!("{before}`{}` deploys it{after}.", next.as_root().for_terminal()));
    }
    print(format, &Found { answers: &answers, result: saved.map(Path::to_string_lossy) }, &lines)?;
    let asked = model.as_ref().map_or("any disk here".to_owned(), |model| format!("{model:?}"));
    ensure!(!found.is_empty(), "{} has no entry for {asked}", database.display());
    Ok(())
}

fn describe(answer: &Answer) -> Vec<String> {
    let asked = [answer.device.as_deref(), Some(&answer.model), answer.firmware.as_deref()];
    let mut lines =
        vec![asked.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")];
    if let Some(entry) = answer.entry {
        lines.push(format!("  entry: {}, firmware {}: {}", entry.model, entry.firmware, entry.basis()));
        lines.push(format!("  {}", advice(entry)));
        lines.extend(entry.worth.iter().flat_map(Worth::lines).map(|line| format!("    {line}")));
        if let Some((_, offer)) = entry.recommendation() {
            lines.extend([
                format!("  io.cost.model: {}", offer.model),
                format!("  io.cost.qos:   {}", offer.qos),
            ]);
        }
    }
    let label = if answer.entry.is_some() { "warning: " } else { "" };
    let notes = answer.notes.iter().chain(answer.entry.iter().flat_map(|entry| &entry.warnings));
    lines.extend(notes.map(|note| format!("  {label}{note}")));
    lines
}

fn print(format: Format, document: &impl Serialize, lines: &[String]) -> Result<()> {
    if lines.is_empty() && format == Format::Text {
        return Ok(());
    }
    format.print(document, &lines.iter().map(|line| printable(line) + "\n").collect::<String>())
}

#[derive(Serialize)]
struct Fetched<'a> {
    url: &'a str,
    folder: std::borrow::Cow<'a, str>,
    #[serde(flatten)]
    index: &'a Index,
}

#[derive(Serialize)]
struct Intakes {
    added: Vec<Added>,
    refused: Vec<Refused>,
}

#[derive(Serialize)]
struct Added {
    file: String,
    path: String,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Refused {
    file: String,
    reason: String,
}

#[derive(Serialize)]
struct Found<'a> {
    answers: &'a [Answer<'a>],
    result: Option<std::borrow::Cow<'a, str>>,
}
