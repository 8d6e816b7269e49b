//! Map definitions, in BTF or in the old `maps` section.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::btf::{Btf, Field, TypeId};
use super::btf_layouts::Layouts;
use super::bytes::Bytes;
use super::elf_file::{ElfFile, Symbol};
use super::layout::Layout;
use super::{MapDefinition, MapDefinitionIndex};
use crate::bpf::map::MapShape;
use crate::model::Slot;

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
    /// The loader of the kernel's samples has the place of a map of maps' inner map here.
    Iproute2Id,
    _Pinning,
    /// The id of the map that a map of maps' inner ones are like.
    InnerId,
    /// The key under which a map starts in such a map of maps, or -1.
    InnerIndex,
}

/// The sizes of iproute2's `struct bpf_elf_map`, and of the samples' `struct bpf_load_map_def`.
const IPROUTE2_BYTES: usize = 36;
const SAMPLES_BYTES: usize = 28;

/// A definition and where it stands in the file.
pub struct PlacedMap {
    pub definition: MapDefinition,
    section: usize,
    offset: usize,
    /// The offset in the section at which its initialiser list starts.
    pub values_at: Option<usize>,
    /// The words of an old-style definition.
    words: Vec<u32>,
}

impl PlacedMap {
    fn word(&self, word: Word) -> Option<u32> {
        self.words.get(word as usize).copied()
    }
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
        let annotated = elf.btf.as_ref().map(Btf::annotated_maps).unwrap_or_default();
        let mut layouts = elf.btf.as_ref().map(Layouts::new);
        let mut layout_of = |id| layouts.as_mut()?.of(id);
        let mut maps = Vec::new();
        for (nth, symbol) in symbols.iter().enumerate() {
            let section = elf.section_of(symbol);
            if section.has_old_maps() {
                // Old compilers give a symbol no size, so a definition ends where the next one starts.
                let end = match symbols.get(nth + 1) {
                    Some(next) if next.section == symbol.section && next.value > symbol.value => next.value,
                    _ => section.data.len(),
                };
                let mut map = from_words(symbol, elf.contents(section), end)?;
                if let Some([key, value]) = annotated.get(symbol.name) {
                    (map.definition.key, map.definition.value) = (layout_of(*key), layout_of(*value));
                }
                maps.push(map);
            } else {
                let fields = described.get(symbol.name).with_context(|| {
                    format!("map {} is defined in BTF, and the file has none for it; compile with -g", symbol.name)
                })?;
                maps.push(from_btf(symbol, fields, &mut layout_of));
            }
        }
        nest_old_style(&mut maps);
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

type LayoutOf<'a> = dyn FnMut(TypeId) -> Option<Arc<Layout>> + 'a;

fn definition_of(name: &str, fields: &[Field], layout_of: &mut LayoutOf) -> MapDefinition {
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
    let inner_fields = values.map(|values| &values.inner).filter(|inner| !inner.is_empty());
    MapDefinition {
        name: name.to_owned(),
        shape,
        iproute2_id: number("id"),
        key: field("key").and_then(|key| layout_of(key.pointee?)),
        value: field("value").and_then(|value| layout_of(value.pointee?)),
        template: inner_fields.map(|inner| Box::new(definition_of(&format!("{name}'s inner map"), inner, layout_of))),
        ..MapDefinition::default()
    }
}

fn from_btf(symbol: &Symbol, fields: &[Field], layout_of: &mut LayoutOf) -> PlacedMap {
    let values = fields.iter().find(|field| field.name == VALUES_FIELD);
    PlacedMap {
        definition: definition_of(symbol.name, fields, layout_of),
        section: symbol.section,
        offset: symbol.value,
        values_at: values.map(|field| symbol.value + field.byte_offset),
        words: Vec::new(),
    }
}

/// Reads the old-style definition that lies in `section` from `symbol` up to `end`.
fn from_words(symbol: &Symbol, section: Bytes, end: usize) -> Result<PlacedMap> {
    let offsets = (symbol.value..end).step_by(size_of::<u32>()).take(IPROUTE2_BYTES / size_of::<u32>() + 1);
    let words: Vec<u32> = offsets.map_while(|at| section.u32(at)).collect();
    let read = |word: Word| words.get(word as usize).copied();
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
    Ok(PlacedMap { definition, section: symbol.section, offset: symbol.value, values_at: None, words })
}

/// Finds what each old-style map of maps holds, as the loader that it was written for would.
fn nest_old_style(maps: &mut [PlacedMap]) {
    for outer in 0..maps.len() {
        let map = &maps[outer];
        if !map.definition.shape.is_map_of_maps() {
            continue;
        }
        let bytes = map.words.len() * size_of::<u32>();
        let likes: Vec<usize> = match (bytes, map.word(Word::InnerId)) {
            (IPROUTE2_BYTES, id @ Some(1..)) => {
                (0..maps.len()).filter(|at| maps[*at].definition.iproute2_id == id).collect()
            }
            (SAMPLES_BYTES, _) => map.word(Word::Iproute2Id).map(|place| place as usize).into_iter().collect(),
            _ => Vec::new(),
        };
        for like in likes {
            let Some(inner) = maps.get(like).filter(|inner| !inner.definition.shape.is_map_of_maps()) else { continue };
            let key = inner.word(Word::InnerIndex).filter(|key| *key != u32::MAX);
            let template = Box::new(inner.definition.clone());
            let definition = &mut maps[outer].definition;
            definition.template.get_or_insert(template);
            definition.inner.extend(key.map(|key| (Slot(key), MapDefinitionIndex(like))));
        }
    }
}
