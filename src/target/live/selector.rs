//! Finding a running program by its id, its pin or its name.

use std::io;
use std::path::{Path, PathBuf};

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
            bail!("several programs are named {name:?}; choose one with --id: {}", ids.join(", "))
        }
        Some(program) => Ok(program),
    }
}
