//! Map definitions, in BTF or in the old `maps` section.

use anyhow::{Context, Result, ensure};

use super::btf::{Btf, Field};
use super::bytes::Bytes;
use super::elf_file::{ElfFile, Symbol};
use super::{MapDefinition, MapDefinitionIndex};
use crate::bpf::map::MapShape;

/// This limit bounds the time and the memory that any file can take.
const MOST_MAPS: usize = 5000;
/// The field that lists the programs or maps that a map starts with.
const VALUES_FIELD: &str = "values";
/// The values of a map that has that field are descriptors.
const DESCRIPTOR_BYTES: u32 = 4;

/// The 32-bit words of an old-style definition, in order. Every old loader starts with the same five.
#[derive(Clone, Copy)]
enum Word {
    Type,
    KeySize,
    ValueSize,
    MaxEntries,
    Flags,
    /// Other loaders have fields here that are rarely set, so the id is used only if a section name asks for it.
    Iproute2Id,
}

/// A definition and where it stands in the file.
pub struct PlacedMap {
    pub definition: MapDefinition,
    section: usize,
    offset: usize,
    /// The offset in the section at which its initialiser list starts.
    pub values_at: Option<usize>,
}

/// All definitions, in the order of their sections and offsets. That is the order of [`MapDefinitionIndex`].
pub struct Maps(Vec<PlacedMap>);

impl Maps {
    pub fn read(elf: &ElfFile) -> Result<Maps> {
        let mut symbols = Vec::new();
        for symbol in elf.named_symbols() {
            let section = elf.section_of(symbol);
            if section.has_btf_maps() || section.has_old_maps() {
                symbols.push(symbol);
            }
        }
        ensure!(symbols.len() <= MOST_MAPS, "it has more than the limit of {MOST_MAPS} maps");
        symbols.sort_by_key(|symbol| (symbol.section, symbol.value));

        let described = elf.btf.as_ref().map(Btf::map_definitions).unwrap_or_default();
        let mut maps = Vec::new();
        for (nth, symbol) in symbols.iter().enumerate() {
            let section = elf.section_of(symbol);
            if section.has_old_maps() {
                // Old compilers give a symbol no size, so a definition ends where the next one starts.
                let end = match symbols.get(nth + 1) {
                    Some(next) if next.section == symbol.section && next.value > symbol.value => next.value,
                    _ => section.data.len(),
                };
                maps.push(from_words(symbol, elf.contents(section), end)?);
            } else {
                let fields = described.get(symbol.name).with_context(|| {
                    format!("map {} is defined in BTF, and the file has none for it; compile with -g", symbol.name)
                })?;
                maps.push(from_btf(symbol, fields));
            }
        }
        Ok(Maps(maps))
    }

    pub fn get(&self, map: MapDefinitionIndex) -> &PlacedMap {
        &self.0[map.0]
    }

    pub fn definitions(&self) -> Vec<MapDefinition> {
        self.0.iter().map(|map| map.definition.clone()).collect()
    }

    /// The definition that starts at, or last before, this offset of a section.
    pub fn map_at(&self, section: usize, offset: usize) -> Option<MapDefinitionIndex> {
        let after = self.0.partition_point(|map| (map.section, map.offset) <= (section, offset));
        let map = MapDefinitionIndex(after.checked_sub(1)?);
        if self.get(map).section == section { Some(map) } else { None }
    }
}

fn from_btf(symbol: &Symbol, fields: &[Field]) -> PlacedMap {
    let field = |name: &str| fields.iter().find(|field| field.name == name);
    let number = |name: &str| field(name)?.number;
    let size_of_type = |name: &str| field(name)?.pointee_size;
    let values = field(VALUES_FIELD);
    let default_value_size = if values.is_some() { DESCRIPTOR_BYTES } else { 0 };
    let shape = MapShape {
        map_type: number("type").unwrap_or(0),
        key_size: number("key_size").or(size_of_type("key")).unwrap_or(0),
        value_size: number("value_size").or(size_of_type("value")).unwrap_or(default_value_size),
        max_entries: number("max_entries").unwrap_or(0),
        flags: number("map_flags").unwrap_or(0),
    };
    let definition =
        MapDefinition { name: symbol.name.to_owned(), shape, iproute2_id: number("id"), ..MapDefinition::default() };
    let values_at = values.map(|field| symbol.value + field.byte_offset);
    PlacedMap { definition, section: symbol.section, offset: symbol.value, values_at }
}

/// Reads the old-style definition that lies in `section` from `symbol` up to `end`.
fn from_words(symbol: &Symbol, section: Bytes, end: usize) -> Result<PlacedMap> {
    let read = |word: Word| {
        let at = symbol.value + word as usize * size_of::<u32>();
        if at < end { section.u32(at) } else { None }
    };
    let shape = MapShape {
        map_type: read(Word::Type).unwrap_or(0),
        key_size: read(Word::KeySize).unwrap_or(0),
        value_size: read(Word::ValueSize).unwrap_or(0),
        max_entries: read(Word::MaxEntries)
            .with_context(|| format!("the definition of map {} is cut short", symbol.name))?,
        flags: read(Word::Flags).unwrap_or(0),
    };
    let definition = MapDefinition {
        name: symbol.name.to_owned(),
        shape,
        old_style: true,
        iproute2_id: read(Word::Iproute2Id).filter(|id| *id != 0),
        ..MapDefinition::default()
    };
    Ok(PlacedMap { definition, section: symbol.section, offset: symbol.value, values_at: None })
}
