//! Rewriting, in memory, what libbpf refuses in objects that were written for other loaders.
//!
//! Nothing moves and no instruction is added, so the programs that are timed are the user's own.

use std::collections::BTreeMap;
use std::os::fd::RawFd;

use anyhow::{Context, Result, ensure};
use object::SymbolKind;

use super::elf::{self, Elf, MACHINE_BPF, Relocation};
use super::{Link, MapDefinitionIndex, code, maps};
use crate::bpf::insn::{LOAD_IMM64, PSEUDO_MAP};

const SECTION_HEADER: usize = 64;
const SYMBOL: usize = 24;
const GLOBAL_FUNCTION: u8 = 0x12;
const LOCAL_FUNCTION: u8 = 0x02;

struct Patch<'a> {
    elf: &'a Elf<'a>,
    bytes: Vec<u8>,
}

impl Patch<'_> {
    fn put(&mut self, at: usize, new: &[u8]) -> Result<()> {
        self.bytes.get_mut(at..at + new.len()).context("the file is damaged")?.copy_from_slice(new);
        Ok(())
    }

    /// Hides a name from libbpf, by moving the offset that is stored at `at` past its first letter.
    fn hide_name(&mut self, at: usize) -> Result<()> {
        self.put(at, &self.elf.bytes.u32(at).unwrap_or(0).wrapping_add(1).to_ne_bytes())
    }

    fn header(&self, section: usize) -> usize {
        self.elf.section_table + SECTION_HEADER * section
    }

    fn keep_relocations(&mut self, section: usize, keep: &[bool]) -> Result<()> {
        let Some((table, size)) = self.elf.sections[section].relocated_by else { return Ok(()) };
        let records = self.elf.sections[table].data.chunks_exact(size).zip(keep);
        let kept: Vec<u8> = records.filter(|(_, keep)| **keep).flat_map(|(record, _)| record.iter().copied()).collect();
        self.put(self.elf.sections[table].file_offset, &kept)?;
        self.put(self.header(table) + 32, &(kept.len() as u64).to_ne_bytes())
    }
}

/// `old_maps` has a descriptor for each old-style map that the programs to be loaded use.
pub fn for_libbpf(original: &[u8], old_maps: &BTreeMap<MapDefinitionIndex, RawFd>) -> Result<Vec<u8>> {
    let elf = Elf::parse(original)?;
    let native = elf.bytes.big_endian == cfg!(target_endian = "big");
    ensure!(
        native,
        "it is compiled for the other byte order; `inspect` reads it, but only `clang -target bpf` on this machine gives one that loads"
    );
    let (extents, places) = (code::extents(&elf)?, maps::read(&elf)?);
    let mut patch = Patch { elf: &elf, bytes: original.to_vec() };
    patch.put(18, &MACHINE_BPF.to_ne_bytes())?;

    // libbpf finds programs by global function symbols that have a size.
    let table = elf.section(".symtab").context("it has no symbol table; do not strip it")?.file_offset;
    for extent in &extents {
        let of_section = || {
            elf.symbols.iter().position(|symbol| symbol.kind == SymbolKind::Section && symbol.section == extent.section)
        };
        let Some(symbol) = extent.symbol.or_else(of_section) else { continue };
        let at = table + SYMBOL * symbol;
        if extent.symbol.is_none() {
            patch.put(at, &elf.bytes.u32(patch.header(extent.section)).unwrap_or(0).to_ne_bytes())?;
        }
        let subprogram = elf.sections[extent.section].name == ".text";
        patch
            .put(at + 4, &[if subprogram && !elf.symbols[symbol].global { LOCAL_FUNCTION } else { GLOBAL_FUNCTION }])?;
        patch.put(at + 16, &(8 * (extent.end - extent.start) as u64).to_ne_bytes())?;
    }

    for (index, section) in elf.sections.iter().enumerate().filter(|(_, section)| !section.is_dwarf()) {
        if section.has_old_maps() {
            patch.hide_name(patch.header(index))?;
        }
        let mut keep = Vec::new();
        for relocation @ Relocation { offset, symbol, .. } in &section.relocations {
            let insn = code::insn_at(&elf, index, *offset).filter(|insn| section.executable && insn.code == LOAD_IMM64);
            match insn.zip(insn.and_then(|insn| code::link(&elf, &extents, &places, relocation, insn))) {
                // We make old-style maps ourselves, and write their descriptors straight into the code.
                Some((insn, Link::Map(map))) if places[map.0].definition.old_style => {
                    let registers = if elf.bytes.big_endian {
                        insn.dst.0 << 4 | PSEUDO_MAP.0
                    } else {
                        PSEUDO_MAP.0 << 4 | insn.dst.0
                    };
                    patch.put(section.file_offset + offset + 1, &[registers])?;
                    patch.put(section.file_offset + offset + 4, &old_maps.get(&map).unwrap_or(&-1).to_ne_bytes())?;
                    keep.push(false);
                }
                // We fill the slots too: libbpf would insist on loading every program that an initialiser names.
                _ => keep.push(section.executable || !elf.sections[elf.symbols[*symbol].section].executable),
            }
        }
        patch.keep_relocations(index, &keep)?;
    }

    if let Some((btf, section)) = elf.btf.as_ref().zip(elf.section(".BTF")) {
        // With the field gone, nothing is pinned or shared, whatever value another loader gave it.
        let pins =
            btf.map_definitions().into_values().flatten().filter(|field| field.name == "pinning").map(|field| field.at);
        let old_sections = btf.sections().filter(|(name, _)| elf::is_old_maps(name)).map(|(_, at)| at);
        pins.chain(old_sections).try_for_each(|at| patch.hide_name(section.file_offset + at))?;
    }
    Ok(patch.bytes)
}
