//! What people use in place of a tail call, and the tail call that misses.
//!
//! Each length is one program that does the frame's work once and then once more for each hop, as a chain
//! does. It returns the number of hops that it made, counted as they happen.

use super::spec::{Argument, ChainSpec, Entry, Function, JUMPS, MapSpec, ProgramIndex, ProgramSpec};
use crate::bpf::asm::{Asm, MapIndex};
use crate::bpf::insn::{Alu, Helper, R0, R1, R2, R3, R4, R6, Width};
use crate::bpf::prog_type::BpfProgType;
use crate::model::{Frame, Hops, Kind};

pub fn spec(kind: Kind, prog_type: BpfProgType, frame: Frame, lengths: &[Hops]) -> ChainSpec {
    let mut spec = ChainSpec::new(prog_type, vec![MapSpec::Programs { slots: Hops::MAX.get() }]);
    let hop_program = add_program(&mut spec, kind, frame, 1);
    spec.hop_programs.push(hop_program);
    for &hops in lengths {
        let program = if hops == Hops::ONE { hop_program } else { add_program(&mut spec, kind, frame, hops.get()) };
        spec.entries.insert(hops, Entry { program, rewire: None, returns: vec![hops.get()] });
    }
    spec
}

fn add_program(spec: &mut ChainSpec, kind: Kind, frame: Frame, hops: u32) -> ProgramIndex {
    let mut asm = Asm::default();
    let mut functions = Vec::new();
    frame.open(&mut asm);
    match kind {
        Kind::Call | Kind::Global | Kind::Freplace => functions = calls(&mut asm, kind, frame, hops),
        Kind::Loop => functions.push(helper_loop(&mut asm, frame, hops)),
        Kind::Gotox => jump_table(&mut asm, &mut spec.maps, frame, hops),
        Kind::Miss => misses(&mut asm, frame, hops),
        _ => {
            asm.mov(R0, 0);
            for _ in 0..hops {
                frame.work(asm.alu(Alu::Add, R0, 1));
            }
            leave(&mut asm, frame);
        }
    }
    let index = spec.add(ProgramSpec::new(&format!("{hops}_hops"), asm, functions));
    if kind == Kind::Freplace {
        for function in 1..=hops as usize {
            let mut asm = Asm::default();
            count_one(&mut asm, frame);
            let functions = vec![Function { start: 0, global: true, argument: Argument::Integer }];
            let extension = ProgramSpec::new("extension", asm, Vec::new());
            spec.add(ProgramSpec { functions, replaces: Some((index, function)), ..extension });
        }
    }
    index
}

fn leave(asm: &mut Asm, frame: Frame) {
    frame.close(asm);
    asm.exit();
}

/// A function that returns its argument plus one.
fn count_one(asm: &mut Asm, frame: Frame) {
    frame.open(asm);
    leave(asm.mov(R0, R1).alu(Alu::Add, R0, 1), frame);
}

/// The calls follow one another, since functions nest only eight deep.
fn calls(asm: &mut Asm, kind: Kind, frame: Frame, hops: u32) -> Vec<Function> {
    asm.mov(R0, 0);
    let calls: Vec<_> = (0..hops).map(|_| asm.mov(R1, R0).call_function()).collect();
    leave(asm, frame);
    let function = |call| {
        let start = asm.land(call).here();
        if kind == Kind::Freplace {
            // Counts nothing, so a function that was not replaced shows.
            asm.mov(R0, R1).exit();
        } else {
            count_one(asm, frame);
        }
        Function { start, global: kind != Kind::Call, argument: Argument::Integer }
    };
    calls.into_iter().map(function).collect()
}

/// The helper returns the number of rounds that it ran.
fn helper_loop(asm: &mut Asm, frame: Frame, hops: u32) -> Function {
    let callback = asm.mov(R1, hops as i32).function_address(R2);
    leave(asm.mov(R3, 0).mov(R4, 0).call(Helper::Loop), frame);
    let start = asm.land(callback).here();
    frame.open(asm);
    leave(asm.mov(R0, 0), frame);
    Function { start, global: false, argument: Argument::Integer }
}

fn jump_table(asm: &mut Asm, maps: &mut Vec<MapSpec>, frame: Frame, hops: u32) {
    let table = MapIndex(maps.len());
    let mut targets = Vec::new();
    asm.mov(R0, 0);
    for hop in 0..hops as i32 {
        asm.map_value(R1, table).alu(Alu::Add, R1, 8 * hop).load(Width::Double, R1, R1, 0).jump_to(R1);
        targets.push(asm.here() as u32);
        frame.work(asm.alu(Alu::Add, R0, 1));
    }
    leave(asm, frame);
    if !targets.is_empty() {
        maps.push(MapSpec::JumpTable { targets });
    }
}

/// The code is straight, so only a run in which every site fell through reaches its end.
fn misses(asm: &mut Asm, frame: Frame, hops: u32) {
    asm.mov(R6, R1);
    for hop in 0..hops as i32 {
        frame.work(asm.mov(R1, R6).map(R2, JUMPS).mov(R3, hop).call(Helper::TailCall));
    }
    leave(asm.mov(R0, hops as i32), frame);
}
