//! Finding a running program by its id, its pin or its name.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Error, Result, anyhow, bail, ensure};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use super::functions::full_name;
use crate::kernel::map::Map;
use crate::kernel::privilege;
use crate::kernel::program::Program;
use crate::model::{ProgramId, Slot};
use crate::util::files;
use crate::util::text::{did_you_mean, some_names};

/// Each slot takes a system call to read, so this limit bounds the time for an array.
const MOST_SLOTS: u32 = 1 << 20;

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
            Selector::Pinned(path) => {
                self.pinned_array().map_or_else(|| open_pinned(path), |array| open_only_user(&array))
            }
            Selector::Name(name) => open_named(name),
        }
    }

    /// The program array that it names, if it names one.
    pub(super) fn pinned_array(&self) -> Option<Map> {
        let Selector::Pinned(path) = self else { return None };
        Map::pinned_to_read(path).ok().filter(|map| map.shape.is_prog_array())
    }
}

fn running_programs() -> Result<Vec<ProgramId>> {
    Program::ids().map_err(|error| open_error(error, "cannot list programs"))
}

/// What is in an array.
pub(super) fn filled_slots(array: &Map) -> Result<BTreeMap<Slot, ProgramId>> {
    let size = array.shape.max_entries;
    ensure!(size <= MOST_SLOTS, "the array {} has more than the limit of {MOST_SLOTS} slots", array.name);
    let mut slots = BTreeMap::new();
    for slot in (0..size).map(Slot) {
        if let Some(program) = array.slot(slot)? {
            slots.insert(slot, program);
        }
    }
    Ok(slots)
}

/// The programs that call through an array.
pub(super) fn users_of(array: &Map) -> Result<Vec<ProgramId>> {
    let mut ids = running_programs()?;
    // A program may have gone since it was listed.
    ids.retain(|id| {
        Program::by_id(*id).and_then(|program| program.map_ids()).is_ok_and(|maps| maps.contains(&array.id))
    });
    Ok(ids)
}

/// The one program that uses an array and is not in it.
fn open_only_user(array: &Map) -> Result<Program> {
    let in_slots = BTreeSet::from_iter(filled_slots(array)?.into_values());
    let mut entries = users_of(array)?;
    entries.retain(|id| !in_slots.contains(id));
    if let [only] = entries[..] {
        return Selector::Id(only).open();
    }
    let ids: Vec<String> = entries.iter().map(ProgramId::to_string).collect();
    let ids = some_names(ids.iter().map(String::as_str));
    bail!("{} is a program array, and no one program enters it; choose one by its id. Those that do: {ids}", array.name)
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
            "{} is not in a BPF file system, so nothing is pinned there; give a pinned path, or an object as FILE",
            path.display()
        );
    }
    let names_in = |folder: &Path| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        BTreeSet::from_iter(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()))
    };
    if path.is_dir() {
        let pins = names_in(path);
        bail!("{} is a folder; give one of its pins: {}", path.display(), some_names(pins.iter().map(String::as_str)));
    }
    if let Ok(map) = Map::pinned_to_read(path) {
        bail!("{} is the map {}, which is no program array; give a program or its array", path.display(), map.name);
    }
    Program::pinned(path).map_err(|error| {
        let neighbours = path.parent().filter(|_| !path.exists()).map(names_in).unwrap_or_default();
        let hint = did_you_mean(&files::name_of(path), neighbours.iter().map(String::as_str));
        open_error(error, &format!("no program or program array is pinned at {}{hint}", path.display()))
    })
}

fn open_named(name: &str) -> Result<Program> {
    let mut ids = Vec::new();
    let mut found = None;
    let running = running_programs()?;
    for &id in &running {
        // A program may have gone since it was listed.
        let Ok(program) = Program::by_id(id) else { continue };
        let short_name = program.info()?.name;
        if short_name == name || (name.starts_with(&short_name) && full_name(&program)? == name) {
            ids.push(id.to_string());
            found = Some(program);
        }
    }
    match found {
        None => {
            let names: Vec<String> =
                running.into_iter().filter_map(|id| full_name(&Program::by_id(id).ok()?).ok()).collect();
            let hint = did_you_mean(name, names.iter().map(String::as_str));
            bail!("no running program is named {name:?}{hint}; `bpftool prog` lists them")
        }
        Some(_) if ids.len() > 1 => {
            bail!("several programs are named {name:?}; choose one by its id: {}", ids.join(", "))
        }
        Some(program) => Ok(program),
    }
}
