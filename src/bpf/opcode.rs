//! The first byte of an instruction, and what it means.
//!
//! The low three bits are the class. In a load or a store the rest are a size and a mode. In arithmetic or a jump
//! they are a source and an operation. The numbers are the kernel's, from `linux/bpf.h`.

use libbpf_sys as bpf;
use strum::FromRepr;

const CLASS_MASK: u8 = 0x07;
const SIZE_MASK: u8 = 0x18;
const MODE_MASK: u8 = 0xe0;
const SOURCE_MASK: u8 = 0x08;
const OP_MASK: u8 = 0xf0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
enum Class {
    Ld = bpf::BPF_LD as u8,
    Ldx = bpf::BPF_LDX as u8,
    St = bpf::BPF_ST as u8,
    Stx = bpf::BPF_STX as u8,
    Alu = bpf::BPF_ALU as u8,
    Jmp = bpf::BPF_JMP as u8,
    Jmp32 = bpf::BPF_JMP32 as u8,
    Alu64 = bpf::BPF_ALU64 as u8,
}

/// The size of a memory access, or of the operands of arithmetic or a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Width {
    Byte = bpf::BPF_B as u8,
    Half = bpf::BPF_H as u8,
    Word = bpf::BPF_W as u8,
    Double = bpf::BPF_DW as u8,
}

impl Width {
    pub const fn bytes(self) -> u64 {
        match self {
            Width::Byte => 1,
            Width::Half => 2,
            Width::Word => 4,
            Width::Double => 8,
        }
    }
}

/// How a load or a store treats memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Mode {
    /// A plain access. The modes that no load or store may have are decoded as this too.
    Mem = bpf::BPF_MEM as u8,
    /// A load that extends the sign.
    MemSx = bpf::BPF_MEMSX as u8,
    /// An atomic operation, which the immediate names.
    Atomic = bpf::BPF_ATOMIC as u8,
}

/// Where the second operand comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Source {
    Immediate = bpf::BPF_K as u8,
    Register = bpf::BPF_X as u8,
}

/// An arithmetic operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Alu {
    Add = bpf::BPF_ADD as u8,
    Sub = bpf::BPF_SUB as u8,
    Mul = bpf::BPF_MUL as u8,
    Div = bpf::BPF_DIV as u8,
    Or = bpf::BPF_OR as u8,
    And = bpf::BPF_AND as u8,
    Lsh = bpf::BPF_LSH as u8,
    Rsh = bpf::BPF_RSH as u8,
    Neg = bpf::BPF_NEG as u8,
    Mod = bpf::BPF_MOD as u8,
    Xor = bpf::BPF_XOR as u8,
    Mov = bpf::BPF_MOV as u8,
    /// A shift to the right that keeps the sign.
    Arsh = bpf::BPF_ARSH as u8,
    /// A byte swap.
    End = bpf::BPF_END as u8,
    /// Any code that the kernel does not define.
    Undefined = OP_MASK,
}

/// The condition of a jump. `Sgt`, `Sge`, `Slt` and `Sle` compare signed numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Cond {
    Eq = bpf::BPF_JEQ as u8,
    Gt = bpf::BPF_JGT as u8,
    Ge = bpf::BPF_JGE as u8,
    /// The operands have a set bit in common.
    Set = bpf::BPF_JSET as u8,
    Ne = bpf::BPF_JNE as u8,
    Sgt = bpf::BPF_JSGT as u8,
    Sge = bpf::BPF_JSGE as u8,
    Lt = bpf::BPF_JLT as u8,
    Le = bpf::BPF_JLE as u8,
    Slt = bpf::BPF_JSLT as u8,
    Sle = bpf::BPF_JSLE as u8,
    /// `may_goto`, which jumps once a loop has run for too long (Linux 6.9, 011832b97b31).
    MayGoto = bpf::BPF_JCOND as u8,
    /// Any other code in a jump class. Such a jump may go either way.
    Undefined = OP_MASK,
}

impl Cond {
    /// The condition that says the same once the operands have changed sides.
    pub fn flipped(self) -> Cond {
        match self {
            Cond::Gt => Cond::Lt,
            Cond::Ge => Cond::Le,
            Cond::Lt => Cond::Gt,
            Cond::Le => Cond::Ge,
            Cond::Sgt => Cond::Slt,
            Cond::Sge => Cond::Sle,
            Cond::Slt => Cond::Sgt,
            Cond::Sle => Cond::Sge,
            Cond::Eq | Cond::Ne | Cond::Set | Cond::MayGoto | Cond::Undefined => self,
        }
    }

