//! A small typed assembler for eBPF.

use super::insn::{
    Alu, CALL, Cond, EXIT, FP, Helper, Insn, JUMP, JUMP_TO_REGISTER, LOAD_IMM64, PSEUDO_CALL, PSEUDO_FUNCTION,
    PSEUDO_MAP, PSEUDO_MAP_VALUE, R0, R1, R2, R5, Reg, Width,
};

/// A map, by its place in the list that the program is loaded with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapIndex(pub usize);

/// The second operand: a register or an immediate.
pub trait Operand {
    /// The opcode's source bit, the source register and the immediate.
    fn encode(self) -> (u8, Reg, i32);
}

impl Operand for Reg {
    fn encode(self) -> (u8, Reg, i32) {
        (0x08, self, 0)
    }
}

impl Operand for i32 {
    fn encode(self) -> (u8, Reg, i32) {
        (0, R0, self)
    }
}

/// An instruction that refers to a place further on. [`Asm::land`] says where.
#[must_use]
pub struct Forward(usize);

#[derive(Default)]
pub struct Asm(Vec<Insn>);

impl Asm {
    fn push(&mut self, code: u8, dst: Reg, src: Reg, off: i16, imm: i32) -> &mut Asm {
        self.0.push(Insn { code, dst, src, off, imm });
        self
    }

    fn forward(&mut self, code: u8, dst: Reg, src: Reg, imm: i32) -> Forward {
        Forward(self.push(code, dst, src, 0, imm).here() - 1)
    }

    /// The index that the next instruction gets.
    pub fn here(&self) -> usize {
        self.0.len()
    }

    pub fn alu(&mut self, op: Alu, dst: Reg, operand: impl Operand) -> &mut Asm {
        let (source, src, imm) = operand.encode();
        self.push(0x07 | op as u8 | source, dst, src, 0, imm)
    }

    pub fn mov(&mut self, dst: Reg, operand: impl Operand) -> &mut Asm {
        self.alu(Alu::Mov, dst, operand)
    }

    pub fn mov64(&mut self, dst: Reg, value: u64) -> &mut Asm {
        self.push(LOAD_IMM64, dst, R0, 0, value as i32).push(0, R0, R0, 0, (value >> 32) as i32)
    }

    pub fn load(&mut self, width: Width, dst: Reg, base: Reg, off: i16) -> &mut Asm {
        self.push(0x61 | width as u8, dst, base, off, 0)
    }

    pub fn store(&mut self, width: Width, base: Reg, off: i16, operand: impl Operand) -> &mut Asm {
        let (source, src, imm) = operand.encode();
        let class = if source == 0 { 0x62 } else { 0x63 };
        self.push(class | width as u8, base, src, off, imm)
    }

    /// Adds to the 64-bit counter at `base + off`, through r5.
    pub fn accumulate(&mut self, base: Reg, off: i16, operand: impl Operand) -> &mut Asm {
        self.load(Width::Double, R5, base, off).alu(Alu::Add, R5, operand).store(Width::Double, base, off, R5)
    }

    pub fn map(&mut self, dst: Reg, map: MapIndex) -> &mut Asm {
        self.push(LOAD_IMM64, dst, PSEUDO_MAP, 0, map.0 as i32).push(0, R0, R0, 0, 0)
    }

    /// The address of an array's first value, with no lookup (Linux 5.2).
    pub fn map_value(&mut self, dst: Reg, map: MapIndex) -> &mut Asm {
        self.push(LOAD_IMM64, dst, PSEUDO_MAP_VALUE, 0, map.0 as i32).push(0, R0, R0, 0, 0)
    }

    /// Leaves the address of the map's first value in r0. The jump is taken if there is none.
    pub fn lookup_first(&mut self, map: MapIndex) -> Forward {
        self.store(Width::Word, FP, -4, 0).mov(R2, FP).alu(Alu::Add, R2, -4).map(R1, map).call(Helper::MapLookup);
        self.jump_if(Cond::Eq, R0, 0)
    }

    pub fn call(&mut self, helper: Helper) -> &mut Asm {
        self.push(CALL, R0, R0, 0, helper as i32)
    }

    pub fn call_function(&mut self) -> Forward {
        self.forward(CALL, R0, PSEUDO_CALL, 0)
    }

    pub fn function_address(&mut self, dst: Reg) -> Forward {
        let forward = self.forward(LOAD_IMM64, dst, PSEUDO_FUNCTION, 0);
        self.push(0, R0, R0, 0, 0);
        forward
    }

    pub fn jump_if(&mut self, cond: Cond, left: Reg, right: impl Operand) -> Forward {
        let (source, src, imm) = right.encode();
        self.forward(JUMP | cond as u8 | source, left, src, imm)
    }

    pub fn jump(&mut self) -> Forward {
        self.forward(JUMP, R0, R0, 0)
    }

    pub fn jump_to(&mut self, address: Reg) -> &mut Asm {
        self.push(JUMP_TO_REGISTER, address, R0, 0, 0)
    }

    /// Makes `forward` lead to the next instruction.
    pub fn land(&mut self, forward: Forward) -> &mut Asm {
        let distance = self.here() - forward.0 - 1;
        let insn = &mut self.0[forward.0];
        if matches!(insn.code, CALL | LOAD_IMM64) {
            insn.imm = distance as i32;
        } else {
            insn.off = i16::try_from(distance).expect("the limit on --work keeps jumps short");
        }
        self
    }

    pub fn exit(&mut self) -> &mut Asm {
        self.push(EXIT, R0, R0, 0, 0)
    }

    pub fn ret(&mut self, value: u32) -> &mut Asm {
        self.mov(R0, value as i32).exit()
    }

    pub fn finish(self) -> Vec<Insn> {
        self.0
    }
}
