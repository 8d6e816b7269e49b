//! Where a wrapper such as `bpf_tail_call_static` was called from. BTF names only the wrapper's own line.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, EndianSlice, RunTimeEndian, UnitRef};

use super::Source;
use super::elf::{Elf, Section};

/// Past these, the remaining sites keep the line that BTF gives.
const MOST_UNITS: usize = 256;
const MOST_RANGES: usize = 50_000;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// The inlined calls of functions with `tail_call` in their name, each before those within it.
#[derive(Default)]
pub struct WrapperCalls(Vec<(Range<u64>, Source)>);

/// In an object every section starts at 0, so each is given addresses of its own.
fn address(section: usize, offset: usize) -> u64 {
    ((section as u64) << 32) + offset as u64
}

fn relocated(elf: &Elf, section: &Section) -> Vec<u8> {
    let mut data = section.data.to_vec();
    for relocation in &section.relocations {
        let Some(symbol) = elf.symbols.get(relocation.symbol) else { continue };
        let (base, width) = match &elf.sections[symbol.section] {
            target if target.executable => (address(symbol.section, symbol.value), 8),
            target if target.is_dwarf() => (symbol.value as u64, 4),
            _ => continue,
        };
        let Some(stored) = elf.bytes.with(section.data).number(relocation.offset, width) else { continue };
        let place = &mut data[relocation.offset..][..width];
        place.copy_from_slice(&base.wrapping_add(stored).wrapping_add_signed(relocation.addend).to_le_bytes()[..width]);
        if elf.bytes.big_endian {
            place.reverse();
        }
    }
    data
}

/// The place of the call, if the entry is an inlined wrapper.
fn call_of_wrapper<'a>(unit: UnitRef<Reader<'a>>, entry: &DebuggingInformationEntry<Reader<'a>>) -> Option<Source> {
    let text = |value| Some(unit.attr_string(value).ok()?.to_string_lossy().into_owned());
    let AttributeValue::FileIndex(file) = entry.attr_value(gimli::DW_AT_call_file)? else { return None };
    let AttributeValue::UnitRef(origin) = entry.attr_value(gimli::DW_AT_abstract_origin)? else { return None };
    text(unit.entry(origin).ok()?.attr_value(gimli::DW_AT_name)?).filter(|name| name.contains("tail_call"))?;
    let line = entry.attr_value(gimli::DW_AT_call_line)?.udata_value()?.try_into().ok().filter(|line| *line > 0)?;
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(file)?;
    let folders =
        [unit.comp_dir.map(|folder| folder.to_string_lossy().into_owned()), file.directory(header).and_then(text)];
    let path: std::path::PathBuf = folders.into_iter().flatten().chain([text(file.path_name())?]).collect();
    Some(Source { file: path.components().collect::<std::path::PathBuf>().display().to_string(), line })
}

impl WrapperCalls {
    /// Loaders ignore DWARF, so damage to it is no reason to refuse a file.
    pub fn of(elf: &Elf) -> WrapperCalls {
        let mut calls = WrapperCalls::default();
        if calls.read(elf).is_err() { WrapperCalls::default() } else { calls }
    }

    fn read(&mut self, elf: &Elf) -> gimli::Result<()> {
        let sections = elf.sections.iter().filter(|section| section.is_dwarf());
        let sections: BTreeMap<&str, Vec<u8>> =
            sections.map(|section| (section.name, relocated(elf, section))).collect();
        let endian = if elf.bytes.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
        let dwarf = Dwarf::load(|id| {
            gimli::Result::Ok(Reader::new(sections.get(id.name()).map_or(&[][..], Vec::as_slice), endian))
        })?;
        for header in dwarf.units().take(MOST_UNITS) {
            let unit = dwarf.unit(header?)?;
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs()? {
                let Some(source) = call_of_wrapper(unit.unit_ref(&dwarf), entry) else { continue };
                for range in dwarf.die_ranges(&unit, entry)?.take(MOST_RANGES - self.0.len()) {
                    self.0.push((range.map(|range| range.begin..range.end)?, source.clone()));
                }
            }
        }
        Ok(())
    }

    /// The outermost call that holds an instruction of a section.
    pub fn round(&self, section: usize, insn: usize) -> Option<Source> {
        self.0.iter().find(|(range, _)| range.contains(&address(section, 8 * insn))).map(|(_, source)| source.clone())
    }
}
