//! Where the fields of a key, a value or a global lie, and what they hold.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A type, as far as it tells how to write a value of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub bytes: usize,
    pub contents: Contents,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// The file does not say. Only the size is known.
    Unknown,
    Integer(Integer),
    /// The enumerators, with their values.
    Enum(Vec<(String, i128)>),
    /// The layout of each element.
    Array(Arc<Layout>),
    /// A struct or a union. The members of an unnamed member stand in its place, as they do in C.
    Members(Vec<Member>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integer {
    Unsigned,
    Signed,
    /// `__be16`, `__be32` or `__be64`.
    NetworkOrder,
    Bool,
    /// A plain `char`.
    Char,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    /// Counted from the start of the struct. Only a bitfield has fewer than its layout does.
    pub bits: Range<usize>,
    pub layout: Arc<Layout>,
}

impl Member {
    pub fn overlaps(&self, other: &Member) -> bool {
        self.bits.start < other.bits.end && other.bits.start < self.bits.end
    }
}

impl Layout {
    pub fn unknown(bytes: usize) -> Layout {
        Layout { bytes, contents: Contents::Unknown }
    }

    /// Whether one of its own fields has a namesake in `other` that lies elsewhere.
    pub fn has_field_moved_in(&self, other: &Layout) -> bool {
        let (Contents::Members(own), Contents::Members(others)) = (&self.contents, &other.contents) else {
            return false;
        };
        let places: BTreeMap<&str, &Range<usize>> = others.iter().map(|field| (&*field.name, &field.bits)).collect();
        own.iter().any(|field| places.get(&*field.name).is_some_and(|bits| **bits != field.bits))
    }

    /// `described`, unless there is none or it contradicts the size.
    pub fn or_unknown(described: Option<&Arc<Layout>>, bytes: usize) -> Arc<Layout> {
        described.filter(|layout| layout.bytes == bytes).cloned().unwrap_or_else(|| Arc::new(Layout::unknown(bytes)))
    }
}
