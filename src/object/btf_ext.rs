//! The `.BTF.ext` section, which ties instructions to function types, source lines and CO-RE relocations.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::ops::{Range, RangeInclusive};

use libbpf_sys::{bpf_func_info, bpf_line_info};

use super::btf::{Btf, FunctionType, TypeId};
use super::bytes::Bytes;
use super::{NearestLine, Source};
use crate::bpf::insn::Insn;

const WORD: usize = size_of::<u32>();

/// These are offsets in libbpf's `struct btf_ext_header`. Each table has two words: its start and its length.
const HEADER_LENGTH_AT: usize = 4;
const FUNC_INFO_AT: usize = 8;
const LINE_INFO_AT: usize = 16;
const CORE_RELO_AT: usize = 24;

/// The smallest record is a function's. Records may grow, but one past the upper bound shows damage.
const RECORD_SIZES: RangeInclusive<usize> = size_of::<bpf_func_info>()..=1024;

/// A line is sought among this many records on each side of an instruction.
const MOST_RECORDS_SEARCHED: usize = 64;

/// One table's records for one ELF section, by instruction.
type Records<'a> = BTreeMap<usize, Bytes<'a>>;
/// One table's records, by the name of their section.
type Table<'a> = BTreeMap<String, Records<'a>>;

/// Instructions are counted from the start of their section throughout.
pub struct BtfExt<'a> {
    btf: &'a Btf<'a>,
    functions: Table<'a>,
    lines: Table<'a>,
    core_relocations: Table<'a>,
}

impl<'a> BtfExt<'a> {
    /// Gives none if the data is damaged.
    pub fn parse(btf: &'a Btf<'a>, data: &'a [u8]) -> Option<BtfExt<'a>> {
        let bytes = Bytes { data, big_endian: btf.is_big_endian() };
        Some(BtfExt {
            btf,
            functions: read_table(btf, bytes, FUNC_INFO_AT)?,
            lines: read_table(btf, bytes, LINE_INFO_AT)?,
            core_relocations: read_table(btf, bytes, CORE_RELO_AT)?,
        })
    }

    /// The function that starts at this instruction.
    pub fn function(&self, section: &str, start: usize) -> Option<FunctionType> {
        let record = self.functions.get(section)?.get(&start)?;
        self.btf.function(TypeId(record.u32(offset_of!(bpf_func_info, type_id))?))
    }

    fn source(&self, record: &Bytes) -> Option<Source> {
        let file_name_off = record.u32(offset_of!(bpf_line_info, file_name_off))?;
        self.btf.source(file_name_off, record.u32(offset_of!(bpf_line_info, line_col))?)
    }

    /// The text of a line that some instruction has. DWARF may spell a file's folder otherwise, so only its name counts.
    pub fn text(&self, line: &Source) -> Option<String> {
        let is_it = |source: Source| source.line == line.line && source.to_string() == line.to_string();
        let record =
            self.lines.values().flat_map(Records::values).find(|record| self.source(record).is_some_and(is_it))?;
        let text = self.btf.string(record.size(offset_of!(bpf_line_info, line_off))?);
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// The line of an instruction of the function that has `extent`, or else the nearest.
    pub fn nearest_line(&self, section: &str, extent: Range<usize>, insn: usize) -> Option<NearestLine> {
        let records = self.lines.get(section)?;
        let source = |(_, record): (&usize, &Bytes)| self.source(record);
        let before = records.range(extent.start..=insn).rev().take(MOST_RECORDS_SEARCHED);
        let after = records.range(insn + 1..extent.end.max(insn + 1)).take(MOST_RECORDS_SEARCHED);
        NearestLine::among(before.map(source), after.map(source))
    }

    /// Those of `insns` that have a line record, each with its `line_col`.
    pub fn lines(&self, section: &str, insns: Range<usize>) -> Vec<(usize, u32)> {
        let records = self.lines.get(section).into_iter().flat_map(|records| records.range(insns.clone()));
        records.filter_map(|(insn, record)| Some((*insn, record.u32(offset_of!(bpf_line_info, line_col))?))).collect()
    }

    /// Those of `insns` that have a CO-RE relocation.
    pub fn core_relocated(&self, section: &str, insns: Range<usize>) -> Vec<usize> {
        match self.core_relocations.get(section) {
            Some(records) => records.range(insns).map(|(insn, _)| *insn).collect(),
            None => Vec::new(),
        }
    }
}

/// The records of one section, as a table holds them.
struct Group<'a> {
    /// The offset of the section's name.
    name: usize,
    records: Vec<Bytes<'a>>,
}

/// Reads the table that the header locates at `header_at`. A table is the size of a record and then, for each
/// section, the offset of its name, a count and the records. Each record starts with its instruction's byte offset.
fn read_groups(bytes: Bytes<'_>, header_at: usize) -> Option<Vec<Group<'_>>> {
    let mut groups = Vec::new();
    let header_length = bytes.size(HEADER_LENGTH_AT)?;
    // The header of a file from before CO-RE ends early.
    if header_at + 2 * WORD > header_length {
        return Some(groups);
    }
    let length = bytes.size(header_at + WORD)?;
    if length == 0 {
        return Some(groups);
    }
    let contents = bytes.slice(header_length + bytes.size(header_at)?, length)?;
    let record_size = contents.size(0).filter(|size| RECORD_SIZES.contains(size))?;
    let mut at = WORD;
    while at < length {
        let records = contents.slice(at + 2 * WORD, contents.size(at + WORD)? * record_size)?.data;
        let name = contents.size(at)?;
        groups.push(Group { name, records: records.chunks(record_size).map(|record| bytes.with(record)).collect() });
        at += 2 * WORD + records.len();
    }
    Some(groups)
}

fn read_table<'a>(btf: &Btf, bytes: Bytes<'a>, header_at: usize) -> Option<Table<'a>> {
    let mut table = Table::new();
    for Group { name, records } in read_groups(bytes, header_at)? {
        let by_insn = records.into_iter().map(|record| Some((record.size(0)? / Insn::SIZE, record)));
        table.insert(btf.string(name), by_insn.collect::<Option<Records>>()?);
    }
    Some(table)
}

