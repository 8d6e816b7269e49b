//! Map definitions, in BTF or in the old `maps` section.

use anyhow::{Context, Result, ensure};

use super::btf::Field;
use super::elf::{Elf, Section, Symbol};
use super::{MapDefinition, MapDefinitionIndex};
use crate::bpf::map::MapShape;

const MOST_MAPS: usize = 5000;

/// A definition and where it stands in the file.
pub struct Place {
    pub definition: MapDefinition,
    pub section: usize,
    pub offset: usize,
    /// Where its initialiser list starts.
    pub values: Option<usize>,
}

/// The definition that starts at, or last before, this offset of a section.
pub fn at(places: &[Place], section: usize, offset: usize) -> Option<MapDefinitionIndex> {
    let index = places.partition_point(|place| (place.section, place.offset) <= (section, offset)).checked_sub(1)?;
    (places[index].section == section).then_some(MapDefinitionIndex(index))
}

fn from_btf(fields: &[Field]) -> (MapShape, Option<u32>) {
    let field = |name: &str| fields.iter().find(|field| field.name == name);
    let number = |name: &str| field(name).and_then(|field| field.number);
    let size = |sized: &str, typed: &str| number(sized).or_else(|| field(typed)?.pointee_size);
    let shape = MapShape {
        map_type: number("type").unwrap_or(0),
        key_size: size("key_size", "key").unwrap_or(0),
        value_size: size("value_size", "value").or(field("values").map(|_| 4)).unwrap_or(0),
        max_entries: number("max_entries").unwrap_or(0),
        flags: number("map_flags").unwrap_or(0),
    };
    (shape, number("id"))
}

/// Every old loader starts with the same five words. iproute2 puts its id sixth, where others have fields
/// that are rarely set, so the id is used only if a section name asks for it.
fn from_words(elf: &Elf, symbol: &Symbol, section: &Section, end: usize) -> Result<(MapShape, Option<u32>)> {
    let word =
        |nth: usize| elf.bytes.with(section.data).u32(symbol.value + 4 * nth).filter(|_| symbol.value + 4 * nth < end);
    let max_entries = word(3).with_context(|| format!("the definition of map {} is cut short", symbol.name))?;
    let [map_type, key_size, value_size, flags] = [0, 1, 2, 4].map(|nth| word(nth).unwrap_or(0));
    Ok((MapShape { map_type, key_size, value_size, max_entries, flags }, word(5).filter(|id| *id != 0)))
}

/// All definitions, in the order of their places.
pub fn read(elf: &Elf) -> Result<Vec<Place>> {
    let described = elf.btf.as_ref().map(|btf| btf.map_definitions()).unwrap_or_default();
    let mut symbols: Vec<_> =
        elf.named_symbols().filter(|(_, section)| section.name == ".maps" || section.has_old_maps()).collect();
    ensure!(symbols.len() <= MOST_MAPS, "it has more than the limit of {MOST_MAPS} maps");
    symbols.sort_by_key(|(symbol, _)| (symbol.section, symbol.value));
    let mut places = Vec::new();
    for (nth, (symbol, section)) in symbols.iter().enumerate() {
        let (old_style, mut values) = (section.has_old_maps(), None);
        let (shape, iproute2_id) = if old_style {
            let next =
                symbols.get(nth + 1).filter(|(next, _)| next.section == symbol.section && next.value > symbol.value);
            from_words(elf, symbol, section, next.map_or(section.data.len(), |(next, _)| next.value))?
        } else {
            let fields = described.get(symbol.name).with_context(|| {
                format!("map {} is defined in BTF, and the file has none for it; compile with -g", symbol.name)
            })?;
            values = fields.iter().find(|field| field.name == "values").map(|field| symbol.value + field.byte_offset);
            from_btf(fields)
        };
        let definition =
            MapDefinition { name: symbol.name.to_owned(), shape, old_style, iproute2_id, ..MapDefinition::default() };
        places.push(Place { definition, section: symbol.section, offset: symbol.value, values });
    }
    Ok(places)
}
