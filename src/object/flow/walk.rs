//! Running one program on abstract values.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use super::choices::Choices;
use super::held::Held;
use super::place::SiteAt;
use super::slice::{self, Interest, Slice};
use super::state::{CallArguments, Exactness, State};
use super::trail::{Onward, Trail};
use super::value::{ANY, LoaderId, REGISTER_BYTES, Value};
use super::worklist::{Partitions, Paths, Position, Worklist};
use super::{arithmetic, branch};
use crate::bpf::insn::{Alu, Atomic, Insn, R0, Width};
use crate::bpf::opcode::{Mode, Operation, Source};
use crate::bpf::registers;
use crate::object::bytes::Bytes;
use crate::object::{Function, FunctionIndex, Link, Object, Returns};

/// The kernel's `MAX_CALL_FRAMES`, which is 8 from Linux 5.10 to 6.12, and 16 in 7.3.
pub const MOST_CALL_FRAMES: usize = 16;
/// The offsets from the frame pointer that count as stack. They cover the largest frame that any kernel allows.
const STACK_OFFSETS: Range<i64> = -4096..0;
/// Entering a function means scanning it for jumps and slices, which is charged as one step for this many instructions.
const INSNS_SCANNED_PER_STEP: usize = 4;
/// The arguments of a program, and of a global function, which is verified with no regard to its callers.
const UNKNOWN_ARGUMENTS: CallArguments = [ANY; 5];

/// What a walk takes the read-only data to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOnlyData {
    AsInFile,
    /// The loader may set it to anything.
    SetByLoader,
}

/// What a site is given in place of a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NotAMap {
    Number(u64),
    /// The address of a variable.
    Variable,
    /// What a lookup in another map gave.
    LookedUp,
}

/// What one path hands to `bpf_tail_call`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TailCall {
    pub map: Value,
    pub index: Value,
    pub not_a_map: Option<NotAMap>,
    /// Whether the verifier may rule its path out.
    pub is_in_doubt: bool,
    pub held: Held,
    pub choices: Choices,
}

/// When the kernel calls a callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callback {
    /// Before the helper returns, as `bpf_loop` does.
    AtOnce,
    /// From a timer or a workqueue.
    Later,
}

/// What a program does apart from its tail calls, where that decides whether it loads.
#[derive(Clone, Debug, Default)]
pub struct Conduct {
    /// The sites whose result some path reads.
    pub results_read: BTreeSet<SiteAt>,
    pub callbacks: BTreeMap<FunctionIndex, Callback>,
    /// Whether it calls `bpf_override_return`.
    pub overrides_return: bool,
}

/// The deepest use of a function's stack, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct StackUse {
    pub deepest: u32,
    /// This leaves out the code that the loader can switch off.
    pub in_every_load: u32,
}

impl StackUse {
    pub fn widen(&mut self, other: StackUse) {
        self.deepest = self.deepest.max(other.deepest);
        self.in_every_load = self.in_every_load.max(other.in_every_load);
    }
}

/// One instruction, with what is needed to run it.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub function: FunctionIndex,
    pub at: usize,
    pub insn: &'a Insn,
}

/// How a function is entered.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Entry {
    pub function: FunctionIndex,
    pub arguments: CallArguments,
    /// Whether it is a static function that is called directly, which the verifier checks as a part of its caller.
    pub is_part_of_caller: bool,
    pub exactness: Exactness,
    pub held: Held,
    pub choices: Choices,
}

impl Entry {
    /// That of a program, a global function or a callback.
    pub fn on_its_own(function: FunctionIndex, choices: Choices) -> Entry {
        Entry {
            function,
            arguments: UNKNOWN_ARGUMENTS,
            is_part_of_caller: false,
            exactness: Exactness::Exact,
            held: Held::default(),
            choices,
        }
    }
}

/// The walk through one function, for one entry.
pub struct CallFrame {
    pub function: FunctionIndex,
    /// The number of callers above it.
    pub depth: usize,
    is_part_of_caller: bool,
    jump_targets: HashSet<usize>,
    slices: Vec<Slice>,
    worklist: Worklist,
    /// What its paths have returned so far.
    returned: Partitions,
}

impl CallFrame {
    pub fn go_on_at(&mut self, at: usize, state: State) {
        if let Some(slice) = self.slices.get(at) {
            self.worklist.push(at, state, *slice);
        }
    }

    pub fn leave(&mut self, state: &State, result: Value) {
        self.returned.add(state.returning(self.function, result), Slice::of([R0]), true);
    }
}

/// Gives the longest way on from a tail call, if it leads anywhere.
pub type HopCounter<'a> = &'a dyn Fn(&TailCall) -> Option<Onward>;

/// What a walk is to do.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub object: &'a Object,
    /// The functions that have a site, or call one that has.
    pub leading_to_sites: &'a BTreeSet<FunctionIndex>,
    pub paths: Paths,
    pub read_only_data: ReadOnlyData,
    /// Only a walk that has this keeps trails.
    pub hop_counter: Option<HopCounter<'a>>,
}

