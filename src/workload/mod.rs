//! Built-in programs as plain data. They are generated as instructions, so the ruler does not change with a
//! compiler. Nothing here touches the kernel.

pub mod alternatives;
pub mod chain;
pub mod frame;
pub mod harness;
pub mod known_field;
pub mod packet;
pub mod path_model;
#[cfg(test)]
mod pinned;
pub mod spec;
pub mod wrapper;
