//! Built-in programs as plain data. They are generated as instructions, so the ruler does not change with a
//! compiler. Nothing here touches the kernel.

pub mod alternatives;
pub mod blueprint;
pub mod chain;
pub mod context;
pub mod frame;
pub mod harness;
pub mod insn;
pub mod kind;
pub mod packet;
pub mod trace;
pub mod wrapper;
