//! Arithmetic on what the verifier knows.

use super::value::{ANY, Bounds, LoaderId, REGISTER_BYTES, Value, mask, signed};
use crate::bpf::insn::Alu;

/// The result of `left op right` on operands of so many bytes. `op` is not a move.
pub fn apply(op: Alu, left: Value, right: Value, bytes: u64) -> Value {
    if let Some(address) = on_address(op, left, right, bytes) {
        return address;
    }
    let is_loaders = left.is_constant() && right.is_constant() && !(left.is_known() && right.is_known());
    if is_loaders && on_constants(op, 1, 1, bytes).is_known() {
        return Value::FromLoader(LoaderId::of((op as u8, left, right, bytes)));
    }
    let (Some(left), Some(right)) = (left.truncated(bytes).bounds(), right.truncated(bytes).bounds()) else {
        return without_bounds(op, left, right, bytes);
    };
    match (left.exact(), right.exact()) {
        (Some(left), Some(right)) => on_constants(op, left, right, bytes),
        // A byte swap has no second operand, so this is the swap of a constant.
        (Some(_), None) if op == Alu::End => Value::Unsure,
        _ => match on_bounds(op, left, right, bytes) {
            Some(Bounds { low, high }) if high <= mask(bytes) => Value::between(low, high),
            _ => ANY.truncated(bytes),
        },
    }
}

/// The result, if this is arithmetic on an address that can be followed.
fn on_address(op: Alu, left: Value, right: Value, bytes: u64) -> Option<Value> {
    let moved = |offset: i64, distance: u64| match op {
        Alu::Add => Some(offset.wrapping_add_unsigned(distance)),
        Alu::Sub => Some(offset.wrapping_sub_unsigned(distance)),
        _ => None,
    };
    match (left, right) {
        (Value::Stack(offset), Value::Known(distance)) if bytes == REGISTER_BYTES => {
            Some(Value::Stack(moved(offset, distance)?))
        }
        (Value::ReadOnly { section, offset }, Value::Known(distance)) => {
            Some(Value::ReadOnly { section, offset: moved(offset, distance)? })
        }
        // A table that is indexed at run time gives a value that is known only then.
        (Value::ReadOnly { .. }, Value::Runtime { .. }) | (Value::Runtime { .. }, Value::ReadOnly { .. }) => Some(ANY),
        _ => None,
    }
}

/// The result where an operand is no number, or is unsure.
///
/// A run-time value stays one whatever is added to it, taken from it or xored with it. The exception is a stack
/// address, since the result may then point into the stack.
fn without_bounds(op: Alu, left: Value, right: Value, bytes: u64) -> Value {
    let has_runtime = left.is_runtime() || right.is_runtime();
    let has_stack = left.is_on_stack() || right.is_on_stack();
    if has_runtime && !has_stack && matches!(op, Alu::Add | Alu::Sub | Alu::Xor) {
        ANY.truncated(bytes)
    } else {
        Value::Unsure
    }
}

/// A shift uses only as many bits of its count as the operand's width needs.
fn shift_count(count: u64, bytes: u64) -> u32 {
    (count % (8 * bytes)) as u32
}

fn on_constants(op: Alu, left: u64, right: u64, bytes: u64) -> Value {
    let result = match op {
        Alu::Add => left.wrapping_add(right),
        Alu::Sub => left.wrapping_sub(right),
        Alu::Mul => left.wrapping_mul(right),
        Alu::Or => left | right,
        Alu::And => left & right,
        Alu::Xor => left ^ right,
        Alu::Neg => left.wrapping_neg(),
        Alu::Lsh => left << shift_count(right, bytes),
        Alu::Rsh => left >> shift_count(right, bytes),
        Alu::Arsh => (signed(left, bytes) >> shift_count(right, bytes)) as u64,
        // Whether the verifier follows a constant through division or a byte swap depends on the kernel.
        Alu::Div | Alu::Mod | Alu::End => return Value::Unsure,
        Alu::Mov | Alu::Undefined => return Value::Unsure,
    };
    Value::Known(result & mask(bytes))
}

/// The bounds of the result; none if it may wrap round, or if bounds are not followed through this operation.
fn on_bounds(op: Alu, left: Bounds, right: Bounds, bytes: u64) -> Option<Bounds> {
    match op {
        // Compilers count down by adding a negative constant.
        Alu::Add if right.exact().is_some_and(|number| signed(number, bytes) < 0) => {
            let amount = signed(right.low, bytes).unsigned_abs();
            on_bounds(Alu::Sub, left, Bounds { low: amount, high: amount }, bytes)
        }
        Alu::Add => Some(Bounds { low: left.low.checked_add(right.low)?, high: left.high.checked_add(right.high)? }),
        Alu::Sub => Some(Bounds { low: left.low.checked_sub(right.high)?, high: left.high.checked_sub(right.low)? }),
        Alu::Mul => Some(Bounds { low: left.low.checked_mul(right.low)?, high: left.high.checked_mul(right.high)? }),
        Alu::And => Some(Bounds { low: 0, high: left.high.min(right.high) }),
        Alu::Lsh => {
            let count = shift_count(right.exact()?, bytes);
            if left.high.leading_zeros() < count {
                return None;
            }
            Some(Bounds { low: left.low << count, high: left.high << count })
        }
        Alu::Rsh => {
            let count = shift_count(right.exact()?, bytes);
            Some(Bounds { low: left.low >> count, high: left.high >> count })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn bounds_hold_what_the_cpu_would_compute(a in 0..1u64 << 33, slack in 0..300u64, b in 0..70u64, wide: bool) {
            let range = Value::between(a.saturating_sub(slack), a + slack);
            let bytes = if wide { 8 } else { 4 };
            let x = a & mask(bytes);
            let shift = b % (8 * bytes);
            let lowered = apply(Alu::Add, range, Value::Known(b.wrapping_neg()), bytes).bounds().unwrap();
            prop_assert!((lowered.low..=lowered.high).contains(&(x.wrapping_sub(b) & mask(bytes))));
            for (op, actual) in [
                (Alu::Add, x + b),
                (Alu::Sub, x.wrapping_sub(b)),
                (Alu::Mul, x * b),
                (Alu::And, x & b),
                (Alu::Lsh, x << shift),
                (Alu::Rsh, x >> shift),
            ] {
                let Bounds { low, high } = apply(op, range, Value::Known(b), bytes).bounds().unwrap();
                prop_assert!((low..=high).contains(&(actual & mask(bytes))), "{op:?}");
            }
        }
    }
}
