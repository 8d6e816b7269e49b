//! The one loader of users' objects: link, then passes, then load.
//!
//! The first load gets fresh maps, later ones can share them, and nothing is pinned. With no pass, the programs in the
//! kernel are the user's own, instruction for instruction. libbpf loads them either way, so each keeps its flags and its
//! licence.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use libbpf_rs::OpenProgramMut;
use libbpf_sys as bpf;

use super::setup::{Global, Setup};
use crate::bpf::insn::Insn;
use crate::bpf::patch::Patched;
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::attach_type::{AttachType, Hook};
use crate::kernel::libbpf::{self, LinkedObject, OpenObject};
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::model::MapId;
use crate::object::flow::SiteAt;
use crate::object::{FileIndex, FunctionIndex, Link, MapDefinition, MapDefinitionIndex, Object, inlining, repair};

/// What a descriptor in linked code stands for.
#[derive(Clone, Debug)]
pub enum LinkedMap {
    Defined(MapDefinitionIndex),
    /// It holds the globals of the section with this name.
    Data(String),
}

/// A program as libbpf has linked it: the functions that it calls follow it, and descriptors stand for its maps.
pub struct LinkedCode<'a> {
    pub program: FunctionIndex,
    pub insns: Vec<Insn>,
    pub lines: Vec<bpf::bpf_line_info>,
    pub maps: &'a BTreeMap<RawFd, LinkedMap>,
}

impl LinkedCode<'_> {
    /// Where each of the object's sites has come to lie. Linking does not say which function it put where, so the calls
    /// are followed. It holds only while no pass has moved an instruction.
    pub fn sites(&self, object: &Object) -> BTreeMap<usize, SiteAt> {
        let mut starts = BTreeMap::from([(0, self.program)]);
        let mut pending = vec![(0, self.program)];
        while let Some((start, function)) = pending.pop() {
            for (insn, link) in &object.function(function).links {
                let at = start + insn;
                if let Link::Function(callee) = *link
                    && let Some(target) = self.insns.get(at).and_then(|call| call.function_target(at))
                    && starts.insert(target, callee).is_none()
                {
                    pending.push((target, callee));
                }
            }
        }
        let sites_of = |(start, function): (usize, FunctionIndex)| {
            object.function(function).sites().map(move |insn| (start + insn, SiteAt { function, insn }))
        };
        let is_there = |at: usize| self.insns.get(at).is_some_and(Insn::is_tail_call);
        starts.into_iter().flat_map(sites_of).filter(|(at, _)| is_there(*at)).collect()
    }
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
    pub own_maps: BTreeMap<String, Map>,
}

impl LoadedObject {
    pub fn entry(&self) -> &Program {
        &self.programs[&self.entry]
    }

    /// The whole name of each of its maps.
    pub fn map_names(&self) -> impl Iterator<Item = (MapId, String)> {
        self.shared_maps.iter().chain(&self.own_maps).map(|(name, map)| (map.id, name.clone()))
    }
}

/// A load that is being made, one file after another.
struct Loading<'a> {
    setup: &'a Setup,
    used: BTreeSet<MapDefinitionIndex>,
    /// The maps of an earlier load, and those that this one has made so far.
    earlier: &'a SharedMaps,
    made: SharedMaps,
    programs: BTreeMap<FunctionIndex, Program>,
}

