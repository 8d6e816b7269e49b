//! Decoding functions, and linking their instructions to what they name.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::btf::Btf;
use super::btf_ext::BtfExt;
use super::dwarf::{InlinedCall, InlinedCalls};
use super::elf_file::{ElfFile, Relocation, Section};
use super::extents::{Extent, Extents};
use super::maps::Maps;
use super::{Function, Link, NearestLine, section_name};
use crate::bpf::insn::{Insn, Pseudo, relative_target};
use crate::bpf::opcode::Opcode;

/// A file, with the places of its functions and maps.
pub struct Linker<'a> {
    pub elf: &'a ElfFile<'a>,
    pub extents: Extents,
    pub maps: Maps,
    kconfig_externs: BTreeSet<String>,
    /// DWARF is slow to read, so that waits until a site needs it.
    wrapper_calls: OnceCell<InlinedCalls>,
}

impl<'a> Linker<'a> {
    pub fn new(elf: &'a ElfFile<'a>) -> Result<Linker<'a>> {
        let in_kconfig = elf.btf.iter().flat_map(|btf| btf.variables_in(section_name::KCONFIG));
        Ok(Linker {
            elf,
            extents: Extents::read(elf)?,
            maps: Maps::read(elf)?,
            kconfig_externs: in_kconfig.map(|variable| variable.name).collect(),
            wrapper_calls: OnceCell::new(),
        })
    }

    fn decode(&self, slot: [u8; Insn::SIZE]) -> Insn {
        if self.elf.bytes.big_endian { Insn::from_be_bytes(slot) } else { Insn::from_le_bytes(slot) }
    }

    /// The instruction at a byte offset of a section.
    pub fn insn_at(&self, section: &Section, offset: usize) -> Option<Insn> {
        Some(self.decode(*section.data.get(offset..)?.first_chunk()?))
    }

    /// What a relocation makes of an instruction; none if it leads into code that no function holds.
    pub fn link(&self, relocation: &Relocation, insn: Insn) -> Option<Link> {
        let symbol = &self.elf.symbols[relocation.symbol];
        if symbol.is_undefined() {
            let is_kconfig = insn.opcode == Opcode::LOAD_IMM64 && self.kconfig_externs.contains(symbol.name);
            return Some(if is_kconfig { Link::Kconfig { symbol: relocation.symbol } } else { Link::Loader });
        }
        let base = (symbol.value as i64).wrapping_add(relocation.addend);
        if insn.opcode == Opcode::CALL {
            // A call's immediate counts instructions, and is one short, as a jump's distance is.
            let target = base / Insn::SIZE as i64 + i64::from(insn.imm) + 1;
            return self.extents.function_at(symbol.section, target as usize).map(Link::Function);
        }
        let offset = base.wrapping_add(insn.imm.into());
        let section = self.elf.section_of(symbol);
        if section.executable {
            self.extents.function_at(symbol.section, offset as usize / Insn::SIZE).map(Link::Function)
        } else if section_name::is_read_only_data(section.name) {
            Some(Link::ReadOnly { section: symbol.section, offset })
        } else {
            Some(self.maps.map_at(symbol.section, offset as usize).map_or(Link::Variable, Link::Map))
        }
    }

    pub fn functions(&self) -> Result<Vec<Function>> {
        let btf_ext = match (&self.elf.btf, self.elf.section(section_name::BTF_EXT)) {
            (Some(btf), Some(section)) => {
                Some(BtfExt::parse(btf, section.data).context("its .BTF.ext section is damaged")?)
            }
            _ => None,
        };
        let all_in_text = self.extents.are_all_in_text(self.elf);
        let mut functions = Vec::new();
        for extent in self.extents.iter() {
            let mut function = self.function(extent, all_in_text);
            self.link_local_calls(&mut function, extent);
            if let Some(btf_ext) = &btf_ext {
                self.add_debug_info(&mut function, extent, btf_ext);
            }
            functions.push(function);
        }
        self.apply_relocations(&mut functions)?;
        Ok(functions)
    }

    /// A function with its name and its instructions, but with no links yet.
    fn function(&self, extent: &Extent, all_in_text: bool) -> Function {
        let section = &self.elf.sections[extent.section];
        let symbol = extent.symbol.map(|index| &self.elf.symbols[index]);
        let (slots, _) = section.data.as_chunks();
        Function {
            name: symbol.map_or(section.name, |symbol| symbol.name).to_owned(),
            section: section.name.to_owned(),
            // With no other code, what is in .text was meant as a program.
            is_program: !extent.is_leftover()
                && (!section.is_text() || (all_in_text && symbol.is_none_or(|symbol| symbol.global))),
            prog_type: section_name::prog_type(section.name),
            insns: slots[extent.start..extent.end].iter().map(|slot| self.decode(*slot)).collect(),
            ..Function::default()
        }
    }

    /// Links the calls within a section, which need no relocation.
    fn link_local_calls(&self, function: &mut Function, extent: &Extent) {
        for (at, insn) in function.insns.iter().enumerate() {
            if insn.pseudo() == Some(Pseudo::Call)
                && let Some(target) = relative_target(extent.start + at, insn.imm)
                && let Some(callee) = self.extents.function_at(extent.section, target)
            {
                function.links.insert(at, Link::Function(callee));
            }
        }
    }

    /// Adds the function's linkage, the lines of its sites, and its CO-RE relocations.
    fn add_debug_info(&self, function: &mut Function, extent: &Extent, btf_ext: &BtfExt) {
        let section = self.elf.sections[extent.section].name;
        if let Some(described) = btf_ext.function(section, extent.start) {
            // libbpf makes a hidden function static.
            function.global = described.global && !extent.symbol.is_some_and(|symbol| self.elf.symbols[symbol].hidden);
            function.returns = Some(described.returns);
        }
        function.first_line =
            btf_ext.nearest_line(section, extent.start..extent.end, extent.start).map(|line| line.source);
        let sites: Vec<usize> = function.sites().collect();
        for site in sites {
            if let Some(source) = self.source(extent, extent.start + site, btf_ext) {
                function.sources.insert(site, source);
            }
        }
        for insn in btf_ext.core_relocated(section, extent.start..extent.end) {
            function.links.insert(insn - extent.start, Link::Core);
        }
    }

    /// The line of a site. For one inside a header's wrapper, that is the line that calls the wrapper.
    fn source(&self, extent: &Extent, insn: usize, btf_ext: &BtfExt) -> Option<NearestLine> {
        let line = btf_ext.nearest_line(self.elf.sections[extent.section].name, extent.start..extent.end, insn)?;
        if line.is_own && !line.source.file.ends_with(".h") {
            return Some(line);
        }
        let wrapper_calls = self.wrapper_calls.get_or_init(|| InlinedCalls::of(self.elf, InlinedCall::is_of_wrapper));
        let of_wrapper = wrapper_calls.around(extent.section, insn).next();
        Some(of_wrapper.map_or(line, |call| NearestLine { source: call.called_from.clone(), is_own: true }))
    }

    fn apply_relocations(&self, functions: &mut [Function]) -> Result<()> {
        // Compilers before LLVM 12 do not put a kfunc in `.ksyms`, but every one declares it in BTF.
        let kfuncs: BTreeSet<String> = self.elf.btf.iter().flat_map(Btf::function_names).collect();
        for (index, section) in self.elf.sections.iter().enumerate() {
            if !section.executable {
                continue;
            }
            let damaged = || format!("a relocation in section {} leads nowhere; the file is damaged", section.name);
            for relocation in &section.relocations {
                let at = relocation.offset / Insn::SIZE;
                let owner = self.extents.function_at(index, at).with_context(damaged)?;
                let insn = self.insn_at(section, relocation.offset).with_context(damaged)?;
                if matches!(insn.opcode, Opcode::CALL | Opcode::LOAD_IMM64) {
                    let link = self.link(relocation, insn).with_context(damaged)?;
                    let (function, at) = (&mut functions[owner.0], at - self.extents.get(owner).start);
                    function.links.insert(at, link);
                    if insn.opcode == Opcode::CALL && link == Link::Loader {
                        let name = self.elf.symbols[relocation.symbol].name.to_owned();
                        if !kfuncs.contains(&name) {
                            function.undefined_callee = Some(name.clone());
                        }
                        function.externs.insert(at, name);
                    }
                }
            }
        }
        Ok(())
    }
}
