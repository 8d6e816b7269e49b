//! The one loader of users' objects: link, then passes, then load.
//!
//! Every load gets fresh maps, and nothing is pinned. With no pass, the programs in the kernel are the user's own,
//! instruction for instruction. libbpf loads them either way, so each keeps its flags and its licence.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result, bail, ensure};

use super::setup::{Global, Setup};
use crate::bpf::insn::Insn;
use crate::bpf::patch::Patched;
use crate::kernel::attach_type::AttachType;
use crate::kernel::libbpf::{self, LinkedObject, OpenObject};
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::object::{FunctionIndex, MapDefinitionIndex, repair};

/// A program as libbpf has linked it: the functions that it calls follow it, and descriptors stand for its maps.
pub struct LinkedCode {
    pub program: FunctionIndex,
    pub insns: Vec<Insn>,
    /// The first instruction of each function. It is empty if the object has no BTF.
    pub function_starts: Vec<usize>,
}

/// A rewrite of each program, between linking and loading.
pub trait Pass {
    fn rewrite(&mut self, code: &LinkedCode) -> Result<Patched>;
}

type Maps = BTreeMap<MapDefinitionIndex, Map>;

/// One fresh copy of a user's chain in the kernel.
pub struct LoadedObject {
    pub programs: BTreeMap<FunctionIndex, Program>,
    /// The attach type that all its programs have.
    pub attach_type: AttachType,
    entry: FunctionIndex,
    /// The kernel empties a prog array when its last descriptor closes, so the maps are held.
    _maps: Maps,
}

impl LoadedObject {
    pub fn entry(&self) -> &Program {
        &self.programs[&self.entry]
    }
}

/// Loads the programs that the entry can reach, after `passes` have rewritten them in turn.
pub fn load(setup: &Setup, passes: &mut [&mut dyn Pass]) -> Result<LoadedObject> {
    let mut maps = create_old_style_maps(setup)?;
    let descriptors = maps.iter().map(|(index, map)| (*index, map.as_fd().as_raw_fd())).collect();
    let mut object = OpenObject::new(repair::for_libbpf(&setup.file, &descriptors)?)?;
    choose_programs(&mut object, setup)?;
    let attach_type = settle_types(&mut object, setup);
    choose_maps(&mut object, setup)?;
    for global in &setup.globals {
        set_global(&mut object, global)?;
    }

    let mut linked = object.link()?;
    for pass in passes {
        apply(*pass, &mut linked, setup)?;
    }
    let loaded = linked.load()?;

    let mut programs = BTreeMap::new();
    for &index in &setup.programs {
        programs.insert(index, loaded.program(setup.name(index))?);
    }
    for index in setup.used_maps() {
        let definition = setup.map(index);
        if !definition.old_style {
            maps.insert(index, loaded.map(&definition.name)?);
        }
    }
    fill_slots(&maps, &programs, setup)?;
    set_entries(&maps, setup)?;
    Ok(LoadedObject { programs, attach_type, entry: setup.entry, _maps: maps })
}

/// Makes the maps of the old `maps` section, which libbpf 1.0 stopped reading.
fn create_old_style_maps(setup: &Setup) -> Result<Maps> {
    let mut maps = Maps::new();
    for index in setup.used_maps() {
        let definition = setup.map(index);
        if definition.old_style {
            let map = Map::create(&definition.name, setup.shape(index));
            maps.insert(index, map.with_context(|| format!("the kernel refused the map {}", definition.name))?);
        }
    }
    Ok(maps)
}

/// Tells libbpf to load the chain's programs and no others.
fn choose_programs(object: &mut OpenObject, setup: &Setup) -> Result<()> {
    let mut missing = setup.programs.clone();
    for mut program in object.programs() {
        let wanted = setup.programs.iter().find(|index| program.name() == setup.name(**index));
        program.set_autoload(wanted.is_some());
        if let Some(index) = wanted {
            missing.remove(index);
        }
    }
    if let Some(index) = missing.first() {
        bail!("libbpf does not see {} as a program; give it a symbol and a section with SEC()", setup.name(*index));
    }
    Ok(())
}

/// Gives the chain one program type and one attach type, as a prog array demands, and returns the latter.
///
/// The programs keep the attach type of their sections where they can. They cannot where the sections disagree, as
/// those of other loaders do, or name a hook that has no test run. Then all get the plain attach type.
fn settle_types(object: &mut OpenObject, setup: &Setup) -> AttachType {
    let plain = AttachType::plain(setup.prog_type);
    let mut attach_types = Vec::new();
    for program in object.programs().filter(|program| program.autoload()) {
        let has_chains_type = program.prog_type() as u32 == setup.prog_type.0;
        attach_types.push(if has_chains_type { libbpf::attach_type(&program) } else { plain });
    }
    attach_types.dedup();
    let attach_type = match attach_types[..] {
        [only] if only.can_test_run() => only,
        _ => plain,
    };
    for mut program in object.programs().filter(|program| program.autoload()) {
        program.set_prog_type(setup.prog_type.0.into());
        if libbpf::attach_type(&program) != attach_type {
            program.set_attach_type(attach_type.0.into());
        }
    }
    attach_type
}

/// Tells libbpf to make the maps that the chain uses and no others, and sizes those that the file leaves to a loader.
fn choose_maps(object: &mut OpenObject, setup: &Setup) -> Result<()> {
    let used = setup.used_maps();
    for (number, definition) in setup.object().maps.iter().enumerate() {
        if definition.old_style {
            continue;
        }
        let index = MapDefinitionIndex(number);
        let mut map = object.map(&definition.name)?;
        map.set_autocreate(used.contains(&index))?;
        if definition.shape.max_entries == 0 {
            map.set_max_entries(setup.shape(index).max_entries)?;
        }
    }
    Ok(())
}

fn set_global(object: &mut OpenObject, Global { variable, value }: &Global) -> Result<()> {
    let mut map = object.map(&variable.section)?;
    let section = map.initial_value_mut().unwrap_or_default();
    let end = variable.offset + value.len();
    ensure!(end <= section.len(), "{} lies outside its section", variable.name);
    section[variable.offset..end].copy_from_slice(value);
    Ok(())
}

fn apply(pass: &mut dyn Pass, linked: &mut LinkedObject, setup: &Setup) -> Result<()> {
    for &index in &setup.programs {
        let mut program = linked.program(setup.name(index))?;
        let code = LinkedCode { program: index, insns: program.insns(), function_starts: program.function_starts() };
        program.replace(&pass.rewrite(&code)?)?;
    }
    Ok(())
}

/// Puts each loaded program in its slots. The slots of programs that the entry cannot reach stay empty.
fn fill_slots(maps: &Maps, programs: &BTreeMap<FunctionIndex, Program>, setup: &Setup) -> Result<()> {
    for (index, map) in maps {
        let definition = setup.map(*index);
        for (slot, content) in &definition.slots {
            let Some(program) = programs.get(&content.program) else { continue };
            map.set_slot(*slot, program).with_context(|| {
                format!("the kernel refused to fill {}[{slot}]; is the array that large?", definition.name)
            })?;
        }
    }
    Ok(())
}

fn set_entries(maps: &Maps, setup: &Setup) -> Result<()> {
    for entry in &setup.entries {
        maps[&entry.map]
            .update(&entry.key, &entry.value)
            .with_context(|| format!("the kernel refused the --map entry for {}", setup.map(entry.map).name))?;
    }
    Ok(())
}
