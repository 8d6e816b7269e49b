//! Chains of tail calls.
//!
//! Programs stand at positions 0 to 33. Each has one site, into the next position's slot, and then returns a
//! marker of its own. The last one's slot stays empty. So a run that starts `n` positions before the last and
//! returns the last marker took exactly `n` hops, and no hop paid for the proof.

use super::known_field::KnownField;
use super::spec::{Argument, ChainSpec, Entry, Function, JUMPS, MapSpec, ProgramSpec, Rewire};
use crate::bpf::asm::{Asm, Forward, MapIndex};
use crate::bpf::insn::{Alu, Cond, Helper, R0, R1, R2, R3, R4, Width};
use crate::bpf::prog_type::BpfProgType;
use crate::model::{Frame, Hops, Kind, Percent, Slot};

/// The last position, which is the limit of hops away from the first.
const LAST: u32 = 33;
/// The prog array has slots for each position, and for the empty one that the last program aims at.
const POSITIONS_WITH_SLOTS: u32 = LAST + 2;
/// How many programs share a position under `indirect-random`. Random bits pick one, so it is a power of two.
const TARGETS: u32 = 4;
/// Markers start here, clear of every verdict. Each row's are further on by more than a row has positions.
const FIRST_MARKER: u32 = 1000;
const MARKERS_PER_ROW: u32 = 100;
/// The choice of a shortcut uses this many random bits, which gives its share to a millionth.
const SHARE_BITS: u32 = 20;
/// The multiplier of Knuth's 64-bit linear congruential generator.
const RANDOM_MULTIPLIER: u64 = 6_364_136_223_846_793_005;

/// This map carries a toggle or a random number from run to run.
pub const STATE: MapIndex = MapIndex(1);
pub(super) const STATE_MAP: MapSpec = MapSpec::Value { bytes: size_of::<u64>() as u32 };
/// The map of a [`Harness`].
pub const HARNESS: MapIndex = MapIndex(2);

/// Code round a chain, for benchmarks that count or time inside the kernel.
pub trait Harness {
    fn map(&self) -> MapSpec;

    /// Starts the entry program. It must leave the context in r1.
    fn opening(&self, asm: &mut Asm);

    /// Whether the opening leaves the path of `mixed`, 0 or 1, in r0. Both paths then end in one program.
    fn picks_path(&self) -> bool {
        false
    }

    /// Runs only when the chain has reached its end.
    fn ending(&self, _asm: &mut Asm) {}

    /// What every program must return in place of its marker, because the kernel acts on it.
    fn verdict(&self) -> Option<u32> {
        None
    }
}

/// Makes the entry program choose a shorter path at random.
#[derive(Clone, Copy, Debug)]
pub struct Shortcut {
    pub hops: Hops,
    /// The share of runs that still take the full length.
    pub long_share: Percent,
}

#[derive(Clone, Copy)]
pub struct Chain<'a> {
    pub kind: Kind,
    pub prog_type: BpfProgType,
    pub frame: Frame,
    pub harness: Option<&'a dyn Harness>,
    pub shortcut: Option<Shortcut>,
    /// Whether one entry program serves all lengths, by having its slot rewired. That suits hooks where changing the
    /// entry is slow.
    pub one_entry: bool,
}

/// Where a program stands. `mixed` and `indirect-random` have several rows of positions.
#[derive(Clone, Copy)]
struct Place {
    position: u32,
    row: u32,
}

impl Place {
    fn before_end(hops: Hops, row: u32) -> Place {
        Place { position: LAST - hops.get(), row }
    }

    fn next(self) -> Place {
        Place { position: self.position + 1, ..self }
    }

    /// What its program returns if the site falls through.
    fn marker(self) -> u32 {
        FIRST_MARKER + MARKERS_PER_ROW * self.row + self.position
    }
}

/// A call to a function that holds the site of `place`, and that is written after the main function.
struct PendingCall {
    call: Forward,
    place: Place,
}