    /// The unsigned comparison that agrees with this one where neither operand is negative.
    pub fn unsigned(self) -> Cond {
        match self {
            Cond::Sgt => Cond::Gt,
            Cond::Sge => Cond::Ge,
            Cond::Slt => Cond::Lt,
            Cond::Sle => Cond::Le,
            _ => self,
        }
    }
}

/// What a conditional jump tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub cond: Cond,
    pub source: Source,
    pub width: Width,
}

/// What an instruction does. A damaged file may hold any byte, so every byte is one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// `ld_imm64`, which takes two slots.
    LoadImm64,
    /// The rest of class `BPF_LD`: the packet loads of classic BPF, `BPF_ABS` and `BPF_IND`.
    LoadPacket,
    Load {
        mode: Mode,
        width: Width,
    },
    Store {
        mode: Mode,
        width: Width,
        source: Source,
    },
    Alu {
        op: Alu,
        width: Width,
        source: Source,
    },
    /// `goto`, with its distance in the offset.
    Jump,
    /// `gotol`, with its distance in the immediate.
    LongJump,
    /// `gotox`, which jumps through a table (Linux 6.19, b4ce5923e780).
    IndirectJump,
    JumpIf(Comparison),
    Call,
    Exit,
}

/// The first byte of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode(pub(super) u8);

impl Opcode {
    pub const LOAD_IMM64: Opcode = Opcode(Class::Ld as u8 | bpf::BPF_IMM as u8 | Width::Double as u8);
    /// The second slot of an `ld_imm64`, which holds only the high half of the value.
    pub const IMM64_HIGH_HALF: Opcode = Opcode(0);
    pub const JUMP: Opcode = Opcode(Class::Jmp as u8 | bpf::BPF_JA as u8);
    pub const LONG_JUMP: Opcode = Opcode(Class::Jmp32 as u8 | bpf::BPF_JA as u8);
    pub const INDIRECT_JUMP: Opcode = Opcode(Class::Jmp as u8 | bpf::BPF_JA as u8 | Source::Register as u8);
    pub const CALL: Opcode = Opcode(Class::Jmp as u8 | bpf::BPF_CALL as u8);
    /// `callx`, a call through a register.
    pub const INDIRECT_CALL: Opcode = Opcode(Opcode::CALL.0 | bpf::BPF_X as u8);
    /// The immediate says which operation, and 0 is a plain add.
    pub const ATOMIC: Opcode = Opcode(Class::Stx as u8 | Mode::Atomic as u8 | Width::Double as u8);
    pub const EXIT: Opcode = Opcode(Class::Jmp as u8 | bpf::BPF_EXIT as u8);

    /// Arithmetic on 64 bits.
    pub fn alu64(op: Alu, source: Source) -> Opcode {
        Opcode(Class::Alu64 as u8 | op as u8 | source as u8)
    }

    /// A jump that compares 64 bits.
    pub fn jump_if(cond: Cond, source: Source) -> Opcode {
        Opcode(Class::Jmp as u8 | cond as u8 | source as u8)
    }

    /// A jump that compares the low 32 bits (Linux 5.1).
    pub fn jump32_if(cond: Cond, source: Source) -> Opcode {
        Opcode(Class::Jmp32 as u8 | cond as u8 | source as u8)
    }

    pub fn load(width: Width) -> Opcode {
        Opcode(Class::Ldx as u8 | Mode::Mem as u8 | width as u8)
    }

    pub fn store(width: Width, source: Source) -> Opcode {
        let class = match source {
            Source::Immediate => Class::St,
            Source::Register => Class::Stx,
        };
        Opcode(class as u8 | Mode::Mem as u8 | width as u8)
    }

    pub fn stores(self, width: Width) -> bool {
        [Source::Immediate, Source::Register].map(|source| Opcode::store(width, source)).contains(&self)
    }

