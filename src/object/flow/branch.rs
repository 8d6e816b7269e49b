//! What a conditional jump shows of its operands.

use super::state::{Exactness, State};
use super::value::{Bounds, LoaderId, Value, mask, signed};
use crate::bpf::insn::{Cond, Insn};
use crate::bpf::opcode::{Comparison, Source};
use crate::object::FunctionIndex;

/// One of the two ways on from a conditional jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edge {
    Taken,
    NotTaken,
}

impl Edge {
    fn when(condition_holds: bool) -> Edge {
        if condition_holds { Edge::Taken } else { Edge::NotTaken }
    }
}

/// The states after a conditional jump that is taken, and after one that is not. There is none for a way that it
/// cannot go.
pub fn follow(state: &State, function: FunctionIndex, insn: &Insn, test: Comparison) -> [Option<State>; 2] {
    let left = state.get(insn.dst);
    let right = match test.source {
        Source::Register => state.get(insn.src),
        Source::Immediate => Value::immediate(insn.imm),
    };
    // Two addresses on the stack compare as their offsets do.
    if let (Value::Stack(left), Value::Stack(right)) = (left, right) {
        let [left, right] = [left, right].map(|offset| Value::Known(offset as u64 ^ 1 << 63));
        let can_go = |edge| narrowed(left, test.cond.unsigned(), right, test.width.bytes(), edge);
        return [Edge::Taken, Edge::NotTaken].map(|edge| can_go(edge).map(|_| state.clone()));
    }
    // With the constant on the left, the same test is read from the other side.
    let (tested, cond, against) = if left.is_known() && right.is_runtime() {
        (insn.src, test.cond.flipped(), left)
    } else {
        (insn.dst, test.cond, right)
    };
    let before = state.get(tested);
    let edges =
        [Edge::Taken, Edge::NotTaken].map(|edge| (edge, narrowed(before, cond, against, test.width.bytes(), edge)));
    let is_left_to_run_time = cond == Cond::MayGoto || (left.is_runtime() && right.is_runtime());
    let is_fork = edges.iter().all(|(_, after)| after.is_some()) && !is_left_to_run_time;
    let shows_nothing = edges.iter().all(|(_, after)| *after == Some(before));
    let may_be_decided = (shows_nothing && !before.is_runtime()) || state.exactness >= Exactness::Blurred;

    edges.map(|(edge, after)| {
        let (after, mut state) = (after?, state.clone());
        state.narrow(tested, after);
        if is_fork && (after == before || state.exactness == Exactness::Masked) {
            state.lower_to(Exactness::Blurred);
        }
        // The verifier too knows nothing of a pointer that has just been taken.
        let tests_new_pointer = state.held.narrow(function, before, after);
        if is_fork && may_be_decided && !tests_new_pointer {
            state.lower_to(Exactness::InDoubt);
            state.held.doubt();
            if before == Value::Unsure {
                state.held.forget_untested();
            }
            if left.is_constant() && right.is_constant() {
                // `!=` is `==` with its edges swapped.
                let (cond, holds) = if cond == Cond::Ne { (Cond::Eq, Edge::NotTaken) } else { (cond, Edge::Taken) };
                let choice = LoaderId::of((left, cond as u8, right, test.width.bytes()));
                return state.choices.make(choice, edge == holds).then_some(state);
            }
        }
        Some(state)
    })
}

/// What is known of `value` on one edge of the test `value cond against`; none if the test cannot go that way.
fn narrowed(value: Value, cond: Cond, against: Value, bytes: u64, edge: Edge) -> Option<Value> {
    let tested_part = value.truncated(bytes);
    let (Some(bounds), Value::Known(limit)) = (tested_part.bounds(), against.truncated(bytes)) else {
        return Some(value);
    };
    if let Some(number) = bounds.exact()
        && let Some(holds) = signed_or_bit_test(number, cond, limit, bytes)
    {
        return if Edge::when(holds) == edge { Some(value) } else { None };
    }
    let greatest_signed = mask(bytes) >> 1;
    let neither_is_negative = bounds.high.max(limit) <= greatest_signed;
    let cond = if neither_is_negative { cond.unsigned() } else { cond };

    let Bounds { mut low, mut high } = bounds;
    match (cond, edge) {
        (Cond::Eq, Edge::Taken) | (Cond::Ne, Edge::NotTaken) => {
            low = low.max(limit);
            high = high.min(limit);
        }
        (Cond::Ne, Edge::Taken) | (Cond::Eq, Edge::NotTaken) => {
            if low == limit {
                low = low.checked_add(1)?;
            }
            if high == limit {
                high = high.checked_sub(1)?;
            }
        }
        (Cond::Gt, Edge::Taken) | (Cond::Le, Edge::NotTaken) => low = low.max(limit.checked_add(1)?),
        (Cond::Ge, Edge::Taken) | (Cond::Lt, Edge::NotTaken) => low = low.max(limit),
        (Cond::Le, Edge::Taken) | (Cond::Gt, Edge::NotTaken) => high = high.min(limit),
        (Cond::Lt, Edge::Taken) | (Cond::Ge, Edge::NotTaken) => high = high.min(limit.checked_sub(1)?),
        _ => return Some(value),
    }
    if low > high {
        None
    } else if tested_part == value {
        Some(Value::between(low, high).with_id(value.id()))
    } else if low == high && !value.is_known() {
        // The test fixed only the low half. An index is cut to that half, but the verifier wants all of it known.
        Some(Value::Unsure)
    } else {
        Some(value)
    }
}

/// Decides, for two constants, the tests that unsigned bounds cannot express. Gives none for the other tests.
fn signed_or_bit_test(left: u64, cond: Cond, right: u64, bytes: u64) -> Option<bool> {
    match cond {
        Cond::Set => Some(left & right != 0),
        Cond::Sgt => Some(signed(left, bytes) > signed(right, bytes)),
        Cond::Sge => Some(signed(left, bytes) >= signed(right, bytes)),
        Cond::Slt => Some(signed(left, bytes) < signed(right, bytes)),
        Cond::Sle => Some(signed(left, bytes) <= signed(right, bytes)),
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
        fn the_branch_that_is_taken_is_never_ruled_out(a in 0..40u64, slack in 0..5u64, b in 0..40u64) {
            let range = Value::between(a.saturating_sub(slack), a + slack);
            for (cond, holds) in [
                (Cond::Eq, a == b),
                (Cond::Gt, a > b),
                (Cond::Ge, a >= b),
                (Cond::Ne, a != b),
                (Cond::Sgt, a > b),
                (Cond::Lt, a < b),
                (Cond::Sle, a <= b),
            ] {
                let bounds = narrowed(range, cond, Value::Known(b), 8, Edge::when(holds)).and_then(Value::bounds);
                prop_assert!(bounds.is_some_and(|Bounds { low, high }| (low..=high).contains(&a)), "{cond:?}");
            }
        }
    }
}
