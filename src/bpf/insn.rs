//! eBPF instructions.

use libbpf_sys as bpf;

use super::opcode::{Opcode, Operation};

pub use super::helper::Helper;
pub use super::opcode::{Alu, Cond, Width};

/// A register, r0 to r10. The field has four bits, so a damaged file may name up to r15.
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
pub const R8: Reg = Reg(8);
pub const R9: Reg = Reg(9);
/// r10, the frame pointer.
pub const FP: Reg = Reg(10);

/// The registers that keep their values across a call.
pub const CALLEE_SAVED: [Reg; 4] = [R6, R7, R8, R9];

/// What the immediate of an `ld_imm64` or a call stands for, where it is no plain number. The instruction says so
/// in its source register, with one of the kernel's `BPF_PSEUDO_*` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pseudo {
    /// The instruction loads a map.
    MapFd,
    /// The instruction loads the address of a map's first value.
    MapValue,
    /// The instruction loads the address of a function, for use as a callback.
    Func,
    /// The instruction is a bpf2bpf call.
    Call,
}

impl Pseudo {
    /// The source register that marks it.
    pub fn src(self) -> Reg {
        let number = match self {
            Pseudo::MapFd => bpf::BPF_PSEUDO_MAP_FD,
            Pseudo::MapValue => bpf::BPF_PSEUDO_MAP_VALUE,
            Pseudo::Func => bpf::BPF_PSEUDO_FUNC,
            Pseudo::Call => bpf::BPF_PSEUDO_CALL,
        };
        Reg(number as u8)
    }
}

/// An atomic operation, by the register that gets the old contents of the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// `BPF_CMPXCHG` writes r0.
    CmpXchg,
    /// `BPF_LOAD_ACQ` writes the destination register.
    LoadAcq,
    /// `BPF_XCHG`, and arithmetic with `BPF_FETCH`, write the source register.
    Fetch,
    /// All others write no register.
    NoFetch,
}

/// One 8-byte instruction slot, as in the kernel's `struct bpf_insn`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Insn {
    pub opcode: Opcode,
    pub dst: Reg,
    pub src: Reg,
    pub off: i16,
    pub imm: i32,
}

impl Insn {
    /// The bytes in a slot.
    pub const SIZE: usize = 8;
    /// Where the byte with both registers is, in a slot.
    pub const REGISTERS_OFFSET: usize = 1;
    /// Where the immediate is, in a slot.
    pub const IMM_OFFSET: usize = 4;

    /// Decodes a slot of a little-endian object.
    pub fn from_le_bytes([code, registers, off_0, off_1, imm @ ..]: [u8; Insn::SIZE]) -> Insn {
        Insn {
            opcode: Opcode(code),
            dst: Reg(registers & 0x0f),
            src: Reg(registers >> 4),
            off: i16::from_le_bytes([off_0, off_1]),
            imm: i32::from_le_bytes(imm),
        }
    }

    /// Decodes a slot of a big-endian object, in which the two registers change places too.
    pub fn from_be_bytes(bytes: [u8; Insn::SIZE]) -> Insn {
        let Insn { opcode, dst, src, off, imm } = Insn::from_le_bytes(bytes);
        Insn { opcode, dst: src, src: dst, off: off.swap_bytes(), imm: imm.swap_bytes() }
    }

    /// The byte with both registers, as this machine's kernel reads it.
    pub fn registers_byte(&self) -> u8 {
        if cfg!(target_endian = "big") { self.dst.0 << 4 | self.src.0 } else { self.src.0 << 4 | self.dst.0 }
    }

    pub fn operation(&self) -> Operation {
        self.opcode.operation()
    }

    pub fn pseudo(&self) -> Option<Pseudo> {
        match (self.opcode, u32::from(self.src.0)) {
            (Opcode::LOAD_IMM64, bpf::BPF_PSEUDO_MAP_FD) => Some(Pseudo::MapFd),
            (Opcode::LOAD_IMM64, bpf::BPF_PSEUDO_MAP_VALUE) => Some(Pseudo::MapValue),
            (Opcode::LOAD_IMM64, bpf::BPF_PSEUDO_FUNC) => Some(Pseudo::Func),
            (Opcode::CALL, bpf::BPF_PSEUDO_CALL) => Some(Pseudo::Call),
            _ => None,
        }
    }

    /// The helper that this calls, if it calls one that [`Helper`] lists.
    pub fn helper(&self) -> Option<Helper> {
        Helper::from_repr(self.helper_number()?)
    }

    pub fn helper_number(&self) -> Option<u32> {
        (self.opcode == Opcode::CALL && self.src == R0).then_some(self.imm as u32)
    }

    /// The function that this calls or takes the address of, if it does and has the index `at`.
    pub fn function_target(&self, at: usize) -> Option<usize> {
        if matches!(self.pseudo()?, Pseudo::Call | Pseudo::Func) { relative_target(at, self.imm) } else { None }
    }

    /// What the immediate means, given that this is a store in atomic mode.
    pub fn atomic(&self) -> Atomic {
        match self.imm as u32 {
            bpf::BPF_CMPXCHG => Atomic::CmpXchg,
            bpf::BPF_LOAD_ACQ => Atomic::LoadAcq,
            imm if imm & bpf::BPF_FETCH != 0 => Atomic::Fetch,
            _ => Atomic::NoFetch,
        }
    }

    pub fn is_tail_call(&self) -> bool {
        matches!(self.helper(), Some(Helper::TailCall))
    }

    /// Whether this is a `gotox`, which jumps through a table.
    pub fn is_indirect_jump(&self) -> bool {
        self.opcode == Opcode::INDIRECT_JUMP
    }

    /// Whether this loads a map, or the address of its value. `imm` then names the map.
    pub fn names_map(&self) -> bool {
        matches!(self.pseudo(), Some(Pseudo::MapFd | Pseudo::MapValue))
    }

    /// Where this jumps to, if it is a jump and has the index `at`.
    pub fn jump_target(&self, at: usize) -> Option<usize> {
        match self.operation() {
            Operation::Jump | Operation::JumpIf(_) => relative_target(at, self.off.into()),
            Operation::LongJump => relative_target(at, self.imm),
            _ => None,
        }
    }
}

/// Where a jump or a call at index `at` leads. Distances count from the next instruction.
pub fn relative_target(at: usize, distance: i32) -> Option<usize> {
    (at + 1).checked_add_signed(distance as isize)
}

impl From<bpf::bpf_insn> for Insn {
    fn from(raw: bpf::bpf_insn) -> Insn {
        Insn { opcode: Opcode(raw.code), dst: Reg(raw.dst_reg()), src: Reg(raw.src_reg()), off: raw.off, imm: raw.imm }
    }
}

impl From<Insn> for bpf::bpf_insn {
    fn from(insn: Insn) -> bpf::bpf_insn {
        let mut raw = bpf::bpf_insn { code: insn.opcode.0, off: insn.off, imm: insn.imm, ..Default::default() };
        raw.set_dst_reg(insn.dst.0);
        raw.set_src_reg(insn.src.0);
        raw
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bpf::opcode::Source;

    #[test]
    fn both_byte_orders_give_the_same_instruction() {
        let expected = Insn { opcode: Opcode::jump_if(Cond::Eq, Source::Register), dst: R1, src: R2, off: -2, imm: 7 };
        assert_eq!(Insn::from_le_bytes([0x1d, 0x21, 0xfe, 0xff, 7, 0, 0, 0]), expected);
        assert_eq!(Insn::from_be_bytes([0x1d, 0x12, 0xff, 0xfe, 0, 0, 0, 7]), expected);
    }
}
