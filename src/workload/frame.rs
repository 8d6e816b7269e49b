//! What a built-in program does besides its hop: the stack, registers and work of a real one.

use crate::bpf::asm::Asm;
use crate::bpf::insn::{Alu, CALLEE_SAVED, FP, R5, Reg, Width};
use crate::model::Frame;

/// The operand of every instruction of work. Its value means nothing, and it is small so that the code is short.
const WORK_OPERAND: i32 = 0x35;

impl Frame {
    fn saved(&self) -> impl Iterator<Item = Reg> {
        CALLEE_SAVED.into_iter().take(self.saved_regs as usize)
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

    /// Adds exactly `work` ALU instructions, each of which waits for the one before.
    pub fn work(&self, asm: &mut Asm) {
        for step in 0..self.work {
            let op = match step {
                0 => Alu::Mov,
                _ if step % 2 == 1 => Alu::Xor,
                _ => Alu::Add,
            };
            asm.alu(op, R5, WORK_OPERAND);
        }
    }

    /// Reads the saved registers, so that they are live across the hop.
    pub fn close(&self, asm: &mut Asm) {
        for reg in self.saved() {
            asm.mov(R5, reg);
        }
    }
}
