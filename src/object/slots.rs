//! Which program goes in which slot: what the file says, and what its loader's convention would do.

use super::btf::FunctionTag;
use super::code::Linker;
use super::{Function, FunctionIndex, MapDefinitionIndex, Object, Origin, SlotContent};
use crate::bpf::insn::Insn;
use crate::model::Slot;
use crate::util::text::integer;

/// Each entry of an initialiser list is a pointer.
const ENTRY_BYTES: usize = 8;

/// Some part of the file puts this program in this slot.
struct Claim {
    map: MapDefinitionIndex,
    slot: Slot,
    program: FunctionIndex,
    origin: Origin,
}

/// An entry of a list such as `.values = { [1] = &target }`, where the target is a program or an inner map.
struct Initialiser {
    map: MapDefinitionIndex,
    slot: Slot,
    target_section: usize,
    target_offset: usize,
}

/// Fills the slots of prog arrays, and lists the inner maps of maps of maps.
pub fn fill(object: &mut Object, linker: &Linker) {
    // The surest sources come first, and the first claim to a slot keeps it.
    let mut claims = Vec::new();
    for Initialiser { map, slot, target_section, target_offset } in initialisers(linker) {
        if let Some(program) = linker.extents.function_at(target_section, target_offset / Insn::SIZE)
            && object.function(program).is_program
        {
            claims.push(Claim { map, slot, program, origin: Origin::Initialiser });
        }
        if let Some(inner) = linker.maps.map_at(target_section, target_offset) {
            object.maps[map.0].inner.push((slot, inner));
        }
    }
    if let Some(btf) = &linker.elf.btf {
        claims.extend(btf.function_tags().filter_map(|tag| by_tag(object, &tag)));
    }

    // A bare number in a name is only a guess. It counts if the file has one array, and states nothing outright.
    let arrays: Vec<MapDefinitionIndex> = object.prog_arrays().collect();
    let only_array = if arrays.len() == 1 && claims.is_empty() { Some(arrays[0]) } else { None };
    for program in object.programs() {
        let function = object.function(program);
        if let Some((id, slot)) = iproute2_section(&function.section) {
            if let Some(&map) = arrays.iter().find(|map| object.map(**map).iproute2_id == Some(id)) {
                claims.push(Claim { map, slot, program, origin: Origin::SectionName });
            }
        } else if let Some(map) = only_array
            && let Some((slot, origin)) = slot_in_name(function)
        {
            claims.push(Claim { map, slot, program, origin });
        }
    }

    for Claim { map, slot, program, origin } in claims {
        let map = &mut object.maps[map.0];
        if map.shape.is_prog_array() {
            map.slots.entry(slot).or_insert(SlotContent { program, origin });
        }
    }
}

/// Each entry of an initialiser list leaves a relocation in `.maps`.
fn initialisers(linker: &Linker) -> Vec<Initialiser> {
    let elf = linker.elf;
    let mut initialisers = Vec::new();
    for (index, section) in elf.sections.iter().enumerate() {
        if !section.has_btf_maps() {
            continue;
        }
        for relocation in &section.relocations {
            let Some(map) = linker.maps.map_at(index, relocation.offset) else { continue };
            let Some(list_start) = linker.maps.get(map).values_at else { continue };
            let Some(offset_in_list) = relocation.offset.checked_sub(list_start) else { continue };
            let symbol = &elf.symbols[relocation.symbol];
            let stored = elf.contents(section).u64(relocation.offset).unwrap_or(0);
            initialisers.push(Initialiser {
                map,
                slot: Slot((offset_in_list / ENTRY_BYTES) as u32),
                target_section: symbol.section,
                target_offset: symbol.value.wrapping_add(stored as usize).wrapping_add(relocation.addend as usize),
            });
        }
    }
    initialisers
}

fn number(text: &str) -> Option<u32> {
    integer(text)?.try_into().ok()
}

/// Cilium tags a program with `tail:MAP/SLOT`.
fn by_tag(object: &Object, tag: &FunctionTag) -> Option<Claim> {
    let (map, slot) = tag.text.strip_prefix("tail:")?.rsplit_once('/')?;
    Some(Claim {
        map: object.map_named(map).ok()?,
        slot: Slot(number(slot)?),
        program: object.program_named(&tag.function).ok()?,
        origin: Origin::DeclarationTag,
    })
}

/// For iproute2, the section `2/7` is slot 7 of the map whose id is 2. This gives the id and the slot.
fn iproute2_section(section: &str) -> Option<(u32, Slot)> {
    let (id, slot) = section.split_once('/')?;
    Some((number(id)?, Slot(number(slot)?)))
}

/// Other loaders name a section `socket/3`, `action/prog3` or `tail-32`. The kernel's selftests name a program
/// `classifier_3`.
fn slot_in_name(function: &Function) -> Option<(Slot, Origin)> {
    let ending = match function.section.rsplit_once('/') {
        Some((_, ending)) => Some(ending.trim_start_matches("prog")),
        None => function.section.strip_prefix("tail-"),
    };
    if let Some(slot) = ending.and_then(number) {
        return Some((Slot(slot), Origin::SectionName));
    }
    let slot = number(function.name.strip_prefix("classifier_")?)?;
    Some((Slot(slot), Origin::FunctionName))
}
