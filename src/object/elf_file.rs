//! An ELF file's sections, symbols and relocations, checked so that they can index one another.

use std::mem::offset_of;

use anyhow::{Context, Result, bail, ensure};
use object::elf::{self, Rel64, Rela64};
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{Endianness, Object as _, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::btf::Btf;
use super::bytes::Bytes;
use super::section_name;
use crate::model::Arch;

/// These two limits bound the time and the memory that any file can take.
const MOST_SECTIONS: usize = 20_000;
const MOST_SYMBOLS: usize = 1_000_000;
/// A symbol's value and size are cut to this. No section is so large, and such numbers add up without overflow.
const LARGEST_OFFSET: u64 = 1 << 40;
const LLVM_BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";
const DAMAGED: &str = "the file is cut off or damaged; build or copy it again";

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: usize,
    pub symbol: usize,
    pub addend: i64,
}

impl Relocation {
    /// Reads an `Elf64_Rela`, or an `Elf64_Rel`, which is the same but for ending before the addend.
    fn read(record: Bytes) -> Relocation {
        let field = |at| record.u64(at).unwrap_or(0);
        Relocation {
            offset: field(offset_of!(Rela64<Endianness>, r_offset)) as usize,
            // The low half of this field is the relocation's type.
            symbol: (field(offset_of!(Rela64<Endianness>, r_info)) >> 32) as usize,
            addend: field(offset_of!(Rela64<Endianness>, r_addend)) as i64,
        }
    }
}

/// The section that holds another's relocations.
#[derive(Clone, Copy)]
pub struct RelocationTable {
    pub section: usize,
    pub record_size: usize,
}

#[derive(Default)]
pub struct Section<'a> {
    pub name: &'a str,
    pub data: &'a [u8],
    pub file_offset: usize,
    pub executable: bool,
    /// Relocations are read only for code, `.maps` and DWARF.
    pub relocation_table: Option<RelocationTable>,
    pub relocations: Vec<Relocation>,
}

impl Section<'_> {
    pub fn is_dwarf(&self) -> bool {
        section_name::is_dwarf(self.name)
    }

    pub fn has_btf_maps(&self) -> bool {
        self.name == section_name::BTF_MAPS
    }

    pub fn has_old_maps(&self) -> bool {
        section_name::is_old_maps(self.name)
    }

    pub fn is_text(&self) -> bool {
        section_name::is_text(self.name)
    }
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub section: usize,
    /// Its offset in that section.
    pub value: usize,
    pub size: usize,
    pub kind: SymbolKind,
    pub global: bool,
    /// Whether its visibility is hidden or internal.
    pub hidden: bool,
}

impl Symbol<'_> {
    /// Every symbol table starts with this. Its section, 0, is the one that undefined symbols have.
    const NULL: Symbol<'static> =
        Symbol { name: "", section: 0, value: 0, size: 0, kind: SymbolKind::Unknown, global: false, hidden: false };

    pub fn is_undefined(&self) -> bool {
        self.section == Symbol::NULL.section
    }
}

pub struct ElfFile<'a> {
    pub bytes: Bytes<'a>,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    /// Where the section headers start.
    pub section_headers_at: usize,
    pub btf: Option<Btf<'a>>,
}

