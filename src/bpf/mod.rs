//! BPF as plain data: instructions, program types, the shapes of maps, and return values.

pub mod asm;
pub mod insn;
pub mod map;
pub mod patch;
pub mod prog_type;
pub mod verdict;
