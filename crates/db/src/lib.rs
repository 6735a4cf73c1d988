//! The drive database: a folder of results in the layout of iocost-benchmarks.

mod add;
mod catalog;
pub mod fetch;
mod hwdb;
mod hwdb_index;
mod index;
mod layout;
mod lookup;
mod policy;
mod publish;
mod site;
mod source;
mod words;

use std::io;
use std::path::{Path, PathBuf};

pub use add::{Intake, Refusal};
pub use catalog::Catalog;
pub use hwdb::HwdbOptions;
pub use index::{DriveEntry, Index, Listing, Offer};
use isobench_model::imported::ImportError;
use isobench_resctl::file::ResultError;
use isobench_store::FileError;
pub use layout::{HWDB_FILE, INDEX_FILE, SITE_FILE};
pub use lookup::{Answer, Directory, Query};
pub use policy::{Choice, Policy};
pub use publish::Output;

#[derive(Debug, thiserror::Error)]
pub enum DbError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Result(#[from] ResultError),
    #[error("cannot read the database {path}: {cause}; name its folder")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path} holds no usable result; name a database's folder, or file a run with `isobench db add`{}", reasons(.left_out))]
    Empty { path: PathBuf, left_out: Vec<Listing> },
    #[error(
        "no drive in the database has a model like {0:?}; `isobench db lookup DIR MODEL` finds one by its words"
    )]
    NoSuchModel(String),
    #[error(
        "no drive in {path} has a safe solution {name:?}; `isobench --json db lookup` lists those of a drive"
    )]
    NoSuchSolution { path: PathBuf, name: String },
    #[error("{0} is a link, which could lead out of the database; replace it with a folder")]
    Link(PathBuf),
    #[error("{0} is not from an earlier build; name another folder with -o, or replace it with --force")]
    Occupied(PathBuf),
    #[error("{0} is the database itself or holds it; name another folder with -o")]
    OutputHoldsDatabase(PathBuf),
    #[error(
        "{path} is not an index that this isobench reads ({cause}); name a database or the index.json that `isobench db build` makes of it"
    )]
    BadIndex { path: PathBuf, cause: String },
    #[error("{path}, {cause}")]
    BadHwdb { path: PathBuf, cause: ImportError },
    #[error("{0} is an hwdb file, which holds no result to save; give that file itself to -r")]
    NoResults(PathBuf),
    #[error("cannot run git: {0}; install it, or copy the repository here and use `isobench db build`")]
    NoGit(io::Error),
    #[error("cannot clone {url}: {cause}; check the address and the network")]
    Clone { url: String, cause: String },
    #[error("{0} holds no usable result; name the repository of a drive database")]
    EmptyClone(String),
    #[error("there is no home folder for the cache; set HOME or XDG_CACHE_HOME")]
    NoCache,
}

fn reasons(left_out: &[Listing]) -> String {
    left_out.iter().map(|source| format!("\n  {}: {}", source.file, source.reason)).collect()
}

fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> FileError {
    move |cause| FileError::Write { path: path.to_owned(), cause }
}
