//! Finding a running program by its id, its pin or its name.

use std::convert::Infallible;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Error, Result, anyhow, bail};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use super::functions::full_name;
use crate::kernel::privilege;
use crate::kernel::program::Program;
use crate::model::ProgramId;

#[derive(Clone, Debug)]
pub enum Selector {
    Id(ProgramId),
    Pinned(PathBuf),
    Name(String),
}

/// A number is an id, what has a slash is a path, and the rest is a name.
impl FromStr for Selector {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Selector, Infallible> {
        Ok(match text.parse() {
            Ok(id) => Selector::Id(id),
            Err(_) if text.contains('/') => Selector::Pinned(text.into()),
            Err(_) => Selector::Name(text.to_owned()),
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Selector::Id(id) => id.fmt(f),
            Selector::Pinned(path) => path.display().fmt(f),
            Selector::Name(name) => name.fmt(f),
        }
    }
}

impl Selector {
    pub fn open(&self) -> Result<Program> {
        match self {
            Selector::Id(id) => {
                Program::by_id(*id).map_err(|error| open_error(error, &format!("there is no program with id {id}")))
            }
            Selector::Pinned(path) => open_pinned(path),
            Selector::Name(name) => open_named(name),
        }
    }
}

/// Explains why a program or a map could not be opened. `failure` says what went wrong, unless privileges did.
pub(super) fn open_error(error: io::Error, failure: &str) -> Error {
    match error.kind() {
        io::ErrorKind::PermissionDenied => privilege::lacking("reading a running program", "CAP_SYS_ADMIN"),
        io::ErrorKind::NotFound => anyhow!("{failure}; `bpftool prog` lists the programs"),
        _ => anyhow!("{failure} ({error})"),
    }
}

fn open_pinned(path: &Path) -> Result<Program> {
    if statfs(path).is_ok_and(|found| found.filesystem_type() != BPF_FS_MAGIC) {
        bail!(
            "{} is not in a BPF file system, so nothing is pinned there; give a file without --pinned",
            path.display()
        );
    }
    Program::pinned(path).map_err(|error| open_error(error, &format!("no program is pinned at {}", path.display())))
}

fn open_named(name: &str) -> Result<Program> {
    let mut ids = Vec::new();
    let mut found = None;
    for id in Program::ids().map_err(|error| open_error(error, "cannot list programs"))? {
        // A program may have gone since it was listed.
        let Ok(program) = Program::by_id(id) else { continue };
        let short_name = program.info()?.name;
        if short_name == name || (name.starts_with(&short_name) && full_name(&program)? == name) {
            ids.push(id.to_string());
            found = Some(program);
        }
    }
    match found {
        None => bail!("no running program is named {name:?}; `bpftool prog` lists them"),
        Some(_) if ids.len() > 1 => {
            bail!(
                "several programs are named {name:?}; choose one with --id, or give --maps-from its id: {}",
                ids.join(", ")
            )
        }
        Some(program) => Ok(program),
    }
}
