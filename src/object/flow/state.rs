//! The registers and the stack at one instruction.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use super::choices::Choices;
use super::held::Held;
use super::slice::Slice;
use super::trail::Trail;
use super::value::{ANY, ScalarId, Value};
use crate::bpf::insn::{FP, R0, Reg};
use crate::object::FunctionIndex;

/// An instruction has four bits for a register, and a damaged one may use them all.
const REGISTERS: usize = 16;
/// r1 to r5 carry the arguments of a call.
const ARGUMENT_REGISTERS: RangeInclusive<usize> = 1..=5;
/// The verifier follows the stack in slots of this many bytes.
const SLOT_BYTES: i64 = 8;
const ZERO: Value = Value::Known(0);

/// The values of r1 to r5.
pub type CallArguments = [Value; 5];

/// A value that was stored on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spill {
    bytes: u64,
    value: Value,
}

/// What keeps the paths to one instruction from being merged.
#[derive(PartialEq, Eq, Hash)]
pub struct Signature {
    values: Vec<Value>,
    held: Held,
}

/// How far a path's state may lag behind the verifier's, which also follows single bits and never merges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Exactness {
    Exact,
    /// Bits have been masked out of a value, so the next test may show the verifier more than it shows us.
    Masked,
    /// The verifier may know more than we do.
    Blurred,
    /// The path has since passed a branch that the verifier may decide, so it may not be real.
    InDoubt,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    regs: [Value; REGISTERS],
    /// The spills, by their offset from the frame pointer. What is not here is known only at run time.
    stack: BTreeMap<i64, Spill>,
    pub exactness: Exactness,
    pub held: Held,
    pub choices: Choices,
    pub trail: Trail,
}

/// The start of the stack slot that holds `offset`.
fn slot_of(offset: i64) -> i64 {
    offset & !(SLOT_BYTES - 1)
}

impl State {
    /// The state at the start of a function.
    pub fn with_arguments(arguments: CallArguments) -> State {
        let mut state = State {
            regs: [ANY; REGISTERS],
            stack: BTreeMap::new(),
            exactness: Exactness::Exact,
            held: Held::default(),
            choices: Choices::default(),
            trail: Trail::default(),
        };
        state.regs[ARGUMENT_REGISTERS].copy_from_slice(&arguments);
        state.set(FP, Value::Stack(0));
        state
    }

    /// What a caller learns of a path that returns `result`.
    pub fn returning(&self, function: FunctionIndex, result: Value) -> State {
        let mut returned = State {
            exactness: self.exactness,
            held: self.held.clone(),
            choices: self.choices.clone(),
            trail: self.trail.clone(),
            ..State::with_arguments([ANY; 5])
        };
        returned.held.hand_back(function, result);
        returned.set(R0, result.in_another_function());
        returned
    }

    /// Makes it no more exact than this.
    pub fn lower_to(&mut self, exactness: Exactness) {
        self.exactness = self.exactness.max(exactness);
    }

    pub fn signature(&self, slice: Slice) -> Signature {
        let in_slot = |offset| self.stack.get(&offset).map_or(ANY, |spill| spill.value);
        let in_slice = slice.registers().map(|reg| self.get(reg)).chain(slice.stack_offsets().map(in_slot));
        let missing_result = Some(self.get(R0)).filter(|result| matches!(result, Value::NoResult(_)));
        let coarsened = |value: Value| if slice.keeps_bounds { value.with_id(None) } else { value.coarsened() };
        Signature { values: in_slice.map(coarsened).chain(missing_result).collect(), held: self.held.clone() }
    }

    pub fn get(&self, reg: Reg) -> Value {
        self.regs[reg.0 as usize]
    }

    pub fn set(&mut self, reg: Reg, value: Value) {
        self.regs[reg.0 as usize] = value;
    }

    /// What a call would be given.
    pub fn arguments(&self) -> CallArguments {
        let mut arguments = [ANY; 5];
        arguments.copy_from_slice(&self.regs[ARGUMENT_REGISTERS]);
        arguments
    }

    /// A call leaves its result in r0, and nothing that is known in the argument registers.
    pub fn return_from_call(&mut self, result: Value) {
        self.set(R0, result);
        self.regs[ARGUMENT_REGISTERS].fill(ANY);
    }

