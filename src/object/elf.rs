//! The way from an ELF file to an [`Object`].

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::code::Linker;
use super::elf_file::ElfFile;
use super::{Object, Variable, section_name, slots};
use crate::util::files;

/// Gives the object, and the bytes of its file.
pub fn read(path: &Path) -> Result<(Object, Vec<u8>)> {
    let bytes = files::read(path)?;
    let object = parse(&bytes).with_context(|| format!("cannot read {}", path.display()))?;
    Ok((object, bytes))
}

pub fn parse(data: &[u8]) -> Result<Object> {
    let elf = ElfFile::parse(data)?;
    let linker = Linker::new(&elf)?;
    let mut object = Object {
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
    let mut variables = Vec::new();
    for symbol in elf.named_symbols() {
        let section = elf.section_of(symbol).name;
        if section_name::is_data(section) {
            variables.push(Variable {
                name: symbol.name.to_owned(),
                section: section.to_owned(),
                offset: symbol.value,
                size: symbol.size,
            });
        }
    }
    variables
}
