//! The layouts of keys, values and globals, from BTF.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::sync::Arc;

use libbpf_rs::btf::BtfKind;
use libbpf_sys::{BTF_INT_BOOL, BTF_INT_SIGNED, btf_enum, btf_enum64, btf_member};

use super::btf::{Btf, MOST_DEPTH, Type, TypeId};
use super::layout::{Contents, Integer, Layout, Member};

/// All layouts of one file together have at most this many members, which bounds the work on a damaged one.
const MOST_MEMBERS: usize = 500_000;
/// The kernel's `BTF_INT_ENCODING` is the top byte of the word that follows an integer's record.
const ENCODING_SHIFT: u32 = 24;
const NETWORK_ORDER_TYPES: [&str; 3] = ["__be16", "__be32", "__be64"];

/// Reads each type once, however many others hold it.
pub struct Layouts<'a> {
    btf: &'a Btf<'a>,
    known: BTreeMap<u32, Option<Arc<Layout>>>,
    members_left: usize,
}

impl<'a> Layouts<'a> {
    pub fn new(btf: &'a Btf<'a>) -> Layouts<'a> {
        Layouts { btf, known: BTreeMap::new(), members_left: MOST_MEMBERS }
    }

    /// There is none for a type that has no size.
    pub fn of(&mut self, id: TypeId) -> Option<Arc<Layout>> {
        self.at_depth(id, 0)
    }

    fn at_depth(&mut self, id: TypeId, depth: usize) -> Option<Arc<Layout>> {
        if let Some(known) = self.known.get(&id.0) {
            return known.clone();
        }
        let bytes = self.btf.size(id, 0)? as usize;
        let contents = if depth < MOST_DEPTH { self.contents(id, depth + 1) } else { None };
        let layout = Some(Arc::new(Layout { bytes, contents: contents.unwrap_or(Contents::Unknown) }));
        self.known.insert(id.0, layout.clone());
        layout
    }

    fn contents(&mut self, id: TypeId, depth: usize) -> Option<Contents> {
        let btf = self.btf;
        let record = btf.resolve(id)?;
        Some(match record.kind {
            BtfKind::Int => Contents::Integer(self.integer(id, record)?),
            BtfKind::Ptr => Contents::Integer(Integer::Unsigned),
            BtfKind::Enum | BtfKind::Enum64 => {
                self.members_left = self.members_left.checked_sub(record.vlen)?;
                Contents::Enum(enumerators_of(btf, record))
            }
            BtfKind::Array => {
                let element = self.at_depth(btf.element(record)?, depth)?;
                if element.bytes == 0 { Contents::Unknown } else { Contents::Array(element) }
            }
            BtfKind::Struct | BtfKind::Union => Contents::Members(self.members(record, depth)?),
            _ => Contents::Unknown,
        })
    }

    fn integer(&self, id: TypeId, record: Type) -> Option<Integer> {
        let btf = self.btf;
        let encoding = btf.word_at(record.data_start())? >> ENCODING_SHIFT;
        let names_network_order = |alias: Type| NETWORK_ORDER_TYPES.contains(&btf.name_at(alias.at).as_str());
        Some(if btf.aliases(id).any(names_network_order) {
            Integer::NetworkOrder
        } else if encoding & BTF_INT_BOOL != 0 {
            Integer::Bool
        } else if btf.name_at(record.at) == "char" {
            Integer::Char
        } else if encoding & BTF_INT_SIGNED != 0 {
            Integer::Signed
        } else {
            Integer::Unsigned
        })
    }

    fn members(&mut self, record: Type, depth: usize) -> Option<Vec<Member>> {
        let btf = self.btf;
        let mut members = Vec::new();
        self.members_left = self.members_left.checked_sub(record.vlen)?;
        for at in (0..record.vlen).map(|nth| record.data_start() + nth * size_of::<btf_member>()) {
            let layout = self.at_depth(btf.id_at(at + offset_of!(btf_member, type_))?, depth)?;
            let (start, bitfield_size) = btf.member_bits(at)?;
            let name = btf.name_at(at + offset_of!(btf_member, name_off));
            if let (true, Contents::Members(inner)) = (name.is_empty(), &layout.contents) {
                self.members_left = self.members_left.checked_sub(inner.len())?;
                for member in inner {
                    members.push(Member { bits: start + member.bits.start..start + member.bits.end, ..member.clone() });
                }
            } else if !name.is_empty() {
                let size = if bitfield_size > 0 { bitfield_size.min(8 * layout.bytes) } else { 8 * layout.bytes };
                members.push(Member { name, bits: start..start + size, layout });
            }
        }
        members.retain(|member| !member.bits.is_empty() && member.bits.end <= 8 * record.size_or_type as usize);
        Some(members)
    }
}

fn enumerators_of(btf: &Btf, record: Type) -> Vec<(String, i128)> {
    let is_wide = record.kind == BtfKind::Enum64;
    let read = |nth: usize| {
        let at = record.data_start() + nth * if is_wide { size_of::<btf_enum64>() } else { size_of::<btf_enum>() };
        let low = btf.word_at(at + offset_of!(btf_enum, val))?;
        // A negative number fills a field just as its unsigned twin does, and older BTF does not tell them apart.
        let value = if is_wide {
            (i64::from(btf.word_at(at + offset_of!(btf_enum64, val_hi32))?) << 32 | i64::from(low)).into()
        } else {
            (low as i32).into()
        };
        Some((btf.name_at(at), value))
    };
    (0..record.vlen).filter_map(read).collect()
}

/// The enumerators of all of a file's enums.
pub fn enumerators(btf: &Btf) -> Vec<(String, i128)> {
    let enums = btf.of_kind(BtfKind::Enum).chain(btf.of_kind(BtfKind::Enum64));
    enums.flat_map(|record| enumerators_of(btf, *record)).collect()
}