    /// Every value in a register or on the stack.
    fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.regs.iter_mut().chain(self.stack.values_mut().map(|spill| &mut spill.value))
    }

    /// A register's value, for the instruction `at` to copy. A run-time value gets an id, to link it with the copy.
    pub fn copy_of(&mut self, reg: Reg, at: usize) -> Value {
        if matches!(self.get(reg), Value::Runtime { id: None, .. }) {
            self.give_id(reg, at);
        }
        self.get(reg)
    }

    /// Gives a register's run-time value the id of the instruction `at`.
    pub fn give_id(&mut self, reg: Reg, at: usize) {
        let id = Some(ScalarId(at as u32));
        // In a loop, values from the last round still carry this id.
        for value in self.values_mut().filter(|value| value.id() == id) {
            *value = value.with_id(None);
        }
        self.set(reg, self.get(reg).with_id(id));
    }

    /// Narrows a register, and every copy of its value.
    pub fn narrow(&mut self, reg: Reg, narrowed: Value) {
        let id = self.get(reg).id();
        self.set(reg, narrowed);
        if id.is_none() {
            return;
        }
        for value in self.values_mut() {
            if value.id() == id {
                *value = narrowed;
            }
        }
    }

    /// The verifier follows a value only at the start of a slot. Elsewhere it remembers just zeros.
    pub fn store(&mut self, offset: i64, bytes: u64, value: Value) {
        let slot = slot_of(offset);
        // Of what the slot held, only zeros are kept, and only those that stay zeros.
        self.stack.retain(|&start, old| {
            if slot_of(start) != slot {
                return true;
            }
            let overlaps = start < offset + bytes as i64 && offset < start + old.bytes as i64;
            old.value == ZERO && (!overlaps || value == ZERO)
        });
        let value = value.truncated(bytes);
        let is_followed = offset == slot || matches!(value, ZERO | Value::Unsure);
        if is_followed && value != ANY {
            self.stack.insert(offset, Spill { bytes, value });
        }
    }

    /// A store as the CPU makes it, for a walk that asks what happens and not what the verifier knows.
    pub fn store_exactly(&mut self, offset: i64, bytes: u64, value: Value) {
        self.stack.retain(|&start, old| start >= offset + bytes as i64 || offset >= start + old.bytes as i64);
        self.stack.insert(offset, Spill { bytes, value: value.truncated(bytes) });
    }

    pub fn load(&self, offset: i64, bytes: u64) -> Value {
        let Some((&start, spill)) = self.stack.range(offset - (SLOT_BYTES - 1)..=offset).next_back() else {
            return ANY.truncated(bytes);
        };
        let end = start + spill.bytes as i64;
        if start == offset && spill.bytes == bytes {
            spill.value
        } else if spill.value == ZERO && offset + bytes as i64 <= end {
            ZERO
        } else if offset < end && !spill.value.is_runtime() {
            // Whether the verifier follows a part of a spilled value depends on the kernel.
            Value::Unsure
        } else {
            ANY.truncated(bytes)
        }
    }

    /// A callee has written at `offset`, so what is there is known only at run time.
    pub fn forget(&mut self, offset: i64) {
        self.stack.remove(&offset);
    }

    /// A callee may have changed these bytes of the stack, so the constants there become unsure. A pointer that
    /// was spilled there is no part of a buffer, and stays.
    pub fn doubt_constants_in(&mut self, bytes: Range<i64>) {
        for (_, spill) in self.stack.range_mut(slot_of(bytes.start)..bytes.end) {
            if spill.value.is_constant() {
                spill.value = Value::Unsure;
            }
        }
    }

    /// Widens this state to cover `other` too, and says whether it changed.
    pub fn join(&mut self, other: &State) -> bool {
        let before = self.clone();
        for (mine, theirs) in self.regs.iter_mut().zip(&other.regs) {
            *mine = mine.join(*theirs);
        }
        self.stack.retain(|&offset, spill| {
            spill.value = spill.value.join(other.load(offset, spill.bytes));
            spill.value != ANY
        });
        self.lower_to(other.exactness);
        if self.regs != other.regs || self.stack != other.stack {
            self.lower_to(Exactness::Blurred);
        }
        self.held.join(&other.held);
        self.choices.join(&other.choices);
        self.trail.join(&other.trail);
        *self != before
    }
}
