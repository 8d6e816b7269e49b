//! The folder in which a search keeps its builds, results and logs.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::model::Arch;
use crate::util::digest::digest;
use crate::util::files;

/// A folder in the cache is named by this many digits of a digest, which keeps a user's few searches apart.
const NAME_DIGITS: usize = 8;

/// The folder is locked against another search for as long as this lives.
pub struct WorkFolder {
    path: PathBuf,
    _lock: File,
}

impl WorkFolder {
    /// Opens the `given` folder, or else the one that the cache has for this `subject` and architecture.
    pub fn lock(given: Option<&Path>, subject: &[&str], arch: Option<Arch>) -> Result<WorkFolder> {
        let path = match given {
            Some(path) => path.to_owned(),
            None => {
                let arch = format!("{arch:?}");
                let mut parts = subject.to_vec();
                parts.push(&arch);
                files::cache_folder()?.join(format!("bisect-{}", &digest(parts)[..NAME_DIGITS]))
            }
        };
        files::make_folder(&path)?;
        let lock = File::create(path.join(".lock"))?;
        ensure!(
            lock.try_lock().is_ok(),
            "another search is using {}; wait for it, or choose another --out",
            path.display()
        );
        Ok(WorkFolder { path: path.canonicalize()?, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}
