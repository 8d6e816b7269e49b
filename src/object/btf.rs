//! As much of BTF as maps, tags and source lines need. The layouts are those of `linux/btf.h`.

use std::collections::BTreeMap;
use std::mem::offset_of;

use libbpf_rs::btf::BtfKind;
use libbpf_sys::{
    BTF_FUNC_STATIC, BTF_MAGIC, btf_array, btf_decl_tag, btf_enum, btf_enum64, btf_header, btf_member, btf_param,
    btf_type, btf_var, btf_var_secinfo,
};

use super::Source;
use super::bytes::Bytes;
use super::section_name::BTF_MAPS;

/// This bounds the walk through a damaged file's circular types.
const MOST_DEPTH: usize = 32;
/// No map's definition has this many fields, so the rest of a damaged one is not read.
const MOST_FIELDS: usize = 32;
/// BPF is a 64-bit machine.
const POINTER_BYTES: u32 = 8;

/// The kernel's `BTF_INFO_KIND` takes these bits of a type's `info`.
const KIND_SHIFT: u32 = 24;
const KIND_MASK: u32 = 0x1f;
/// The kernel's `BTF_INFO_VLEN` takes these.
const VLEN_MASK: u32 = 0xffff;
/// The kernel's `BTF_MEMBER_BIT_OFFSET` takes these bits of a member's `offset`. The rest are a bitfield's size.
const BIT_OFFSET_MASK: usize = 0xff_ffff;
/// A line record has the column in this many low bits, and the line above them.
const COLUMN_BITS: u32 = 10;

/// A type's number. The first type has 1, and 0 is `void`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(pub u32);

/// A `struct btf_type`.
#[derive(Clone, Copy)]
struct Type {
    /// Where its record starts. The record's first field is the offset of its name.
    at: usize,
    kind: BtfKind,
    /// The number of its members. For a function it is the linkage.
    vlen: usize,
    size_or_type: u32,
}

impl Type {
    fn read(bytes: Bytes, at: usize) -> Option<Type> {
        let info_at = at + offset_of!(btf_type, info);
        let info = bytes.u32(info_at)?;
        Some(Type {
            at,
            kind: BtfKind::try_from(info >> KIND_SHIFT & KIND_MASK).ok()?,
            vlen: (info & VLEN_MASK) as usize,
            size_or_type: bytes.u32(info_at + size_of::<u32>())?,
        })
    }

    /// The type that it refers to, for the kinds that refer to one.
    fn target(self) -> TypeId {
        TypeId(self.size_or_type)
    }

    /// Where the data that depends on its kind starts.
    fn data_start(self) -> usize {
        self.at + size_of::<btf_type>()
    }

    /// Where the next type starts; none if no record may have this kind.
    fn end(self) -> Option<usize> {
        let data_bytes = match self.kind {
            BtfKind::Void => return None,
            BtfKind::Int => size_of::<u32>(),
            BtfKind::Var => size_of::<btf_var>(),
            BtfKind::DeclTag => size_of::<btf_decl_tag>(),
            BtfKind::Array => size_of::<btf_array>(),
            BtfKind::Struct | BtfKind::Union => self.vlen * size_of::<btf_member>(),
            BtfKind::DataSec => self.vlen * size_of::<btf_var_secinfo>(),
            BtfKind::Enum => self.vlen * size_of::<btf_enum>(),
            BtfKind::Enum64 => self.vlen * size_of::<btf_enum64>(),
            BtfKind::FuncProto => self.vlen * size_of::<btf_param>(),
            BtfKind::Ptr | BtfKind::Fwd | BtfKind::Func | BtfKind::Float => 0,
            BtfKind::Typedef | BtfKind::Volatile | BtfKind::Const | BtfKind::Restrict | BtfKind::TypeTag => 0,
        };
        Some(self.data_start() + data_bytes)
    }

