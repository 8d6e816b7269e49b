//! A small typed assembler for eBPF.

/// A register, r0 to r10.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u8);

pub const R0: Reg = Reg(0);
pub const R1: Reg = Reg(1);
pub const R2: Reg = Reg(2);
pub const R3: Reg = Reg(3);
pub const R4: Reg = Reg(4);
pub const R5: Reg = Reg(5);
pub const R6: Reg = Reg(6);
pub const R7: Reg = Reg(7);
pub const FP: Reg = Reg(10);

pub const LOAD_IMM64: u8 = 0x18;
pub const CALL: u8 = 0x85;
pub const EXIT: u8 = 0x95;
pub const JUMP: u8 = 0x05;
pub const LONG_JUMP: u8 = 0x06;
pub const JUMP_TO_REGISTER: u8 = 0x0d;

/// What the source register of a 64-bit load or a call says about its immediate.
pub const PSEUDO_MAP: Reg = Reg(1);
pub const PSEUDO_MAP_VALUE: Reg = Reg(2);
pub const PSEUDO_CALL: Reg = Reg(1);
pub const PSEUDO_FUNCTION: Reg = Reg(4);

/// One 8-byte instruction slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Insn {
    pub code: u8,
    pub dst: Reg,
    pub src: Reg,
    pub off: i16,
    pub imm: i32,
}

impl Insn {
    pub fn is_tail_call(&self) -> bool {
        self.code == CALL && self.src == R0 && self.imm == Helper::TailCall as i32
    }

    /// Where this jumps to, if it is a jump and stands at `at`.
    pub fn jump_target(&self, at: usize) -> Option<usize> {
        let jumps = matches!(self.code & 7, 5 | 6) && ![CALL, EXIT, JUMP_TO_REGISTER].contains(&self.code);
        (at + 1)
            .checked_add_signed(if self.code == LONG_JUMP { self.imm as isize } else { self.off.into() })
            .filter(|_| jumps)
    }

    /// Whether this loads a map, or the address of its value. `imm` then names the map.
    pub fn names_map(&self) -> bool {
        self.code == LOAD_IMM64 && (self.src == PSEUDO_MAP || self.src == PSEUDO_MAP_VALUE)
    }
}

/// A map, by its place in the list that the program is loaded with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapIndex(pub usize);

#[derive(Clone, Copy)]
pub enum Alu {
    Add = 0x00,
    Sub = 0x10,
    Mul = 0x20,
    And = 0x50,
    Lsh = 0x60,
    Rsh = 0x70,
    Xor = 0xa0,
    Mov = 0xb0,
}

#[derive(Clone, Copy)]
pub enum Cond {
    Eq = 0x10,
    Ge = 0x30,
    Ne = 0x50,
}

#[derive(Clone, Copy)]
pub enum Width {
    Word = 0x00,
    Byte = 0x10,
    Double = 0x18,
}

#[derive(Clone, Copy)]
pub enum Helper {
    MapLookup = 1,
    Ktime = 5,
    TailCall = 12,
    PidTgid = 14,
    NamespacePidTgid = 120,
    Loop = 181,
}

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
