//! What `-r` may name: a result, a contest, or parameters from elsewhere.

use std::path::Path;

use anyhow::{Result, anyhow};
use isobench_deploy::{Candidate, Imported};
use isobench_model::contest::Contest;
use isobench_model::given::Form;
use isobench_resctl::file::ResultFile;
use isobench_store::contest_file;

pub enum Source {
    Result(ResultFile),
    Given(Imported),
    Contest(Box<Contest>),
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let text = isobench_store::read_text(path)?;
        if contest_file::is_one(&text) {
            return Ok(Self::Contest(Box::new(contest_file::parse(path, &text)?)));
        }
        let Some(form) = Form::of(&text) else { return Ok(Self::Result(ResultFile::parse(path, &text)?)) };
        let sets = form.read(&text).map_err(|cause| anyhow!("{}, {cause}", path.display()))?;
        Ok(Self::Given(Imported { form, sets, job: None }))
    }

    pub fn candidates(self) -> Result<Vec<Candidate>> {
        Ok(match self {
            Self::Result(stored) => Candidate::all_in(&stored)?,
            Self::Given(imported) => vec![Candidate::Imported(imported)],
            Self::Contest(contest) => vec![Candidate::Tried(contest)],
        })
    }
}
