//! A small typed assembler for eBPF.

use super::insn::{Alu, Cond, FP, Helper, Insn, Pseudo, R0, R1, R2, R5, Reg, Width};
use super::opcode::{Opcode, Source};

/// Where [`Asm::lookup_first`] puts its 4-byte key, from the frame pointer.
const KEY_OFFSET: i16 = -4;

/// A map, by its place in the list that the program is loaded with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct MapIndex(pub usize);

/// The second operand of an instruction, which is made from a [`Reg`] or an `i32`.
#[derive(Clone, Copy)]
pub struct Operand {
    source: Source,
    src: Reg,
    imm: i32,
}

impl From<Reg> for Operand {
    fn from(src: Reg) -> Operand {
        Operand { source: Source::Register, src, imm: 0 }
    }
}

impl From<i32> for Operand {
    fn from(imm: i32) -> Operand {
        Operand { source: Source::Immediate, src: R0, imm }
    }
}

/// An instruction that refers to a place further on. [`Asm::land`] says where.
#[must_use]
pub struct Forward {
    index: usize,
}

#[derive(Default)]
pub struct Asm {
    insns: Vec<Insn>,
}

/// An instruction whose other fields are all zero.
fn bare(opcode: Opcode) -> Insn {
    Insn { opcode, dst: R0, src: R0, off: 0, imm: 0 }
}

impl Asm {
    fn push(&mut self, insn: Insn) -> &mut Asm {
        self.insns.push(insn);
        self
    }

    fn push_forward(&mut self, insn: Insn) -> Forward {
        let forward = Forward { index: self.here() };
        self.push(insn);
        forward
    }

    /// Adds both slots of an `ld_imm64`.
    fn load_imm64(&mut self, dst: Reg, pseudo: Option<Pseudo>, value: u64) -> &mut Asm {
        let src = pseudo.map_or(R0, Pseudo::src);
        self.push(Insn { dst, src, imm: value as i32, ..bare(Opcode::LOAD_IMM64) });
        self.push(Insn { imm: (value >> 32) as i32, ..bare(Opcode::IMM64_HIGH_HALF) })
    }

    /// The index that the next instruction gets.
    pub fn here(&self) -> usize {
        self.insns.len()
    }

    pub fn alu(&mut self, op: Alu, dst: Reg, operand: impl Into<Operand>) -> &mut Asm {
        let Operand { source, src, imm } = operand.into();
        self.push(Insn { dst, src, imm, ..bare(Opcode::alu64(op, source)) })
    }

    pub fn mov(&mut self, dst: Reg, operand: impl Into<Operand>) -> &mut Asm {
        self.alu(Alu::Mov, dst, operand)
    }

    pub fn mov64(&mut self, dst: Reg, value: u64) -> &mut Asm {
        self.load_imm64(dst, None, value)
    }

    pub fn load(&mut self, width: Width, dst: Reg, base: Reg, off: i16) -> &mut Asm {
        self.push(Insn { dst, src: base, off, ..bare(Opcode::load(width)) })
    }

    pub fn store(&mut self, width: Width, base: Reg, off: i16, operand: impl Into<Operand>) -> &mut Asm {
        let Operand { source, src, imm } = operand.into();
        self.push(Insn { opcode: Opcode::store(width, source), dst: base, src, off, imm })
    }

    /// Adds to the 64-bit counter at `base + off`. It overwrites r5.
    pub fn accumulate(&mut self, base: Reg, off: i16, operand: impl Into<Operand>) -> &mut Asm {
        self.load(Width::Double, R5, base, off);
        self.alu(Alu::Add, R5, operand);
        self.store(Width::Double, base, off, R5)
    }

    /// Adds to the 64-bit counter at `base`, which other CPUs may do at once.
    pub fn atomic_add(&mut self, base: Reg, addend: Reg) -> &mut Asm {
        self.push(Insn { dst: base, src: addend, ..bare(Opcode::ATOMIC) })
    }

    /// Loads a map, for use as a helper's argument.
    pub fn map(&mut self, dst: Reg, map: MapIndex) -> &mut Asm {
        self.load_imm64(dst, Some(Pseudo::MapFd), map.0 as u64)
    }

    /// Loads the address of an array's first value, with no lookup (Linux 5.2).
    pub fn map_value(&mut self, dst: Reg, map: MapIndex) -> &mut Asm {
        self.load_imm64(dst, Some(Pseudo::MapValue), map.0 as u64)
    }

    /// Leaves the address of the map's first value in r0. The jump is taken if there is none.
    pub fn lookup_first(&mut self, map: MapIndex) -> Forward {
        self.store(Width::Word, FP, KEY_OFFSET, 0);
        self.mov(R2, FP).alu(Alu::Add, R2, i32::from(KEY_OFFSET));
        self.map(R1, map);
        self.call(Helper::MapLookupElem);
        self.jump_if(Cond::Eq, R0, 0)
    }

    pub fn call(&mut self, helper: Helper) -> &mut Asm {
        self.push(Insn { imm: helper as i32, ..bare(Opcode::CALL) })
    }

    /// Adds a bpf2bpf call.
    pub fn call_function(&mut self) -> Forward {
        self.push_forward(Insn { src: Pseudo::Call.src(), ..bare(Opcode::CALL) })
    }

    /// Loads the address of a function, for use as a callback.
    pub fn function_address(&mut self, dst: Reg) -> Forward {
        let forward = Forward { index: self.here() };
        self.load_imm64(dst, Some(Pseudo::Func), 0);
        forward
    }

    pub fn jump_if(&mut self, cond: Cond, left: Reg, right: impl Into<Operand>) -> Forward {
        let Operand { source, src, imm } = right.into();
        self.push_forward(Insn { dst: left, src, imm, ..bare(Opcode::jump_if(cond, source)) })
    }

    /// The same for the low 32 bits of a register.
    pub fn jump32_if(&mut self, cond: Cond, left: Reg, imm: i32) -> Forward {
        self.push_forward(Insn { dst: left, imm, ..bare(Opcode::jump32_if(cond, Source::Immediate)) })
    }

    pub fn jump(&mut self) -> Forward {
        self.push_forward(bare(Opcode::JUMP))
    }

    /// Adds a `gotox`.
    pub fn jump_to(&mut self, address: Reg) -> &mut Asm {
        self.push(Insn { dst: address, ..bare(Opcode::INDIRECT_JUMP) })
    }

    /// Makes `forward` lead to the next instruction.
    pub fn land(&mut self, forward: Forward) -> &mut Asm {
        let distance = self.here() - forward.index - 1;
        let insn = &mut self.insns[forward.index];
        if matches!(insn.pseudo(), Some(Pseudo::Call | Pseudo::Func)) {
            insn.imm = distance as i32;
        } else {
            insn.off = i16::try_from(distance).expect("the limit on --work keeps jumps short");
        }
        self
    }

    pub fn exit(&mut self) -> &mut Asm {
        self.push(bare(Opcode::EXIT))
    }

    /// Returns `value`.
    pub fn ret(&mut self, value: u32) -> &mut Asm {
        self.mov(R0, value as i32).exit()
    }

    pub fn finish(self) -> Vec<Insn> {
        self.insns
    }
}
