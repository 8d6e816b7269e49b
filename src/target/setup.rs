//! What to load of a user's object, and with what values.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use libbpf_sys as bpf;

use super::scalar;
use crate::bpf::map::MapShape;
use crate::bpf::prog_type::BpfProgType;
use crate::inspect::analysis::Analysis;
use crate::inspect::graph::slotted;
use crate::model::{Arch, Memory, Slot};
use crate::object::{FunctionIndex, Link, MapDefinition, MapDefinitionIndex, Object, Variable};
use crate::util::text::{self, some_names};

/// The largest global, key or value that can be set, in bytes. A damaged file could otherwise ask for any amount.
const LARGEST_VALUE: usize = 1 << 20;
/// The size of a ring buffer whose file gives none. The kernel wants a power of two, and whole pages of up to 64 KB.
const DEFAULT_RING_BYTES: u32 = 1 << 18;
/// The entries of any other map whose file gives no number.
const DEFAULT_ENTRIES: u32 = 1024;
/// These maps hold a value for each socket, cgroup, inode or task, and the kernel wants a size of 0 for them.
const LOCAL_STORAGE: [u32; 6] = [
    bpf::BPF_MAP_TYPE_CGROUP_STORAGE,
    bpf::BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE,
    bpf::BPF_MAP_TYPE_SK_STORAGE,
    bpf::BPF_MAP_TYPE_INODE_STORAGE,
    bpf::BPF_MAP_TYPE_TASK_STORAGE,
    bpf::BPF_MAP_TYPE_CGRP_STORAGE,
];

/// What a user says goes in a slot: `MAP:INDEX=PROGRAM`.
#[derive(Clone, Debug)]
pub struct SlotSetting {
    map: String,
    slot: Slot,
    program: String,
}

impl FromStr for SlotSetting {
    type Err = Error;

    fn from_str(setting: &str) -> Result<SlotSetting> {
        const USAGE: &str = "expected MAP:INDEX=PROGRAM, such as jumps:3=parse_ipv4";
        let (place, program) = setting.split_once('=').context(USAGE)?;
        let (map, index) = place.rsplit_once(':').context(USAGE)?;
        let index = text::integer(index).and_then(|index| u32::try_from(index).ok()).context(USAGE)?;
        Ok(SlotSetting { map: map.to_owned(), slot: Slot(index), program: program.to_owned() })
    }
}

pub fn fill_slots(object: &mut Object, settings: &[SlotSetting]) -> Result<()> {
    for SlotSetting { map, slot, program } in settings {
        object.fill(map, *slot, program).with_context(|| format!("--slot {map}:{slot}={program}"))?;
    }
    Ok(())
}

/// A global variable, and the bytes that it is to start with.
pub struct Global {
    pub variable: Variable,
    pub value: Vec<u8>,
}

pub struct MapEntry {
    pub map: MapDefinitionIndex,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

pub struct Setup {
    /// The bytes of the object file.
    pub file: Vec<u8>,
    pub analysis: Analysis,
    pub entry: FunctionIndex,
    pub prog_type: BpfProgType,
    /// The programs that the entry can reach. No others are loaded.
    pub programs: BTreeSet<FunctionIndex>,
    pub globals: Vec<Global>,
    pub entries: Vec<MapEntry>,
}

/// The one program that no other leads to. Programs that are in no slot come before those that are.
fn only_entry(analysis: &Analysis) -> Result<FunctionIndex> {
    let object = &analysis.object;
    let in_slots = slotted(object);
    let mut candidates = analysis.graph.roots.clone();
    if candidates.is_empty() {
        candidates = object.programs().collect();
    }
    if candidates.iter().any(|program| !in_slots.contains(program)) {
        candidates.retain(|program| !in_slots.contains(program));
    }
    if let [only] = candidates[..] {
        return Ok(only);
    }
    let names = candidates.iter().map(|program| object.function(*program).name.as_str());
    bail!("say which program to enter with --entry: {}", some_names(names))
}

impl Setup {
    pub fn new(object: Object, file: Vec<u8>, entry: Option<&str>, prog_type: Option<BpfProgType>) -> Result<Setup> {
        let analysis = Analysis::of(object, Arch::host());
        let entry = match entry {
            Some(name) => analysis.object.program_named(name)?,
            None => only_entry(&analysis)?,
        };
        let function = analysis.object.function(entry);
        let Some(prog_type) = prog_type.or(function.prog_type) else {
            bail!(
                "the section {:?} of {} names no program type; give one with --prog-type",
                function.section,
                function.name
            );
        };
        let programs = analysis.graph.reachable(entry);
        Ok(Setup { file, analysis, entry, prog_type, programs, globals: Vec::new(), entries: Vec::new() })
    }

