//! The way from an ELF file to an [`Object`].

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::btf::{Btf, TypeId};
use super::btf_ext::BtfExt;
use super::btf_layouts::{self, Layouts};
use super::code::Linker;
use super::elf_file::ElfFile;
use super::layout::Layout;
use super::{FileIndex, Object, Source, Variable, container, dwarf, section_name, slots};
use crate::util::files;

/// Gives the object, and the bytes of its ELF file.
pub fn read(path: &Path) -> Result<(Object, Vec<u8>)> {
    let failure = || format!("cannot read {}", path.display());
    let bytes = container::unpack(files::read(path)?).with_context(failure)?;
    let object = parse(&bytes).with_context(failure)?;
    Ok((object, bytes))
}

pub fn parse(data: &[u8]) -> Result<Object> {
    let elf = ElfFile::parse(data)?;
    let linker = Linker::new(&elf)?;
    let mut object = Object {
        files: Vec::new(),
        big_endian: elf.bytes.big_endian,
        functions: linker.functions()?,
        maps: linker.maps.definitions(),
        read_only_data: read_only_data(&elf),
        variables: variables(&elf),
    };
    ensure!(!object.functions.is_empty() || !object.maps.is_empty(), "it holds no BPF code and no map");
    slots::fill(&mut object, &linker);
    Ok(object)
}

fn read_only_data(elf: &ElfFile) -> BTreeMap<usize, Vec<u8>> {
    let mut data = BTreeMap::new();
    for (index, section) in elf.sections.iter().enumerate() {
        if section_name::is_read_only_data(section.name) {
            data.insert(index, section.data.to_vec());
        }
    }
    data
}

fn variables(elf: &ElfFile) -> Vec<Variable> {
    let described = elf.btf.iter().flat_map(Btf::all_variables);
    let types: BTreeMap<String, TypeId> = described.map(|variable| (variable.name, variable.type_id)).collect();
    let mut layouts = elf.btf.as_ref().map(Layouts::new);
    let mut variables = Vec::new();
    for symbol in elf.named_symbols() {
        let section = elf.section_of(symbol);
        if !section_name::is_data(section.name) {
            continue;
        }
        let type_id = types.get(symbol.name).copied();
        let is_volatile = elf.btf.as_ref().zip(type_id).is_some_and(|(btf, id)| btf.is_volatile(id));
        variables.push(Variable {
            name: symbol.name.to_owned(),
            file: FileIndex::default(),
            section: section.name.to_owned(),
            read_only_section: section_name::is_read_only_data(section.name).then_some(symbol.section),
            offset: symbol.value,
            size: symbol.size,
            layout: Layout::or_unknown(type_id.and_then(|id| layouts.as_mut()?.of(id)).as_ref(), symbol.size),
            initial_at: (symbol.value + symbol.size <= section.data.len())
                .then_some(section.file_offset + symbol.value),
            is_setting: is_volatile || !section_name::is_read_only_data(section.name),
        });
    }
    variables
}

/// The enumerators of all of a file's enums. BTF has only those of maps, globals and functions, and DWARF has the rest.
pub fn enumerators(data: &[u8]) -> Result<Vec<(String, i128)>> {
    let elf = ElfFile::parse(data)?;
    Ok(elf.btf.iter().flat_map(btf_layouts::enumerators).chain(dwarf::enumerators(&elf)).collect())
}

/// A file's BTF, which its programs' records of lines refer to.
pub fn btf(data: &[u8]) -> Option<Btf<'_>> {
    ElfFile::parse(data).ok()?.btf
}

/// The text of one of a file's source lines, if its BTF has that.
pub fn line_text(data: &[u8], line: &Source) -> Option<String> {
    let elf = ElfFile::parse(data).ok()?;
    BtfExt::parse(elf.btf.as_ref()?, elf.section(section_name::BTF_EXT)?.data)?.text(line)
}