/// A new `.BTF.ext`, for a file in which the sections in `starts` have become one. Its records stand under each of
/// `names`, which are offsets of strings. The data has this machine's byte order.
pub fn with_sections_joined(
    btf: &Btf,
    data: &[u8],
    starts: &BTreeMap<&str, usize>,
    names: &[usize],
) -> Option<Vec<u8>> {
    let bytes = Bytes { data, big_endian: btf.is_big_endian() };
    let word = |number: usize| (number as u32).to_ne_bytes();
    let mut header = [data.get(..HEADER_LENGTH_AT)?, &word(CORE_RELO_AT + 2 * WORD)].concat();
    let mut tables = Vec::new();
    for header_at in [FUNC_INFO_AT, LINE_INFO_AT, CORE_RELO_AT] {
        let mut groups: Vec<(usize, Vec<Vec<u8>>)> = Vec::new();
        let mut joined = Vec::new();
        for Group { name, records } in read_groups(bytes, header_at)? {
            let Some(start) = starts.get(btf.string(name).as_str()) else {
                groups.push((name, records.iter().map(|record| record.data.to_vec()).collect()));
                continue;
            };
            for record in records {
                joined.push((start + record.size(0)?, &record.data[WORD..]));
            }
        }
        joined.sort_by_key(|(offset, _)| *offset);
        let joined: Vec<Vec<u8>> = joined.into_iter().map(|(offset, rest)| [&word(offset), rest].concat()).collect();
        groups.extend(names.iter().map(|name| (*name, joined.clone())));
        groups.retain(|(_, records)| !records.is_empty());

        let table_start = tables.len();
        tables.extend(groups.first().into_iter().flat_map(|(_, records)| word(records[0].len())));
        for (name, records) in groups {
            tables.extend([&word(name)[..], &word(records.len()), &records.concat()].concat());
        }
        header.extend([word(table_start), word(tables.len() - table_start)].concat());
    }
    Some([header, tables].concat())
}
