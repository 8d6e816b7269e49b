//! Chains of tail calls.
//!
//! Programs stand at positions 0 to 33. Each has one site, into the next position's slot, and then returns a
//! marker of its own. The last one's slot stays empty. So a run that starts `n` positions before the last and
//! returns the last marker took exactly `n` hops, and no hop paid for the proof.

use super::known_field::KnownField;
use super::spec::{Argument, ChainSpec, Entry, Function, JUMPS, MapSpec, ProgramIndex, ProgramSpec};
use crate::bpf::asm::{Asm, Forward, MapIndex};
use crate::bpf::insn::{Alu, Cond, Helper, R0, R1, R2, R3, R4, Width};
use crate::bpf::prog_type::BpfProgType;
use crate::model::{Frame, Hops, Kind, Percent, Slot};

const LAST: u32 = 33;
/// How many programs share a position under `indirect-random`.
const TARGETS: u32 = 4;
/// Eight bytes that carry a toggle or a random number from run to run.
pub const STATE: MapIndex = MapIndex(1);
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
    /// Serve all lengths from one entry program by rewiring its slot, where changing the entry is slow.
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

    fn marker(self) -> u32 {
        1000 + 100 * self.row + self.position
    }
}

impl<'a> Chain<'a> {
    pub fn new(kind: Kind, prog_type: BpfProgType, frame: Frame) -> Chain<'a> {
        Chain { kind, prog_type, frame, harness: None, shortcut: None, one_entry: false }
    }

    pub fn spec(&self, lengths: &[Hops]) -> ChainSpec {
        let mut maps = vec![MapSpec::Programs { slots: (LAST + 2) * self.rows() }, MapSpec::Value { bytes: 8 }];
        maps.extend(self.harness.map(Harness::map));
        let mut spec = ChainSpec::new(self.prog_type, maps);
        let longest = lengths.iter().copied().max().unwrap_or(Hops::ZERO);
        // One spare position, so that a hop_program exists with a filled slot and a hop into it.
        let first = Place::before_end(longest, 0).position.min(LAST - 1);
        for position in first..=LAST {
            for row in 0..self.rows() {
                let place = Place { position, row };
                let index = match spec.slots.get(&self.slot(Place { row: 0, ..place })) {
                    Some(shared) if position == LAST && self.harness.is_some_and(Harness::picks_path) => *shared,
                    _ => spec.add(self.program(&[place], false)),
                };
                spec.slots.insert(self.slot(place), index);
                if position == LAST - 1 && (row == 0 || self.kind == Kind::Mixed) {
                    spec.hop_programs.push(index);
                }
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

    fn entry(&self, spec: &mut ChainSpec, hops: Hops, longest: Hops) -> Entry {
        let start = Place::before_end(hops, 0);
        let paths = match (self.kind, self.shortcut) {
            (Kind::Mixed, _) => vec![start, Place { row: 1, ..start }],
            (_, Some(shortcut)) if hops > shortcut.hops => vec![start, Place::before_end(shortcut.hops, 0)],
            _ => vec![start],
        };
        let ends = if hops == Hops::ZERO { paths.len() as u32 } else { self.rows() };
        let returns = (0..ends).map(|row| Place { position: LAST, row }.marker()).collect();
        if paths.len() > 1 || self.harness.is_some() {
            return Entry { program: spec.add(self.program(&paths, true)), rewire: None, returns };
        }
        let at = |place: Place| -> ProgramIndex { spec.slots[&self.slot(place)] };
        let next = |place: Place| Place { position: place.position + 1, ..place };
        if self.one_entry && self.rows() == 1 && hops > Hops::ZERO {
            let head = Place::before_end(longest, 0);
            return Entry { program: at(head), rewire: Some((self.slot(next(head)), at(next(start)))), returns };
        }
        Entry { program: at(start), rewire: None, returns }
    }

    /// A program that acts as the one at `paths[0]`, or chooses between two.
    fn program(&self, paths: &[Place], entry: bool) -> ProgramSpec {
        let mut asm = Asm::default();
        if let Some(harness) = self.harness.filter(|_| entry) {
            harness.opening(&mut asm);
        }
        let mut second = (paths.len() > 1).then(|| self.choose(&mut asm));
        let mut calls = Vec::new();
        for (nth, &place) in paths.iter().enumerate() {
            if let Some(jump) = second.take_if(|_| nth == 1) {
                asm.land(jump);
            }
            self.frame.open(&mut asm);
            if self.kind == Kind::Subprog || (self.kind == Kind::Mixed && place.row == 1) {
                calls.push((asm.call_function(), place));
                self.frame.close(&mut asm);
            } else {
                self.site(&mut asm, place);
                self.frame.close(&mut asm);
                self.fall_through(&mut asm, place);
            }
            asm.exit();
        }
        let mut functions = Vec::new();
        for (call, place) in calls {
            functions.push(Function { start: asm.land(call).here(), global: false, argument: Argument::Context });
            self.site(&mut asm, place);
            self.fall_through(&mut asm, place);
            asm.exit();
        }
        let name = if entry { "entry".to_owned() } else { format!("{}_{}", paths[0].position, paths[0].row) };
        let program = ProgramSpec::new(&name, asm, functions);
        if entry && self.harness.is_some() { program.traceable() } else { program }
    }

    /// Jumps when the second path is to be taken.
    fn choose(&self, asm: &mut Asm) -> Forward {
        if self.kind != Kind::Mixed {
            let share = self.shortcut.map_or(1.0, |shortcut| shortcut.long_share.fraction());
            next_random(asm).alu(Alu::Rsh, R3, 44);
            return asm.jump_if(Cond::Ge, R3, (share * f64::from(1 << 20)) as i32);
        }
        if !self.harness.is_some_and(Harness::picks_path) {
            asm.map_value(R2, STATE).load(Width::Double, R0, R2, 0).alu(Alu::Xor, R0, 1).store(
                Width::Double,
                R2,
                0,
                R0,
            );
        }
        asm.jump_if(Cond::Ne, R0, 0)
    }

    fn site(&self, asm: &mut Asm, place: Place) {
        let key = |row| self.slot(Place { position: place.position + 1, row }).0 as i32;
        match self.kind {
            Kind::Indirect => {
                let field = KnownField::of(self.prog_type);
                asm.map(R2, JUMPS).load(field.width, R3, R1, field.offset).alu(Alu::Add, R3, key(0) - field.value)
            }
            Kind::IndirectRandom => {
                let unused_bits = 64 - TARGETS.ilog2() as i32;
                next_random(asm).alu(Alu::Rsh, R3, unused_bits).alu(Alu::Add, R3, key(0)).map(R2, JUMPS)
            }
            _ => asm.map(R2, JUMPS).mov(R3, key(place.row)),
        }
        .call(Helper::TailCall);
    }

    fn fall_through(&self, asm: &mut Asm, place: Place) {
        if let Some(harness) = self.harness.filter(|_| place.position == LAST) {
            harness.ending(asm);
        }
        asm.mov(R0, self.harness.and_then(Harness::verdict).unwrap_or(place.marker()) as i32);
    }
}

/// Steps Knuth's 64-bit linear congruential generator in [`STATE`] and leaves its state in r3. Only the high
/// bits are random. A helper would cost more than the hop.
fn next_random(asm: &mut Asm) -> &mut Asm {
    asm.map_value(R2, STATE).load(Width::Double, R3, R2, 0).mov64(R4, 6_364_136_223_846_793_005);
    asm.alu(Alu::Mul, R3, R4).alu(Alu::Add, R3, 1).store(Width::Double, R2, 0, R3)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bpf::insn::{CALL, EXIT, LOAD_IMM64};

    fn direct(frame: Frame) -> ChainSpec {
        Chain::new(Kind::Direct, BpfProgType::TC, frame).spec(&Hops::all().collect::<Vec<_>>())
    }

    #[test]
    fn direct_programs_have_the_classic_shape() {
        let spec = direct(Frame::default());
        assert_eq!(spec.programs.len(), 34);
        for program in &spec.programs {
            let codes: Vec<u8> = program.insns.iter().map(|insn| insn.code).collect();
            assert_eq!(codes, [LOAD_IMM64, 0, 0xb7, CALL, 0xb7, EXIT]);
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