    /// Whether it only renames or qualifies another type.
    fn is_modifier(self) -> bool {
        matches!(
            self.kind,
            BtfKind::Typedef | BtfKind::Volatile | BtfKind::Const | BtfKind::Restrict | BtfKind::TypeTag
        )
    }
}

pub struct Btf<'a> {
    bytes: Bytes<'a>,
    strings: Bytes<'a>,
    types: Vec<Type>,
}

/// What BTF says of a function.
pub struct FunctionType {
    pub name: String,
    pub global: bool,
}

/// A declaration tag on a function.
pub struct FunctionTag {
    pub text: String,
    pub function: String,
}

/// A `DATASEC`, which lists the variables of an ELF section.
pub struct DataSection {
    pub name: String,
    /// Where the offset of its name is stored.
    pub name_at: usize,
}

/// A member of a map's definition.
pub struct Field {
    pub name: String,
    /// Where the offset of its name is stored.
    pub name_at: usize,
    pub byte_offset: usize,
    /// The number that `__uint` put there, as the length of an array that it points to.
    pub number: Option<u32>,
    /// The size of what `__type` put there.
    pub pointee_size: Option<u32>,
}

impl<'a> Btf<'a> {
    /// Gives none if the data is damaged, or has a kind that is unknown here.
    pub fn parse(data: &'a [u8]) -> Option<Btf<'a>> {
        let magic = BTF_MAGIC as u16;
        let big_endian = data.starts_with(&magic.to_be_bytes());
        if !big_endian && !data.starts_with(&magic.to_le_bytes()) {
            return None;
        }
        let bytes = Bytes { data, big_endian };
        let header_length = bytes.size(offset_of!(btf_header, hdr_len))?;
        let strings_start = header_length + bytes.size(offset_of!(btf_header, str_off))?;
        let strings = bytes.slice(strings_start, bytes.size(offset_of!(btf_header, str_len))?)?;
        let types_start = header_length + bytes.size(offset_of!(btf_header, type_off))?;
        let types_end = types_start + bytes.size(offset_of!(btf_header, type_len))?;
        if types_end > data.len() {
            return None;
        }
        let mut types = Vec::new();
        let mut at = types_start;
        while at < types_end {
            let record = Type::read(bytes, at)?;
            at = record.end()?;
            types.push(record);
        }
        if at == types_end { Some(Btf { bytes, strings, types }) } else { None }
    }

    pub(super) fn is_big_endian(&self) -> bool {
        self.bytes.big_endian
    }

    pub(super) fn string(&self, offset: usize) -> String {
        self.strings.text(offset)
    }

    /// The string whose offset is stored at `at`.
    fn name_at(&self, at: usize) -> String {
        self.bytes.size(at).map(|offset| self.string(offset)).unwrap_or_default()
    }

    /// The type id that is stored at `at`.
    fn id_at(&self, at: usize) -> Option<TypeId> {
        self.bytes.u32(at).map(TypeId)
    }

    fn get(&self, id: TypeId) -> Option<Type> {
        self.types.get((id.0 as usize).checked_sub(1)?).copied()
    }

    /// The type behind any typedefs and qualifiers.
    fn resolve(&self, id: TypeId) -> Option<Type> {
        let mut record = self.get(id)?;
        for _ in 0..MOST_DEPTH {
            if !record.is_modifier() {
                return Some(record);
            }
            record = self.get(record.target())?;
        }
        None
    }

    /// The type that `id` resolves to, if it is of this kind.
    fn resolve_as(&self, id: TypeId, kind: BtfKind) -> Option<Type> {
        self.resolve(id).filter(|record| record.kind == kind)
    }

    fn of_kind(&self, kind: BtfKind) -> impl Iterator<Item = &Type> {
        self.types.iter().filter(move |record| record.kind == kind)
    }

    fn array_length(&self, array: Type) -> Option<u32> {
        self.bytes.u32(array.data_start() + offset_of!(btf_array, nelems))
    }

    /// A type's size in bytes. `depth` counts the arrays that hold it.
    fn size(&self, id: TypeId, depth: usize) -> Option<u32> {
        if depth >= MOST_DEPTH {
            return None;
        }
        let record = self.resolve(id)?;
        match record.kind {
            BtfKind::Int | BtfKind::Struct | BtfKind::Union | BtfKind::Enum | BtfKind::Enum64 | BtfKind::Float => {
                Some(record.size_or_type)
            }
            BtfKind::Ptr => Some(POINTER_BYTES),
            BtfKind::Array => {
                let element = self.id_at(record.data_start() + offset_of!(btf_array, type_))?;
                self.size(element, depth + 1)?.checked_mul(self.array_length(record)?)
            }
            _ => None,
        }
    }

    pub fn function(&self, id: TypeId) -> Option<FunctionType> {
        let record = self.get(id).filter(|record| record.kind == BtfKind::Func)?;
        Some(FunctionType { name: self.name_at(record.at), global: record.vlen != BTF_FUNC_STATIC as usize })
    }

    /// The place that the fields of a `struct bpf_line_info` name. Line 0 marks code that has no place.
    pub fn source(&self, file_name_off: u32, line_col: u32) -> Option<Source> {
        match line_col >> COLUMN_BITS {
            0 => None,
            line => Some(Source { file: self.string(file_name_off as usize), line }),
        }
    }

    pub fn function_tags(&self) -> impl Iterator<Item = FunctionTag> {
        self.of_kind(BtfKind::DeclTag).filter_map(|tag| {
            let function = self.function(tag.target())?;
            Some(FunctionTag { text: self.name_at(tag.at), function: function.name })
        })
    }

    pub fn data_sections(&self) -> impl Iterator<Item = DataSection> {
        self.of_kind(BtfKind::DataSec)
            .map(|section| DataSection { name: self.name_at(section.at), name_at: section.at })
    }

    /// The fields of each variable in `.maps`, by the variable's name.
    pub fn map_definitions(&self) -> BTreeMap<String, Vec<Field>> {
        let mut definitions = BTreeMap::new();
        let Some(section) = self.of_kind(BtfKind::DataSec).find(|section| self.name_at(section.at) == BTF_MAPS) else {
            return definitions;
        };
        for nth in 0..section.vlen {
            let entry = section.data_start() + nth * size_of::<btf_var_secinfo>();
            if let Some(id) = self.id_at(entry + offset_of!(btf_var_secinfo, type_))
                && let Some(variable) = self.get(id)
                && let Some(layout) = self.resolve_as(variable.target(), BtfKind::Struct)
            {
                definitions.insert(self.name_at(variable.at), self.fields(layout));
            }
        }
        definitions
    }

    fn fields(&self, layout: Type) -> Vec<Field> {
        let members = 0..layout.vlen.min(MOST_FIELDS);
        members.filter_map(|nth| self.field(layout.data_start() + nth * size_of::<btf_member>())).collect()
    }

    /// Reads the `struct btf_member` at `at`.
    fn field(&self, at: usize) -> Option<Field> {
        let name_at = at + offset_of!(btf_member, name_off);
        let type_id = self.id_at(at + offset_of!(btf_member, type_))?;
        let bit_offset = self.bytes.size(at + offset_of!(btf_member, offset))? & BIT_OFFSET_MASK;
        let mut field = Field {
            name: self.name_at(name_at),
            name_at,
            byte_offset: bit_offset / 8,
            number: None,
            pointee_size: None,
        };
        if let Some(pointer) = self.resolve_as(type_id, BtfKind::Ptr) {
            field.pointee_size = self.size(pointer.target(), 0);
            if let Some(array) = self.resolve_as(pointer.target(), BtfKind::Array) {
                field.number = self.array_length(array);
            }
        }
        Some(field)
    }
}
