//! One job of a result file.
//!
//! The bulky parts stay as the text that was read until somebody asks for them by type, so that
//! rewriting a file keeps all that it does not change.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::annex::{AnnexHead, FORMAT_VERSION};
use crate::file::{self, FileError};
use crate::spec::JobSpec;
use crate::sysinfo::Sysinfo;
use crate::units::Span;
use crate::{layout, unknown_keys};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub spec: JobSpec,
    pub period: Span,
    sysinfo: Box<RawValue>,
    record: Option<Box<RawValue>>,
    result: Option<Box<RawValue>>,
    #[serde(flatten)]
    unknown: BTreeMap<String, serde_json::Value>,
}

/// Just the `isobench` key of a record.
#[derive(Deserialize)]
struct Annexed<T> {
    isobench: Option<T>,
}

impl Job {
    /// A job with no result yet.
    pub fn new(
        spec: JobSpec,
        period: Span,
        sysinfo: &Sysinfo,
        record: &impl Serialize,
    ) -> Result<Self, FileError> {
        let (sysinfo, record) = (layout::job_part(sysinfo)?, Some(layout::job_part(record)?));
        Ok(Self { spec, period, sysinfo, record, result: None, unknown: BTreeMap::new() })
    }

    pub fn is_finished(&self) -> bool {
        self.result.is_some()
    }

    pub fn sysinfo(&self) -> Result<Sysinfo, FileError> {
        self.part("sysinfo", Some(&self.sysinfo))
    }

    pub fn record<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        self.part("record", self.record.as_deref()).or_else(|error| self.check_version().and(Err(error)))
    }

    pub fn result<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        self.part("result", self.result.as_deref())
    }

    pub fn set_result(&mut self, result: &impl Serialize) -> Result<(), FileError> {
        self.result = Some(layout::job_part(result)?);
        Ok(())
    }

    /// As [`Self::set_result`], but keeps the keys of the present result that `T` does not know.
    pub fn update_result<T: Serialize + DeserializeOwned>(&mut self, result: &T) -> Result<(), FileError> {
        let (Ok(old), Ok(understood)) = (self.result(), self.result::<T>()) else {
            return self.set_result(result);
        };
        let value = |typed: &T| serde_json::to_value(typed).map_err(FileError::Encode);
        let mut new = value(result)?;
        unknown_keys::carry_over(&old, &value(&understood)?, &mut new);
        self.set_result(&new)
    }

    /// Origin and warnings; `None` for a job that isobench did not measure.
    pub fn annex(&self) -> Result<Option<AnnexHead>, FileError> {
        if self.record.is_none() {
            return Ok(None);
        }
        self.check_version()?;
        Ok(self.record::<Annexed<AnnexHead>>()?.isobench)
    }

    fn check_version(&self) -> Result<(), FileError> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        match self.part::<Annexed<Versioned>>("record", self.record.as_deref())?.isobench {
            Some(Versioned { format_version }) if format_version > FORMAT_VERSION => {
                Err(FileError::NewerFormat { job: self.spec.label(), version: format_version })
            }
            _ => Ok(()),
        }
    }

    fn part<T: DeserializeOwned>(&self, part: &'static str, raw: Option<&RawValue>) -> Result<T, FileError> {
        let damaged = |cause: String| FileError::BadJob { job: self.spec.label(), part, cause };
        let raw = raw.ok_or_else(|| damaged("it is missing".to_owned()))?;
        serde_json::from_str(raw.get()).map_err(|error| damaged(file::brief(&error)))
    }
}
