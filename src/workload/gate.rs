//! The program that is attached in place of a user's tracing entry. It lets one process tree's events through, hands them
//! to the chain's copies in turns, and times them.
//!
//! It makes its hops in functions, so that the chain returns to it. After each timed hop it times one to an empty program,
//! and the difference is the chain's own cost. That hop comes second, so the gate takes only one of the chain's 33.

use super::process_tree::unless_member;
use super::spec::{Argument, Function, MapSpec, ProgramSpec};
use super::wrapper::MISSED;
use crate::bpf::asm::{Asm, Forward, MapIndex};
use crate::bpf::insn::{Alu, Cond, FP, Helper, R0, R1, R2, R3, R6, R7, R8, R9, Width};
use crate::model::Slot;

/// The gate's maps, in order. [`maps`] gives all but the last, which is the set of tasks.
pub const JUMPS: MapIndex = MapIndex(0);
pub const COUNTERS: MapIndex = MapIndex(1);
pub const TURNS: MapIndex = MapIndex(2);
pub const CONTROL: MapIndex = MapIndex(3);
const LOCK: MapIndex = MapIndex(4);
const TASKS: MapIndex = MapIndex(5);

/// The slots below this are for timed copies, and those up to twice this for the empty program of each.
pub const TIMED_SLOTS: u32 = 32;
/// Each build has a slot for its logging copy, from here on. The timed slot of the same number is of that build too.
pub const FIRST_LOGGING_SLOT: u32 = 2 * TIMED_SLOTS;
const MOST_BUILDS: u32 = 2;

const PAST_THE_END: i32 = 1 << 16;

/// After the last turn, the second half of the list comes again. The code masks by it, so it is a power of two.
pub const TURN_COUNT: usize = 2048;
/// A window of more nanoseconds than this is counted apart. Few chains take so long, and a busy host's pauses do.
pub const SLOW_NS: i32 = 100_000;

/// Some events in a row, for one slot. The first `warm_up` of them are not timed.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub slot: Slot,
    pub events: u32,
    pub warm_up: u32,
}

impl Turn {
    const BYTES: usize = 16;

    pub fn bytes(self) -> impl Iterator<Item = u8> {
        [self.slot.0, self.events, self.warm_up, 0].into_iter().flat_map(u32::to_ne_bytes)
    }
}

/// What user space can change while events come.
#[derive(Clone, Copy, Default)]
pub struct Control {
    /// This takes every event, whatever the turns say.
    pub only_slot: Option<Slot>,
    /// Events still run, and are not timed.
    pub is_paused: bool,
}

impl Control {
    pub fn bytes(self) -> Vec<u8> {
        [self.only_slot.map_or(0, |slot| slot.0 + 1), self.is_paused.into()]
            .into_iter()
            .flat_map(u32::to_ne_bytes)
            .collect()
    }
}

/// The 64-bit counters of each CPU, by their places. [`Sum`] has those that follow, for each timed slot.
#[derive(Clone, Copy)]
pub enum Counter {
    /// The events of the process tree.
    Events,
    /// Those whose hop into the chain was not taken.
    Missed,
    /// The turn that is next, and what is left of this one.
    NextTurn,
    Slot,
    EventsLeft,
    WarmUpLeft,
    FirstSum,
}

#[derive(Clone, Copy)]
pub enum Sum {
    Events,
    ChainNs,
    EmptyNs,
    /// The events that the chain was slow in, and their time. They are in none of the above.
    SlowEvents,
    SlowNs,
    /// The events that the empty program was slow in.
    SlowEmpty,
}

/// The code shifts by it, so it is a power of two.
pub const SUMS_PER_SLOT: usize = 8;
const COUNTER_BYTES: usize = size_of::<u64>();

const fn offset(place: usize) -> i16 {
    (place * COUNTER_BYTES) as i16
}

pub fn maps() -> [MapSpec; 5] {
    let counters = Counter::FirstSum as usize + TIMED_SLOTS as usize * SUMS_PER_SLOT;
    [
        MapSpec::Programs { slots: FIRST_LOGGING_SLOT + MOST_BUILDS },
        MapSpec::PerCpuValue { bytes: (counters * COUNTER_BYTES) as u32 },
        MapSpec::Value { bytes: (TURN_COUNT * Turn::BYTES) as u32 },
        MapSpec::Value { bytes: Control::default().bytes().len() as u32 },
        MapSpec::Value { bytes: COUNTER_BYTES as u32 },
    ]
}

