//! An ELF file's sections, symbols and relocations, and the way from them to an [`Object`].

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{Object as _, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::btf::Btf;
use super::bytes::Bytes;
use super::{Object, Variable, code, maps, slots};

pub(super) const MACHINE_BPF: u16 = 247;
const MOST_SECTIONS: usize = 20_000;
const MOST_SYMBOLS: usize = 1_000_000;
const DAMAGED: &str = "the file is cut off or damaged; build or copy it again";

#[derive(Clone, Copy)]
pub(super) struct Relocation {
    pub offset: usize,
    pub symbol: usize,
    pub addend: i64,
}

#[derive(Default)]
pub(super) struct Section<'a> {
    pub name: &'a str,
    pub data: &'a [u8],
    pub file_offset: usize,
    pub executable: bool,
    /// The section that holds this one's relocations, and the size of each.
    pub relocated_by: Option<(usize, usize)>,
    pub relocations: Vec<Relocation>,
}

impl Section<'_> {
    pub fn is_dwarf(&self) -> bool {
        self.name.starts_with(".debug_")
    }

    pub fn has_old_maps(&self) -> bool {
        is_old_maps(self.name)
    }
}

pub(super) fn is_old_maps(section: &str) -> bool {
    section == "maps" || section.starts_with("maps/")
}

#[derive(Clone, Copy)]
pub(super) struct Symbol<'a> {
    pub name: &'a str,
    /// 0 if it is undefined.
    pub section: usize,
    pub value: usize,
    pub size: usize,
    pub kind: SymbolKind,
    pub global: bool,
}

pub(super) struct Elf<'a> {
    pub bytes: Bytes<'a>,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    pub section_table: usize,
    pub btf: Option<Btf<'a>>,
}

impl<'a> Elf<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Elf<'a>> {
        match data {
            [] => bail!("the file is empty"),
            [b'B', b'C', 0xc0, 0xde, ..] => bail!("it is LLVM bitcode; compile it with `clang -target bpf -c`"),
            [0x7f, b'E', b'L', b'F', 1, ..] => {
                bail!("it is a 32-bit ELF file, so not BPF; compile with `clang -target bpf -c`")
            }
            [0x7f, b'E', b'L', b'F', ..] => {}
            _ => bail!("it is not an ELF file; give the object that `clang -target bpf -c` writes"),
        }
        let file = ElfFile64::<object::Endianness>::parse(data).ok().context(DAMAGED)?;
        let (header, endian) = (file.elf_header(), file.endian());
        // Compilers from before BPF had a number wrote 0.
        let machine = header.e_machine(endian).0;
        ensure!(
            [0, MACHINE_BPF].contains(&machine),
            "it is built for {}, not for BPF; compile with `clang -target bpf -c`",
            crate::model::Arch::of_machine(machine)
        );
        ensure!(file.sections().count() <= MOST_SECTIONS, "it has more than the limit of {MOST_SECTIONS} sections");
        ensure!(file.symbols().count() <= MOST_SYMBOLS, "it has more than the limit of {MOST_SYMBOLS} symbols");
        let bytes = Bytes { data, big_endian: !file.is_little_endian() };

        let mut sections = vec![Section::default()];
        for section in file.sections() {
            let (name, contents) = section.name().ok().zip(section.data().ok()).context(DAMAGED)?;
            let file_offset = section.file_range().map_or(0, |(offset, _)| offset as usize);
            sections.push(Section {
                name,
                data: contents,
                file_offset,
                executable: section.kind() == SectionKind::Text,
                ..Section::default()
            });
        }
        // Sections that overlap could make a small file take any amount of work.
        ensure!(sections.iter().map(|section| section.data.len()).sum::<usize>() <= data.len(), DAMAGED);
        for section in file.sections() {
            let header = section.elf_section_header();
            let size = match header.sh_type(endian) {
                object::elf::SHT_REL => 16,
                object::elf::SHT_RELA => 24,
                _ => continue,
            };
            let relocation = |record: &[u8]| {
                let word = |at| bytes.with(record).number(at, 8).unwrap_or(0);
                Relocation { offset: word(0) as usize, symbol: (word(8) >> 32) as usize, addend: word(16) as i64 }
            };
            let records = sections[section.index().0].data.chunks_exact(size);
            if let Some(target) = sections
                .get_mut(header.sh_info(endian) as usize)
                .filter(|target| target.executable || target.name == ".maps" || target.is_dwarf())
            {
                (target.relocated_by, target.relocations) =
                    (Some((section.index().0, size)), records.map(relocation).collect());
            }
        }

        let mut symbols =
            vec![Symbol { name: "", section: 0, value: 0, size: 0, kind: SymbolKind::Unknown, global: false }];
        for symbol in file.symbols() {
            let section = symbol.section_index().map_or(0, |index| index.0);
            let name = symbol.name().ok().filter(|_| section < sections.len()).context(DAMAGED)?;
            // No section is this large, and smaller numbers add up without overflow.
            let [value, size] = [symbol.address(), symbol.size()].map(|number| number.min(1 << 40) as usize);
            symbols.push(Symbol { name, section, value, size, kind: symbol.kind(), global: symbol.is_global() });
        }
        ensure!(
            sections
                .iter()
                .filter(|section| !section.is_dwarf())
                .flat_map(|section| &section.relocations)
                .all(|relocation| relocation.symbol < symbols.len()),
            DAMAGED
        );

        let mut elf = Elf { bytes, sections, symbols, section_table: header.e_shoff(endian) as usize, btf: None };
        elf.btf = elf
            .section(".BTF")
            .map(|section| Btf::parse(section.data).context("its BTF is damaged, or newer than this tailcost"))
            .transpose()?;
        Ok(elf)
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The named symbols, with their sections.
    pub fn named_symbols(&self) -> impl Iterator<Item = (&Symbol<'a>, &Section<'a>)> {
        let named = |symbol: &&Symbol| !symbol.name.is_empty() && symbol.kind != SymbolKind::Section;
        self.symbols.iter().filter(named).map(|symbol| (symbol, &self.sections[symbol.section]))
    }
}

pub fn read(path: &Path) -> Result<(Object, Vec<u8>)> {
    let bytes = crate::util::files::read(path)?;
    Ok((parse(&bytes).with_context(|| format!("cannot read {}", path.display()))?, bytes))
}

pub fn parse(data: &[u8]) -> Result<Object> {
    let elf = Elf::parse(data)?;
    let extents = code::extents(&elf)?;
    let places = maps::read(&elf)?;
    let functions = code::functions(&elf, &extents, &places)?;
    let is_data = |name: &str| [".rodata", ".data", ".bss"].iter().any(|start| name.starts_with(start));
    let variable = |(symbol, section): (&Symbol, &Section)| {
        is_data(section.name).then(|| Variable {
            name: symbol.name.to_owned(),
            section: section.name.to_owned(),
            offset: symbol.value,
            size: symbol.size,
        })
    };
    let read_only = elf.sections.iter().enumerate().filter(|(_, section)| section.name.starts_with(".rodata"));
    let mut object = Object {
        big_endian: elf.bytes.big_endian,
        functions,
        maps: places.iter().map(|place| place.definition.clone()).collect(),
        constants: read_only.map(|(index, section)| (index, section.data.to_vec())).collect(),
        variables: elf.named_symbols().filter_map(variable).collect(),
    };
    ensure!(!object.functions.is_empty() || !object.maps.is_empty(), "it holds no BPF code and no map");
    slots::fill(&mut object, &elf, &extents, &places);
    Ok(object)
}
