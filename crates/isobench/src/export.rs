//! `protect -o`, which needs neither the disks nor the units to be here.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use isobench_analysis::trust::{self, Params, Pedigree, Route, judge};
use isobench_host::protect::{Export, Rule, UnitSettings, disk_named};
use isobench_linux::udev::rule::Selector;
use isobench_model::annex::Provenance;
use isobench_model::contest::Contest;
use isobench_model::given::Audience;
use isobench_model::hwdb;
use isobench_model::iocost::Setting;
use isobench_model::spec::{JobSpec, Kind};
use isobench_report::printable;
use isobench_resctl::file::ResultFile;
use serde::Serialize;

use crate::apply::Applying;
use crate::pick::{AUTO_DISCLAIMER, heed, heed_solved, warn, warn_of_price};
use crate::protect::ProtectArgs;
use crate::request::UsageError;
use crate::source::{Given, Source, choice_of, solution_of};
use crate::stored::tuned;

const NAME_THE_DISK: &str =
    "name the disk for the udev rule with -D, as nvme0n1 or /dev/disk/by-id/NAME; it need not be here";

pub fn export(folder: &Path, args: &ProtectArgs, request: &Applying<'_>) -> Result<()> {
    let mut arrangement = args.arrangement(|unit| Ok(unit.clone()))?;
    let named = request.disk.device.as_deref().map(disk_named).transpose()?;
    let rules = match args.volume(request)? {
        Some(volume) => {
            warn_of_price(volume, arrangement.has_background());
            vec![Rule::of_volume(named.context(NAME_THE_DISK)?, volume, arrangement.has_background())]
        }
        None => rules(named, request)?,
    };
    rules.iter().try_for_each(|rule| rule.limit(&mut arrangement))?;
    arrangement.warnings.iter().for_each(warn);
    let export = Export::new(folder, &arrangement, &rules);
    let changed = !export.is_written();
    if !request.is_dry_run {
        export.write()?;
    }
    let mut lines: Vec<String> =
        (arrangement.units.iter().map(|unit| format!("{}: {}", unit.path, unit.summary())))
            .chain(rules.iter().map(|rule| format!("{}: {}", rule.disks, rule.source)))
            .collect();
    lines
        .extend([String::new(), if request.is_dry_run { "It would write:" } else { "It wrote:" }.to_owned()]);
    lines.extend(export.files.iter().map(|(path, _)| format!("  {}", path.display())));
    lines.extend(export.stale.iter().map(|path| format!("  and no longer {}", path.display())));
    lines.extend(
        [
            "",
            "Install them under / on each machine, then reboot it, or run this and restart the units:",
            "  systemctl daemon-reload && udevadm control --reload && udevadm trigger --subsystem-match=block",
            "A unit that lies in another slice than is shown here has to be named as SLICE/UNIT.",
        ]
        .map(str::to_owned),
    );
    let files = export.files.iter().map(|(path, _)| path.to_string_lossy().into_owned()).collect();
    let text: String = lines.iter().map(|line| printable(line) + "\n").collect();
    request.format.print(&Outcome { changed, files, units: &arrangement.units }, &text)
}

fn rules(named: Option<Selector>, request: &Applying<'_>) -> Result<Vec<Rule>> {
    if let Some(path) = request.file {
        let name = isobench_telemetry::pseudo_file::name_of(path);
        let rules = match Source::open(path)?.for_its_parameters()? {
            Source::Result(stored) => of_result(&stored, &name, named, request),
            Source::Given(given) => of_given(&given, &name, named, request),
            Source::Contest(contest) => of_contest(&contest, &name, named, request),
        };
        return rules.with_context(|| format!("cannot export {}", path.display()));
    }
    if request.asks_for_auto() {
        warn(AUTO_DISCLAIMER);
        let source = "the kernel's own model".to_owned();
        return Ok(vec![Rule::new(named.context(NAME_THE_DISK)?, Setting::Auto, source)]);
    }
    let lack = "name the parameters with -r FILE, --database DIR, or --iops and --bps, or run `isobench db fetch` first";
    let database = request
        .args
        .database
        .clone()
        .or_else(isobench_db::fetch::fetched)
        .ok_or_else(|| UsageError(lack.to_owned()))?;
    ensure!(
        named.is_none() && !request.args.any_firmware,
        UsageError("a database's rules go by model and firmware, so leave -D and --any-firmware out; `db lookup -r FILE` saves one entry".to_owned())
    );
    of_database(&database, request)
}

/// One rule for each pair of patterns.
fn by_names(lines: &[String], setting: Setting, source: &str) -> Result<Vec<Rule>> {
    let rule = |line: &String| {
        let (model, firmware) =
            hwdb::patterns_of(line).with_context(|| format!("{line:?} names no model; {NAME_THE_DISK}"))?;
        let disks = Selector::Names { model: model.to_owned(), firmware: firmware.to_owned() };
        Ok(Rule::new(disks, setting, source.to_owned()))
    };
    lines.iter().map(rule).collect()
}

