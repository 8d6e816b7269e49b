//! What the verifier would know of a register.

use crate::object::MapDefinitionIndex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Known(u64),
    /// Known only at run time, within unsigned bounds. Copies of one value share a non-zero `origin`, and what a
    /// branch shows of one holds for all.
    Runtime {
        low: u64,
        high: u64,
        origin: u32,
    },
    Stack(i64),
    Map(MapDefinitionIndex),
    /// An address in read-only data.
    Constant(usize, i64),
    /// The verifier may or may not know it: the loader sets it, paths were merged, or we do not follow it.
    Unsure,
}

pub const ANY: Value = Value::Runtime { low: 0, high: u64::MAX, origin: 0 };

pub fn mask(bytes: u64) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

impl Value {
    pub fn between(low: u64, high: u64) -> Value {
        if low == high { Value::Known(low) } else { Value::Runtime { low, high, origin: 0 } }
    }

    pub fn bounds(self) -> Option<(u64, u64)> {
        match self {
            Value::Known(value) => Some((value, value)),
            Value::Runtime { low, high, .. } => Some((low, high)),
            _ => None,
        }
    }

    pub fn origin(self) -> u32 {
        if let Value::Runtime { origin, .. } = self { origin } else { 0 }
    }

    pub fn with_origin(self, origin: u32) -> Value {
        if let Value::Runtime { low, high, .. } = self { Value::Runtime { low, high, origin } } else { self }
    }

    /// Its low bytes.
    pub fn cut(self, bytes: u64) -> Value {
        match self {
            _ if bytes == 8 => self,
            Value::Known(value) => Value::Known(value & mask(bytes)),
            Value::Runtime { high, .. } if high <= mask(bytes) => self,
            Value::Runtime { .. } => Value::between(0, mask(bytes)),
            _ => Value::Unsure,
        }
    }

    /// What holds on both of two paths. Bounds go straight to a power of 256, so that loops settle quickly.
    pub fn join(self, other: Value) -> Value {
        match (self, other, self.bounds().zip(other.bounds())) {
            _ if self == other => self,
            (Value::Known(_), Value::Known(_), _) | (_, _, None) => Value::Unsure,
            (.., Some(((low, high), (other_low, other_high)))) => {
                let widened =
                    [1, 2, 4, 8].map(mask).into_iter().find(|limit| high.max(other_high) <= *limit).unwrap_or(u64::MAX);
                let joined = Value::between(
                    if other_low < low { 0 } else { low },
                    if other_high > high { widened } else { high },
                );
                joined.with_origin(if self.origin() == other.origin() { self.origin() } else { 0 })
            }
        }
    }

    /// `op` is the high nibble of an ALU opcode, other than a move.
    pub fn alu(self, op: u8, other: Value, bytes: u64) -> Value {
        const ADD: u8 = 0x00;
        const SUB: u8 = 0x10;
        let step = |offset: i64, by: u64| offset.wrapping_add(if op == SUB { by.wrapping_neg() } else { by } as i64);
        match (self, other) {
            (Value::Stack(offset), Value::Known(by)) if op <= SUB && bytes == 8 => {
                return Value::Stack(step(offset, by));
            }
            (Value::Constant(section, offset), Value::Known(by)) if op <= SUB => {
                return Value::Constant(section, step(offset, by));
            }
            // A table indexed at run time gives a value that is known only then.
            (Value::Constant(..), Value::Runtime { .. }) | (Value::Runtime { .. }, Value::Constant(..)) => return ANY,
            _ => {}
        }
        let Some(((low, high), (other_low, other_high))) = self.cut(bytes).bounds().zip(other.cut(bytes).bounds())
        else {
            // A run-time value stays one when something is added to it, whatever that is. The stack may be meant, though.
            let runtime = [self, other].iter().any(|value| matches!(value, Value::Runtime { .. }));
            let on_stack = [self, other].iter().any(|value| matches!(value, Value::Stack(_)));
            return if runtime && !on_stack && matches!(op, ADD | SUB | 0xa0) { ANY.cut(bytes) } else { Value::Unsure };
        };
        let shift = (other_low == other_high).then_some(other_low as u32 & (8 * bytes as u32 - 1));
        let known = low == high && other_low == other_high;
        let exactly = |value: u64| Some((value & mask(bytes), value & mask(bytes)));
        let unused = 64 - 8 * bytes;
        let bounds = match op {
            ADD if known => exactly(low.wrapping_add(other_low)),
            SUB if known => exactly(low.wrapping_sub(other_low)),
            0x20 if known => exactly(low.wrapping_mul(other_low)),
            0x40 if known => exactly(low | other_low),
            0x50 if known => exactly(low & other_low),
            0x60 if known => shift.and_then(|shift| exactly(low << shift)),
            0x70 if known => shift.and_then(|shift| exactly(low >> shift)),
            0x80 if known => exactly(low.wrapping_neg()),
            0xa0 if known => exactly(low ^ other_low),
            0xc0 if known => shift.and_then(|shift| exactly((((low << unused) as i64 >> unused) >> shift) as u64)),
            // Only the newest verifiers follow constants through division and byte swaps.
            _ if known || (op == 0xd0 && low == high) => return Value::Unsure,
            ADD => low.checked_add(other_low).zip(high.checked_add(other_high)),
            SUB => low.checked_sub(other_high).zip(high.checked_sub(other_low)),
            0x20 => low.checked_mul(other_low).zip(high.checked_mul(other_high)),
            0x50 => Some((0, high.min(other_high))),
            0x60 => shift.filter(|shift| high.leading_zeros() >= *shift).map(|shift| (low << shift, high << shift)),
            0x70 => shift.map(|shift| (low >> shift, high >> shift)),
            _ => None,
        };
        bounds.filter(|(_, high)| *high <= mask(bytes)).map_or(ANY.cut(bytes), |(low, high)| Value::between(low, high))
    }

