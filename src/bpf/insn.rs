//! eBPF instructions.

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

    /// Whether this is a `gotox`, which jumps through a table.
    pub fn is_indirect_jump(&self) -> bool {
        self.code == JUMP_TO_REGISTER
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

impl From<libbpf_sys::bpf_insn> for Insn {
    fn from(raw: libbpf_sys::bpf_insn) -> Insn {
        Insn { code: raw.code, dst: Reg(raw.dst_reg()), src: Reg(raw.src_reg()), off: raw.off, imm: raw.imm }
    }
}

impl From<Insn> for libbpf_sys::bpf_insn {
    fn from(insn: Insn) -> libbpf_sys::bpf_insn {
        let mut raw = libbpf_sys::bpf_insn { code: insn.code, off: insn.off, imm: insn.imm, ..Default::default() };
        raw.set_dst_reg(insn.dst.0);
        raw.set_src_reg(insn.src.0);
        raw
    }
}