fn route<'a>(pedigree: &'a Pedigree, named: Option<&Selector>) -> Result<Route<'a>> {
    let has_name = pedigree.drive.name_identifies()
        && !pedigree.drive.model_may_be_cut()
        && pedigree.provenance != Provenance::Virtual;
    ensure!(
        named.is_some() || has_name,
        "its drive has no name that tells it from other disks; {NAME_THE_DISK}"
    );
    Ok(if named.is_some() { Route::Disk(pedigree, None) } else { Route::Hwdb(pedigree) })
}

fn of_result(
    stored: &ResultFile,
    file: &str,
    named: Option<Selector>,
    request: &Applying<'_>,
) -> Result<Vec<Rule>> {
    let (places, mut rules) = (stored.find(&JobSpec::new(Kind::IocostTune))?, Vec::new());
    ensure!(
        places.len() == 1 || named.is_none(),
        "it has several tuning results; leave -D out, and each goes to its own drive"
    );
    for place in &places {
        let job = stored.job(*place)?;
        let (result, pedigree) = (tuned(&job)?, Pedigree::of(&job));
        let name = request.args.solution().unwrap_or(result.default_solution());
        let solution = trust::solution_named(result, name)?;
        heed_solved(result, solution, name, route(&pedigree, named.as_ref())?, request.waivers())?;
        let (setting, source) =
            (Setting::User(solution.deployed()), format!("the {name} solution of {file}"));
        match named.clone() {
            Some(disks) => rules.push(Rule::new(disks, setting, source)),
            None => rules.extend(by_names(
                &hwdb::match_lines(&pedigree.drive, places.len() > 1),
                setting,
                &source,
            )?),
        }
    }
    Ok(rules)
}

fn of_given(given: &Given, file: &str, named: Option<Selector>, request: &Applying<'_>) -> Result<Vec<Rule>> {
    let (pedigree, mut rules) = (given.job.as_deref().map(Pedigree::of), Vec::new());
    warn(given.form.disclaimer());
    for set in if named.is_some() { std::slice::from_ref(given.set_for(None)?) } else { &given.sets } {
        let (name, params) = solution_of(set, request.args.solution())?;
        let route = pedigree.as_ref().map_or(Ok(Route::Shown), |pedigree| route(pedigree, named.as_ref()))?;
        set.notes.iter().for_each(warn);
        heed(&judge(Params::Given(params), route), name, request.waivers())?;
        let (setting, source) = (Setting::User(params), given.describe(name, file));
        match (named.clone(), &set.audience, &pedigree) {
            (Some(disks), ..) => rules.push(Rule::new(disks, setting, source)),
            (None, Audience::Names(lines), _) => rules.extend(by_names(lines, setting, &source)?),
            (None, _, Some(pedigree)) => {
                rules.extend(by_names(&hwdb::match_lines(&pedigree.drive, false), setting, &source)?)
            }
            (None, _, None) => {
                bail!("it names no drive, and a disk's number can change at any boot; {NAME_THE_DISK}")
            }
        }
    }
    Ok(rules)
}

fn of_contest(
    contest: &Contest,
    file: &str,
    named: Option<Selector>,
    request: &Applying<'_>,
) -> Result<Vec<Rule>> {
    let ((name, control), pedigree) =
        (choice_of(contest, request.args.solution())?, Pedigree::of_contest(contest));
    let (setting, params) = control.iocost_setting().zip(control.iocost()).with_context(|| {
        format!("-o exports only iocost, and the choice is {name}; run protect without -o on each machine, or name iocost after protect")
    })?;
    heed(
        &judge(Params::Given(params), route(&pedigree, named.as_ref())?),
        &name.to_string(),
        request.waivers(),
    )?;
    let source = format!("the contest in {file}");
    match named {
        Some(disks) => Ok(vec![Rule::new(disks, setting, source)]),
        None => by_names(&hwdb::match_lines(&pedigree.drive, false), setting, &source),
    }
}

fn of_database(database: &Path, request: &Applying<'_>) -> Result<Vec<Rule>> {
    let ((directory, policy), mut rules) = (request.open_database(database)?, Vec::new());
    let mut entries: Vec<_> = directory.index.drives.iter().collect();
    // A later rule has the last word.
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.rank));
    for entry in entries {
        let drive = format!("{} {}", entry.model, entry.firmware);
        match entry.export(&policy, request.waivers()) {
            Ok((lines, grant)) => {
                grant.warnings.iter().for_each(|text| warn(format!("{drive}: {text}")));
                rules.extend(by_names(
                    &lines,
                    Setting::User(grant.params),
                    &format!("the {} solution of a database", grant.solution),
                )?);
            }
            Err(reason) => warn(format!("{drive} gets no rule: {reason}")),
        }
    }
    ensure!(
        !rules.is_empty(),
        "{} has no entry that is safe to export; name a result with -r",
        database.display()
    );
    warn(
        "a rule cannot check that a disk is as fast as the one measured; run `isobench verify --live` on one machine of each kind",
    );
    Ok(rules)
}

#[derive(Serialize)]
struct Outcome<'a> {
    changed: bool,
    files: Vec<String>,
    units: &'a [UnitSettings],
}
