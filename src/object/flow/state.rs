//! The registers and the stack at one instruction.

use std::collections::BTreeMap;

use super::value::{ANY, Value};

const FRAME_POINTER: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub regs: [Value; 16],
    /// By offset: the size in bytes, and the value. What is not here is known only at run time.
    stack: BTreeMap<i64, (u64, Value)>,
}

impl State {
    pub fn with_arguments(arguments: [Value; 5]) -> State {
        let mut regs = [ANY; 16];
        regs[1..=5].copy_from_slice(&arguments);
        regs[FRAME_POINTER] = Value::Stack(0);
        State { regs, stack: BTreeMap::new() }
    }

    fn values(&mut self) -> impl Iterator<Item = &mut Value> {
        self.regs.iter_mut().chain(self.stack.values_mut().map(|(_, value)| value))
    }

    /// A register's value, marked so that a copy of it stays linked to it. `origin` names the copying instruction.
    pub fn copy_of(&mut self, reg: usize, origin: u32) -> Value {
        if matches!(self.regs[reg], Value::Runtime { origin: 0, .. }) {
            // In a loop, values from the last round still carry this mark.
            self.values().filter(|value| value.origin() == origin).for_each(|value| *value = value.with_origin(0));
            self.regs[reg] = self.regs[reg].with_origin(origin);
        }
        self.regs[reg]
    }

    /// Narrows a register, and every copy of its value.
    pub fn narrow(&mut self, reg: usize, to: Value) {
        let origin = std::mem::replace(&mut self.regs[reg], to).origin();
        self.values().filter(|value| origin != 0 && value.origin() == origin).for_each(|value| *value = to);
    }

    /// The verifier follows a value only at the start of an 8-byte slot. Elsewhere it remembers just zeros.
    pub fn store(&mut self, offset: i64, bytes: u64, value: Value) {
        let slot = offset & !7;
        let overlaps = |at: i64, size: u64| at < offset + bytes as i64 && offset < at + size as i64;
        self.stack.retain(|at, (size, old)| {
            at & !7 != slot || (*old == Value::Known(0) && (!overlaps(*at, *size) || value == *old))
        });
        let value = value.cut(bytes);
        if value != ANY && (offset == slot || matches!(value, Value::Known(0) | Value::Unsure)) {
            self.stack.insert(offset, (bytes, value));
        }
    }

    pub fn load(&self, offset: i64, bytes: u64) -> Value {
        match self.stack.range(offset - 7..=offset).next_back() {
            Some((at, (size, value))) if *at == offset && *size == bytes => *value,
            Some((at, (size, Value::Known(0)))) if offset + bytes as i64 <= at + *size as i64 => Value::Known(0),
            // Whether part of a spilled value is followed depends on the kernel.
            Some((at, (size, value))) if offset < at + *size as i64 && !matches!(value, Value::Runtime { .. }) => {
                Value::Unsure
            }
            _ => ANY.cut(bytes),
        }
    }

    /// Something may have changed the stack from `offset` up. If it `surely` wrote there, what is there now is
    /// known only at run time.
    pub fn spoil(&mut self, offset: i64, surely: bool) {
        if surely {
            self.stack.remove(&offset);
        }
        // A pointer that was saved there is no buffer, and stays.
        self.stack
            .range_mut(offset & !7..)
            .filter(|(_, (_, value))| matches!(value, Value::Known(_)))
            .for_each(|(_, (_, value))| *value = Value::Unsure);
    }

    /// Widens this state to cover `other` too, and says whether it changed.
    pub fn absorb(&mut self, other: &State) -> bool {
        let before = self.clone();
        self.regs.iter_mut().zip(other.regs).for_each(|(mine, theirs)| *mine = mine.join(theirs));
        self.stack.retain(|at, (size, mine)| {
            *mine = mine.join(other.load(*at, *size));
            *mine != ANY
        });
        *self != before
    }
}
