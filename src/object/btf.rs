//! As much of BTF as maps, tags and source lines need. The layouts are those of `linux/btf.h`.

use std::collections::BTreeMap;
use std::mem::offset_of;

use libbpf_rs::btf::BtfKind;
use libbpf_sys::{
    BTF_FUNC_STATIC, BTF_MAGIC, btf_array, btf_decl_tag, btf_enum, btf_enum64, btf_header, btf_member, btf_param,
    btf_type, btf_var, btf_var_secinfo,
};

use super::bytes::Bytes;
use super::section_name::BTF_MAPS;
use super::{Returns, Source};

/// This bounds the walk through a damaged file's circular types.
pub(super) const MOST_DEPTH: usize = 32;
/// No map's definition has this many fields, so the rest of a damaged one is not read.
const MOST_FIELDS: usize = 32;
/// An old-style map's types are the members of a struct that has this before the map's name.
const ANNOTATION_PREFIX: &str = "____btf_map_";
/// BPF is a 64-bit machine.
const POINTER_BYTES: u32 = 8;

/// The kernel's `BTF_INFO_KIND` takes these bits of a type's `info`.
const KIND_SHIFT: u32 = 24;
const KIND_MASK: u32 = 0x1f;
/// The kernel's `BTF_INFO_VLEN` takes these.
const VLEN_MASK: u32 = 0xffff;
/// The kernel's `BTF_MEMBER_BIT_OFFSET` takes this many low bits of a member's `offset`. The rest are a bitfield's size.
const BIT_OFFSET_BITS: u32 = 24;
/// A line record has the column in this many low bits, and the line above them.
pub(super) const COLUMN_BITS: u32 = 10;

/// A type's number. The first type has 1, and 0 is `void`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeId(pub u32);

/// A `struct btf_type`.
#[derive(Clone, Copy)]
pub(super) struct Type {
    /// Where its record starts. The record's first field is the offset of its name.
    pub at: usize,
    pub kind: BtfKind,
    /// The number of its members. For a function it is the linkage.
    pub vlen: usize,
    pub size_or_type: u32,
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
    pub fn data_start(self) -> usize {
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
    strings_start: usize,
    types: Vec<Type>,
}

/// What BTF says of a function.
pub struct FunctionType {
    pub name: String,
    pub global: bool,
    pub returns: Returns,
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
    /// The type that it points to, which for `__type` is the one that was given.
    pub pointee: Option<TypeId>,
    pub pointee_size: Option<u32>,
    /// The fields of the map that `__array` put there.
    pub inner: Vec<Field>,
}

/// A variable of a `DATASEC`.
pub struct VariableType {
    pub name: String,
    pub type_id: TypeId,
    /// Its offset in its section. Compilers leave that to the loader, so only the kernel's BTF has it.
    pub offset: usize,
    pub size: usize,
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
        if at == types_end { Some(Btf { bytes, strings, strings_start, types }) } else { None }
    }

    pub(super) fn is_big_endian(&self) -> bool {
        self.bytes.big_endian
    }

    pub(super) fn strings_start(&self) -> usize {
        self.strings_start
    }

    pub(super) fn word_at(&self, at: usize) -> Option<u32> {
        self.bytes.u32(at)
    }

    pub fn string(&self, offset: usize) -> String {
        self.strings.text(offset)
    }

    /// The string whose offset is stored at `at`.
    pub(super) fn name_at(&self, at: usize) -> String {
        self.bytes.size(at).map(|offset| self.string(offset)).unwrap_or_default()
    }

    /// The type id that is stored at `at`.
    pub(super) fn id_at(&self, at: usize) -> Option<TypeId> {
        self.bytes.u32(at).map(TypeId)
    }

    fn get(&self, id: TypeId) -> Option<Type> {
        self.types.get((id.0 as usize).checked_sub(1)?).copied()
    }

    /// The typedefs and qualifiers that `id` leads through, and then the type behind them.
    pub(super) fn aliases(&self, id: TypeId) -> impl Iterator<Item = Type> {
        let next = |record: &Type| if record.is_modifier() { self.get(record.target()) } else { None };
        std::iter::successors(self.get(id), next).take(MOST_DEPTH)
    }