/// Where the time of the chain's window is kept on the stack.
const CHAIN_NS_AT: i16 = -24;

/// The context is in r6 throughout, the CPU's counters in r7, and the slot in r8.
struct Gate {
    asm: Asm,
    /// The calls of the function that hops to the chain, of the one that hops to the empty program, and of the one that
    /// only warms the way.
    calls: [Vec<Forward>; 3],
    exits: Vec<Forward>,
}

impl Gate {
    fn load(&mut self, counter: Counter) -> &mut Asm {
        self.asm.load(Width::Double, R1, R7, offset(counter as usize))
    }

    fn store(&mut self, counter: Counter) -> &mut Asm {
        self.asm.store(Width::Double, R7, offset(counter as usize), R1)
    }

    fn choose_slot(&mut self) {
        self.load(Counter::EventsLeft);
        let in_turn = self.asm.jump_if(Cond::Ne, R1, 0);
        // r2 = &turns[next_turn], and next_turn = the one after it
        self.load(Counter::NextTurn).alu(Alu::And, R1, TURN_COUNT as i32 - 1).mov(R3, R1);
        self.asm.alu(Alu::Lsh, R3, Turn::BYTES.ilog2() as i32).map_value(R2, TURNS).alu(Alu::Add, R2, R3);
        self.asm.mov(R3, R1).alu(Alu::And, R3, TURN_COUNT as i32 / 2).alu(Alu::Add, R1, 1).alu(Alu::Or, R1, R3);
        self.store(Counter::NextTurn);
        for (counter, field) in [(Counter::Slot, 0), (Counter::WarmUpLeft, 8), (Counter::EventsLeft, 4)] {
            self.asm.load(Width::Word, R1, R2, field);
            self.store(counter);
        }
        self.asm.land(in_turn).alu(Alu::Sub, R1, 1);
        self.store(Counter::EventsLeft);
        self.load(Counter::Slot).mov(R8, R1).map_value(R2, CONTROL).load(Width::Word, R1, R2, 0);
        let by_turns = self.asm.jump_if(Cond::Eq, R1, 0);
        self.asm.mov(R8, R1).alu(Alu::Sub, R8, 1).land(by_turns);
    }

    /// Hops to the slot in r8, or to its empty program. The result is in r0.
    fn hop(&mut self, is_empty: bool) {
        self.asm.mov(R1, R6).mov(R2, R8).alu(Alu::Add, R2, if is_empty { TIMED_SLOTS as i32 } else { 0 });
        self.calls[usize::from(is_empty)].push(self.asm.call_function());
    }

    fn count_if_missed(&mut self) {
        self.asm.alu(Alu::Lsh, R0, 32).alu(Alu::Rsh, R0, 32);
        let taken = self.asm.jump_if(Cond::Ne, R0, MISSED as i32);
        self.asm.accumulate(R7, offset(Counter::Missed as usize), 1).land(taken);
    }

    fn hop_and_leave(&mut self) {
        self.hop(false);
        self.count_if_missed();
        self.exits.push(self.asm.jump());
    }

    /// One log cannot take two CPUs' events at once. An event that finds it in use runs through a timed copy.
    fn log(&mut self) {
        let is_timed = self.asm.jump_if(Cond::Lt, R8, FIRST_LOGGING_SLOT as i32);
        self.asm.map_value(R9, LOCK).mov(R1, 1).atomic_add(R9, R1).load(Width::Double, R1, R9, 0);
        let is_ours = self.asm.jump_if(Cond::Eq, R1, 1);
        self.asm.mov(R1, -1).atomic_add(R9, R1).alu(Alu::Sub, R8, FIRST_LOGGING_SLOT as i32);
        self.hop_and_leave();
        self.asm.land(is_ours);
        self.hop(false);
        self.asm.mov(R1, -1).atomic_add(R9, R1);
        self.count_if_missed();
        self.exits.push(self.asm.jump());
        self.asm.land(is_timed);
    }