/// Loads the programs that the entry can reach, after `passes` have rewritten them in turn. They get the `shared` maps
/// of an earlier load, or else fresh ones that are set up.
pub fn load(setup: &Setup, shared: Option<&Arc<SharedMaps>>, passes: &mut [&mut dyn Pass]) -> Result<LoadedObject> {
    let no_maps = SharedMaps::new();
    let earlier = shared.map_or(&no_maps, Arc::as_ref);
    let mut loading =
        Loading { setup, used: setup.used_maps(), earlier, made: SharedMaps::new(), programs: BTreeMap::new() };
    loading.create_old_style_maps()?;
    let files = (0..setup.files.len()).map(FileIndex).filter(|file| loading.needs(*file));
    let mut objects =
        files.map(|file| Ok((file, in_file(setup, file, loading.open(file))?))).collect::<Result<Vec<_>>>()?;
    let hook = settle_types(&mut objects, setup)?;
    for (file, object) in objects {
        in_file(setup, file, loading.load_file(file, object, passes))?;
    }

    let Loading { mut made, programs, .. } = loading;
    fill_slots(&made, &programs, setup)?;
    if shared.is_none() {
        setup.fills().iter().try_for_each(|fill| fill.put(setup.object(), &mut made))?;
    }
    let (state, own): (SharedMaps, SharedMaps) =
        made.into_iter().partition(|(name, map)| holds_state(setup, name, map));
    let shared_maps = shared.cloned().unwrap_or_else(|| Arc::new(state));
    Ok(LoadedObject { programs, hook, entry: setup.entry, shared_maps, own_maps: own })
}

/// Says which file an error is of, if there are several.
fn in_file<T>(setup: &Setup, file: FileIndex, outcome: Result<T>) -> Result<T> {
    if setup.files.len() > 1 {
        outcome.with_context(|| format!("in {}", setup.object().files[file.0]))
    } else {
        outcome
    }
}

/// libbpf freezes the maps that it makes for constants, and a prog array holds the programs of one load.
fn holds_state(setup: &Setup, name: &str, map: &Map) -> bool {
    let is_inner = name.ends_with(']');
    let is_constant =
        map.shape.flags & bpf::BPF_F_RDONLY_PROG != 0 && !is_inner && setup.object().map_named(name).is_err();
    !is_constant && !map.shape.is_prog_array()
}