    /// The type behind any typedefs and qualifiers.
    pub(super) fn resolve(&self, id: TypeId) -> Option<Type> {
        self.aliases(id).find(|record| !record.is_modifier())
    }

    /// Whether the type is `volatile`, or an array of what is.
    pub fn is_volatile(&self, id: TypeId) -> bool {
        let element = self.resolve_as(id, BtfKind::Array).and_then(|array| self.element(array));
        [id].into_iter().chain(element).flat_map(|id| self.aliases(id)).any(|alias| alias.kind == BtfKind::Volatile)
    }

    pub(super) fn element(&self, array: Type) -> Option<TypeId> {
        self.id_at(array.data_start() + offset_of!(btf_array, type_))
    }

    /// The first bit of the `struct btf_member` at `at`, and its number of bits if it is a bitfield.
    pub(super) fn member_bits(&self, at: usize) -> Option<(usize, usize)> {
        let offset = self.bytes.size(at + offset_of!(btf_member, offset))?;
        Some((offset % (1 << BIT_OFFSET_BITS), offset >> BIT_OFFSET_BITS))
    }

    /// The type that `id` resolves to, if it is of this kind.
    fn resolve_as(&self, id: TypeId, kind: BtfKind) -> Option<Type> {
        self.resolve(id).filter(|record| record.kind == kind)
    }

    pub(super) fn of_kind(&self, kind: BtfKind) -> impl Iterator<Item = &Type> {
        self.types.iter().filter(move |record| record.kind == kind)
    }

    fn array_length(&self, array: Type) -> Option<u32> {
        self.bytes.u32(array.data_start() + offset_of!(btf_array, nelems))
    }

    /// A type's size in bytes. `depth` counts the arrays that hold it.
    pub(super) fn size(&self, id: TypeId, depth: usize) -> Option<u32> {
        if depth >= MOST_DEPTH {
            return None;
        }
        let record = self.resolve(id)?;
        match record.kind {
            BtfKind::Int | BtfKind::Struct | BtfKind::Union | BtfKind::Enum | BtfKind::Enum64 | BtfKind::Float => {
                Some(record.size_or_type)
            }
            BtfKind::Ptr => Some(POINTER_BYTES),
            BtfKind::Array => self.size(self.element(record)?, depth + 1)?.checked_mul(self.array_length(record)?),
            _ => None,
        }
    }

    pub fn function(&self, id: TypeId) -> Option<FunctionType> {
        let record = self.get(id).filter(|record| record.kind == BtfKind::Func)?;
        let result = self.get(record.target()).and_then(|prototype| self.resolve(prototype.target()));
        let returns = match result {
            None => Returns::Nothing,
            Some(Type { kind: BtfKind::Enum | BtfKind::Enum64, .. }) => Returns::Number,
            Some(Type { kind: BtfKind::Int, size_or_type: bytes, .. }) if bytes <= POINTER_BYTES => Returns::Number,
            Some(_) => Returns::Other,
        };
        Some(FunctionType { name: self.name_at(record.at), global: record.vlen != BTF_FUNC_STATIC as usize, returns })
    }

