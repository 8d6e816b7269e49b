//! What to load of a user's object, and with what values.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};

use crate::bpf::map::MapShape;
use crate::bpf::prog_type::BpfProgType;
use crate::inspect::analysis::Analysis;
use crate::inspect::graph::slotted;
use crate::model::Arch;
use crate::object::{FunctionIndex, Link, MapDefinitionIndex, Object, Variable};
use crate::util::text::some_names;

pub struct Setup {
    pub file: Vec<u8>,
    pub analysis: Analysis,
    pub entry: FunctionIndex,
    pub prog_type: BpfProgType,
    /// The programs that the entry can reach. No others are loaded.
    pub programs: BTreeSet<FunctionIndex>,
    pub globals: Vec<(Variable, Vec<u8>)>,
    /// Maps' keys and values.
    pub entries: Vec<(MapDefinitionIndex, Vec<u8>, Vec<u8>)>,
}

/// `size` bytes from a number, which is stored as the machine stores it; an IP address, in network order; or
/// `hex:` and the bytes as they stand.
pub fn encode(text: &str, size: usize) -> Result<Vec<u8>> {
    let bytes = if let Some(hex) = text.strip_prefix("hex:") {
        crate::target::packets::hex_bytes(hex)?
    } else if let Ok(address) = text.parse() {
        match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        }
    } else {
        let word = ["false", "true"].iter().position(|word| *word == text).map(|truth| truth as i128);
        let number = word
            .or(crate::util::text::integer(text))
            .with_context(|| format!("{text:?} is not a number, an IP address, or hex:BYTES"))?;
        ensure!(number == 0 || [1, 2, 4, 8].contains(&size), "a number cannot fill {size} bytes; write hex:BYTES");
        let bits = 8 * size.clamp(1, 8);
        ensure!((-(1 << (bits - 1))..1 << bits).contains(&number), "{number} does not fit in {size} bytes");
        let mut bytes: Vec<u8> = number.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(size).collect();
        if cfg!(target_endian = "big") {
            bytes.reverse();
        }
        bytes
    };
    ensure!(bytes.len() == size, "{text} is {} bytes, and {size} are needed", bytes.len());
    Ok(bytes)
}

/// The one program that nothing leads to, preferring those that no slot holds and those that make tail calls.
fn only_entry(analysis: &Analysis) -> Result<FunctionIndex> {
    let (object, in_slots) = (&analysis.object, slotted(&analysis.object));
    let mut candidates =
        if analysis.graph.roots.is_empty() { object.programs().collect() } else { analysis.graph.roots.clone() };
    if candidates.iter().any(|program| !in_slots.contains(program)) {
        candidates.retain(|program| !in_slots.contains(program));
    }
    match candidates.as_slice() {
        [only] => Ok(*only),
        _ => bail!(
            "say which program to enter with --entry: {}",
            some_names(candidates.iter().map(|program| &*object.function(*program).name))
        ),
    }
}

impl Setup {
    pub fn new(object: Object, file: Vec<u8>, entry: Option<&str>, prog_type: Option<BpfProgType>) -> Result<Setup> {
        let analysis = Analysis::of(object, Arch::host());
        let entry = entry.map_or_else(|| only_entry(&analysis), |name| analysis.object.program_named(name))?;
        let function = analysis.object.function(entry);
        let untyped = || {
            format!(
                "the section {:?} of {} names no program type; give one with --prog-type",
                function.section, function.name
            )
        };
        let prog_type = prog_type.or(function.prog_type).with_context(untyped)?;
        ensure!(
            prog_type.takes_packets(),
            "{} is a {prog_type} program, which the kernel cannot run on a test packet; load it with its own loader, \
             then use live mode: tailcost profile --name {}",
            function.name,
            function.name
        );
        Ok(Setup {
            programs: analysis.graph.reachable(entry),
            file,
            analysis,
            entry,
            prog_type,
            globals: Vec::new(),
            entries: Vec::new(),
        })
    }

    pub fn object(&self) -> &Object {
        &self.analysis.object
    }

    pub fn name(&self, program: FunctionIndex) -> &str {
        &self.object().function(program).name
    }

