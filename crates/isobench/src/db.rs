//! `db add`, `db build` and `db lookup`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use clap::{Args, Subcommand};
use isobench_db::{
    Answer, Catalog, Directory, Entry, HWDB_FILE, HwdbOptions, INDEX_FILE, Index, Intake, Output, Query,
    SITE_FILE,
};
use isobench_host::find_disk;
use isobench_linux::block::Disk;
use isobench_model::records::Fate;
use isobench_report::printable;
use isobench_resctl::file;
use isobench_store::WriteLock;
use serde_json::{Value, json};

use crate::cli::{Cli, UsageError};
use crate::{merge, output};

const LOOKUP_HELP: &str = "\
-D limits it to one disk. -r FILE saves the answer as a result that apply takes:

  isobench db lookup DIR -r mine.json.gz && sudo isobench -r mine.json.gz apply";

#[derive(Debug, Args)]
pub struct DbArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Check results, take out what could name a machine, and file them
    Add(AddArgs),
    /// Merge the runs of each drive, and write an hwdb file, a JSON index and a site
    Build(BuildArgs),
    /// Find this machine's disks, or a named model
    #[command(after_help = LOOKUP_HELP)]
    Lookup(LookupArgs),
}

#[derive(Debug, Args)]
struct AddArgs {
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
struct BuildArgs {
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
}

#[derive(Debug, Args)]
struct LookupArgs {
    /// A database, a folder that db build wrote, or the index.json in one
    #[arg(value_name = "DIR")]
    database: PathBuf,

    /// The model's whole name [default: each disk of this machine]
    model: Option<String>,

    /// The named model's firmware [default: each that was measured]
    #[arg(long, requires = "model", value_name = "VERSION")]
    firmware: Option<String>,

