//! The shape of a built-in program.

use anyhow::{Result, ensure};

/// The kernel's `MAX_BPF_STACK`.
const MOST_STACK_BYTES: u32 = 512;
/// BPF's callee-saved registers are r6 to r9.
const MOST_SAVED_REGS: u32 = 4;
/// Kernels before 5.2 take 4,096 instructions a program, and the hop needs some of them.
const MOST_WORK: u32 = 4000;

/// What a built-in program has besides its hop, to stand for a real one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub stack_bytes: u32,
    /// The callee-saved registers that it keeps live.
    pub saved_regs: u32,
    /// The ALU instructions that it runs.
    pub work: u32,
}

impl Frame {
    pub fn check(&self) -> Result<()> {
        let Frame { stack_bytes, saved_regs, work } = *self;
        ensure!(
            stack_bytes <= MOST_STACK_BYTES,
            "--stack {stack_bytes} is more than a BPF program's {MOST_STACK_BYTES} bytes"
        );
        ensure!(
            saved_regs <= MOST_SAVED_REGS,
            "--saved-regs {saved_regs} is more than the {MOST_SAVED_REGS} that BPF has (r6 to r9)"
        );
        ensure!(work <= MOST_WORK, "--work {work} is more than the limit of {MOST_WORK} instructions");
        Ok(())
    }
}
