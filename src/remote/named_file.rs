//! A file that is held in memory on its way to another machine.

use std::path::Path;

use anyhow::Result;

use crate::util::files;

#[derive(Clone)]
pub struct NamedFile {
    /// The name or path that the file is to have where it arrives.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl NamedFile {
    pub fn read(name: impl Into<String>, path: &Path) -> Result<NamedFile> {
        Ok(NamedFile { name: name.into(), bytes: files::read(path)? })
    }
}
