//! Parameters that come with no measurement of isolation.

use std::path::Path;

use isobench_model::imported::{DiskMatch, Form, MODEL_ONLY, ParameterSet};
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::parse;
use isobench_telemetry::block::Disk;

use crate::error::{Result, refuse};

#[derive(Clone)]
pub struct Imported {
    pub form: Form,
    /// There is at least one set.
    pub sets: Vec<ParameterSet>,
    /// The job that measured a bare model.
    pub job: Option<Box<Job>>,
}

impl Imported {
    pub fn from_model(job: Job) -> Option<Self> {
        let record = job.model_record()?;
        let params = IocostParams { model: record.model, qos: record.qos }.with_safe_period();
        let sets = vec![ParameterSet::lone(DiskMatch::Unnamed, MODEL_ONLY, params)];
        Some(Self { form: Form::ModelResult, sets, job: Some(Box::new(job)) })
    }

    /// The set that names this disk, or else the only set.
    pub fn set_for(&self, disk: Option<&Disk>, root: &Path) -> Result<&ParameterSet> {
        let named = disk.and_then(|disk| {
            let (drive, number) = (disk.drive(root), DiskMatch::Number(disk.number.to_string()));
            self.sets.iter().rfind(|set| set.disk_match == number || set.is_named_for(&drive) == Some(true))
        });
        let count = self.sets.len();
        match (named, &self.sets[..], disk) {
            (Some(set), ..) | (None, [set], _) => Ok(set),
            (None, _, Some(disk)) => {
                refuse!("none of its {count} sets of parameters is for {disk}; `isobench summary` lists them")
            }
            (None, _, None) => {
                refuse!("it has parameters for {count} disks; copy those for one into a file of their own")
            }
        }
    }
}

/// Returns the named solution, or else the set's first, which is the preferred one.
pub fn solution_in<'a>(set: &'a ParameterSet, name: Option<&str>) -> Result<(&'a str, IocostParams)> {
    let Some((name, params)) = set.solutions.iter().find(|(known, _)| name.is_none_or(|name| known == name))
    else {
        let names: Vec<&str> = set.solutions.iter().map(|(name, _)| name.as_str()).collect();
        let name = name.unwrap_or_default();
        refuse!("it has no solution {name:?}: {}", parse::suggest(name, &names));
    };
    Ok((name, *params))
}
