//! BPF as plain data: instructions, program types, the shapes of maps, and return values.

pub mod asm;
mod helper;
pub mod history;
pub mod insn;
pub mod map;
pub mod opcode;
pub mod patch;
pub mod prog_type;
pub mod registers;
pub mod rows;
pub mod verdict;
pub mod xlated;