    pub fn object(&self) -> &Object {
        &self.analysis.object
    }

    pub fn name(&self, program: FunctionIndex) -> &str {
        &self.object().function(program).name
    }

    pub fn map(&self, map: MapDefinitionIndex) -> &MapDefinition {
        &self.object().maps[map.0]
    }

    /// Sets a global from `NAME=VALUE`.
    pub fn set_global(&mut self, setting: &str) -> Result<()> {
        let (name, value) = setting.split_once('=').context("expected NAME=VALUE")?;
        let variables = &self.object().variables;
        let Some(variable) = variables.iter().find(|variable| variable.name == name).cloned() else {
            let names = variables.iter().map(|variable| variable.name.as_str());
            bail!("there is no global named {name:?}; the globals are {}", some_names(names));
        };
        ensure!(
            (1..=LARGEST_VALUE).contains(&variable.size),
            "the file gives {name} a size of {} bytes",
            variable.size
        );
        let value = scalar::encode(value, variable.size)?;
        // The verifier takes read-only data as constant, so a new value can lead to slots that the file's own does not.
        if variable.section.starts_with(".rodata") {
            self.add_programs_of_used_arrays();
        }
        self.globals.push(Global { variable, value });
        Ok(())
    }

    fn add_programs_of_used_arrays(&mut self) {
        for map in self.used_maps() {
            for content in self.analysis.object.maps[map.0].slots.values() {
                self.programs.extend(self.analysis.graph.reachable(content.program));
            }
        }
    }

    /// Sets a map's entry from `MAP:KEY=VALUE`.
    pub fn set_entry(&mut self, setting: &str) -> Result<()> {
        const USAGE: &str = "expected MAP:KEY=VALUE";
        let (name, rest) = setting.split_once(':').context(USAGE)?;
        let (key, value) = rest.split_once('=').context(USAGE)?;
        let map = self.object().map_named(name)?;
        let shape = self.map(map).shape;
        ensure!(!shape.is_prog_array(), "{name} is a program array; fill it with --slot");
        let key_size = shape.key_size as usize;
        let value_size = shape.value_size as usize;
        ensure!(key_size.max(value_size) <= LARGEST_VALUE, "the entries of {name} are over the limit of 1 MB");
        let key = scalar::encode(key, key_size).context("the key")?;
        let value = scalar::encode(value, value_size).context("the value")?;
        self.entries.push(MapEntry { map, key, value });
        Ok(())
    }

    /// The programs, and all that they call.
    pub fn functions(&self) -> BTreeSet<FunctionIndex> {
        self.programs.iter().flat_map(|program| self.object().with_callees(*program)).collect()
    }

    /// An estimate of what one set of the chain's maps and globals takes.
    pub fn map_memory(&self) -> Memory {
        let maps = self.used_maps().into_iter().map(|map| self.shape(map).memory());
        maps.chain(self.object().variables.iter().map(|variable| Memory(variable.size as u64))).sum()
    }

    /// Its size, and its name.
    pub fn largest_map(&self) -> Option<(Memory, &str)> {
        self.used_maps().into_iter().map(|map| (self.shape(map).memory(), self.map(map).name.as_str())).max()
    }

    /// The maps that the programs use or that an entry is set in, with their inner maps. No others are made.
    pub fn used_maps(&self) -> BTreeSet<MapDefinitionIndex> {
        let object = self.object();
        let mut named: BTreeSet<MapDefinitionIndex> = self.entries.iter().map(|entry| entry.map).collect();
        for function in self.functions() {
            for link in object.function(function).links.values() {
                if let Link::Map(map) = link {
                    named.insert(*map);
                }
            }
        }
        let mut used = named.clone();
        for map in named {
            used.extend(&self.map(map).inner);
        }
        used
    }

    /// A map's shape, with a size where the file leaves that to its loader.
    pub fn shape(&self, map: MapDefinitionIndex) -> MapShape {
        let definition = self.map(map);
        let shape = definition.shape;
        if shape.max_entries > 0 || LOCAL_STORAGE.contains(&shape.map_type) {
            return shape;
        }
        if shape.map_type == bpf::BPF_MAP_TYPE_RINGBUF {
            return MapShape { max_entries: DEFAULT_RING_BYTES, ..shape };
        }
        let slots_needed = definition.slots.keys().last().map_or(0, |slot| slot.0.saturating_add(1));
        MapShape { max_entries: DEFAULT_ENTRIES.max(slots_needed), ..shape }
    }
}
