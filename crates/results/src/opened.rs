//! Opens any file that is given as a result: jobs, a comparison of controls, microbenchmarks, or imported parameters.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use isobench_deploy::{Candidate, Imported};
use isobench_micro::result::MicroResult;
use isobench_model::control_comparison::{self, ControlComparison};
use isobench_model::imported::Form;
use isobench_resctl::file::{ResultError, ResultFile};
use isobench_store::{Family, Header};

pub enum Opened {
    Jobs(ResultFile),
    Try(Box<ControlComparison>),
    Micro(Box<MicroResult>),
    Imported(Imported),
}

impl Opened {
    pub fn open(path: &Path) -> Result<Self> {
        let text = isobench_store::read_text(path)?;
        if let Some(advice) = crate::speeds::advice(&text) {
            bail!("{} {advice}", path.display());
        }
        if let Some(form) = Form::of(&text) {
            let sets = form.read(&text).map_err(|cause| anyhow!("{}, {cause}", path.display()))?;
            return Ok(Self::Imported(Imported { form, sets, job: None }));
        }
        let Some(header) = Header::of(path, &text)? else {
            return Ok(Self::Jobs(ResultFile::parse(path, &text)?));
        };
        Ok(match header.format {
            Family::Try => Self::Try(
                header
                    .parse(path, &text, control_comparison::FORMAT_VERSION, ControlComparison::flaw)?
                    .into(),
            ),
            Family::Micro => Self::Micro(isobench_micro::file::parse(&header, path, &text)?.into()),
        })
    }

    /// The parameters that the file offers. `path` is where it was opened.
    pub fn candidates(self, path: &Path) -> Result<Vec<Candidate>> {
        Ok(match self {
            Self::Jobs(stored) => Candidate::all_in(&stored)?,
            Self::Imported(imported) => vec![Candidate::Imported(imported)],
            Self::Try(comparison) => vec![Candidate::Tried(comparison)],
            Self::Micro(_) => bail!(ResultError::Micro { path: path.to_owned() }),
        })
    }
}
