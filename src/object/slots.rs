//! Which program goes in which slot: what the file says, and what its loader's convention would do.

use super::code::{self, Extent};
use super::elf::Elf;
use super::maps::{self, Place};
use super::{FunctionIndex, MapDefinitionIndex, Object, Origin};
use crate::model::Slot;

fn number(text: &str) -> Option<u32> {
    crate::util::text::integer(text)?.try_into().ok()
}

/// The surest source comes first, and keeps its slot.
pub fn fill(object: &mut Object, elf: &Elf, extents: &[Extent], places: &[Place]) {
    let mut claims = initialisers(object, elf, extents, places);
    for (tag, function) in elf.btf.iter().flat_map(|btf| btf.function_tags()) {
        let claim = || {
            let (map, slot) = tag.strip_prefix("tail:")?.rsplit_once('/')?;
            Some((
                object.map_named(map).ok()?,
                Slot(number(slot)?),
                object.program_named(&function).ok()?,
                Origin::DeclarationTag,
            ))
        };
        claims.extend(claim());
    }
    // Names are only a guess, so they count only where the file says nothing outright.
    let stated = !claims.is_empty();
    claims.extend(object.programs().filter_map(|program| by_name(object, program, stated)));
    for (map, slot, program, origin) in claims {
        let map = &mut object.maps[map.0];
        if map.shape.is_prog_array() {
            map.slots.entry(slot).or_insert((program, origin));
        }
    }
}

type Claim = (MapDefinitionIndex, Slot, FunctionIndex, Origin);

/// `.values = { [1] = &program }` leaves a relocation for each entry. So does a list of inner maps.
fn initialisers(object: &mut Object, elf: &Elf, extents: &[Extent], places: &[Place]) -> Vec<Claim> {
    let mut claims = Vec::new();
    for (index, section) in elf.sections.iter().enumerate().filter(|(_, section)| section.name == ".maps") {
        for relocation in &section.relocations {
            let Some(map) = maps::at(places, index, relocation.offset) else { continue };
            let Some(place) = places[map.0].values.and_then(|start| relocation.offset.checked_sub(start)) else {
                continue;
            };
            let symbol = &elf.symbols[relocation.symbol];
            let stored = elf.bytes.with(section.data).number(relocation.offset, 8).unwrap_or(0);
            let target = symbol.value.wrapping_add(stored as usize).wrapping_add(relocation.addend as usize);
            let program =
                code::at(extents, symbol.section, target / 8).filter(|program| object.function(*program).is_program);
            claims.extend(program.map(|program| (map, Slot((place / 8) as u32), program, Origin::Initialiser)));
            object.maps[map.0].inner.extend(maps::at(places, symbol.section, target));
        }
    }
    claims
}

fn by_name(object: &Object, program: FunctionIndex, stated: bool) -> Option<Claim> {
    let function = object.function(program);
    let arrays =
        || (0..object.maps.len()).map(MapDefinitionIndex).filter(|map| object.maps[map.0].shape.is_prog_array());
    // iproute2: `2/7` is slot 7 of the map whose id is 2.
    if let Some((id, slot)) = function.section.split_once('/').and_then(|(id, slot)| number(id).zip(number(slot))) {
        let map = arrays().find(|map| object.maps[map.0].iproute2_id == Some(id))?;
        return Some((map, Slot(slot), program, Origin::SectionName));
    }
    let map = arrays().next().filter(|_| arrays().count() == 1 && !stated)?;
    // `socket/3`, `tail-32` and `action/prog3`; and the kernel's selftests, which call a program `classifier_3`.
    let ending = function
        .section
        .rsplit_once('/')
        .map(|(_, end)| end.trim_start_matches("prog"))
        .or(function.section.strip_prefix("tail-"));
    let by_section = ending.and_then(number).map(|slot| (slot, Origin::SectionName));
    let (slot, origin) =
        by_section.or_else(|| Some((number(function.name.strip_prefix("classifier_")?)?, Origin::FunctionName)))?;
    Some((map, Slot(slot), program, origin))
}