    /// The value, given that the jump `op` against `other` went as `taken` says; none if it cannot go so.
    pub fn given(self, op: u8, other: Value, bytes: u64, taken: bool) -> Option<Value> {
        let (Some((low, high)), Value::Known(limit)) = (self.cut(bytes).bounds(), other.cut(bytes)) else {
            return Some(self);
        };
        let signed = |value: u64| (value << (64 - 8 * bytes)) as i64;
        let unsigned_op = match op {
            0x40 if low == high => return ((low & limit != 0) == taken).then_some(self),
            0x60 | 0x70 | 0xc0 | 0xd0 if low == high => {
                let order = signed(low).cmp(&signed(limit));
                let holds =
                    [(0x60, order.is_gt()), (0x70, order.is_ge()), (0xc0, order.is_lt()), (0xd0, order.is_le())]
                        .contains(&(op, true));
                return (holds == taken).then_some(self);
            }
            0x60 | 0x70 | 0xc0 | 0xd0 if high.max(limit) <= mask(bytes) >> 1 => {
                op - if op < 0x80 { 0x40 } else { 0x20 }
            }
            _ => op,
        };
        let (low, high) = match (unsigned_op, taken) {
            (0x10, true) | (0x50, false) => (low.max(limit), high.min(limit)),
            (0x10, false) | (0x50, true) => {
                (low.checked_add((low == limit).into())?, high.checked_sub((high == limit).into())?)
            }
            (0x20, true) | (0xb0, false) => (low.max(limit.checked_add(1)?), high),
            (0x30, true) | (0xa0, false) => (low.max(limit), high),
            (0x20, false) | (0xb0, true) => (low, high.min(limit)),
            (0x30, false) | (0xa0, true) => (low, high.min(limit.checked_sub(1)?)),
            _ => return Some(self),
        };
        (low <= high).then(|| match Value::between(low, high) {
            narrowed if self.cut(bytes) == self => narrowed.with_origin(self.origin()),
            // Only the low half was tested. An index is cut to that half, but the verifier wants it all known.
            Value::Known(_) if !matches!(self, Value::Known(_)) => Value::Unsure,
            _ => self,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn holds(value: Value, actual: u64) -> bool {
        value.bounds().is_none_or(|(low, high)| low <= actual && actual <= high)
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn bounds_hold_what_the_cpu_would_compute(a in 0..1u64 << 33, slack in 0..300u64, b in 0..70u64, wide: bool) {
            let (range, bytes) = (Value::between(a.saturating_sub(slack), a + slack), if wide { 8 } else { 4 });
            let (x, shift) = (a & mask(bytes), b % (8 * bytes));
            for (op, actual) in [(0x00, x + b), (0x10, x.wrapping_sub(b)), (0x20, x * b), (0x50, x & b), (0x60, x << shift), (0x70, x >> shift)] {
                prop_assert!(holds(range.alu(op, Value::Known(b), bytes), actual & mask(bytes)), "op {op:#x}");
            }
        }

        #[test]
        fn the_branch_that_is_taken_is_never_ruled_out(a in 0..40u64, slack in 0..5u64, b in 0..40u64) {
            let range = Value::between(a.saturating_sub(slack), a + slack);
            for (op, taken) in [(0x10, a == b), (0x20, a > b), (0x30, a >= b), (0x50, a != b), (0x60, a > b), (0xa0, a < b), (0xd0, a <= b)] {
                prop_assert!(range.given(op, Value::Known(b), 8, taken).is_some_and(|value| holds(value, a)), "op {op:#x}");
            }
        }
    }
}
