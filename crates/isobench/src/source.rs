//! What `-r` may name: a result, a contest, or parameters from elsewhere.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use isobench_analysis::contest::{Table, Verdict};
use isobench_model::contest::{Contest, Entrant};
use isobench_model::control::IoControl;
use isobench_model::given::{Audience, Form, MODEL_ONLY, ParameterSet};
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::parse;
use isobench_resctl::file::ResultFile;
use isobench_store::contest_file;
use isobench_telemetry::block::Disk;

pub enum Source {
    Result(ResultFile),
    Given(Given),
    Contest(Box<Contest>),
}

pub struct Given {
    pub form: Form,
    /// At least one.
    pub sets: Vec<ParameterSet>,
    /// The job that measured a bare model.
    pub job: Option<Box<Job>>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let text = isobench_store::read_text(path)?;
        if contest_file::is_one(&text) {
            return Ok(Self::Contest(Box::new(contest_file::parse(path, &text)?)));
        }
        let Some(form) = Form::of(&text) else { return Ok(Self::Result(ResultFile::parse(path, &text)?)) };
        let sets = form.read(&text).map_err(|cause| anyhow!("{}, {cause}", path.display()))?;
        Ok(Self::Given(Given { form, sets, job: None }))
    }

    /// A result that holds only a model counts as given too.
    pub fn for_its_parameters(self) -> Result<Self> {
        let Self::Result(stored) = &self else { return Ok(self) };
        Ok(stored.lone_model()?.and_then(Given::of_model).map_or(self, Self::Given))
    }
}

impl Given {
    pub fn of_model(job: Job) -> Option<Self> {
        let params = job
            .model_record()
            .map(|record| IocostParams { model: record.model, qos: record.qos }.with_safe_period())?;
        let sets = vec![ParameterSet::lone(Audience::Unnamed, MODEL_ONLY, params)];
        Some(Self { form: Form::ModelResult, sets, job: Some(Box::new(job)) })
    }

    /// One of its solutions, as `status` and a rule's comment name it.
    pub fn describe(&self, solution: &str, file: &str) -> String {
        if self.form == Form::Hwdb {
            format!("the {solution} solution of {file}")
        } else {
            format!("the parameters in {file}")
        }
    }

    /// The one that names this disk, or else the only one.
    pub fn set_for(&self, disk: Option<&Disk>) -> Result<&ParameterSet> {
        let named = disk.and_then(|disk| {
            let (drive, number) = (disk.drive(Path::new("/")), Audience::Number(disk.number.to_string()));
            self.sets.iter().rfind(|set| set.audience == number || set.is_named_for(&drive) == Some(true))
        });
        match (named, &self.sets[..], disk) {
            (Some(set), ..) | (None, [set], _) => Ok(set),
            (None, sets, Some(disk)) => bail!(
                "none of its {} sets of parameters is for {disk}; `isobench summary` lists them",
                sets.len()
            ),
            (None, sets, None) => bail!(
                "it has parameters for {} disks; copy those for one into a file of their own",
                sets.len()
            ),
        }
    }
}

/// The named one, or else the one to prefer.
pub fn solution_of<'a>(set: &'a ParameterSet, name: Option<&str>) -> Result<(&'a str, IocostParams)> {
    let found = set.solutions.iter().find(|(own, _)| name.is_none_or(|name| own == name));
    found.map(|(name, params)| (name.as_str(), *params)).with_context(|| {
        let (name, names) = (
            name.unwrap_or_default(),
            set.solutions.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(),
        );
        format!("it has no solution {name:?}: {}", parse::suggest(name, &names))
    })
}

/// The control of this name, or else the verdict's.
pub fn choice_of(contest: &Contest, name: Option<&str>) -> Result<(Entrant, IoControl)> {
    let table = Table::of(contest);
    let entrant = match (name, Verdict::of(contest, &table)) {
        (_, Verdict::Unfinished) => bail!("its contest is unfinished; the command that began it resumes it"),
        (Some(name), _) => name.parse()?,
        (None, verdict) => verdict.choice().with_context(|| {
            format!("its verdict is {verdict}, so it has no winner; to deploy a control all the same, name it after the command")
        })?,
    };
    let figures = table.get(entrant).with_context(|| format!("{entrant} was skipped in it"))?;
    if entrant.is_control() && !table.is_better_than_none(figures) {
        isobench_tui::log(&format!("warning: {entrant} did no better than no control, beyond the noise"));
    }
    Ok((entrant, figures.control.deployed()))
}
