//! The one loader of users' objects: link, then passes, then load.
//!
//! The first load gets fresh maps, later ones can share them, and nothing is pinned. With no pass, the programs in the
//! kernel are the user's own, instruction for instruction. libbpf loads them either way, so each keeps its flags and its
//! licence.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use libbpf_sys as bpf;

use super::setup::{Global, Setup};
use crate::bpf::insn::Insn;
use crate::bpf::patch::Patched;
use crate::kernel::attach_type::{AttachType, Hook};
use crate::kernel::libbpf::{self, LinkedObject, OpenObject};
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::object::{FunctionIndex, MapDefinition, MapDefinitionIndex, repair};

/// A program as libbpf has linked it: the functions that it calls follow it, and descriptors stand for its maps.
pub struct LinkedCode {
    pub program: FunctionIndex,
    pub insns: Vec<Insn>,
}

/// A rewrite of each program, between linking and loading.
pub trait Pass {
    fn rewrite(&mut self, code: &LinkedCode) -> Result<Patched>;
}

/// The maps that hold a chain's state, by name: all but its prog arrays and its constants.
pub type SharedMaps = BTreeMap<String, Map>;

/// One fresh copy of a user's programs in the kernel.
pub struct LoadedObject {
    pub programs: BTreeMap<FunctionIndex, Program>,
    /// The hook that all its programs are for.
    pub hook: Hook,
    entry: FunctionIndex,
    pub shared_maps: Arc<SharedMaps>,
    /// The other maps. The kernel empties a prog array when its last descriptor closes, so they are held.
    pub own_maps: Vec<Map>,
}

impl LoadedObject {
    pub fn entry(&self) -> &Program {
        &self.programs[&self.entry]
    }
}

/// Loads the programs that the entry can reach, after `passes` have rewritten them in turn. They get the `shared` maps
/// of an earlier load, or else fresh ones that are set up.
pub fn load(setup: &Setup, shared: Option<&Arc<SharedMaps>>, passes: &mut [&mut dyn Pass]) -> Result<LoadedObject> {
    let no_maps = SharedMaps::new();
    let earlier = shared.map_or(&no_maps, Arc::as_ref);
    let mut maps = create_old_style_maps(setup, earlier)?;
    let descriptor = |index| {
        let name = &setup.map(index).name;
        Some((index, maps.get(name).or(earlier.get(name))?.as_fd().as_raw_fd()))
    };
    let descriptors = setup.used_maps().into_iter().filter_map(descriptor).collect();
    let mut object = OpenObject::new(repair::for_libbpf(&setup.file, &descriptors)?)?;
    choose_programs(&mut object, setup)?;
    let hook = settle_types(&mut object, setup);
    choose_maps(&mut object, setup)?;
    for global in &setup.globals {
        set_global(&mut object, global)?;
    }
    let mut names = Vec::new();
    for mut map in object.maps() {
        // libbpf renames a map that it reuses.
        let name = map.name().to_string_lossy().into_owned();
        if let Some(earlier) = earlier.get(&name) {
            map.reuse_fd(earlier.as_fd()).with_context(|| format!("cannot share the map {name}"))?;
        }
        names.push(name);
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
    for (place, name) in names.into_iter().enumerate().filter(|(_, name)| !earlier.contains_key(name)) {
        maps.extend(loaded.map(place)?.map(|map| (name, map)));
    }
    fill_slots(&maps, &programs, setup)?;
    if shared.is_none() {
        set_entries(&maps, setup)?;
    }
    let (state, own): (SharedMaps, SharedMaps) =
        maps.into_iter().partition(|(name, map)| holds_state(setup, name, map));
    let shared_maps = shared.cloned().unwrap_or_else(|| Arc::new(state));
    Ok(LoadedObject { programs, hook, entry: setup.entry, shared_maps, own_maps: own.into_values().collect() })
}

/// libbpf freezes the maps that it makes for constants, and a prog array holds the programs of one load.
fn holds_state(setup: &Setup, name: &str, map: &Map) -> bool {
    let is_constant = map.shape.flags & bpf::BPF_F_RDONLY_PROG != 0 && setup.object().map_named(name).is_err();
    !is_constant && !map.shape.is_prog_array()
}

/// Makes the maps of the old `maps` section, which libbpf 1.0 stopped reading.
fn create_old_style_maps(setup: &Setup, earlier: &SharedMaps) -> Result<SharedMaps> {
    let mut maps = SharedMaps::new();
    for index in setup.used_maps() {
        let MapDefinition { name, old_style, .. } = setup.map(index);
        if *old_style && !earlier.contains_key(name) {
            let map = Map::create(name, setup.shape(index));
            maps.insert(name.clone(), map.with_context(|| format!("the kernel refused the map {name}"))?);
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

/// Gives the chain one program type and one attach type, as a prog array demands, and returns its hook.
///
/// The programs keep the attach type of their sections where they can. They cannot where the sections disagree, as
/// those of other loaders do, or name a hook that has no test run. Then all get the plain attach type.
fn settle_types(object: &mut OpenObject, setup: &Setup) -> Hook {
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
    let mut programs = object.programs().filter(|program| program.autoload());
    Hook { attach_type, has_fragments: programs.any(|program| libbpf::takes_fragments(&program)) }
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
        // libbpf gives a perf event array an entry for each CPU.
        if definition.shape.max_entries == 0 && definition.shape.map_type != bpf::BPF_MAP_TYPE_PERF_EVENT_ARRAY {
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
        let code = LinkedCode { program: index, insns: program.insns() };
        program.replace(&pass.rewrite(&code)?)?;
    }
    Ok(())
}

/// Puts each loaded program in its slots. The slots of programs that the entry cannot reach stay empty.
fn fill_slots(maps: &SharedMaps, programs: &BTreeMap<FunctionIndex, Program>, setup: &Setup) -> Result<()> {
    for definition in &setup.object().maps {
        let Some(map) = maps.get(&definition.name) else { continue };
        for (slot, content) in &definition.slots {
            let Some(program) = programs.get(&content.program) else { continue };
            map.set_slot(*slot, program).with_context(|| {
                format!("the kernel refused to fill {}[{slot}]; is the array that large?", definition.name)
            })?;
        }
    }
    Ok(())
}

fn set_entries(maps: &SharedMaps, setup: &Setup) -> Result<()> {
    for entry in &setup.entries {
        maps[&setup.map(entry.map).name]
            .update(&entry.key, &entry.value)
            .with_context(|| format!("the kernel refused the --map entry for {}", setup.map(entry.map).name))?;
    }
    Ok(())
}