impl Loading<'_> {
    fn existing(&self, name: &str) -> Option<&Map> {
        self.made.get(name).or(self.earlier.get(name))
    }

    /// The chain's programs in one file, each with its name there.
    fn programs_in(&self, file: FileIndex) -> BTreeMap<String, FunctionIndex> {
        let object = self.setup.object();
        let own = self.setup.programs.iter().filter(|program| object.function(**program).file == file);
        own.map(|program| (object.own_function_name(*program).to_owned(), *program)).collect()
    }

    /// Whether a file has a program of the chain, or a map that is still to be made.
    fn needs(&self, file: FileIndex) -> bool {
        let is_its_to_make = |map: &MapDefinition| map.file == file && self.existing(&map.name).is_none();
        !self.programs_in(file).is_empty() || self.used.iter().any(|map| is_its_to_make(self.setup.map(*map)))
    }

    /// Makes the maps of the old `maps` section, which libbpf 1.0 stopped reading.
    fn create_old_style_maps(&mut self) -> Result<()> {
        let setup = self.setup;
        let is_to_make =
            |map: &&MapDefinitionIndex| setup.map(**map).old_style && self.existing(&setup.map(**map).name).is_none();
        let maps: Vec<MapDefinitionIndex> = self.used.iter().filter(is_to_make).copied().collect();
        for &index in &maps {
            let name = &setup.map(index).name;
            let template = setup.template(index).map(|shape| Map::create(name, shape)).transpose();
            let map = template.and_then(|template| Map::create_for_inner(name, setup.shape(index), template.as_ref()));
            self.made.insert(name.clone(), map.with_context(|| format!("the kernel refused the map {name}"))?);
        }
        for MapDefinition { name, inner, .. } in maps.into_iter().map(|index| setup.map(index)) {
            for (key, inner) in inner {
                let Some(inner) = self.existing(&setup.map(*inner).name) else { continue };
                let filled = self.made[name].update(&key.0.to_ne_bytes(), &inner.as_fd().as_raw_fd().to_ne_bytes());
                filled.with_context(|| format!("the kernel refused to put {} in {name}[{key}]", inner.name))?;
            }
        }
        Ok(())
    }

    /// The descriptors of a file's old-style maps, by their places in that file.
    fn old_style_descriptors(&self, file: FileIndex) -> BTreeMap<MapDefinitionIndex, RawFd> {
        let descriptor = |(place, (_, map)): (usize, &(String, MapDefinitionIndex))| {
            let map = Some(self.setup.map(*map)).filter(|map| map.old_style)?;
            Some((MapDefinitionIndex(place), self.existing(&map.name)?.as_fd().as_raw_fd()))
        };
        self.setup.files[file.0].maps.iter().enumerate().filter_map(descriptor).collect()
    }

    /// Opens a file, and tells libbpf to load the chain's programs and no others.
    fn open(&self, file: FileIndex) -> Result<OpenObject> {
        let repaired = repair::for_libbpf(&self.setup.files[file.0].bytes, &self.old_style_descriptors(file))?;
        let mut object = OpenObject::new(repaired)?;
        let mut missing = self.programs_in(file);
        for mut program in object.programs() {
            let is_wanted = missing.remove(program.name().to_string_lossy().as_ref()).is_some();
            program.set_autoload(is_wanted);
        }
        if let Some(name) = missing.keys().next() {
            bail!("libbpf does not see {name} as a program; give it a symbol and a section with SEC()");
        }
        Ok(object)
    }

    /// Tells libbpf which maps to make, at which size, and which exist already. It gives what each of its maps is, with
    /// its name among the chain's.
    fn choose_maps(&self, file: FileIndex, object: &mut OpenObject) -> Result<Vec<(String, LinkedMap)>> {
        let setup = self.setup;
        let defined: BTreeMap<&str, MapDefinitionIndex> =
            setup.files[file.0].maps.iter().map(|(name, map)| (name.as_str(), *map)).collect();
        let mut chosen = Vec::new();
        for mut map in object.maps() {
            // libbpf renames a map that it reuses.
            let own_name = map.name().to_string_lossy().into_owned();
            let (name, linked) = match defined.get(own_name.as_str()) {
                Some(&index) => (setup.map(index).name.clone(), LinkedMap::Defined(index)),
                None => {
                    let section = libbpf::section_of_data_map(&own_name).to_owned();
                    let owner = if setup.files.len() > 1 {
                        format!("{}:", setup.object().files[file.0])
                    } else {
                        String::new()
                    };
                    (format!("{owner}{section}"), LinkedMap::Data(section))
                }
            };
            if let LinkedMap::Defined(index) = linked {
                map.set_autocreate(self.used.contains(&index))?;
                // libbpf gives a perf event array an entry for each CPU.
                let shape = setup.map(index).shape;
                if shape.max_entries > 0 || shape.map_type != bpf::BPF_MAP_TYPE_PERF_EVENT_ARRAY {
                    map.set_max_entries(setup.shape(index).max_entries)?;
                }
            }
            if let Some(existing) = self.existing(&name) {
                map.reuse_fd(existing.as_fd()).with_context(|| format!("cannot share the map {name}"))?;
            }
            chosen.push((name, linked));
        }
        Ok(chosen)
    }

    fn load_file(&mut self, file: FileIndex, mut object: OpenObject, passes: &mut [&mut dyn Pass]) -> Result<()> {
        for global in self.setup.globals.iter().filter(|global| global.variable.file == file) {
            set_global(&mut object, global)?;
        }
        let maps = self.choose_maps(file, &mut object)?;
        let programs = self.programs_in(file);
        let mut linked = object.link()?;

        let old_style = self.old_style_descriptors(file).into_iter();
        let mut by_descriptor: BTreeMap<RawFd, LinkedMap> =
            old_style.map(|(place, fd)| (fd, LinkedMap::Defined(self.setup.files[file.0].maps[place.0].1))).collect();
        by_descriptor.extend(linked.descriptors().into_iter().zip(maps.iter().map(|(_, map)| map.clone())));
        for name in programs.keys() {
            linked.program(name)?.renumber_lines(inlining::numbered);
        }
        for pass in passes {
            apply(*pass, &mut linked, &programs, &by_descriptor)?;
        }

        let loaded = linked.load()?;
        for (name, index) in programs {
            self.programs.insert(index, loaded.program(&name)?);
        }
        for (place, (name, _)) in maps.into_iter().enumerate() {
            if self.existing(&name).is_none() {
                self.made.extend(loaded.map(place)?.map(|map| (name, map)));
            }
        }
        Ok(())
    }
}

