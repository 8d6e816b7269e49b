//! Programs that are already running: finding one, and following its arrays. Nothing is changed.

mod analysis;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow, ensure};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use crate::kernel::map::Map;
use crate::kernel::privilege;
use crate::kernel::program::Program;
use crate::model::{MapId, ProgramId, Slot};
use crate::object::btf::Btf;
use crate::object::{MOST_FUNCTIONS, MapDefinition};

/// Each slot takes a system call to read.
const MOST_SLOTS: u32 = 1 << 20;

#[derive(Clone, Debug)]
pub enum Selector {
    Id(ProgramId),
    Pinned(PathBuf),
    Name(String),
}

fn explain(error: io::Error, missing: String) -> Error {
    match error.kind() {
        io::ErrorKind::PermissionDenied => privilege::lacking("reading a running program", "CAP_SYS_ADMIN"),
        io::ErrorKind::NotFound => anyhow!("{missing}; `bpftool prog` lists the programs"),
        _ => anyhow!("{missing} ({error})"),
    }
}

/// The kernel keeps 15 bytes of a name; BTF has it whole.
pub fn full_name(program: &Program) -> Result<String> {
    let described =
        program.debug_info()?.and_then(|info| Some(Btf::parse(&info.btf)?.function(info.functions.first()?.1)?.0));
    let info = program.info()?;
    let name = described.filter(|full| full.starts_with(&info.name)).unwrap_or(info.name);
    Ok(if name.is_empty() { format!("id {}", info.id) } else { name })
}

impl Selector {
    pub fn open(&self) -> Result<Program> {
        let name = match self {
            Selector::Id(id) => {
                return Program::by_id(*id)
                    .map_err(|error| explain(error, format!("there is no program with id {id}")));
            }
            Selector::Pinned(path) => {
                let elsewhere = statfs(path).is_ok_and(|found| found.filesystem_type() != BPF_FS_MAGIC);
                ensure!(
                    !elsewhere,
                    "{} is not in a BPF file system, so nothing is pinned there; give a file without --pinned",
                    path.display()
                );
                return Program::pinned(path)
                    .map_err(|error| explain(error, format!("no program is pinned at {}", path.display())));
            }
            Selector::Name(name) => name,
        };
        let mut found = Vec::new();
        for id in Program::ids().map_err(|error| explain(error, "cannot list programs".to_owned()))? {
            // One that has gone since it was listed is not the one.
            let Ok(program) = Program::by_id(id) else { continue };
            let short = program.info()?.name;
            if short == *name || (name.starts_with(&short) && full_name(&program)? == *name) {
                found.push((id.to_string(), program));
            }
        }
        let ids: Vec<&str> = found.iter().map(|(id, _)| id.as_str()).collect();
        ensure!(ids.len() < 2, "several programs are named {name:?}; choose one with --id: {}", ids.join(", "));
        found
            .pop()
            .map(|(_, program)| program)
            .with_context(|| format!("no running program is named {name:?}; `bpftool prog` lists them"))
    }
}

/// A program and all that its arrays lead to. Holding them open keeps their addresses from being reused.
pub struct Chain {
    /// The entry comes first.
    pub programs: Vec<(ProgramId, Program)>,
    arrays: BTreeMap<MapId, (MapDefinition, BTreeMap<Slot, ProgramId>)>,
}

impl Chain {
    pub fn of(entry: Program) -> Result<Chain> {
        privilege::raise_limits()?;
        let mut chain = Chain { programs: vec![(entry.info()?.id, entry)], arrays: BTreeMap::new() };
        chain.refresh()?;
        Ok(chain)
    }

    /// Reads the slots again, and adds the programs that are new in them.
    pub fn refresh(&mut self) -> Result<()> {
        let (mut seen, mut next) = (BTreeSet::new(), 0);
        let mut known: BTreeSet<ProgramId> = self.programs.iter().map(|(id, _)| *id).collect();
        while let Some((_, program)) = self.programs.get(next) {
            for id in program.map_ids()?.into_iter().filter(|id| seen.insert(*id)) {
                // The array is closed again at once: an open one would not be emptied when its owner lets go.
                let map = Map::by_id(id).map_err(|error| explain(error, format!("map {id} has gone")))?;
                if !map.shape.is_prog_array() {
                    continue;
                }
                ensure!(
                    map.shape.max_entries <= MOST_SLOTS,
                    "the array {} has more than the limit of {MOST_SLOTS} slots",
                    map.name
                );
                let mut slots = BTreeMap::new();
                for slot in (0..map.shape.max_entries).map(Slot) {
                    slots.extend(map.slot(slot)?.map(|program| (slot, program)));
                }
                self.programs.extend(
                    slots
                        .values()
                        .filter(|id| known.insert(**id))
                        .filter_map(|id| Some((*id, Program::by_id(*id).ok()?))),
                );
                self.arrays.insert(
                    id,
                    (
                        MapDefinition { name: map.name, shape: map.shape, id: Some(id), ..MapDefinition::default() },
                        slots,
                    ),
                );
            }
            next += 1;
            ensure!(
                self.programs.len() <= MOST_FUNCTIONS,
                "the chain has more than the limit of {MOST_FUNCTIONS} programs"
            );
        }
        Ok(())
    }

    /// A name for each program. Namesakes are told apart by id.
    pub fn names(&self) -> Result<Vec<String>> {
        let names = self.programs.iter().map(|(_, program)| full_name(program)).collect::<Result<Vec<String>>>()?;
        let unique = |((id, _), name): (&(ProgramId, Program), &String)| {
            if names.iter().filter(|other| *other == name).count() > 1 {
                format!("{name} (id {id})")
            } else {
                name.clone()
            }
        };
        Ok(self.programs.iter().zip(&names).map(unique).collect())
    }
}
