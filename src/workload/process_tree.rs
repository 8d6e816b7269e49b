//! The programs that keep a set of tasks: those that joined it, and all that they start.
//!
//! A task goes by the address of its `task_struct`, which needs no BTF and is the same in every PID namespace. The set is
//! map 0 of each program.

use super::spec::ProgramSpec;
use crate::bpf::asm::{Asm, Forward, MapIndex};
use crate::bpf::insn::{Alu, Cond, FP, Helper, R0, R1, R2, R3, R4, R6, Width};

const TASKS: MapIndex = MapIndex(0);
/// Where the key is on the stack. [`Asm::lookup_first`] has the word above it.
const KEY_AT: i16 = -16;
const SECOND_ARGUMENT: i16 = 8;

/// Calls a map helper for the task in r0. The value is the key again.
fn call_with_task(asm: &mut Asm, tasks: MapIndex, helper: Helper) {
    asm.store(Width::Double, FP, KEY_AT, R0).mov(R2, FP).alu(Alu::Add, R2, i32::from(KEY_AT));
    asm.map(R1, tasks).mov(R3, R2).mov(R4, 0).call(helper);
}

/// The jump is taken unless the current task is in the set.
pub fn unless_member(asm: &mut Asm, tasks: MapIndex) -> Forward {
    asm.call(Helper::GetCurrentTask);
    call_with_task(asm, tasks, Helper::MapLookupElem);
    asm.jump_if(Cond::Eq, R0, 0)
}

/// Adds the task that `load_task` puts in r0, or removes it where `otherwise` is taken. Either way the program ends.
fn add_or_remove(name: &str, mut asm: Asm, otherwise: Forward, load_task: impl Fn(&mut Asm)) -> ProgramSpec {
    load_task(&mut asm);
    call_with_task(&mut asm, TASKS, Helper::MapUpdateElem);
    asm.exit().land(otherwise);
    load_task(&mut asm);
    call_with_task(&mut asm, TASKS, Helper::MapDeleteElem);
    asm.ret(0);
    ProgramSpec::new(name, asm, Vec::new())
}

/// For a test run. The calling task joins if the first argument is not 0, and leaves if it is.
pub fn joining() -> ProgramSpec {
    let mut asm = Asm::default();
    asm.load(Width::Double, R0, R1, 0);
    let leaves = asm.jump_if(Cond::Eq, R0, 0);
    add_or_remove("join", asm, leaves, |asm| _ = asm.call(Helper::GetCurrentTask))
}

/// For `sched_process_fork`. A stranger's child is removed, since it may have the address of a member that has ended.
pub fn forking() -> ProgramSpec {
    let mut asm = Asm::default();
    asm.mov(R6, R1);
    let is_stranger = unless_member(&mut asm, TASKS);
    add_or_remove("fork", asm, is_stranger, |asm| _ = asm.load(Width::Double, R0, R6, SECOND_ARGUMENT))
}

/// For `sched_process_free`, which comes after a task's last event.
pub fn freeing() -> ProgramSpec {
    let mut asm = Asm::default();
    asm.load(Width::Double, R0, R1, 0);
    call_with_task(&mut asm, TASKS, Helper::MapDeleteElem);
    asm.ret(0);
    ProgramSpec::new("free", asm, Vec::new())
}
