//! Running one program on abstract values.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::state::State;
use super::value::{ANY, Value};
use crate::bpf::insn::{CALL, EXIT, Insn, JUMP, JUMP_TO_REGISTER, LOAD_IMM64, LONG_JUMP};
use crate::object::bytes::Bytes;
use crate::object::{Function, FunctionIndex, Link, Object};

/// The deepest call that any kernel allows.
const DEEPEST_CALL: usize = 16;
/// Bounds the memory for the states of single paths.
const MOST_STATES: usize = 8_000;
/// The helpers that fill a buffer: the probe_read family, and the load_bytes family.
const WRITING_HELPERS: [i32; 9] = [4, 26, 45, 68, 112, 113, 114, 115, 189];

/// A site: its function, and the instruction in it.
pub type SiteAt = (FunctionIndex, usize);

#[derive(Clone, Copy)]
pub struct Mode {
    /// Merge the paths where they meet, which is quick; or follow each, as the verifier does.
    pub merge: bool,
    /// Take read-only data as the file has it; or as the loader's to set.
    pub trust_constants: bool,
}

pub struct Walk<'a> {
    object: &'a Object,
    mode: Mode,
    pub steps_left: usize,
    /// Whether some path was not followed to its end.
    pub incomplete: bool,
    /// The maps and indexes seen at each site.
    pub seen: BTreeMap<SiteAt, BTreeSet<(Value, Value)>>,
    /// The deepest use of each function's stack.
    pub stack_bytes: BTreeMap<FunctionIndex, u32>,
    returns: HashMap<(FunctionIndex, [Value; 5]), Option<Value>>,
}

/// The places that are still to be walked from, in one function.
#[derive(Default)]
struct Frontier {
    merged: HashMap<usize, State>,
    changed: BTreeSet<usize>,
    visited: HashSet<(usize, State)>,
    paths: Vec<(usize, State)>,
}

impl Frontier {
    fn push(&mut self, at: usize, state: State, merge: bool) {
        if !merge {
            self.paths.extend(self.visited.insert((at, state.clone())).then_some((at, state)));
        } else if self
            .merged
            .get_mut(&at)
            .map(|known| known.absorb(&state))
            .unwrap_or_else(|| self.merged.insert(at, state).is_none())
        {
            self.changed.insert(at);
        }
    }

    /// In order of address, which visits most blocks after all that lead to them.
    fn pop(&mut self) -> Option<(usize, State)> {
        self.paths.pop().or_else(|| self.changed.pop_first().map(|at| (at, self.merged[&at].clone())))
    }
}

