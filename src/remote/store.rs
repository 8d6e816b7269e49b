//! The folder in which a runner keeps results and logs.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::results::ResultFile;
use crate::util::files;
use crate::util::text::FileNames;

pub struct Store {
    folder: PathBuf,
    names: FileNames,
}

/// The files of one machine.
pub struct Entry {
    result: PathBuf,
    pub log: PathBuf,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Store> {
        files::make_folder(folder)?;
        Ok(Store { folder: folder.to_owned(), names: FileNames::default() })
    }

    /// Names files after a label. The same labels in the same order always get the same names.
    pub fn entry(&mut self, label: &str) -> Entry {
        let stem = self.names.stem_for(label);
        Entry { result: self.folder.join(format!("{stem}.json")), log: self.folder.join(format!("{stem}.log")) }
    }
}

impl Entry {
    /// The saved result, if it is readable and complete.
    pub fn read(&self) -> Option<ResultFile> {
        let result = ResultFile::read(&self.result).ok()?.pop()?;
        if result.partial { None } else { Some(result) }
    }

    pub fn write(&self, result: &ResultFile) -> Result<()> {
        result.write(&self.result)
    }

    /// Renames the saved result, if there is one, so that it is neither lost nor taken for a new one.
    pub fn set_aside(&self) -> Result<()> {
        if self.result.exists() {
            std::fs::rename(&self.result, self.result.with_extension("json.old"))?;
        }
        Ok(())
    }
}
