//! As much of BTF as maps, tags and source lines need.

use std::collections::BTreeMap;

use super::Source;
use super::bytes::Bytes;

const INT: u32 = 1;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const FUNCTION: u32 = 12;
const PROTOTYPE: u32 = 13;
const VARIABLE: u32 = 14;
const SECTION: u32 = 15;
const FLOAT: u32 = 16;
const TAG: u32 = 17;
const ENUM64: u32 = 19;
/// typedef, volatile, const, restrict and type tags.
const TRANSPARENT: [u32; 5] = [8, 9, 10, 11, 18];
/// Bounds the walk through a damaged file's circular types.
const DEPTH: usize = 32;

#[derive(Clone, Copy)]
struct Type {
    /// Where its record starts.
    at: usize,
    kind: u32,
    members: usize,
    /// A size or a type id, by kind.
    third: u32,
}

pub struct Btf<'a> {
    bytes: Bytes<'a>,
    strings: Bytes<'a>,
    types: Vec<Type>,
}

/// A member of a map's definition.
pub struct Field {
    pub name: String,
    /// Where the offset of its name is stored.
    pub at: usize,
    pub byte_offset: usize,
    /// What `__uint` put there.
    pub number: Option<u32>,
    /// The size of what `__type` put there.
    pub pointee_size: Option<u32>,
}

impl<'a> Btf<'a> {
    pub fn parse(data: &'a [u8]) -> Option<Btf<'a>> {
        let bytes = Bytes { data, big_endian: data.starts_with(&[0xeb, 0x9f]) };
        let header = bytes.size(4).filter(|_| bytes.number(0, 2) == Some(0xeb9f))?;
        let strings = bytes.slice(header + bytes.size(16)?, bytes.size(20)?)?;
        let (mut at, mut types) = (header + bytes.size(8)?, Vec::new());
        let end = at + bytes.slice(at, bytes.size(12)?)?.data.len();
        while at < end {
            let info = bytes.u32(at + 4)?;
            let record =
                Type { at, kind: info >> 24 & 0x1f, members: info as usize & 0xffff, third: bytes.u32(at + 8)? };
            at += 12
                + match record.kind {
                    INT | VARIABLE | TAG => 4,
                    ARRAY => 12,
                    STRUCT | UNION | SECTION | ENUM64 => 12 * record.members,
                    ENUM | PROTOTYPE => 8 * record.members,
                    1..=ENUM64 => 0,
                    _ => return None,
                };
            types.push(record);
        }
        (at == end).then_some(Btf { bytes, strings, types })
    }

    fn get(&self, id: u32) -> Option<Type> {
        self.types.get((id as usize).checked_sub(1)?).copied()
    }

    fn resolved(&self, id: u32) -> Option<Type> {
        std::iter::successors(self.get(id), |record| self.get(record.third))
            .take(DEPTH)
            .find(|record| !TRANSPARENT.contains(&record.kind))
    }

    /// The string whose offset is stored at `at`.
    fn name_at(&self, at: usize) -> String {
        self.bytes.size(at).map(|offset| self.strings.text(offset)).unwrap_or_default()
    }

    fn of_kind(&self, kind: u32) -> impl Iterator<Item = &Type> {
        self.types.iter().filter(move |record| record.kind == kind)
    }

    fn size(&self, id: u32, depth: usize) -> Option<u32> {
        let record = self.resolved(id).filter(|_| depth < DEPTH)?;
        match record.kind {
            INT | STRUCT | UNION | ENUM | ENUM64 | FLOAT => Some(record.third),
            POINTER => Some(8),
            ARRAY => {
                self.size(self.bytes.u32(record.at + 12)?, depth + 1)?.checked_mul(self.bytes.u32(record.at + 20)?)
            }
            _ => None,
        }
    }

    /// A function's name, and whether it is global.
    pub fn function(&self, id: u32) -> Option<(String, bool)> {
        self.get(id)
            .filter(|record| record.kind == FUNCTION)
            .map(|record| (self.name_at(record.at), record.members != 0))
    }

    pub fn source(&self, file_name: u32, line_and_column: u32) -> Option<Source> {
        Some(Source { file: self.strings.text(file_name as usize), line: line_and_column >> 10 })
            .filter(|source| source.line > 0)
    }

    /// Each declaration tag on a function, with that function's name.
    pub fn function_tags(&self) -> impl Iterator<Item = (String, String)> {
        self.of_kind(TAG).filter_map(|tag| Some((self.name_at(tag.at), self.function(tag.third)?.0)))
    }

    /// Each data section's name, and where the offset of that name is stored.
    pub fn sections(&self) -> impl Iterator<Item = (String, usize)> {
        self.of_kind(SECTION).map(|section| (self.name_at(section.at), section.at))
    }

    /// The fields of each variable in `.maps`.
    pub fn map_definitions(&self) -> BTreeMap<String, Vec<Field>> {
        let definition = |at: usize| {
            let variable = self.get(self.bytes.u32(at)?)?;
            let layout = self.resolved(variable.third).filter(|layout| layout.kind == STRUCT)?;
            Some((
                self.name_at(variable.at),
                (0..layout.members.min(DEPTH)).filter_map(|nth| self.field(layout.at + 12 + 12 * nth)).collect(),
            ))
        };
        let section = self.of_kind(SECTION).find(|section| self.name_at(section.at) == ".maps");
        section
            .into_iter()
            .flat_map(|section| (0..section.members).map(|nth| section.at + 12 + 12 * nth))
            .filter_map(definition)
            .collect()
    }

    fn field(&self, at: usize) -> Option<Field> {
        let pointee =
            self.resolved(self.bytes.u32(at + 4)?).filter(|record| record.kind == POINTER).map(|pointer| pointer.third);
        let array = pointee.and_then(|id| self.resolved(id)).filter(|record| record.kind == ARRAY);
        Some(Field {
            name: self.name_at(at),
            at,
            byte_offset: (self.bytes.size(at + 8)? & 0xff_ffff) / 8,
            number: array.and_then(|array| self.bytes.u32(array.at + 20)),
            pointee_size: pointee.and_then(|id| self.size(id, 0)),
        })
    }

    /// The records of one table of `.BTF.ext`, by section name and then by instruction.
    pub(super) fn extension(
        &self,
        data: &'a [u8],
        table: Table,
    ) -> Option<BTreeMap<String, BTreeMap<usize, Bytes<'a>>>> {
        let bytes = self.bytes.with(data);
        let (header, place) = (bytes.size(4)?, table as usize);
        let mut sections = BTreeMap::new();
        if place + 8 > header || bytes.size(place + 4)? == 0 {
            return Some(sections);
        }
        let table = bytes.slice(header + bytes.size(place)?, bytes.size(place + 4)?)?;
        let (record_size, mut at) = (table.size(0).filter(|size| (8..=1024).contains(size))?, 4);
        while at < table.data.len() {
            let records = table.slice(at + 8, table.size(at + 4)? * record_size)?;
            let by_insn = records
                .data
                .chunks(record_size)
                .filter_map(|record| Some((bytes.with(record).size(0)? / 8, bytes.with(record))));
            sections.insert(self.strings.text(table.size(at)?), by_insn.collect());
            at += 8 + records.data.len();
        }
        Some(sections)
    }
}

/// The tables of `.BTF.ext`, by where its header locates them.
#[derive(Clone, Copy)]
pub(super) enum Table {
    Functions = 8,
    Lines = 16,
    Relocations = 24,
}
