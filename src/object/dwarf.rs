//! What DWARF has and BTF lacks: the functions that were inlined, and the enums that no map or global is of.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, EndianSlice, RunTimeEndian, UnitRef};

use super::Source;
use super::elf_file::{ElfFile, Section};
use crate::bpf::insn::Insn;

/// These two limits bound the work. Past them, the remaining instructions keep the line that BTF gives.
const MOST_UNITS: usize = 256;
const MOST_RANGES: usize = 500_000;
/// A function counts as a wrapper of a site, as `bpf_tail_call_static` is, if its name holds this.
const WRAPPER_WORD: &str = "tail_call";
/// The widths of the two kinds of field that DWARF has relocations for.
const ADDRESS_BYTES: usize = 8;
const SECTION_OFFSET_BYTES: usize = 4;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

/// A call that the compiler replaced by the function's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCall {
    pub function: String,
    pub called_from: Source,
}

impl InlinedCall {
    pub fn is_of_wrapper(&self) -> bool {
        self.function.contains(WRAPPER_WORD)
    }
}

/// Inlined calls, each before those within it.
#[derive(Default)]
pub struct InlinedCalls {
    calls: Vec<InlinedCall>,
    /// Each stretch of their code, with the place of its call.
    stretches: Vec<(Range<u64>, usize)>,
}

impl InlinedCalls {
    /// Loaders ignore DWARF, so damage to it is no reason to refuse a file.
    pub fn of(elf: &ElfFile, is_wanted: fn(&InlinedCall) -> bool) -> InlinedCalls {
        let mut found = InlinedCalls::default();
        let outcome = for_each_entry(elf, |unit, entry| {
            let Some(call) = inlined_call(unit, entry).filter(is_wanted) else { return Ok(()) };
            for range in unit.die_ranges(entry)?.take(MOST_RANGES - found.stretches.len()) {
                let range = range?;
                found.stretches.push((range.begin..range.end, found.calls.len()));
            }
            found.calls.push(call);
            Ok(())
        });
        outcome.map(|()| found).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }

    /// The calls that hold an instruction of a section, from the outermost in.
    pub fn around(&self, section: usize, insn: usize) -> impl Iterator<Item = &InlinedCall> {
        let address = address(section, insn * Insn::SIZE);
        self.stretches.iter().filter(move |(code, _)| code.contains(&address)).map(|(_, call)| &self.calls[*call])
    }
}

fn for_each_entry(
    elf: &ElfFile,
    mut visit: impl for<'a> FnMut(UnitRef<Reader<'a>>, &DebuggingInformationEntry<Reader<'a>>) -> gimli::Result<()>,
) -> gimli::Result<()> {
    let mut sections = BTreeMap::new();
    for section in &elf.sections {
        if section.is_dwarf() {
            sections.insert(section.name, relocated(elf, section));
        }
    }
    let endian = if elf.bytes.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let dwarf = Dwarf::load(|id| {
        let data = sections.get(id.name()).map(Vec::as_slice).unwrap_or_default();
        gimli::Result::Ok(Reader::new(data, endian))
    })?;
    for header in dwarf.units().take(MOST_UNITS) {
        let unit = dwarf.unit(header?)?;
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            visit(unit.unit_ref(&dwarf), entry)?;
        }
    }
    Ok(())
}

/// The enumerators that are not negative, as far as the DWARF can be read.
pub fn enumerators(elf: &ElfFile) -> Vec<(String, i128)> {
    let mut found = Vec::new();
    let _ = for_each_entry(elf, |unit, entry| {
        if entry.tag() == gimli::DW_TAG_enumerator {
            let name = entry.attr_value(gimli::DW_AT_name).and_then(|name| string(unit, name));
            let value = entry.attr_value(gimli::DW_AT_const_value).and_then(|value| value.udata_value());
            found.extend(name.zip(value.map(i128::from)));
        }
        Ok(())
    });
    found
}

/// In an object every section starts at 0, so each is given 4 GiB of addresses of its own.
fn address(section: usize, offset: usize) -> u64 {
    ((section as u64) << 32) + offset as u64
}

/// A DWARF section's data, with its relocations applied.
fn relocated(elf: &ElfFile, section: &Section) -> Vec<u8> {
    let mut data = section.data.to_vec();
    for relocation in &section.relocations {
        let Some(symbol) = elf.symbols.get(relocation.symbol) else { continue };
        let target = elf.section_of(symbol);
        let (base, width) = if target.executable {
            (address(symbol.section, symbol.value), ADDRESS_BYTES)
        } else if target.is_dwarf() {
            (symbol.value as u64, SECTION_OFFSET_BYTES)
        } else {
            continue;
        };
        let Some(stored) = elf.contents(section).number(relocation.offset, width) else { continue };
        let value = base.wrapping_add(stored).wrapping_add_signed(relocation.addend);
        let field = &mut data[relocation.offset..][..width];
        field.copy_from_slice(&value.to_le_bytes()[..width]);
        if elf.bytes.big_endian {
            field.reverse();
        }
    }
    data
}

fn string<'a>(unit: UnitRef<Reader<'a>>, value: AttributeValue<Reader<'a>>) -> Option<String> {
    Some(unit.attr_string(value).ok()?.to_string_lossy().into_owned())
}

fn inlined_call<'a>(unit: UnitRef<Reader<'a>>, entry: &DebuggingInformationEntry<Reader<'a>>) -> Option<InlinedCall> {
    let AttributeValue::FileIndex(file) = entry.attr_value(gimli::DW_AT_call_file)? else { return None };
    let AttributeValue::UnitRef(origin) = entry.attr_value(gimli::DW_AT_abstract_origin)? else { return None };
    let function = string(unit, unit.entry(origin).ok()?.attr_value(gimli::DW_AT_name)?)?;
    let line = u32::try_from(entry.attr_value(gimli::DW_AT_call_line)?.udata_value()?).ok()?;
    (line > 0).then_some(InlinedCall { function, called_from: Source { file: file_path(unit, file)?, line } })
}

/// The path of a file in a unit's line table. An absolute part replaces the parts before it.
fn file_path(unit: UnitRef<Reader>, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let mut path = PathBuf::new();
    if let Some(compiled_in) = unit.comp_dir {
        path.push(compiled_in.to_string_lossy().as_ref());
    }
    if let Some(folder) = file.directory(header).and_then(|folder| string(unit, folder)) {
        path.push(folder);
    }
    path.push(string(unit, file.path_name())?);
    // Going through the components drops each `.` inside the path.
    Some(path.components().collect::<PathBuf>().display().to_string())
}
