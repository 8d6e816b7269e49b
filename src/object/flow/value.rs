//! What the verifier would know of a register.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::place::SiteAt;
use crate::bpf::insn::Width;
use crate::object::{FunctionIndex, MapDefinitionIndex};

/// The bytes in a register.
pub const REGISTER_BYTES: u64 = 8;

/// Marks the copies of one run-time value, so that what a branch shows of one holds for all. The verifier gives its
/// scalars an `id` for the same purpose. This one is the index of the instruction that made the value,
/// or else its first copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScalarId(pub u32);

/// Tells apart the constants that the loader sets. Two that are worked out in the same way have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoaderId(u64);

impl LoaderId {
    pub fn of(derivation: impl Hash) -> LoaderId {
        let mut hasher = DefaultHasher::new();
        derivation.hash(&mut hasher);
        LoaderId(hasher.finish())
    }
}

/// The least and the greatest that a number can be, read as unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub low: u64,
    pub high: u64,
}

impl Bounds {
    /// The number, if the bounds leave only one.
    pub fn exact(self) -> Option<u64> {
        if self.low == self.high { Some(self.low) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    /// A number that the verifier knows exactly.
    Known(u64),
    /// A number that the verifier knows exactly and we do not, since the loader sets it.
    FromLoader(LoaderId),
    /// A number that is known only at run time, within unsigned bounds.
    Runtime {
        low: u64,
        high: u64,
        id: Option<ScalarId>,
    },
    /// An address on the stack, by its offset from the frame pointer.
    Stack(i64),
    Map(MapDefinitionIndex),
    /// An address in read-only data.
    ReadOnly {
        section: usize,
        offset: i64,
    },
    /// The address of a `__kconfig` extern.
    Kconfig(LoaderId),
    /// The address of a callback.
    Function(FunctionIndex),
    /// What r0 holds after this site. The verifier lets nothing read it.
    NoResult(SiteAt),
    /// The verifier may or may not know it: paths were merged, or we do not follow it.
    Unsure,
}

/// A number of which the verifier surely knows nothing.
pub const ANY: Value = Value::Runtime { low: 0, high: u64::MAX, id: None };

/// The greatest unsigned number of so many bytes.
pub fn mask(bytes: u64) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

/// The low bytes of `number`, read as signed.
pub fn signed(number: u64, bytes: u64) -> i64 {
    let unused_bits = 64 - 8 * bytes;
    (number << unused_bits) as i64 >> unused_bits
}

/// The greatest number of the smallest width that holds `number`.
fn widened(number: u64) -> u64 {
    for width in [Width::Byte, Width::Half, Width::Word] {
        if number <= mask(width.bytes()) {
            return mask(width.bytes());
        }
    }
    u64::MAX
}

impl Value {
    /// An instruction's immediate, with its sign extended.
    pub fn immediate(imm: i32) -> Value {
        Value::Known(i64::from(imm) as u64)
    }

    pub fn between(low: u64, high: u64) -> Value {
        if low == high { Value::Known(low) } else { Value::Runtime { low, high, id: None } }
    }

    pub fn bounds(self) -> Option<Bounds> {
        match self {
            Value::Known(number) => Some(Bounds { low: number, high: number }),
            Value::Runtime { low, high, .. } => Some(Bounds { low, high }),
            _ => None,
        }
    }

    pub fn is_known(self) -> bool {
        matches!(self, Value::Known(_))
    }

    /// Whether it is a number that the verifier knows exactly.
    pub fn is_constant(self) -> bool {
        matches!(self, Value::Known(_) | Value::FromLoader(_))
    }

    /// The same with no bounds and no id. Paths whose values differ only in those need not be kept apart.
    pub fn coarsened(self) -> Value {
        if self.is_runtime() { ANY } else { self }
    }

    pub fn is_runtime(self) -> bool {
        matches!(self, Value::Runtime { .. })
    }

    pub fn is_on_stack(self) -> bool {
        matches!(self, Value::Stack(_))
    }

    pub fn id(self) -> Option<ScalarId> {
        match self {
            Value::Runtime { id, .. } => id,
            _ => None,
        }
    }

    pub fn with_id(self, id: Option<ScalarId>) -> Value {
        match self {
            Value::Runtime { low, high, .. } => Value::Runtime { low, high, id },
            _ => self,
        }
    }

    /// The value as a caller or a callee sees it. Each function is walked with a stack and ids of its own.
    pub fn in_another_function(self) -> Value {
        if self.is_on_stack() { Value::Unsure } else { self.with_id(None) }
    }

    /// Its low bytes, with zeros above them.
    pub fn truncated(self, bytes: u64) -> Value {
        if bytes == REGISTER_BYTES {
            return self;
        }
        match self {
            Value::Known(number) => Value::Known(number & mask(bytes)),
            Value::Runtime { high, .. } if high <= mask(bytes) => self,
            Value::Runtime { .. } => Value::between(0, mask(bytes)),
            Value::FromLoader(_) => self,
            _ => Value::Unsure,
        }
    }

    /// Its low bytes, with copies of their sign above them.
    pub fn sign_extended(self, bytes: u64) -> Value {
        match self.truncated(bytes) {
            Value::Known(number) => Value::Known(signed(number, bytes) as u64),
            Value::Runtime { .. } => ANY,
            Value::FromLoader(id) => Value::FromLoader(LoaderId::of((id, bytes))),
            _ => Value::Unsure,
        }
    }

    /// What holds on both of two paths. A bound that moves is widened at once, so that loops settle quickly.
    pub fn join(self, other: Value) -> Value {
        if self == other {
            return self;
        }
        // The verifier follows the paths one by one, and so knows each constant. It is no run-time value.
        if self.is_known() && other.is_known() {
            return Value::Unsure;
        }
        let (Some(mine), Some(theirs)) = (self.bounds(), other.bounds()) else {
            return Value::Unsure;
        };
        // A flag or a pointer that is not zero on either path stays so.
        let low = if theirs.low < mine.low { theirs.low.min(1) } else { mine.low };
        let high = if theirs.high > mine.high { widened(theirs.high) } else { mine.high };
        let id = if self.id() == other.id() { self.id() } else { None };
        Value::between(low, high).with_id(id)
    }
}