    /// Where a firmware was not measured, take the model's best entry
    #[arg(long)]
    any_firmware: bool,
}

pub fn db(cli: &Cli, args: &DbArgs) -> Result<()> {
    ensure!(!cli.lab, UsageError("db does not use the lab; leave --lab out".to_owned()));
    match &args.action {
        Action::Add(args) => add(cli, args),
        Action::Build(args) => build(cli, args),
        Action::Lookup(args) => lookup(cli, args),
    }
}

fn print(cli: &Cli, document: &Value, lines: &[String]) -> Result<()> {
    match lines {
        _ if cli.json => output::print(&format!("{document:#}")),
        [] => Ok(()),
        _ => output::print(&lines.iter().map(|line| printable(line) + "\n").collect::<String>()),
    }
}

fn add(cli: &Cli, args: &AddArgs) -> Result<()> {
    let mut intake = Intake::open(&args.database, args.allow_emulated)?;
    let (mut added, mut refused, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    for file in &args.files {
        let name = file.to_string_lossy();
        match intake.add(file) {
            Ok((path, warnings)) => {
                warnings.iter().for_each(|warning| output::log(&format!("warning: {name}: {warning}")));
                lines.push(format!("{name} is filed as {}", path.display()));
                added.push(json!({"file": name, "path": path.to_string_lossy(), "warnings": warnings}));
            }
            Err(refusal) => {
                output::log(&printable(&format!("refused {name}: {refusal}")));
                refused.push(json!({"file": name, "reason": refusal.to_string()}));
            }
        }
    }
    print(cli, &json!({"added": added, "refused": refused}), &lines)?;
    ensure!(refused.is_empty(), "{} refused, {} filed", refused.len(), added.len());
    Ok(())
}

fn log_rejections(index: &Index) {
    for source in index.sources.iter().filter(|source| source.fate == Fate::Rejected) {
        output::log(&printable(&format!("warning: skipped {}: {}", source.file, source.reason)));
    }
}

fn build(cli: &Cli, args: &BuildArgs) -> Result<()> {
    let BuildArgs { ref database, output: ref folder, any_firmware, allow_emulated } = *args;
    let catalog = Catalog::read(database, cli.solve())?;
    let index = Output::claim(folder, &catalog, cli.force)?
        .write(&catalog, HwdbOptions { any_firmware, allow_emulated })?;
    log_rejections(&index);

    let widest =
        |name: fn(&Entry) -> &str| index.drives.iter().map(|entry| name(entry).chars().count()).max();
    let (model, firmware) =
        (widest(|entry| &entry.model).unwrap_or(0), widest(|entry| &entry.firmware).unwrap_or(0));
    let mut lines = Vec::new();
    for entry in &index.drives {
        for warning in &entry.warnings {
            output::log(&printable(&format!("warning: {} {}: {warning}", entry.model, entry.firmware)));
        }
        lines.push(format!("{:model$}  {:firmware$}  {}", entry.model, entry.firmware, advice(entry)));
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
    print(cli, &serde_json::to_value(&index)?, &lines)
}

fn advice(entry: &Entry) -> String {
    match entry.recommendation() {
        Some((name, offer)) => format!("{name} at {}", offer.assurance()),
        None if entry.protects => "no solution is recommended".to_owned(),
        None => "NO PROTECTING SOLUTION".to_owned(),
    }
}

/// All of them, or the one that `-D` names.
pub fn disks_here(cli: &Cli) -> Result<Vec<Disk>> {
    match &cli.inherited.dev {
        Some(name) => Ok(vec![find_disk(name).map_err(|reason| anyhow!(reason))?]),
        None => Ok(Disk::all(Path::new("/"))),
    }
}

pub fn open(cli: &Cli, database: &Path) -> Result<Directory> {
    let directory = Directory::open(database, cli.solve())?;
    if !directory.is_built() {
        log_rejections(&directory.index);
    }
    Ok(directory)
}

fn lookup(cli: &Cli, args: &LookupArgs) -> Result<()> {
    let root = Path::new("/");
    let disks = match (&args.model, &cli.inherited.dev) {
        (Some(_), Some(_)) => bail!(UsageError("name a model, or a disk with -D, but not both".to_owned())),
        (Some(_), None) => Vec::new(),
        (None, _) => disks_here(cli)?,
    };
    let drives: Vec<_> = disks.iter().map(|disk| disk.drive(root)).collect();
    let named = args.model.as_deref().map(|model| Query::Named { model, firmware: args.firmware.as_deref() });
    let directory = open(cli, &args.database)?;
    let queries = drives.iter().map(Query::Disk).chain(named);
    let answers: Vec<Answer> = queries.flat_map(|query| directory.find(&query, args.any_firmware)).collect();

    let mut found: Vec<&Entry> = answers.iter().filter_map(|answer| answer.entry).collect();
    found.sort_by_key(|entry| entry.rank);
    found.dedup_by_key(|entry| entry.rank);
    let saved = cli.result.as_deref().filter(|_| !found.is_empty());
    if let Some(path) = saved {
        let _lock = WriteLock::take(path)?;
        merge::check_replaceable(cli, path)?;
        let jobs = found.iter().map(|entry| directory.jobs_of(entry)).collect::<Result<Vec<_>, _>>()?;
        file::save(path, &jobs.concat())?;
    }

    let mut lines: Vec<String> = answers.iter().flat_map(describe).collect();
    if found.iter().any(|entry| entry.recommended.is_some()) {
        lines.push(String::new());
        lines.push(
            match saved {
                Some(_) => "Saved. `sudo isobench -r FILE apply` puts it in force, with -D to choose a disk.",
                None => "-r FILE saves this as a result, which `sudo isobench -r FILE apply` puts in force.",
            }
            .to_owned(),
        );
    }
    print(cli, &json!({"answers": answers, "result": saved.map(Path::to_string_lossy)}), &lines)?;
    let asked = args.model.as_ref().map_or("any disk here".to_owned(), |model| format!("{model:?}"));
    ensure!(!found.is_empty(), "{} has no entry for {asked}", args.database.display());
    Ok(())
}

fn describe(answer: &Answer) -> Vec<String> {
    let asked = [answer.device.as_deref(), Some(&answer.model), answer.firmware.as_deref()];
    let mut lines =
        vec![asked.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")];
    if let Some(entry) = answer.entry {
        lines.push(format!("  entry: {}, firmware {}: {}", entry.model, entry.firmware, entry.basis()));
        lines.push(format!("  {}", advice(entry)));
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
