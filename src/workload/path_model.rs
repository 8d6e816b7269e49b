//! A chain with the hops of a user's path and none of its work: as many programs, entered as often, in the same order.

use super::known_field::KnownField;
use super::spec::{Argument, ChainSpec, Entry, Function, JUMPS, MapSpec, ProgramIndex, ProgramSpec};
use crate::bpf::asm::{Asm, Forward, MapIndex};
use crate::bpf::insn::{Alu, Cond, Helper, R0, R1, R2, R3, R6, Width};
use crate::bpf::prog_type::BpfProgType;
use crate::model::{Frame, Hops, Slot};

/// The model's one entry.
pub const ENTRY: Hops = Hops::ONE;
/// What a run returns if it got to the path's end. One that fell through returns 0.
pub const COMPLETE: u32 = 1000;
/// This map has a count of visits for each program.
const VISITS: MapIndex = MapIndex(1);
const COUNT_BYTES: usize = size_of::<u32>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelHop {
    pub to: ProgramIndex,
    pub is_direct: bool,
    /// Whether it is made in a function.
    pub returns: bool,
}

#[derive(Clone, Debug)]
pub struct ModelProgram {
    pub frame: Frame,
    /// The hops that it makes, for each time that a run enters it.
    pub visits: Vec<Vec<ModelHop>>,
}

/// The first program is the entry. A hop is the same code in every program type, so these are tc programs.
pub fn spec(programs: &[ModelProgram]) -> ChainSpec {
    let counts = MapSpec::Value { bytes: (programs.len() * COUNT_BYTES) as u32 };
    let mut spec = ChainSpec::new(BpfProgType::TC, vec![MapSpec::Programs { slots: programs.len() as u32 }, counts]);
    for (place, program) in programs.iter().enumerate() {
        let index = spec.add(program.code(place));
        spec.slots.insert(Slot(place as u32), index);
    }
    spec.entries.insert(ENTRY, Entry { program: ProgramIndex(0), rewire: None, returns: vec![COMPLETE] });
    spec
}

/// It leaves 0 in r0 if it falls through.
fn site(asm: &mut Asm, hop: ModelHop) {
    asm.map(R2, JUMPS);
    if hop.is_direct {
        asm.mov(R3, hop.to.0 as i32);
    } else {
        let field = KnownField::of(BpfProgType::TC);
        asm.load(field.width, R3, R1, field.offset).alu(Alu::Add, R3, hop.to.0 as i32 - field.value);
    }
    asm.call(Helper::TailCall).mov(R0, 0);
}

impl ModelProgram {
    fn code(&self, place: usize) -> ProgramSpec {
        let mut asm = Asm::default();
        self.frame.open(&mut asm);
        // Visits in a row that make the same hops share their sites, as those of a loop do.
        let alike: Vec<&[Vec<ModelHop>]> = self.visits.chunk_by(|a, b| a == b).collect();
        if alike.len() > 1 {
            // r0 = count; count = (count + 1) % visits
            let offset = (place * COUNT_BYTES) as i16;
            asm.map_value(R2, VISITS).load(Width::Word, R0, R2, offset).mov(R3, R0).alu(Alu::Add, R3, 1);
            let within = asm.jump_if(Cond::Ne, R3, self.visits.len() as i32);
            asm.mov(R3, 0).land(within).store(Width::Word, R2, offset, R3);
        }
        let mut calls = Vec::new();
        let mut visits_so_far = 0;
        for visits in &alike {
            visits_so_far += visits.len();
            let later = (visits_so_far < self.visits.len()).then(|| asm.jump_if(Cond::Ge, R0, visits_so_far as i32));
            self.visit(&mut asm, &visits[0], &mut calls);
            if let Some(later) = later {
                asm.land(later);
            }
        }
        let mut functions = Vec::new();
        for (call, hop) in calls {
            asm.land(call);
            functions.push(Function { start: asm.here(), global: false, argument: Argument::Context });
            site(&mut asm, hop);
            asm.exit();
        }
        ProgramSpec::new("model", asm, functions)
    }

    fn visit(&self, asm: &mut Asm, hops: &[ModelHop], calls: &mut Vec<(Forward, ModelHop)>) {
        match hops {
            [] => _ = asm.mov(R0, COMPLETE as i32),
            [_] => {}
            _ => _ = asm.mov(R6, R1),
        }
        for (nth, &hop) in hops.iter().enumerate() {
            if nth > 0 {
                asm.mov(R1, R6);
            }
            if hop.returns { calls.push((asm.call_function(), hop)) } else { site(asm, hop) }
        }
        self.frame.close(asm);
        asm.exit();
    }
}