pub struct Walk<'a> {
    pub plan: Plan<'a>,
    pub steps_left: usize,
    /// Whether some path was not followed to its end.
    pub incomplete: bool,
    /// The maps and indexes seen at each site.
    pub tail_calls: BTreeMap<SiteAt, BTreeSet<TailCall>>,
    pub conduct: Conduct,
    pub stack_use: BTreeMap<FunctionIndex, StackUse>,
    pub longest_trail: Trail,
    /// What each entry has returned, so that it is walked only once.
    returns: HashMap<Entry, Rc<[State]>>,
}

impl<'a> Walk<'a> {
    /// Walks a program and the functions that it calls, for at most `steps` instructions.
    pub fn through(plan: Plan<'a>, program: FunctionIndex, steps: usize) -> Walk<'a> {
        let mut walk = Walk {
            plan,
            steps_left: steps,
            incomplete: false,
            tail_calls: BTreeMap::new(),
            conduct: Conduct::default(),
            stack_use: BTreeMap::new(),
            longest_trail: Trail::default(),
            returns: HashMap::new(),
        };
        for returned in walk.function(Entry::on_its_own(program, Choices::default()), 0).iter() {
            walk.longest_trail.join(&returned.trail);
        }
        walk
    }

    /// Takes `steps` from the budget, and says whether any of it is left.
    pub fn spend(&mut self, steps: usize) -> bool {
        if self.steps_left <= steps {
            self.steps_left = 0;
            self.incomplete = true;
            return false;
        }
        self.steps_left -= steps;
        true
    }

    /// Gives the states in which the function returns. Their trails start at its entry.
    pub fn function(&mut self, entry: Entry, depth: usize) -> Rc<[State]> {
        if let Some(known) = self.returns.get(&entry) {
            return known.clone();
        }
        let function = self.plan.object.function(entry.function);
        let mut start = State::with_arguments(entry.arguments);
        start.exactness = entry.exactness;
        start.held = entry.held.clone();
        start.choices = entry.choices.clone();
        if depth >= MOST_CALL_FRAMES || !self.spend(function.insns.len() / INSNS_SCANNED_PER_STEP) {
            self.incomplete = true;
            return Rc::new([State::with_arguments(UNKNOWN_ARGUMENTS).returning(entry.function, Value::Unsure)]);
        }
        let interest =
            Interest { leading_to_sites: self.plan.leading_to_sites, counts_rounds: self.plan.hop_counter.is_some() };
        let mut frame = CallFrame {
            function: entry.function,
            depth,
            is_part_of_caller: entry.is_part_of_caller,
            jump_targets: function.insns.iter().enumerate().filter_map(|(at, insn)| insn.jump_target(at)).collect(),
            slices: match self.plan.paths {
                Paths::Merged => slice::slices(function, interest),
                Paths::Separate => vec![Slice::default(); function.insns.len()],
            },
            worklist: Worklist::new(self.plan.paths),
            returned: Partitions::default(),
        };
        frame.go_on_at(0, start);
        while let Some(position) = frame.worklist.pop() {
            if frame.worklist.is_overfull() {
                self.incomplete = true;
                break;
            }
            if position.state.trail.is_endless() {
                self.longest_trail.clone_from(&position.state.trail);
            }
            if self.longest_trail.is_endless() {
                break;
            }
            self.straight_run(&mut frame, position);
        }
        let returned: Rc<[State]> = frame.returned.states.into();
        self.returns.insert(entry, returned.clone());
        returned
    }

    /// Follows one path until it ends, jumps away, or reaches a place that other paths reach too. Every way on
    /// from there goes into the worklist.
    fn straight_run(&mut self, frame: &mut CallFrame, Position { mut at, mut state }: Position) {
        let function = self.plan.object.function(frame.function);
        while at < function.insns.len() && !frame.worklist.is_overfull() && self.spend(1) {
            let insn = &function.insns[at];
            let step = Step { function: frame.function, at, insn };
            if let Value::NoResult(site) = state.get(R0)
                && reads_result(frame, function, insn)
            {
                self.conduct.results_read.insert(site);
                state.set(R0, ANY);
            }
            let mut next = at + 1;
            match insn.operation() {
                Operation::Exit => return frame.leave(&state, state.get(R0)),
                Operation::IndirectJump => {
                    self.incomplete = true;
                    return;
                }
                Operation::Jump | Operation::LongJump => {
                    if let Some(target) = insn.jump_target(at) {
                        frame.go_on_at(target, state);
                    }
                    return;
                }
                Operation::JumpIf(test) => {
                    // Only a damaged jump has no target, and it is passed over.
                    if let Some(target) = insn.jump_target(at) {
                        let [taken, not_taken] = branch::follow(&state, frame.function, insn, test);
                        if let Some(taken) = taken {
                            frame.go_on_at(target, taken);
                        }
                        let Some(not_taken) = not_taken else { return };
                        state = not_taken;
                    }
                }
                Operation::Call if insn.is_tail_call() => self.tail_call(step, frame, &mut state),
                Operation::Call => match function.links.get(&at) {
                    Some(&Link::Function(callee)) => return self.call_function(step, frame, state, callee),
                    _ => self.call_kernel(step, frame, &mut state),
                },
                Operation::LoadImm64 => {
                    state.set(insn.dst, self.imm64(step));
                    if function.links.get(&at) == Some(&Link::Variable) {
                        state.give_id(insn.dst, at);
                    }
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
                return frame.go_on_at(at, state);
            }
        }
    }

    /// The offset from the frame pointer of an access at `pointer + off`, if that is on the stack. It also counts
    /// the access towards the depth of the function's stack.
    pub fn stack_access(&mut self, function: FunctionIndex, state: &State, pointer: Value, off: i16) -> Option<i64> {
        let Value::Stack(base) = pointer else { return None };
        let offset = base.checked_add(off.into())?;
        if !STACK_OFFSETS.contains(&offset) {
            return None;
        }
        let deepest = -offset as u32;
        let in_every_load = if state.choices.are_none() { deepest } else { 0 };
        self.stack_use.entry(function).or_default().widen(StackUse { deepest, in_every_load });
        Some(offset)
    }

    /// An instruction's immediate, which the loader may rewrite.
    fn immediate(&self, Step { function, at, insn }: Step) -> Value {
        match self.plan.object.function(function).links.get(&at) {
            None => Value::immediate(insn.imm),
            Some(Link::Core) => Value::FromLoader(LoaderId::of((function, at))),
            Some(_) => Value::Unsure,
        }
    }

    /// What an `ld_imm64` loads.
    fn imm64(&self, step: Step) -> Value {
        let function = self.plan.object.function(step.function);
        match function.links.get(&step.at) {
            Some(&Link::Map(map)) => Value::Map(map),
            Some(&Link::ReadOnly { section, offset }) => Value::ReadOnly { section, offset },
            Some(&Link::Function(callback)) => Value::Function(callback),
            Some(&Link::Kconfig { symbol }) => Value::Kconfig(LoaderId::of((function.file.0, symbol))),
            Some(Link::Variable) => ANY,
            Some(Link::Core | Link::Loader) => self.immediate(step),
            None => match function.insns.get(step.at + 1) {
                Some(second_slot) if step.insn.src == R0 => {
                    Value::Known(u64::from(second_slot.imm as u32) << 32 | u64::from(step.insn.imm as u32))
                }
                _ => Value::Unsure,
            },
        }
    }

    fn load(&mut self, Step { function, insn, .. }: Step, state: &mut State, mode: Mode, width: Width) {
        let bytes = width.bytes();
        let pointer = state.get(insn.src);
        let loaded = if let Some(offset) = self.stack_access(function, state, pointer, insn.off) {
            state.load(offset, bytes)
        } else {
            match pointer {
                Value::ReadOnly { section, offset } => {
                    self.read_only_value(section, offset.wrapping_add(insn.off.into()), bytes)
                }
                Value::Kconfig(variable) => Value::FromLoader(LoaderId::of((variable, insn.off, bytes))),
                Value::Unsure | Value::FromLoader(_) => Value::Unsure,
                _ => ANY.truncated(bytes),
            }
        };
        state.set(insn.dst, if mode == Mode::MemSx { loaded.sign_extended(bytes) } else { loaded });
    }

    fn read_only_value(&self, section: usize, offset: i64, bytes: u64) -> Value {
        if self.plan.read_only_data == ReadOnlyData::SetByLoader {
            return Value::FromLoader(LoaderId::of((section, offset, bytes)));
        }
        let Some(data) = self.plan.object.read_only_data.get(&section) else { return Value::Unsure };
        let data = Bytes { data, big_endian: self.plan.object.big_endian };
        data.number(offset as usize, bytes as usize).map_or(Value::Unsure, Value::Known)
    }

    fn store(&mut self, step: Step, state: &mut State, mode: Mode, width: Width, source: Source) {
        let Step { function, at, insn } = step;
        if let Some(offset) = self.stack_access(function, state, state.get(insn.dst), insn.off) {
            let value = match source {
                Source::Immediate => self.immediate(step),
                Source::Register => state.copy_of(insn.src, at),
            };
            let store = if self.plan.hop_counter.is_some() { State::store_exactly } else { State::store };
            store(state, offset, width.bytes(), if mode == Mode::Atomic { ANY } else { value });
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
        if op == Alu::And && left.is_runtime() {
            state.lower_to(Exactness::Masked);
        }
        state.set(insn.dst, result);
    }
}

/// Whether the verifier wants a value in r0 for this instruction. A static function may hand on the lack of one.
fn reads_result(frame: &CallFrame, function: &Function, insn: &Insn) -> bool {
    match insn.operation() {
        Operation::Exit => !frame.is_part_of_caller && (frame.depth == 0 || function.returns != Some(Returns::Nothing)),
        _ => registers::is_operand(insn, R0),
    }
}
