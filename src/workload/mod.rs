//! Built-in programs as plain data. They are generated as instructions, so the ruler does not change with a
//! compiler. Nothing here touches the kernel.

pub mod alternatives;
pub mod chain;
pub mod frame;
pub mod gate;
pub mod harness;
pub mod known_field;
pub mod packet;
pub mod path_model;
#[cfg(test)]
mod pinned;
pub mod process_tree;
pub mod spec;
pub mod stopwatch;
pub mod wrapper;

use crate::bpf::prog_type::BpfProgType;
use crate::model::{Frame, Hops, Kind};

/// The programs of any kind, with an entry for each length.
pub fn spec_of(kind: Kind, prog_type: BpfProgType, frame: Frame, lengths: &[Hops]) -> spec::ChainSpec {
    if kind.takes_tail_calls() {
        chain::Chain::new(kind, prog_type, frame).spec(lengths)
    } else {
        alternatives::spec(kind, prog_type, frame, lengths)
    }
}