    /// Both windows hold the same instructions of ours. It leaves the time in r9, and what the hop returned in r0.
    fn timed_hop(&mut self, is_empty: bool) {
        const RETURNED_AT: i16 = -32;
        self.asm.call(Helper::KtimeGetNs).mov(R9, R0);
        self.hop(is_empty);
        self.asm.store(Width::Double, FP, RETURNED_AT, R0).call(Helper::KtimeGetNs);
        self.asm.alu(Alu::Sub, R0, R9).mov(R9, R0).load(Width::Double, R0, FP, RETURNED_AT);
    }

    fn time(&mut self) {
        // Or else only the first window would find the clock's code and the array cold. A slot past the end is no hop.
        self.asm.call(Helper::KtimeGetNs).mov(R1, R6).mov(R2, R0).alu(Alu::Or, R2, PAST_THE_END);
        self.calls[2].push(self.asm.call_function());
        self.asm.call(Helper::KtimeGetNs);
        self.timed_hop(false);
        self.asm.store(Width::Double, FP, CHAIN_NS_AT, R9);
        self.count_if_missed();
        self.timed_hop(true);

        self.load(Counter::WarmUpLeft);
        let is_warm = self.asm.jump_if(Cond::Eq, R1, 0);
        self.asm.alu(Alu::Sub, R1, 1);
        self.store(Counter::WarmUpLeft);
        self.exits.push(self.asm.jump());
        self.asm.land(is_warm).map_value(R2, CONTROL).load(Width::Word, R1, R2, 4);
        self.exits.push(self.asm.jump_if(Cond::Ne, R1, 0));

        // r7 = the slot's sums
        self.asm.alu(Alu::And, R8, TIMED_SLOTS as i32 - 1).alu(
            Alu::Lsh,
            R8,
            (SUMS_PER_SLOT * COUNTER_BYTES).ilog2() as i32,
        );
        self.asm.alu(Alu::Add, R7, R8).load(Width::Double, R1, FP, CHAIN_NS_AT);
        let at = |sum: Sum| offset(Counter::FirstSum as usize + sum as usize);
        let is_chain_slow = self.asm.jump_if(Cond::Gt, R1, SLOW_NS);
        let is_empty_slow = self.asm.jump_if(Cond::Gt, R9, SLOW_NS);
        self.asm.accumulate(R7, at(Sum::Events), 1).accumulate(R7, at(Sum::ChainNs), R1).accumulate(
            R7,
            at(Sum::EmptyNs),
            R9,
        );
        self.exits.push(self.asm.jump());
        self.asm.land(is_chain_slow).accumulate(R7, at(Sum::SlowEvents), 1).accumulate(R7, at(Sum::SlowNs), R1);
        self.exits.push(self.asm.jump());
        self.asm.land(is_empty_slow).accumulate(R7, at(Sum::SlowEmpty), 1);
    }
}

/// The gate always returns `verdict`. Unless it `is_clocked`, it only makes the hop, for a caller that has a clock.
pub fn spec(is_clocked: bool, verdict: u32) -> ProgramSpec {
    let mut gate = Gate { asm: Asm::default(), calls: Default::default(), exits: Vec::new() };
    gate.asm.mov(R6, R1);
    gate.exits.push(unless_member(&mut gate.asm, TASKS));
    gate.exits.push(gate.asm.lookup_first(COUNTERS));
    gate.asm.mov(R7, R0).accumulate(R7, offset(Counter::Events as usize), 1);
    gate.choose_slot();
    gate.log();
    if is_clocked {
        gate.time()
    } else {
        gate.hop_and_leave()
    }

    let Gate { mut asm, calls, exits } = gate;
    exits.into_iter().for_each(|exit| _ = asm.land(exit));
    asm.ret(verdict);
    let mut functions = Vec::new();
    // Each hop has a site of its own, so that the CPU predicts both.
    for calls in calls.into_iter().filter(|calls| !calls.is_empty()) {
        functions.push(Function { start: asm.here(), global: false, argument: Argument::Context });
        calls.into_iter().for_each(|call| _ = asm.land(call));
        asm.mov(R3, R2).map(R2, JUMPS).call(Helper::TailCall).ret(MISSED);
    }
    ProgramSpec::new("gate", asm, functions)
}