impl<'a> ElfFile<'a> {
    pub fn parse(data: &'a [u8]) -> Result<ElfFile<'a>> {
        check_magic(data)?;
        let file = ElfFile64::<Endianness>::parse(data).ok().context(DAMAGED)?;
        let machine = file.elf_header().e_machine(file.endian());
        // Compilers from before BPF had a number wrote none.
        ensure!(
            machine == elf::EM_BPF || machine == elf::EM_NONE,
            "it is built for {}, not for BPF; compile with `clang -target bpf -c`",
            Arch::of_machine(machine.0)
        );
        ensure!(file.sections().count() <= MOST_SECTIONS, "it has more than the limit of {MOST_SECTIONS} sections");
        ensure!(file.symbols().count() <= MOST_SYMBOLS, "it has more than the limit of {MOST_SYMBOLS} symbols");

        let bytes = Bytes { data, big_endian: !file.is_little_endian() };
        let mut sections = read_sections(&file)?;
        read_relocations(&file, bytes, &mut sections);
        let symbols = read_symbols(&file, sections.len())?;
        for section in &sections {
            // Loaders ignore DWARF, so damage to it is no reason to refuse a file.
            if !section.is_dwarf() {
                ensure!(section.relocations.iter().all(|relocation| relocation.symbol < symbols.len()), DAMAGED);
            }
        }

        let section_headers_at = file.elf_header().e_shoff(file.endian()) as usize;
        let mut elf = ElfFile { bytes, sections, symbols, section_headers_at, btf: None };
        if let Some(section) = elf.section(section_name::BTF) {
            elf.btf = Some(Btf::parse(section.data).context("its BTF is damaged, or newer than this tailcost")?);
        }
        Ok(elf)
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    pub fn section_of(&self, symbol: &Symbol) -> &Section<'a> {
        &self.sections[symbol.section]
    }

    /// A section's data, in the file's byte order.
    pub fn contents(&self, section: &Section<'a>) -> Bytes<'a> {
        self.bytes.with(section.data)
    }

    /// The symbols that have a name of their own.
    pub fn named_symbols(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().filter(|symbol| !symbol.name.is_empty() && symbol.kind != SymbolKind::Section)
    }
}

/// Tells what the file is instead, if it is no 64-bit ELF file.
fn check_magic(data: &[u8]) -> Result<()> {
    ensure!(!data.is_empty(), "the file is empty");
    ensure!(!data.starts_with(LLVM_BITCODE_MAGIC), "it is LLVM bitcode; compile it with `clang -target bpf -c`");
    if !data.starts_with(&elf::ELFMAG) {
        bail!("it is not an ELF file; give the object that `clang -target bpf -c` writes");
    }
    if data.get(offset_of!(elf::Ident, class)) == Some(&elf::ELFCLASS32.0) {
        bail!("it is a 32-bit ELF file, so not BPF; compile with `clang -target bpf -c`");
    }
    Ok(())
}

fn read_sections<'a>(file: &ElfFile64<'a>) -> Result<Vec<Section<'a>>> {
    // The `object` crate leaves out the null section, which has index 0.
    let mut sections = vec![Section::default()];
    for section in file.sections() {
        sections.push(Section {
            name: section.name().ok().context(DAMAGED)?,
            data: section.data().ok().context(DAMAGED)?,
            file_offset: section.file_range().map_or(0, |(offset, _)| offset as usize),
            executable: section.kind() == SectionKind::Text,
            ..Section::default()
        });
    }
    // Sections that overlap could make a small file take any amount of work.
    let total_bytes: usize = sections.iter().map(|section| section.data.len()).sum();
    ensure!(total_bytes <= file.data().len(), DAMAGED);
    Ok(sections)
}

fn read_relocations(file: &ElfFile64, bytes: Bytes, sections: &mut [Section]) {
    for table in file.sections() {
        let header = table.elf_section_header();
        let record_size = match header.sh_type(file.endian()) {
            elf::SHT_REL => size_of::<Rel64<Endianness>>(),
            elf::SHT_RELA => size_of::<Rela64<Endianness>>(),
            _ => continue,
        };
        let records = sections[table.index().0].data.chunks_exact(record_size);
        let Some(target) = sections.get_mut(header.sh_info(file.endian()) as usize) else { continue };
        if target.executable || target.has_btf_maps() || target.is_dwarf() {
            target.relocation_table = Some(RelocationTable { section: table.index().0, record_size });
            target.relocations = records.map(|record| Relocation::read(bytes.with(record))).collect();
        }
    }
}

fn read_symbols<'a>(file: &ElfFile64<'a>, section_count: usize) -> Result<Vec<Symbol<'a>>> {
    let mut symbols = vec![Symbol::NULL];
    for symbol in file.symbols() {
        let section = symbol.section_index().map_or(Symbol::NULL.section, |index| index.0);
        ensure!(section < section_count, DAMAGED);
        symbols.push(Symbol {
            name: symbol.name().ok().context(DAMAGED)?,
            section,
            value: symbol.address().min(LARGEST_OFFSET) as usize,
            size: symbol.size().min(LARGEST_OFFSET) as usize,
            kind: symbol.kind(),
            global: symbol.is_global(),
            hidden: matches!(symbol.elf_symbol().st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL),
        });
    }
    Ok(symbols)
}
