//! What a built-in program does besides its hop: the stack, registers and work of a real one.

use anyhow::{Result, ensure};

use super::insn::{Alu, Asm, FP, R5, R6, Reg, Width};
use super::kind::{KernelType, Kind};
use crate::results::Params;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub stack_bytes: u32,
    pub saved_regs: u32,
    pub work: u32,
}

impl Frame {
    pub fn check(&self) -> Result<()> {
        ensure!(self.stack_bytes <= 512, "--stack {} is more than a BPF program's 512 bytes", self.stack_bytes);
        ensure!(self.saved_regs <= 4, "--saved-regs {} is more than the 4 that BPF has (r6 to r9)", self.saved_regs);
        // Kernels before 5.2 take 4,096 instructions a program.
        ensure!(self.work <= 4000, "--work {} is more than the limit of 4000 instructions", self.work);
        Ok(())
    }

    /// The parameters that identify a built-in chain with this frame.
    pub fn params(&self, kind: Kind, prog_type: KernelType) -> Params {
        let params = Params::default().with("kind", kind.name()).with("prog_type", prog_type.to_string());
        params.with("stack", self.stack_bytes).with("saved_regs", self.saved_regs).with("work", self.work)
    }

    fn saved(&self) -> impl Iterator<Item = Reg> {
        (R6.0..).take(self.saved_regs as usize).map(Reg)
    }

    /// Claims the stack and the registers, then works. Of r0 to r5, only r5 changes.
    pub fn open(&self, asm: &mut Asm) {
        if self.stack_bytes > 0 {
            asm.store(Width::Byte, FP, -(self.stack_bytes as i16), 1);
        }
        for reg in self.saved() {
            asm.mov(reg, 1);
        }
        self.work(asm);
    }

    /// Exactly `work` ALU instructions, each waiting for the one before.
    pub fn work(&self, asm: &mut Asm) {
        for step in 0..self.work {
            let op = match step {
                0 => Alu::Mov,
                _ if step % 2 == 1 => Alu::Xor,
                _ => Alu::Add,
            };
            asm.alu(op, R5, 0x35);
        }
    }

    /// Reads the saved registers, so that they are live across the hop.
    pub fn close(&self, asm: &mut Asm) {
        for reg in self.saved() {
            asm.mov(R5, reg);
        }
    }
}