impl<'a> Chain<'a> {
    pub fn new(kind: Kind, prog_type: BpfProgType, frame: Frame) -> Chain<'a> {
        Chain { kind, prog_type, frame, harness: None, shortcut: None, one_entry: false }
    }

    pub fn spec(&self, lengths: &[Hops]) -> ChainSpec {
        let mut maps = vec![MapSpec::Programs { slots: POSITIONS_WITH_SLOTS * self.rows() }, STATE_MAP];
        if let Some(harness) = self.harness {
            maps.push(harness.map());
        }
        let mut spec = ChainSpec::new(self.prog_type, maps);
        let longest = lengths.iter().copied().max().unwrap_or(Hops::ZERO);
        // There is always at least one hop, so that its machine code can be shown.
        let first = Place::before_end(longest.max(Hops::ONE), 0).position;
        for position in first..=LAST {
            for row in 0..self.rows() {
                self.add_program_at(&mut spec, Place { position, row });
            }
        }
        for &hops in lengths {
            let entry = self.entry(&mut spec, hops, longest);
            spec.entries.insert(hops, entry);
        }
        spec
    }

    fn rows(&self) -> u32 {
        match self.kind {
            Kind::Mixed => 2,
            Kind::IndirectRandom => TARGETS,
            _ => 1,
        }
    }

    fn slot(&self, place: Place) -> Slot {
        Slot(place.position * self.rows() + place.row)
    }

    fn harness_picks_path(&self) -> bool {
        self.harness.is_some_and(Harness::picks_path)
    }

    fn add_program_at(&self, spec: &mut ChainSpec, place: Place) {
        let shares_first_rows_end = place.position == LAST && place.row > 0 && self.harness_picks_path();
        let program = if shares_first_rows_end {
            spec.slots[&self.slot(Place { row: 0, ..place })]
        } else {
            spec.add(self.program_at(place))
        };
        spec.slots.insert(self.slot(place), program);
        // Only the rows of `mixed` differ in their code.
        if place.position == LAST - 1 && (place.row == 0 || self.kind == Kind::Mixed) {
            spec.hop_programs.push(program);
        }
    }

    fn entry(&self, spec: &mut ChainSpec, hops: Hops, longest: Hops) -> Entry {
        let start = Place::before_end(hops, 0);
        let other_start = match (self.kind, self.shortcut) {
            (Kind::Mixed, _) => Some(Place { row: 1, ..start }),
            (_, Some(shortcut)) if hops > shortcut.hops => Some(Place::before_end(shortcut.hops, 0)),
            _ => None,
        };
        // `indirect-random` needs a hop to leave its first row.
        let end_rows = if hops == Hops::ZERO && other_start.is_none() { 1 } else { self.rows() };
        let returns = (0..end_rows).map(|row| Place { position: LAST, row }.marker()).collect();
        if other_start.is_some() || self.harness.is_some() {
            return Entry { program: spec.add(self.entry_program(start, other_start)), rewire: None, returns };
        }
        let program_at = |place: Place| spec.slots[&self.slot(place)];
        if self.one_entry && self.rows() == 1 && hops > Hops::ZERO {
            let head = Place::before_end(longest, 0);
            let rewire = Rewire { slot: self.slot(head.next()), program: program_at(start.next()) };
            return Entry { program: program_at(head), rewire: Some(rewire), returns };
        }
        Entry { program: program_at(start), rewire: None, returns }
    }

    fn program_at(&self, place: Place) -> ProgramSpec {
        let mut asm = Asm::default();
        let mut calls = Vec::new();
        self.body(&mut asm, place, &mut calls);
        let functions = self.called_functions(&mut asm, calls);
        ProgramSpec::new(&format!("{}_{}", place.position, place.row), asm, functions)
    }

    /// A program that runs the harness's opening, and then acts as the one at `start` or at `other_start`.
    fn entry_program(&self, start: Place, other_start: Option<Place>) -> ProgramSpec {
        let mut asm = Asm::default();
        let mut calls = Vec::new();
        if let Some(harness) = self.harness {
            harness.opening(&mut asm);
        }
        if let Some(other_start) = other_start {
            let to_other = self.choose_path(&mut asm);
            self.body(&mut asm, start, &mut calls);
            asm.land(to_other);
            self.body(&mut asm, other_start, &mut calls);
        } else {
            self.body(&mut asm, start, &mut calls);
        }
        let functions = self.called_functions(&mut asm, calls);
        let program = ProgramSpec::new("entry", asm, functions);
        if self.harness.is_some() { program.traceable() } else { program }
    }

    /// Writes the main function's code for `place`. If its site is in a function, this adds the call to `calls`.
    fn body(&self, asm: &mut Asm, place: Place, calls: &mut Vec<PendingCall>) {
        self.frame.open(asm);
        if self.kind == Kind::Subprog || (self.kind == Kind::Mixed && place.row == 1) {
            calls.push(PendingCall { call: asm.call_function(), place });
            self.frame.close(asm);
        } else {
            self.site(asm, place);
            self.frame.close(asm);
            self.fall_through(asm, place);
        }
        asm.exit();
    }

    fn called_functions(&self, asm: &mut Asm, calls: Vec<PendingCall>) -> Vec<Function> {
        let mut functions = Vec::new();
        for PendingCall { call, place } in calls {
            asm.land(call);
            functions.push(Function { start: asm.here(), global: false, argument: Argument::Context });
            self.site(asm, place);
            self.fall_through(asm, place);
            asm.exit();
        }
        functions
    }

    /// Gives a jump that is taken when the run is to go the other way: through the second row of `mixed`, or by the
    /// shortcut.
    fn choose_path(&self, asm: &mut Asm) -> Forward {
        if self.kind == Kind::Mixed {
            if !self.harness_picks_path() {
                // r0 = state ^= 1
                asm.map_value(R2, STATE).load(Width::Double, R0, R2, 0);
                asm.alu(Alu::Xor, R0, 1).store(Width::Double, R2, 0, R0);
            }
            return asm.jump_if(Cond::Ne, R0, 0);
        }
        let long_share = self.shortcut.map_or(1.0, |shortcut| shortcut.long_share.fraction());
        random_bits(asm, SHARE_BITS);
        asm.jump_if(Cond::Ge, R3, (long_share * f64::from(1 << SHARE_BITS)) as i32)
    }

    fn site(&self, asm: &mut Asm, place: Place) {
        let index_in_row = |row| self.slot(Place { row, ..place.next() }).0 as i32;
        match self.kind {
            Kind::Indirect => {
                let field = KnownField::of(self.prog_type);
                asm.map(R2, JUMPS);
                asm.load(field.width, R3, R1, field.offset).alu(Alu::Add, R3, index_in_row(0) - field.value);
            }
            Kind::IndirectRandom => {
                random_bits(asm, TARGETS.ilog2());
                asm.alu(Alu::Add, R3, index_in_row(0)).map(R2, JUMPS);
            }
            _ => {
                asm.map(R2, JUMPS).mov(R3, index_in_row(place.row));
            }
        }
        asm.call(Helper::TailCall);
    }

    fn fall_through(&self, asm: &mut Asm, place: Place) {
        if let Some(harness) = self.harness
            && place.position == LAST
        {
            harness.ending(asm);
        }
        let returned = self.harness.and_then(Harness::verdict).unwrap_or(place.marker());
        asm.mov(R0, returned as i32);
    }
}

