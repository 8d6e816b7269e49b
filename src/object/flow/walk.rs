//! Running one program on abstract values.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use super::arithmetic;
use super::branch::{self, Edge};
use super::state::{CallArguments, State};
use super::value::{ANY, REGISTER_BYTES, Value};
use super::worklist::{Paths, Position, Worklist};
use crate::bpf::insn::{Alu, Atomic, Helper, Insn, R0, R2, R3, Width};
use crate::bpf::opcode::{Mode, Operation, Source};
use crate::object::bytes::Bytes;
use crate::object::{Function, FunctionIndex, Link, Object};

/// The kernel's `MAX_CALL_FRAMES`, which is 8 from Linux 5.10 to 6.12, and 16 in 7.3.
const MOST_CALL_FRAMES: usize = 16;
/// The offsets from the frame pointer that count as stack. They cover the largest frame that any kernel allows.
const STACK_OFFSETS: Range<i64> = -4096..0;
/// Entering a function means scanning it for jumps, which is charged as one step for this many instructions.
const INSNS_SCANNED_PER_STEP: usize = 8;
/// The arguments of a program, and of a global function, which is verified with no regard to its callers.
const UNKNOWN_ARGUMENTS: CallArguments = [ANY; 5];

/// Where a site is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SiteAt {
    pub function: FunctionIndex,
    /// The index of its instruction in that function.
    pub insn: usize,
}

/// What a walk takes the read-only data to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOnlyData {
    AsInFile,
    /// The loader may set it to anything.
    SetByLoader,
}

/// What one path hands to `bpf_tail_call`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TailCall {
    pub map: Value,
    pub index: Value,
}

/// One instruction, with what is needed to run it.
#[derive(Clone, Copy)]
struct Step<'a> {
    function: FunctionIndex,
    at: usize,
    insn: &'a Insn,
}

/// The walk through one function, for one set of arguments.
struct CallFrame {
    function: FunctionIndex,
    /// The number of callers above it.
    depth: usize,
    jump_targets: HashSet<usize>,
    worklist: Worklist,
    /// The join of what its paths have returned so far.
    returned: Option<Value>,
}

pub struct Walk<'a> {
    object: &'a Object,
    pub paths: Paths,
    read_only_data: ReadOnlyData,
    pub steps_left: usize,
    /// Whether some path was not followed to its end.
    pub incomplete: bool,
    /// The maps and indexes seen at each site.
    pub tail_calls: BTreeMap<SiteAt, BTreeSet<TailCall>>,
    /// The deepest use of each function's stack.
    pub stack_bytes: BTreeMap<FunctionIndex, u32>,
    /// What each function has returned for each set of arguments, so that it is walked only once with them.
    returns: HashMap<(FunctionIndex, CallArguments), Option<Value>>,
}