    /// `NAME=VALUE`
    pub fn set_global(&mut self, setting: &str) -> Result<()> {
        let (name, value) = setting.split_once('=').context("expected NAME=VALUE")?;
        let variables = &self.object().variables;
        let missing = || {
            format!(
                "there is no global named {name:?}; the globals are {}",
                some_names(variables.iter().map(|variable| &*variable.name))
            )
        };
        let variable = variables.iter().find(|variable| variable.name == name).with_context(missing)?.clone();
        ensure!((1..=1 << 20).contains(&variable.size), "the file gives {name} a size of {} bytes", variable.size);
        self.globals.push((variable.clone(), encode(value, variable.size)?));
        // The value can open paths, and lead to slots, that the file's own does not.
        let arrays: Vec<MapDefinitionIndex> = self.maps().into_iter().collect();
        let slotted: Vec<FunctionIndex> = arrays
            .iter()
            .flat_map(|map| self.object().maps[map.0].slots.values())
            .map(|content| content.program)
            .collect();
        if variable.section.starts_with(".rodata") {
            self.programs.extend(slotted.into_iter().flat_map(|program| self.analysis.graph.reachable(program)));
        }
        Ok(())
    }

    /// `MAP:KEY=VALUE`
    pub fn set_entry(&mut self, setting: &str) -> Result<()> {
        let parts = setting.split_once(':').and_then(|(map, rest)| Some((map, rest.split_once('=')?)));
        let (name, (key, value)) = parts.context("expected MAP:KEY=VALUE")?;
        let map = self.object().map_named(name)?;
        let shape = self.object().maps[map.0].shape;
        ensure!(!shape.is_prog_array(), "{name} is a program array; fill it with --slot");
        ensure!(shape.key_size.max(shape.value_size) <= 1 << 20, "the entries of {name} are over the limit of 1 MB");
        self.entries.push((
            map,
            encode(key, shape.key_size as usize).context("the key")?,
            encode(value, shape.value_size as usize).context("the value")?,
        ));
        Ok(())
    }

    /// The maps that the programs to be loaded use. No others are made.
    pub fn maps(&self) -> BTreeSet<MapDefinitionIndex> {
        let object = self.object();
        let functions = self.programs.iter().flat_map(|program| object.with_callees(*program));
        let links = functions.flat_map(|function| object.function(function).links.values());
        let named = links
            .filter_map(|link| if let Link::Map(map) = link { Some(*map) } else { None })
            .chain(self.entries.iter().map(|(map, ..)| *map));
        named.flat_map(|map| object.maps[map.0].inner.iter().copied().chain([map])).collect()
    }

    /// The array of the site at this instruction of a program, or of a function that it calls, if that is certain.
    pub fn array_at(&self, program: FunctionIndex, in_callee: bool, insn: usize) -> Option<MapDefinitionIndex> {
        let sites = self.analysis.flow.sites[&program]
            .iter()
            .filter(|(at, _)| at.insn == insn && (at.function != program) == in_callee);
        let arrays: BTreeSet<MapDefinitionIndex> = sites.flat_map(|(_, site)| site.maps.iter().copied()).collect();
        arrays.first().copied().filter(|_| arrays.len() == 1)
    }

    /// A map's shape, with a size where the file leaves that to its loader.
    pub fn shape(&self, map: MapDefinitionIndex) -> MapShape {
        use libbpf_sys as bpf;
        let definition = &self.object().maps[map.0];
        let sized_by_owner = [
            bpf::BPF_MAP_TYPE_CGROUP_STORAGE,
            bpf::BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE,
            bpf::BPF_MAP_TYPE_SK_STORAGE,
            bpf::BPF_MAP_TYPE_INODE_STORAGE,
            bpf::BPF_MAP_TYPE_TASK_STORAGE,
            bpf::BPF_MAP_TYPE_CGRP_STORAGE,
        ];
        let max_entries = match definition.shape {
            MapShape { max_entries: 0, map_type: bpf::BPF_MAP_TYPE_RINGBUF, .. } => 1 << 18,
            MapShape { max_entries: 0, map_type, .. } if !sized_by_owner.contains(&map_type) => {
                definition.slots.keys().fold(1024, |size, slot| size.max(slot.0.saturating_add(1)))
            }
            shape => shape.max_entries,
        };
        MapShape { max_entries, ..definition.shape }
    }
}

#[cfg(test)]
mod tests {
    use super::encode;

    #[test]
    fn values_fill_their_place_exactly_or_are_refused() {
        assert_eq!(encode("0x102", 4).unwrap(), 0x102u32.to_ne_bytes());
        assert_eq!(encode("-1", 2).unwrap(), [255, 255]);
        assert_eq!(encode("10.0.0.1", 4).unwrap(), [10, 0, 0, 1]);
        assert_eq!(encode("hex:01 02 03", 3).unwrap(), [1, 2, 3]);
        assert!(
            [("256", 1), ("1", 12), ("hex:01", 2), ("::1", 4), ("x", 4)]
                .iter()
                .all(|(text, size)| encode(text, *size).is_err())
        );
    }
}