/// Leaves so many random bits in r3, and overwrites r2 and r4. A helper would cost more than the hop, so this steps
/// a generator in [`STATE`]. Only the high bits of that are random.
fn random_bits(asm: &mut Asm, bits: u32) {
    asm.map_value(R2, STATE).load(Width::Double, R3, R2, 0);
    asm.mov64(R4, RANDOM_MULTIPLIER).alu(Alu::Mul, R3, R4).alu(Alu::Add, R3, 1);
    asm.store(Width::Double, R2, 0, R3);
    asm.alu(Alu::Rsh, R3, (u64::BITS - bits) as i32);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bpf::opcode::{Opcode, Source};

    fn direct(frame: Frame) -> ChainSpec {
        Chain::new(Kind::Direct, BpfProgType::TC, frame).spec(&Hops::all().collect::<Vec<_>>())
    }

    #[test]
    fn direct_programs_have_the_classic_shape() {
        let spec = direct(Frame::default());
        assert_eq!(spec.programs.len(), 34);
        let mov = Opcode::alu64(Alu::Mov, Source::Immediate);
        for program in &spec.programs {
            let opcodes: Vec<Opcode> = program.insns.iter().map(|insn| insn.opcode).collect();
            assert_eq!(opcodes, [Opcode::LOAD_IMM64, Opcode::IMM64_HIGH_HALF, mov, Opcode::CALL, mov, Opcode::EXIT]);
        }
    }

    #[test]
    fn work_adds_exactly_that_many_instructions() {
        let length = |work| direct(Frame { work, ..Frame::default() }).programs[0].insns.len();
        assert_eq!(length(17), length(0) + 17);
    }

    #[test]
    fn only_the_last_program_returns_the_expected_marker() {
        let spec = direct(Frame::default());
        let expected = spec.entries[&Hops::MAX].returns[0] as i32;
        let returning: Vec<_> = spec.programs.iter().filter(|p| p.insns[4].imm == expected).map(|p| &p.name).collect();
        assert_eq!(returning, ["tcost_33_0"]);
    }
}