impl<'a> Walk<'a> {
    /// Walks a program and the functions that it calls, for at most `steps` instructions.
    pub fn through(
        object: &'a Object,
        program: FunctionIndex,
        paths: Paths,
        read_only_data: ReadOnlyData,
        steps: usize,
    ) -> Walk<'a> {
        let mut walk = Walk {
            object,
            paths,
            read_only_data,
            steps_left: steps,
            incomplete: false,
            tail_calls: BTreeMap::new(),
            stack_bytes: BTreeMap::new(),
            returns: HashMap::new(),
        };
        walk.function(program, UNKNOWN_ARGUMENTS, 0);
        walk
    }

    /// Takes `steps` from the budget, and says whether any of it is left.
    fn spend(&mut self, steps: usize) -> bool {
        if self.steps_left <= steps {
            self.steps_left = 0;
            self.incomplete = true;
            return false;
        }
        self.steps_left -= steps;
        true
    }

    /// Gives what the function returns; none if it never does.
    fn function(&mut self, function: FunctionIndex, arguments: CallArguments, depth: usize) -> Option<Value> {
        if let Some(known) = self.returns.get(&(function, arguments)) {
            return *known;
        }
        let insns = &self.object.function(function).insns;
        if depth >= MOST_CALL_FRAMES || !self.spend(insns.len() / INSNS_SCANNED_PER_STEP) {
            self.incomplete = true;
            return Some(Value::Unsure);
        }
        let jump_targets = insns.iter().enumerate().filter_map(|(at, insn)| insn.jump_target(at)).collect();
        let mut frame =
            CallFrame { function, depth, jump_targets, worklist: Worklist::new(self.paths), returned: None };
        frame.worklist.push(0, State::with_arguments(arguments));
        while let Some(position) = frame.worklist.pop() {
            if frame.worklist.is_overfull() {
                self.incomplete = true;
                break;
            }
            self.straight_run(&mut frame, position);
        }
        let returned = frame.returned.map(Value::in_another_function);
        self.returns.insert((function, arguments), returned);
        returned
    }

    /// Follows one path until it ends, jumps away, or reaches a place that other paths reach too. Every way on
    /// from there goes into the worklist.
    fn straight_run(&mut self, frame: &mut CallFrame, Position { mut at, mut state }: Position) {
        let insns = self.object.function(frame.function).insns.as_slice();
        while at < insns.len() && !frame.worklist.is_overfull() && self.spend(1) {
            let insn = &insns[at];
            let step = Step { function: frame.function, at, insn };
            let mut next = at + 1;
            match insn.operation() {
                Operation::Exit => {
                    let result = state.get(R0);
                    frame.returned = Some(frame.returned.map_or(result, |earlier| earlier.join(result)));
                    return;
                }
                Operation::IndirectJump => {
                    self.incomplete = true;
                    return;
                }
                Operation::Jump | Operation::LongJump => {
                    if let Some(target) = insn.jump_target(at) {
                        frame.worklist.push(target, state);
                    }
                    return;
                }
                Operation::JumpIf(comparison) => {
                    // Only a damaged jump has no target, and it is passed over.
                    if let Some(target) = insn.jump_target(at) {
                        if let Some(taken) = branch::follow(&state, insn, comparison, Edge::Taken) {
                            frame.worklist.push(target, taken);
                        }
                        let Some(not_taken) = branch::follow(&state, insn, comparison, Edge::NotTaken) else { return };
                        state = not_taken;
                    }
                }
                Operation::Call => {
                    let Some(result) = self.call(step, &mut state, frame.depth) else { return };
                    state.return_from_call(result);
                }
                Operation::LoadImm64 => {
                    state.set(insn.dst, imm64(self.object.function(frame.function), at));
                    next += 1;
                }
                // The kernel turns a packet load into a call.
                Operation::LoadPacket => state.return_from_call(ANY),
                Operation::Load { mode, width } => self.load(step, &mut state, mode, width),
                Operation::Store { mode, width, source } => self.store(step, &mut state, mode, width, source),
                Operation::Alu { op, width, source } => self.alu(step, &mut state, op, width, source),
            }
            at = next;
            if frame.jump_targets.contains(&at) {
                frame.worklist.push(at, state);
                return;
            }
        }
    }

    /// The offset from the frame pointer of an access at `pointer + off`, if that is on the stack. It also counts
    /// the access towards the depth of the function's stack.
    fn stack_access(&mut self, function: FunctionIndex, pointer: Value, off: i16) -> Option<i64> {
        let Value::Stack(base) = pointer else { return None };
        let offset = base.checked_add(off.into())?;
        if !STACK_OFFSETS.contains(&offset) {
            return None;
        }
        let deepest = self.stack_bytes.entry(function).or_default();
        *deepest = (*deepest).max(-offset as u32);
        Some(offset)
    }

    /// Gives what the call returns; none if it never does.
    fn call(&mut self, Step { function, at, insn }: Step, state: &mut State, depth: usize) -> Option<Value> {
        if insn.is_tail_call() {
            let tail_call = TailCall { map: state.get(R2).with_id(None), index: state.get(R3).with_id(None) };
            self.tail_calls.entry(SiteAt { function, insn: at }).or_default().insert(tail_call);
            return Some(ANY);
        }
        let arguments = state.arguments();
        for argument in arguments {
            let Some(offset) = self.stack_access(function, argument, 0) else { continue };
            if insn.helper().is_some_and(Helper::fills_buffer) {
                state.forget(offset);
            }
            state.doubt_constants_from(offset);
        }
        let Some(&Link::Function(callee)) = self.object.function(function).links.get(&at) else {
            return Some(ANY);
        };
        if self.object.function(callee).global {
            // The verifier checks a global function on its own (Linux 5.6, 51c39bb1d5d1), so nothing that is known
            // goes in or comes out.
            self.function(callee, UNKNOWN_ARGUMENTS, depth + 1)?;
            Some(ANY)
        } else {
            self.function(callee, arguments.map(Value::in_another_function), depth + 1)
        }
    }

    /// An instruction's immediate, which is unsure if the loader will rewrite it.
    fn immediate(&self, Step { function, at, insn }: Step) -> Value {
        if self.object.function(function).links.contains_key(&at) { Value::Unsure } else { Value::immediate(insn.imm) }
    }

    fn load(&mut self, Step { function, insn, .. }: Step, state: &mut State, mode: Mode, width: Width) {
        let bytes = width.bytes();
        let pointer = state.get(insn.src);
        let loaded = if let Some(offset) = self.stack_access(function, pointer, insn.off) {
            state.load(offset, bytes)
        } else {
            match pointer {
                Value::ReadOnly { section, offset } => {
                    self.read_only_value(section, offset.wrapping_add(insn.off.into()), bytes)
                }
                Value::Unsure => Value::Unsure,
                _ => ANY.truncated(bytes),
            }
        };
        state.set(insn.dst, if mode == Mode::MemSx { loaded.sign_extended(bytes) } else { loaded });
    }

    fn read_only_value(&self, section: usize, offset: i64, bytes: u64) -> Value {
        if self.read_only_data == ReadOnlyData::SetByLoader {
            return Value::Unsure;
        }
        let Some(data) = self.object.read_only_data.get(&section) else { return Value::Unsure };
        let data = Bytes { data, big_endian: self.object.big_endian };
        data.number(offset as usize, bytes as usize).map_or(Value::Unsure, Value::Known)
    }

    fn store(&mut self, step: Step, state: &mut State, mode: Mode, width: Width, source: Source) {
        let Step { function, at, insn } = step;
        if let Some(offset) = self.stack_access(function, state.get(insn.dst), insn.off) {
            let value = match source {
                Source::Immediate => self.immediate(step),
                Source::Register => state.copy_of(insn.src, at),
            };
            state.store(offset, width.bytes(), if mode == Mode::Atomic { ANY } else { value });
        }
        if mode == Mode::Atomic {
            match insn.atomic() {
                Atomic::CmpXchg => state.set(R0, ANY),
                Atomic::LoadAcq => state.set(insn.dst, ANY),
                Atomic::Fetch => state.set(insn.src, ANY),
                Atomic::NoFetch => {}
            }
        }
    }

    fn alu(&self, step: Step, state: &mut State, op: Alu, width: Width, source: Source) {
        let Step { at, insn, .. } = step;
        let bytes = width.bytes();
        let left = state.get(insn.dst);
        let result = match (op, source) {
            // A move with an offset is a `movsx`, and the offset is the number of bits to extend.
            (Alu::Mov, Source::Register) if insn.off != 0 => {
                let source_bytes = (insn.off as u64 / 8).clamp(1, REGISTER_BYTES);
                state.get(insn.src).sign_extended(source_bytes).truncated(bytes)
            }
            (Alu::Mov, Source::Register) => state.copy_of(insn.src, at).truncated(bytes),
            (Alu::Mov, Source::Immediate) => self.immediate(step).truncated(bytes),
            // In a byte swap, the class does not give the width, and the source bit gives the byte order.
            (Alu::End, _) => arithmetic::apply(op, left, self.immediate(step), REGISTER_BYTES),
            (_, Source::Register) => arithmetic::apply(op, left, state.get(insn.src), bytes),
            (_, Source::Immediate) => arithmetic::apply(op, left, self.immediate(step), bytes),
        };
        state.set(insn.dst, result);
    }
}

/// What the `ld_imm64` at index `at` loads.
fn imm64(function: &Function, at: usize) -> Value {
    match function.links.get(&at) {
        Some(&Link::Map(map)) => Value::Map(map),
        Some(&Link::ReadOnly { section, offset }) => Value::ReadOnly { section, offset },
        Some(Link::Variable | Link::Function(_)) => ANY,
        Some(Link::Loader) => Value::Unsure,
        None => {
            let Some(second_slot) = function.insns.get(at + 1) else { return Value::Unsure };
            let low_half = u64::from(function.insns[at].imm as u32);
            let high_half = u64::from(second_slot.imm as u32);
            Value::Known(high_half << 32 | low_half)
        }
    }
}
