//! `index.json`: what a database knows of each drive, and what became of each file.

use std::collections::BTreeMap;
use std::path::Path;

use isobench_analysis::trust::{Expected, MeasuredOn};
use isobench_model::dist::ReadWrite;
use isobench_model::extension::Provenance;
use isobench_model::iocost::{IocostParams, Model, Qos};
use isobench_model::records::Fate;
use isobench_model::sysinfo::Drive;
use isobench_model::tune::{Certainty, Solution, TuneResult};
use isobench_report::Worth;
use isobench_store as store;
use serde::{Deserialize, Serialize};

use crate::DbError;

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Index {
    pub format_version: u32,
    /// The drives, sorted by model and firmware.
    pub drives: Vec<DriveEntry>,
    pub sources: Vec<Listing>,
}

/// One model with one firmware.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriveEntry {
    /// The name of the entry's files in a build.
    pub id: String,
    pub model: String,
    pub firmware: String,
    pub drive: Drive,
    /// A disk is served by the entry of least rank among those that fit it.
    pub rank: usize,
    pub method: String,
    pub provenance: Provenance,
    pub solver: String,
    pub mem_profile: u32,
    pub runs: usize,
    pub points: usize,
    /// The day of the latest run.
    pub measured: String,
    /// The days from the earliest run to the latest, as its report has them.
    #[serde(default)]
    pub days: String,
    /// Whether any of `solutions` promises isolation.
    pub protects: bool,
    /// Whether too little was measured to tell.
    #[serde(default)]
    pub too_few_points: bool,
    pub recommended: Option<String>,
    /// What the recommended solution is worth.
    #[serde(default)]
    pub worth: Option<Worth>,
    /// Only the solutions that are safe to apply.
    pub solutions: BTreeMap<String, Offer>,
    pub warnings: Vec<String>,
    /// The match lines of an entry that comes from an hwdb file, and not from results.
    #[serde(skip)]
    pub hwdb_lines: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub model: Model,
    pub qos: Qos,
    /// Only an hwdb entry may leave the scale unknown.
    pub scale_factor: Option<f64>,
    /// The scale of reads, where they have one of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_scale: Option<f64>,
    pub scale_interval: Option<(f64, f64)>,
    pub verdict: Option<Certainty>,
    pub adjusted_mem_offload_factor: f64,
    #[serde(default)]
    pub verified: bool,
}

impl Offer {
    pub fn is_doubtful(&self) -> bool {
        !self.verified && self.verdict == Some(Certainty::NeedsMoreData)
    }

    pub(crate) fn of(result: &TuneResult, solution: &Solution) -> Self {
        let Solution { model, scale_factor, scale_interval, adjusted_mem_offload_factor, .. } = *solution;
        Self {
            model,
            qos: solution.deployed().qos,
            scale_factor: Some(scale_factor),
            read_scale: solution.read_scale,
            scale_interval,
            verdict: solution.verdict.clone(),
            adjusted_mem_offload_factor: adjusted_mem_offload_factor.unwrap_or(0.0),
            verified: result.is_verified(solution),
        }
    }

    pub fn params(&self) -> IocostParams {
        IocostParams { model: self.model, qos: self.qos }.with_safe_period()
    }

    /// How fast a disk has to read for this offer to fit it.
    pub fn expected(&self) -> Expected {
        let peak = |scale: f64| {
            self.model.scaled_apart(ReadWrite(self.read_scale.unwrap_or(scale).recip(), scale.recip()))
        };
        self.scale_factor.map_or(Expected::AtLeast(self.model), |scale| Expected::Peak(peak(scale)))
    }

    pub(crate) fn interval(&self) -> Option<String> {
        self.scale_interval.map(|(low, high)| format!("{:.1}-{:.1}%", 100.0 * low, 100.0 * high))
    }

    /// The offer's scale, and how sure that is.
    pub fn assurance(&self) -> String {
        let interval = self.interval().map(|interval| format!(" ({interval})"));
        let verdict = self.verdict.as_ref().map(|verdict| format!(", {verdict}"));
        format!(
            "{}{}{}{}{}",
            self.scale_factor.map_or("an unknown scale".to_owned(), |scale| format!("{:.1}%", 100.0 * scale)),
            interval.unwrap_or_default(),
            self.read_scale
                .map(|reads| format!(" for writes and {:.1}% for reads", 100.0 * reads))
                .unwrap_or_default(),
            verdict.unwrap_or_default(),
            if self.verified { ", verified" } else { "" }
        )
    }
}

impl DriveEntry {
    pub fn recommendation(&self) -> Option<(&str, &Offer)> {
        let name = self.recommended.as_deref()?;
        Some((name, self.solutions.get(name)?))
    }

    /// A few words on why, if the entry recommends nothing.
    pub fn lack(&self) -> Option<&'static str> {
        match self.recommendation() {
            Some(_) => None,
            None if self.too_few_points => Some("too few points"),
            None if self.protects => Some("no solution is recommended"),
            None => Some("no protecting solution"),
        }
    }

    pub fn measured_on(&self) -> MeasuredOn {
        MeasuredOn { warnings: self.warnings.clone(), ..MeasuredOn::new(self.provenance, self.drive.clone()) }
    }

    /// Where the entry's figures come from.
    pub fn basis(&self) -> String {
        if !self.hwdb_lines.is_empty() {
            return "from an hwdb file".to_owned();
        }
        let Self { runs, points, method, provenance, .. } = self;
        let plural = if *runs == 1 { "" } else { "s" };
        format!("{runs} run{plural} by {method}, {points} points, {}", provenance.name())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    /// The path, relative to the database.
    pub file: String,
    pub fate: Fate,
    pub reason: String,
    /// The `id` of the entry that the file went into.
    pub drive: Option<String>,
}

impl Listing {
    pub(crate) fn left_out(file: &str, fate: Fate, reason: String) -> Self {
        Self { file: file.to_owned(), fate, reason, drive: None }
    }
}

impl Index {
    /// A line for each file that could not be used.
    pub fn rejections(&self) -> impl Iterator<Item = String> {
        let rejected = self.sources.iter().filter(|source| source.fate == Fate::Rejected);
        rejected.map(|source| format!("skipped {}: {}", source.file, source.reason))
    }

    pub(crate) fn load(path: &Path) -> Result<Self, DbError> {
        Self::parse(path, &store::read_text(path)?)
    }

    pub(crate) fn parse(path: &Path, text: &str) -> Result<Self, DbError> {
        let bad = |cause| DbError::BadIndex { path: path.to_owned(), cause };
        let index: Self = serde_json::from_str(text).map_err(|error| bad(store::brief(&error)))?;
        match index.format_version {
            FORMAT_VERSION => Ok(index),
            other => Err(bad(format!("its format is {other}"))),
        }
    }
}
