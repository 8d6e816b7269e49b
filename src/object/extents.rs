//! Cutting code sections into functions.
//!
//! Old compilers give functions no type or size, and static ones no symbol at all. So a function starts at each
//! symbol that is no label, and at the start of each section. It ends where the next one starts, or where its
//! symbol's size says: a linker leaves the code of a weak function that lost to another, but takes its symbol away.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use object::SymbolKind;

use super::elf_file::{ElfFile, Section, Symbol};
use super::{FunctionIndex, MOST_FUNCTIONS};
use crate::bpf::insn::Insn;

/// This limit bounds the time and the memory that any file can take. The verifier takes a million for one program.
const MOST_INSNS: usize = 4_000_000;
/// LLVM starts the names of basic blocks, local labels and jump tables with these.
const LABEL_PREFIXES: [&str; 3] = ["LBB", ".", "BPF.JT"];

/// Where a function lies in its section, in instructions.
pub struct Extent {
    pub section: usize,
    pub start: usize,
    pub end: usize,
    pub symbol: Option<usize>,
}

impl Extent {
    pub fn insn_count(&self) -> usize {
        self.end - self.start
    }

    /// Whether it is code that no symbol names and that starts no section, so that no loader can ask for it.
    pub fn is_leftover(&self) -> bool {
        self.symbol.is_none() && self.start > 0
    }
}

/// The extents of all functions, in the order of their sections and starts. That is the order of [`FunctionIndex`].
pub struct Extents(Vec<Extent>);

impl Extents {
    pub fn read(elf: &ElfFile) -> Result<Extents> {
        // For each section, this has the instructions that start a function, with the first symbol at each.
        let mut starts = BTreeMap::<usize, BTreeMap<usize, Option<usize>>>::new();
        for (index, section) in elf.sections.iter().enumerate() {
            if section.executable && !section.data.is_empty() {
                ensure!(
                    section.data.len() % Insn::SIZE == 0,
                    "section {} does not hold whole instructions; the file is damaged",
                    section.name
                );
                starts.entry(index).or_default().insert(0, None);
            }
        }
        for (index, symbol) in elf.symbols.iter().enumerate() {
            if starts_function(symbol, elf.section_of(symbol)) {
                let in_section = starts.entry(symbol.section).or_default();
                in_section.entry(symbol.value / Insn::SIZE).or_default().get_or_insert(index);
            }
        }

        let mut extents = Vec::new();
        for (&section, in_section) in &starts {
            for (&start, &symbol) in in_section {
                let end = match in_section.range(start + 1..).next() {
                    Some((&next_start, _)) => next_start,
                    None => elf.sections[section].data.len() / Insn::SIZE,
                };
                let size = symbol.map_or(0, |symbol| elf.symbols[symbol].size / Insn::SIZE);
                let own_end = if size > 0 { end.min(start + size) } else { end };
                extents.push(Extent { section, start, end: own_end, symbol });
                if own_end < end {
                    extents.push(Extent { section, start: own_end, end, symbol: None });
                }
            }
        }
        ensure!(extents.len() <= MOST_FUNCTIONS, "it has more than the limit of {MOST_FUNCTIONS} functions");
        let insn_count: usize = extents.iter().map(Extent::insn_count).sum();
        ensure!(insn_count <= MOST_INSNS, "it has more than the limit of {MOST_INSNS} instructions");
        Ok(Extents(extents))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Extent> {
        self.0.iter()
    }

    /// Whether there is code, and none of it has a section that would make it a program.
    pub fn are_all_in_text(&self, elf: &ElfFile) -> bool {
        !self.0.is_empty() && self.iter().all(|extent| elf.sections[extent.section].is_text())
    }

    pub fn get(&self, function: FunctionIndex) -> &Extent {
        &self.0[function.0]
    }

    /// The function that holds an instruction of a section.
    pub fn function_at(&self, section: usize, insn: usize) -> Option<FunctionIndex> {
        let after = self.0.partition_point(|extent| (extent.section, extent.start) <= (section, insn));
        let function = FunctionIndex(after.checked_sub(1)?);
        let extent = self.get(function);
        if extent.section == section && insn < extent.end { Some(function) } else { None }
    }
}

fn starts_function(symbol: &Symbol, section: &Section) -> bool {
    if !section.executable || symbol.name.is_empty() || symbol.value >= section.data.len() {
        return false;
    }
    match symbol.kind {
        SymbolKind::Text => true,
        SymbolKind::Section => false,
        _ => {
            let is_label = LABEL_PREFIXES.iter().any(|prefix| symbol.name.starts_with(prefix));
            !is_label && (symbol.global || symbol.value == 0 || section.is_text())
        }
    }
}
