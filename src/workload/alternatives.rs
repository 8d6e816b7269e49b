//! What people use in place of a tail call, and the tail call that misses.
//!
//! Each length is one program that does the frame's work once and then once more for each hop, as a chain
//! does. It returns the number of hops that it made, counted as they happen.

use super::spec::{Argument, ChainSpec, Entry, Function, JUMPS, MapSpec, ProgramIndex, ProgramSpec, Replaced};
use crate::bpf::asm::{Asm, MapIndex};
use crate::bpf::insn::{Alu, Helper, R0, R1, R2, R3, R4, R6, Width};
use crate::bpf::prog_type::BpfProgType;
use crate::model::{Frame, Hops, Kind};

/// A program sees each entry of a jump table as an address.
const JUMP_TABLE_ENTRY_BYTES: i32 = 8;

/// `kind` is one that takes no tail calls.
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
        _ => inline(&mut asm, frame, hops),
    }
    let program = spec.add(ProgramSpec::new(&format!("{hops}_hops"), asm, functions));
    if kind == Kind::Freplace {
        // Function 0 is the main one.
        for function in 1..=hops as usize {
            spec.add(extension(frame, Replaced { program, function }));
        }
    }
    program
}

/// Ends a function, which returns r0.
fn leave(asm: &mut Asm, frame: Frame) {
    frame.close(asm);
    asm.exit();
}

/// Writes a function that returns its argument plus one.
fn count_one(asm: &mut Asm, frame: Frame) {
    frame.open(asm);
    asm.mov(R0, R1).alu(Alu::Add, R0, 1);
    leave(asm, frame);
}

fn inline(asm: &mut Asm, frame: Frame, hops: u32) {
    asm.mov(R0, 0);
    for _ in 0..hops {
        asm.alu(Alu::Add, R0, 1);
        frame.work(asm);
    }
    leave(asm, frame);
}

/// The calls follow one another, since functions nest only eight deep.
fn calls(asm: &mut Asm, kind: Kind, frame: Frame, hops: u32) -> Vec<Function> {
    asm.mov(R0, 0);
    let mut calls = Vec::new();
    for _ in 0..hops {
        calls.push(asm.mov(R1, R0).call_function());
    }
    leave(asm, frame);
    let mut functions = Vec::new();
    for call in calls {
        asm.land(call);
        functions.push(Function { start: asm.here(), global: kind != Kind::Call, argument: Argument::Integer });
        if kind == Kind::Freplace {
            // This body counts nothing, so a function that was not replaced shows.
            asm.mov(R0, R1).exit();
        } else {
            count_one(asm, frame);
        }
    }
    functions
}

fn extension(frame: Frame, replaced: Replaced) -> ProgramSpec {
    let mut asm = Asm::default();
    count_one(&mut asm, frame);
    ProgramSpec {
        functions: vec![Function { start: 0, global: true, argument: Argument::Integer }],
        replaces: Some(replaced),
        ..ProgramSpec::new("extension", asm, Vec::new())
    }
}

/// `bpf_loop` returns the number of rounds that it ran. This gives its callback.
fn helper_loop(asm: &mut Asm, frame: Frame, hops: u32) -> Function {
    asm.mov(R1, hops as i32);
    let callback = asm.function_address(R2);
    asm.mov(R3, 0).mov(R4, 0).call(Helper::Loop);
    leave(asm, frame);

    let start = asm.land(callback).here();
    frame.open(asm);
    // A callback returns 0 to go on.
    asm.mov(R0, 0);
    leave(asm, frame);
    Function { start, global: false, argument: Argument::Integer }
}

/// Each hop jumps through its own entry of the table, to the instruction that follows it.
fn jump_table(asm: &mut Asm, maps: &mut Vec<MapSpec>, frame: Frame, hops: u32) {
    let table = MapIndex(maps.len());
    let mut targets = Vec::new();
    asm.mov(R0, 0);
    for hop in 0..hops as i32 {
        asm.map_value(R1, table).alu(Alu::Add, R1, hop * JUMP_TABLE_ENTRY_BYTES);
        asm.load(Width::Double, R1, R1, 0).jump_to(R1);
        targets.push(asm.here() as u32);
        asm.alu(Alu::Add, R0, 1);
        frame.work(asm);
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
        asm.mov(R1, R6).map(R2, JUMPS).mov(R3, hop).call(Helper::TailCall);
        frame.work(asm);
    }
    asm.mov(R0, hops as i32);
    leave(asm, frame);
}
