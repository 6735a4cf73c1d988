//! The folder that `db build` writes.

use std::fs;
use std::path::{Path, PathBuf};

use isobench_resctl::file;
use isobench_store::{self as store, FileError, WriteLock};
use rayon::prelude::*;

use crate::catalog::{Catalog, Merged};
use crate::hwdb::{self, HwdbOptions};
use crate::index::{DriveEntry, Index};
use crate::layout::{BUILD_MARK, DRIVES_FOLDER, HWDB_FILE, INDEX_FILE, SITE_FILE};
use crate::{DbError, layout, site, unwritable};

impl DriveEntry {
    /// The path of the entry's merged result, relative to a build.
    pub fn result_file(&self) -> String {
        self.file("json.gz")
    }

    pub fn report_file(&self) -> String {
        self.file("html")
    }

    /// An index that was read may hold any id.
    fn file(&self, extension: &str) -> String {
        format!("{DRIVES_FOLDER}/{}.{extension}", self.id.replace('/', "_"))
    }
}

pub struct Output {
    folder: PathBuf,
    /// The drives of the build that was there.
    earlier: Vec<DriveEntry>,
    _lock: WriteLock,
}

impl Output {
    /// Without `force`, a build replaces only what an earlier build wrote.
    pub fn claim(folder: &Path, catalog: &Catalog, force: bool) -> Result<Self, DbError> {
        if let (Ok(root), Ok(out)) = (catalog.root.canonicalize(), folder.canonicalize())
            && root.starts_with(out)
        {
            return Err(DbError::OutputHoldsDatabase(folder.to_owned()));
        }
        fs::create_dir_all(folder).map_err(unwritable(folder))?;
        let index = folder.join(INDEX_FILE);
        let (lock, earlier) = (WriteLock::take(&index)?, Index::load(&index).ok());
        let present = [INDEX_FILE, SITE_FILE, HWDB_FILE].map(|name| folder.join(name));
        match present.into_iter().find(|path| path.exists()) {
            Some(path) if earlier.is_none() && !folder.join(BUILD_MARK).exists() && !force => {
                Err(DbError::Occupied(path))
            }
            _ => Ok(Self {
                folder: folder.to_owned(),
                earlier: earlier.map(|index| index.drives).unwrap_or_default(),
                _lock: lock,
            }),
        }
    }

    /// Each file is replaced whole, and none before those that it refers to.
    pub fn write(self, catalog: &Catalog, options: HwdbOptions) -> Result<Index, DbError> {
        self.put(BUILD_MARK, "")?;
        layout::make_folders(&self.folder, Path::new(DRIVES_FOLDER))?;
        catalog
            .drives
            .par_iter()
            .map(|drive| self.write_drive(drive))
            .collect::<Vec<_>>()
            .into_iter()
            .collect::<Result<(), _>>()?;
        let index = catalog.index();
        self.put(INDEX_FILE, &(serde_json::to_string_pretty(&index).map_err(FileError::Encode)? + "\n"))?;
        self.put(HWDB_FILE, &hwdb::render(&catalog.drives, options))?;
        self.put(SITE_FILE, &site::front_page(&index, &hwdb::without_entry(&catalog.drives, options)))?;

        let gone = self.earlier.iter().filter(|old| index.drives.iter().all(|new| new.id != old.id));
        let stale =
            gone.flat_map(|old| [old.result_file(), old.report_file()]).map(|name| self.folder.join(name));
        for path in stale.filter(|path| path.exists()) {
            fs::remove_file(&path).map_err(unwritable(&path))?;
        }
        Ok(index)
    }

    fn write_drive(&self, drive: &Merged) -> Result<(), FileError> {
        let (text, path) =
            (store::encode(&file::stored(&drive.jobs)?)?, self.folder.join(drive.entry.result_file()));
        store::replace_unfollowed(&path, |out| store::compress(out, &text))?;
        self.put(&drive.entry.report_file(), &site::report(drive))
    }

    fn put(&self, name: &str, text: &str) -> Result<(), FileError> {
        store::replace_unfollowed(&self.folder.join(name), |out| out.write_all(text.as_bytes()))
    }
}