    pub fn operation(self) -> Operation {
        match self {
            Opcode::LOAD_IMM64 => Operation::LoadImm64,
            Opcode::JUMP => Operation::Jump,
            Opcode::LONG_JUMP => Operation::LongJump,
            Opcode::INDIRECT_JUMP => Operation::IndirectJump,
            Opcode::CALL => Operation::Call,
            Opcode::EXIT => Operation::Exit,
            _ => match self.class() {
                Class::Ld => Operation::LoadPacket,
                Class::Ldx => Operation::Load { mode: self.mode(), width: self.size() },
                Class::St => Operation::Store { mode: self.mode(), width: self.size(), source: Source::Immediate },
                Class::Stx => Operation::Store { mode: self.mode(), width: self.size(), source: Source::Register },
                Class::Alu => Operation::Alu { op: self.alu(), width: Width::Word, source: self.source() },
                Class::Alu64 => Operation::Alu { op: self.alu(), width: Width::Double, source: self.source() },
                Class::Jmp32 => Operation::JumpIf(self.comparison(Width::Word)),
                Class::Jmp => Operation::JumpIf(self.comparison(Width::Double)),
            },
        }
    }

    fn class(self) -> Class {
        Class::from_repr(self.0 & CLASS_MASK).expect("all eight classes are defined")
    }

    fn size(self) -> Width {
        Width::from_repr(self.0 & SIZE_MASK).expect("all four sizes are defined")
    }

    fn mode(self) -> Mode {
        Mode::from_repr(self.0 & MODE_MASK).unwrap_or(Mode::Mem)
    }

    fn source(self) -> Source {
        if self.0 & SOURCE_MASK == Source::Register as u8 { Source::Register } else { Source::Immediate }
    }

    fn alu(self) -> Alu {
        Alu::from_repr(self.0 & OP_MASK).unwrap_or(Alu::Undefined)
    }

    fn comparison(self, width: Width) -> Comparison {
        let cond = Cond::from_repr(self.0 & OP_MASK).unwrap_or(Cond::Undefined);
        Comparison { cond, source: self.source(), width }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encodings_are_those_of_the_instruction_set() {
        for (opcode, byte) in [
            (Opcode::LOAD_IMM64, 0x18),
            (Opcode::JUMP, 0x05),
            (Opcode::LONG_JUMP, 0x06),
            (Opcode::INDIRECT_JUMP, 0x0d),
            (Opcode::CALL, 0x85),
            (Opcode::INDIRECT_CALL, 0x8d),
            (Opcode::EXIT, 0x95),
            (Opcode::alu64(Alu::Mov, Source::Immediate), 0xb7),
            (Opcode::alu64(Alu::Add, Source::Register), 0x0f),
            (Opcode::jump_if(Cond::Ne, Source::Immediate), 0x55),
            (Opcode::load(Width::Double), 0x79),
            (Opcode::store(Width::Byte, Source::Immediate), 0x72),
            (Opcode::store(Width::Word, Source::Register), 0x63),
        ] {
            assert_eq!(opcode, Opcode(byte));
        }
    }

    #[test]
    fn what_the_assembler_never_writes_is_decoded_too() {
        let jump_if = |cond, source, width| Operation::JumpIf(Comparison { cond, source, width });
        for (byte, operation) in [
            (0x30, Operation::LoadPacket),
            (0x89, Operation::Load { mode: Mode::MemSx, width: Width::Half }),
            (0xdb, Operation::Store { mode: Mode::Atomic, width: Width::Double, source: Source::Register }),
            (0xc4, Operation::Alu { op: Alu::Arsh, width: Width::Word, source: Source::Immediate }),
            (0xe7, Operation::Alu { op: Alu::Undefined, width: Width::Double, source: Source::Immediate }),
            (0xce, jump_if(Cond::Slt, Source::Register, Width::Word)),
            (0xe5, jump_if(Cond::MayGoto, Source::Immediate, Width::Double)),
            (0x96, jump_if(Cond::Undefined, Source::Immediate, Width::Word)),
        ] {
            assert_eq!(Opcode(byte).operation(), operation, "{byte:#x}");
        }
    }

    #[test]
    fn every_byte_is_decoded_and_only_one_is_an_exit() {
        let exits = (0..=u8::MAX).filter(|byte| Opcode(*byte).operation() == Operation::Exit);
        assert_eq!(exits.count(), 1);
    }
}
