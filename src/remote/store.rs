//! A folder of results that a rerun resumes.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::results::ResultFile;
use crate::util::files;
use crate::util::text::FileNames;

pub struct Store {
    folder: PathBuf,
    names: FileNames,
}

/// Where one machine's result and log go.
pub struct Place {
    pub label: String,
    result: PathBuf,
    pub log: PathBuf,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Store> {
        files::make_folder(folder)?;
        Ok(Store { folder: folder.to_owned(), names: FileNames::default() })
    }

    pub fn place(&mut self, label: &str) -> Place {
        let stem = self.names.stem_for(label);
        Place {
            label: label.to_owned(),
            result: self.folder.join(format!("{stem}.json")),
            log: self.folder.join(format!("{stem}.log")),
        }
    }
}

impl Place {
    /// The complete result that is there, of whatever inputs.
    pub fn previous(&self) -> Option<ResultFile> {
        ResultFile::read(&self.result).ok()?.pop().filter(|result| !result.partial)
    }

    /// The result that is there, if it came from the same inputs.
    pub fn finished(&self, fingerprint: &str) -> Option<ResultFile> {
        self.previous().filter(|result| result.fingerprint.as_deref() == Some(fingerprint))
    }

    /// Moves a result of other inputs out of the way, so that it is neither lost nor taken for the new one.
    pub fn retire(&self) -> Result<()> {
        if self.result.exists() {
            std::fs::rename(&self.result, self.result.with_extension("json.old"))?;
        }
        Ok(())
    }

    pub fn save(&self, mut result: ResultFile, fingerprint: &str) -> Result<ResultFile> {
        result.label = self.label.clone();
        result.fingerprint = Some(fingerprint.to_owned());
        result.write(&self.result)?;
        Ok(result)
    }
}
