//! Rewriting, in memory, what libbpf refuses in objects that were written for other loaders.
//!
//! No instruction is added, so the programs that are timed are the user's own.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::os::fd::RawFd;

use anyhow::{Context, Result, ensure};
use object::{Endianness, SymbolKind, elf};

use super::code::Linker;
use super::elf_file::{ElfFile, Relocation, Section};
use super::{Link, MapDefinitionIndex, regroup, section_name};
use crate::bpf::insn::{Insn, Pseudo};
use crate::bpf::opcode::Opcode;

type FileHeader = elf::FileHeader64<Endianness>;
type SectionHeader = elf::SectionHeader64<Endianness>;
type SymbolRecord = elf::Sym64<Endianness>;

/// An old-style map that no program to be loaded uses gets this descriptor.
const NO_DESCRIPTOR: RawFd = -1;

/// Gives the repaired file. `old_maps` has a descriptor for each old-style map that the programs to be loaded use.
pub fn for_libbpf(original: &[u8], old_maps: &BTreeMap<MapDefinitionIndex, RawFd>) -> Result<Vec<u8>> {
    let elf = ElfFile::parse(original)?;
    ensure!(
        elf.bytes.big_endian == cfg!(target_endian = "big"),
        "it is compiled for the other byte order; `inspect` reads it, but only `clang -target bpf` on this machine \
         gives one that loads"
    );
    let regrouped = regroup::for_libbpf(&elf)?;
    let elf = regrouped.as_deref().map(ElfFile::parse).transpose()?.unwrap_or(elf);
    let linker = Linker::new(&elf)?;
    let mut repair = Repair { elf: &elf, linker: &linker, old_maps, bytes: elf.bytes.data.to_vec() };
    repair.put(offset_of!(FileHeader, e_machine), &elf::EM_BPF.0.to_ne_bytes())?;
    repair.mark_functions()?;
    for (index, section) in elf.sections.iter().enumerate() {
        if section.has_old_maps() {
            repair.hide_name(repair.section_field(index, offset_of!(SectionHeader, sh_name)))?;
        }
        if !section.is_dwarf() {
            repair.take_over_relocations(section)?;
        }
    }
    repair.hide_btf_names()?;
    Ok(repair.bytes)
}

/// A copy of a file that is being repaired. The file has this machine's byte order.
struct Repair<'a> {
    elf: &'a ElfFile<'a>,
    linker: &'a Linker<'a>,
    old_maps: &'a BTreeMap<MapDefinitionIndex, RawFd>,
    bytes: Vec<u8>,
}

impl Repair<'_> {
    fn put(&mut self, at: usize, new: &[u8]) -> Result<()> {
        self.bytes.get_mut(at..at + new.len()).context("the file is damaged")?.copy_from_slice(new);
        Ok(())
    }

    /// Where a field of a section's header is in the file.
    fn section_field(&self, section: usize, field_offset: usize) -> usize {
        self.elf.section_headers_at + section * size_of::<SectionHeader>() + field_offset
    }

    /// Hides a name from libbpf, by moving the offset that is stored at `at` past its first letter.
    fn hide_name(&mut self, at: usize) -> Result<()> {
        let name_offset = self.elf.bytes.u32(at).unwrap_or(0);
        self.put(at, &name_offset.wrapping_add(1).to_ne_bytes())
    }

    /// libbpf finds programs by global function symbols that have a size, so each function gets such a symbol.
    fn mark_functions(&mut self) -> Result<()> {
        let file = self.elf;
        let table = file.section(section_name::SYMBOL_TABLE).context("it has no symbol table; do not strip it")?;
        for extent in self.linker.extents.iter().filter(|extent| !extent.is_leftover()) {
            // A function with no symbol takes over its section's, and is named after the section.
            let Some(symbol) = extent.symbol.or_else(|| section_symbol(file, extent.section)) else { continue };
            let record = table.file_offset + symbol * size_of::<SymbolRecord>();
            if extent.symbol.is_none() {
                let name_at = self.section_field(extent.section, offset_of!(SectionHeader, sh_name));
                let name_offset = file.bytes.u32(name_at).unwrap_or(0);
                self.put(record + offset_of!(SymbolRecord, st_name), &name_offset.to_ne_bytes())?;
            }
            let is_static = file.sections[extent.section].is_text() && !file.symbols[symbol].global;
            let binding = if is_static { elf::STB_LOCAL } else { elf::STB_GLOBAL };
            self.put(record + offset_of!(SymbolRecord, st_info), &[elf::SymbolInfo::new(binding, elf::STT_FUNC).0])?;
            let size = (extent.insn_count() * Insn::SIZE) as u64;
            self.put(record + offset_of!(SymbolRecord, st_size), &size.to_ne_bytes())?;
        }
        Ok(())
    }

    /// Removes the relocations that we resolve ourselves from a section's table.
    fn take_over_relocations(&mut self, section: &Section) -> Result<()> {
        let Some(table) = section.relocation_table else { return Ok(()) };
        let table_section = &self.elf.sections[table.section];
        let records = table_section.data.chunks_exact(table.record_size);
        let mut kept = Vec::new();
        for (relocation, record) in section.relocations.iter().zip(records) {
            let is_resolved = if section.executable {
                self.bind_old_map(section, relocation)?
            } else {
                // We fill the slots: libbpf would insist on loading every program that an initialiser names.
                self.elf.section_of(&self.elf.symbols[relocation.symbol]).executable
            };
            if !is_resolved {
                kept.extend_from_slice(record);
            }
        }
        self.put(table_section.file_offset, &kept)?;
        let size_at = self.section_field(table.section, offset_of!(SectionHeader, sh_size));
        self.put(size_at, &(kept.len() as u64).to_ne_bytes())
    }

    /// We make old-style maps ourselves. If the relocation names one, this writes its descriptor straight into the
    /// code, and gives true.
    fn bind_old_map(&mut self, section: &Section, relocation: &Relocation) -> Result<bool> {
        if let Some(insn) = self.linker.insn_at(section, relocation.offset)
            && insn.opcode == Opcode::LOAD_IMM64
            && let Some(Link::Map(map)) = self.linker.link(relocation, insn)
            && self.linker.maps.get(map).definition.old_style
        {
            let at = section.file_offset + relocation.offset;
            let bound = Insn { src: Pseudo::MapFd.src(), ..insn };
            let descriptor = self.old_maps.get(&map).copied().unwrap_or(NO_DESCRIPTOR);
            self.put(at + Insn::REGISTERS_OFFSET, &[bound.registers_byte()])?;
            self.put(at + Insn::IMM_OFFSET, &descriptor.to_ne_bytes())?;
            return Ok(true);
        }
        Ok(false)
    }

    fn hide_btf_names(&mut self) -> Result<()> {
        let file = self.elf;
        let (Some(btf), Some(section)) = (&file.btf, file.section(section_name::BTF)) else { return Ok(()) };
        for field in btf.map_definitions().values().flatten() {
            // With this field gone, nothing is pinned or shared, whatever value another loader gave it.
            if field.name == "pinning" {
                self.hide_name(section.file_offset + field.name_at)?;
            }
        }
        for data_section in btf.data_sections() {
            // The ELF section's name is hidden too, and libbpf pairs the two by name.
            if section_name::is_old_maps(&data_section.name) {
                self.hide_name(section.file_offset + data_section.name_at)?;
            }
        }
        Ok(())
    }
}

fn section_symbol(elf: &ElfFile, section: usize) -> Option<usize> {
    elf.symbols.iter().position(|symbol| symbol.kind == SymbolKind::Section && symbol.section == section)
}
