//! Finding the files that debug information names in the repository that a command runs in.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

pub struct Checkout {
    root: PathBuf,
    here: PathBuf,
}

impl Checkout {
    /// The one that holds the current folder. Outside any, that folder stands for it.
    pub fn around_here() -> Result<Checkout> {
        let here = std::env::current_dir().context("cannot tell which folder this is")?;
        let root = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here).to_owned();
        Ok(Checkout { root, here })
    }

    /// A file's path from the root. It may have been built elsewhere, so the longest end of its path that is here counts.
    /// A file that is not here keeps its path.
    pub fn path_of(&self, file: &str) -> String {
        let parts: Vec<Component> = Path::new(file).components().collect();
        let ends = (0..parts.len()).map(|start| PathBuf::from_iter(&parts[start..]));
        let found = ends.flat_map(|end| [self.here.join(&end), self.root.join(&end)]).find_map(|path| {
            let path = path.canonicalize().ok().filter(|path| path.is_file())?;
            Some(path.strip_prefix(&self.root).ok()?.display().to_string())
        });
        found.unwrap_or_else(|| file.trim_start_matches("./").to_owned())
    }
}