impl<'a> Walk<'a> {
    pub fn through(object: &'a Object, program: FunctionIndex, mode: Mode, steps: usize) -> Walk<'a> {
        let (seen, stack_bytes, returns) = Default::default();
        let mut walk = Walk { object, mode, steps_left: steps, incomplete: false, seen, stack_bytes, returns };
        walk.function(program, [ANY; 5], 0);
        walk
    }

    /// Gives what the function returns; none if it never does.
    fn function(&mut self, index: FunctionIndex, arguments: [Value; 5], depth: usize) -> Option<Value> {
        if let Some(known) = self.returns.get(&(index, arguments)) {
            return *known;
        }
        let function = self.object.function(index);
        if depth >= DEEPEST_CALL || !self.spend(function.insns.len() / 8) {
            self.incomplete = true;
            return Some(Value::Unsure);
        }
        let targets: HashSet<usize> =
            function.insns.iter().enumerate().filter_map(|(at, insn)| insn.jump_target(at)).collect();
        let (mut frontier, mut returned) = (Frontier::default(), None::<Value>);
        frontier.push(0, State::with_arguments(arguments), self.mode.merge);
        while let Some((mut at, mut state)) = frontier.pop() {
            self.incomplete |= frontier.visited.len() > MOST_STATES;
            while let Some(insn) =
                function.insns.get(at).filter(|_| frontier.visited.len() <= MOST_STATES && self.spend(1))
            {
                match (insn.code, insn.jump_target(at)) {
                    (EXIT, _) => {
                        returned = Some(returned.map_or(state.regs[0], |other| other.join(state.regs[0])));
                        break;
                    }
                    (JUMP_TO_REGISTER, _) => {
                        self.incomplete = true;
                        break;
                    }
                    (JUMP | LONG_JUMP, target) => {
                        target.into_iter().for_each(|target| frontier.push(target, state.clone(), self.mode.merge));
                        break;
                    }
                    (_, Some(target)) => {
                        branch(&state, insn, true)
                            .into_iter()
                            .for_each(|taken| frontier.push(target, taken, self.mode.merge));
                        let Some(passed) = branch(&state, insn, false) else { break };
                        state = passed;
                    }
                    (CALL, _) => {
                        let Some(result) = self.call((index, at), &mut state, depth) else { break };
                        state.regs[0] = result;
                        state.regs[1..=5].fill(ANY);
                    }
                    _ => self.compute(index, at, &mut state),
                }
                at += if insn.code == LOAD_IMM64 { 2 } else { 1 };
                if targets.contains(&at) {
                    frontier.push(at, state, self.mode.merge);
                    break;
                }
            }
        }
        let returned =
            returned.map(|value| if matches!(value, Value::Stack(_)) { Value::Unsure } else { value.with_origin(0) });
        self.returns.insert((index, arguments), returned);
        returned
    }

    fn spend(&mut self, steps: usize) -> bool {
        self.incomplete |= self.steps_left <= steps;
        self.steps_left = self.steps_left.saturating_sub(steps);
        self.steps_left > 0
    }

    /// The offset of a stack access, if it is inside any frame that a kernel allows.
    fn on_stack(&mut self, function: FunctionIndex, pointer: Value, off: i16) -> Option<i64> {
        let Value::Stack(base) = pointer else { return None };
        let offset = base.checked_add(off.into()).filter(|offset| (-4096..0).contains(offset))?;
        let deepest = self.stack_bytes.entry(function).or_default();
        *deepest = (*deepest).max(-offset as u32);
        Some(offset)
    }

    fn call(&mut self, (index, at): SiteAt, state: &mut State, depth: usize) -> Option<Value> {
        let function = self.object.function(index);
        let (insn, arguments): (Insn, [Value; 5]) =
            (function.insns[at], std::array::from_fn(|nth| state.regs[nth + 1].with_origin(0)));
        if insn.is_tail_call() {
            self.seen.entry((index, at)).or_default().insert((arguments[1], arguments[2]));
            return Some(ANY);
        }
        for offset in arguments.iter().filter_map(|argument| self.on_stack(index, *argument, 0)) {
            state.spoil(offset, insn.src.0 == 0 && WRITING_HELPERS.contains(&insn.imm));
        }
        match function.links.get(&at) {
            Some(Link::Function(callee)) if self.object.function(*callee).global => {
                self.function(*callee, [ANY; 5], depth + 1).map(|_| ANY)
            }
            // The callee has a stack of its own, so pointers into ours cannot be followed there.
            Some(Link::Function(callee)) => self.function(
                *callee,
                arguments.map(|value| if matches!(value, Value::Stack(_)) { Value::Unsure } else { value }),
                depth + 1,
            ),
            _ => Some(ANY),
        }
    }

    /// Every instruction that neither jumps nor calls.
    fn compute(&mut self, index: FunctionIndex, at: usize, state: &mut State) {
        let function = self.object.function(index);
        let insn = function.insns[at];
        let (dst, src, class) = (usize::from(insn.dst.0), usize::from(insn.src.0), insn.code & 7);
        let immediate =
            if function.links.contains_key(&at) { Value::Unsure } else { Value::Known(i64::from(insn.imm) as u64) };
        let access_bytes = [4, 2, 1, 8][usize::from(insn.code >> 3 & 3)];
        match class {
            0 if insn.code == LOAD_IMM64 => state.regs[dst] = wide_immediate(function, at),
            // The old packet loads, which are calls in disguise.
            0 => state.regs[..=5].fill(ANY),
            1 => {
                let loaded = match (state.regs[src], self.on_stack(index, state.regs[src], insn.off)) {
                    (_, Some(offset)) => state.load(offset, access_bytes),
                    (Value::Constant(section, offset), _) => {
                        self.constant(section, offset.wrapping_add(insn.off.into()), access_bytes)
                    }
                    (Value::Unsure, _) => Value::Unsure,
                    _ => ANY.cut(access_bytes),
                };
                state.regs[dst] = if insn.code & 0xe0 == 0x80 { sign_extended(loaded, access_bytes) } else { loaded };
            }
            2 | 3 => {
                let atomic = insn.code & 0xe0 == 0xc0;
                if let Some(offset) = self.on_stack(index, state.regs[dst], insn.off) {
                    let value = if class == 2 { immediate } else { state.copy_of(src, at as u32 + 1) };
                    state.store(offset, access_bytes, if atomic { ANY } else { value });
                }
                // An atomic that fetches leaves the old value in a register.
                match insn.imm {
                    0xf1 if atomic => state.regs[0] = ANY,
                    0x100 if atomic => state.regs[dst] = ANY,
                    operation if atomic && operation & 1 == 1 => state.regs[src] = ANY,
                    _ => {}
                }
            }
            4 | 7 => {
                let (op, bytes, from_register) = (insn.code & 0xf0, if class == 7 { 8 } else { 4 }, insn.code & 8 != 0);
                state.regs[dst] = match op {
                    0xb0 if from_register && insn.off != 0 => {
                        sign_extended(state.regs[src], (insn.off as u64 / 8).clamp(1, 8)).cut(bytes)
                    }
                    0xb0 if from_register => state.copy_of(src, at as u32 + 1).cut(bytes),
                    0xb0 => immediate.cut(bytes),
                    // A byte swap's class says nothing of its width.
                    0xd0 => state.regs[dst].alu(op, immediate, 8),
                    _ => state.regs[dst].alu(op, if from_register { state.regs[src] } else { immediate }, bytes),
                };
            }
            _ => {}
        }
    }

    fn constant(&self, section: usize, offset: i64, bytes: u64) -> Value {
        let data = self.object.constants.get(&section).filter(|_| self.mode.trust_constants);
        let value = data.and_then(|data| {
            Bytes { data, big_endian: self.object.big_endian }.number(offset as usize, bytes as usize)
        });
        value.map_or(Value::Unsure, Value::Known)
    }
}

fn wide_immediate(function: &Function, at: usize) -> Value {
    match function.links.get(&at) {
        Some(Link::Map(map)) => Value::Map(*map),
        Some(Link::Constant(section, offset)) => Value::Constant(*section, *offset),
        Some(Link::Variable | Link::Function(_)) => ANY,
        Some(Link::Loader) => Value::Unsure,
        None => function.insns.get(at + 1).map_or(Value::Unsure, |next| {
            Value::Known(u64::from(function.insns[at].imm as u32) | (next.imm as u64) << 32)
        }),
    }
}

fn sign_extended(value: Value, bytes: u64) -> Value {
    match value.cut(bytes) {
        Value::Known(known) => Value::Known(((known << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)) as u64),
        Value::Runtime { .. } => ANY,
        _ => Value::Unsure,
    }
}

/// The state on one side of a conditional jump; none if it cannot go that way.
fn branch(state: &State, insn: &Insn, taken: bool) -> Option<State> {
    let (op, bytes) = (insn.code & 0xf0, if insn.code & 7 == 5 { 8 } else { 4 });
    let (dst, src) = (usize::from(insn.dst.0), usize::from(insn.src.0));
    let operand = if insn.code & 8 != 0 { state.regs[src] } else { Value::Known(i64::from(insn.imm) as u64) };
    // With the constant on the left, the same test is read from the other side.
    let mirrored = [(0x20, 0xa0), (0x30, 0xb0), (0x60, 0xc0), (0x70, 0xd0)]
        .iter()
        .find_map(|(a, b)| (op == *a).then_some(*b).or((op == *b).then_some(*a)));
    let (reg, op, operand) = match (state.regs[dst], operand) {
        (known @ Value::Known(_), Value::Runtime { .. }) => (src, mirrored.unwrap_or(op), known),
        _ => (dst, op, operand),
    };
    let narrowed = state.regs[reg].given(op, operand, bytes, taken)?;
    let mut state = state.clone();
    state.narrow(reg, narrowed);
    Some(state)
}