/// Gives the chain one program type and one attach type, as a prog array demands, and returns its hook.
///
/// The programs keep the attach type of their sections where they can. They cannot where the sections disagree, as
/// those of other loaders and under `--prog-type` may, or name a hook that has no test run. Then all get the plain attach
/// type. A chain that is attached has the hook of its entry.
fn settle_types(objects: &mut [(FileIndex, OpenObject)], setup: &Setup) -> Result<Hook> {
    let entry = setup.object().function(setup.entry);
    let entry_name = setup.object().own_function_name(setup.entry);
    let plain = AttachType::plain(setup.prog_type);
    let mut programs: Vec<OpenProgramMut> = Vec::new();
    let (mut attach_types, mut of_entry) = (Vec::new(), plain);
    for (file, object) in objects {
        for program in object.programs().filter(|program| program.autoload()) {
            let has_chains_type = program.prog_type() as u32 == setup.prog_type.0;
            let attach_type = if has_chains_type { libbpf::attach_type(&program) } else { plain };
            if *file == entry.file && program.name() == entry_name {
                of_entry = attach_type;
            }
            attach_types.push(attach_type);
            programs.push(program);
        }
    }
    attach_types.dedup();
    let attach_type = match (&setup.kernel_target, &attach_types[..]) {
        (Some((attach_type, _)), _) => AttachType(*attach_type),
        // Whatever its section says, a kprobe is attached through a perf event.
        _ if setup.prog_type == BpfProgType::KPROBE => plain,
        _ if !setup.prog_type.takes_packets() => of_entry,
        (None, [only]) if only.can_test_run() => *only,
        _ => plain,
    };
    let has_fragments =
        setup.prog_type == BpfProgType::XDP && programs.iter().any(|program| libbpf::takes_fragments(program));
    let mut hook = Hook { has_fragments, ..attach_type.into() };
    if let Some((_, function)) = &setup.kernel_target {
        hook.btf_id = libbpf::kernel_btf_id(function, attach_type).with_context(|| {
            format!("this kernel's BTF has no {function} to attach to; name another with --attach-to")
        })?;
    }
    for program in &mut programs {
        program.set_prog_type(setup.prog_type.0.into());
        if hook.has_fragments {
            libbpf::give_fragments(program);
        }
        if libbpf::attach_type(program) != attach_type {
            program.set_attach_type(attach_type.0.into());
        }
        if let Some((_, function)) = &setup.kernel_target {
            program.set_attach_target(0, Some(function.clone()))?;
        }
    }
    Ok(hook)
}

fn set_global(object: &mut OpenObject, Global { variable, value, .. }: &Global) -> Result<()> {
    let mut map = object.map(&variable.section)?;
    let section = map.initial_value_mut().unwrap_or_default();
    let end = variable.offset + value.len();
    ensure!(end <= section.len(), "{} lies outside its section", variable.name);
    section[variable.offset..end].copy_from_slice(value);
    Ok(())
}

fn apply(
    pass: &mut dyn Pass,
    linked: &mut LinkedObject,
    programs: &BTreeMap<String, FunctionIndex>,
    maps: &BTreeMap<RawFd, LinkedMap>,
) -> Result<()> {
    for (name, &index) in programs {
        let mut program = linked.program(name)?;
        let code = LinkedCode { program: index, insns: program.insns(), lines: program.line_info().to_vec(), maps };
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