    /// The prototype of each function, and of each typedef of a pointer to one, by name.
    pub fn prototypes(&self) -> BTreeMap<String, TypeId> {
        let of_functions = self.of_kind(BtfKind::Func).map(|function| (function, function.target()));
        let of_typedefs = self.of_kind(BtfKind::Typedef).filter_map(|typedef| {
            let pointee = self.resolve_as(typedef.target(), BtfKind::Ptr)?.target();
            self.resolve_as(pointee, BtfKind::FuncProto).map(|_| (typedef, pointee))
        });
        of_functions.chain(of_typedefs).map(|(named, prototype)| (self.name_at(named.at), prototype)).collect()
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

    pub fn function_names(&self) -> impl Iterator<Item = String> {
        self.of_kind(BtfKind::Func).map(|function| self.name_at(function.at))
    }

    pub fn data_sections(&self) -> impl Iterator<Item = DataSection> {
        self.of_kind(BtfKind::DataSec)
            .map(|section| DataSection { name: self.name_at(section.at), name_at: section.at })
    }

    /// The variables of a `DATASEC`. Any other type has none.
    pub fn variables_of(&self, section: TypeId) -> Vec<VariableType> {
        self.resolve_as(section, BtfKind::DataSec).map(|section| self.variables(section)).unwrap_or_default()
    }

    /// The variables of the section that has this name.
    pub fn variables_in(&self, name: &str) -> Vec<VariableType> {
        let section = self.of_kind(BtfKind::DataSec).find(|section| self.name_at(section.at) == name);
        section.map(|section| self.variables(*section)).unwrap_or_default()
    }

    /// The variables of all sections.
    pub fn all_variables(&self) -> impl Iterator<Item = VariableType> {
        self.of_kind(BtfKind::DataSec).flat_map(|section| self.variables(*section))
    }

    fn variables(&self, section: Type) -> Vec<VariableType> {
        let read = |nth: usize| {
            let entry = section.data_start() + nth * size_of::<btf_var_secinfo>();
            let variable = self.get(self.id_at(entry + offset_of!(btf_var_secinfo, type_))?)?;
            Some(VariableType {
                name: self.name_at(variable.at),
                type_id: variable.target(),
                offset: self.bytes.size(entry + offset_of!(btf_var_secinfo, offset))?,
                size: self.bytes.size(entry + offset_of!(btf_var_secinfo, size))?,
            })
        };
        (0..section.vlen).filter_map(read).collect()
    }

    /// The fields of each variable in `.maps`, by the variable's name.
    pub fn map_definitions(&self) -> BTreeMap<String, Vec<Field>> {
        let mut definitions = BTreeMap::new();
        for variable in self.variables_in(BTF_MAPS) {
            if let Some(layout) = self.resolve_as(variable.type_id, BtfKind::Struct) {
                definitions.insert(variable.name, self.fields(layout, true));
            }
        }
        definitions
    }

    /// The types of key and value that `BPF_ANNOTATE_KV_PAIR` gives old-style maps, by the map's name.
    pub fn annotated_maps(&self) -> BTreeMap<String, [TypeId; 2]> {
        let read = |record: &Type| {
            let map = self.name_at(record.at).strip_prefix(ANNOTATION_PREFIX)?.to_owned();
            let member =
                |nth| self.id_at(record.data_start() + nth * size_of::<btf_member>() + offset_of!(btf_member, type_));
            Some((map, [member(0)?, member(1)?]))
        };
        self.of_kind(BtfKind::Struct).filter(|record| record.vlen == 2).filter_map(read).collect()
    }

    /// Maps are nested only one deep.
    fn fields(&self, layout: Type, is_outer: bool) -> Vec<Field> {
        let members = 0..layout.vlen.min(MOST_FIELDS);
        members.filter_map(|nth| self.field(layout.data_start() + nth * size_of::<btf_member>(), is_outer)).collect()
    }

    /// Reads the `struct btf_member` at `at`.
    fn field(&self, at: usize, is_outer: bool) -> Option<Field> {
        let name_at = at + offset_of!(btf_member, name_off);
        let type_id = self.id_at(at + offset_of!(btf_member, type_))?;
        let pointee_of = |id| self.resolve_as(id, BtfKind::Ptr).map(Type::target);
        let pointee = pointee_of(type_id);
        let list = self.resolve_as(type_id, BtfKind::Array).filter(|_| is_outer);
        let inner = list.and_then(|list| self.resolve_as(pointee_of(self.element(list)?)?, BtfKind::Struct));
        Some(Field {
            name: self.name_at(name_at),
            name_at,
            byte_offset: self.member_bits(at)?.0 / 8,
            number: pointee.and_then(|pointee| self.array_length(self.resolve_as(pointee, BtfKind::Array)?)),
            pointee,
            pointee_size: pointee.and_then(|pointee| self.size(pointee, 0)),
            inner: inner.map(|inner| self.fields(inner, false)).unwrap_or_default(),
        })
    }
}
