//! The things that `profile` times in every load.

use crate::measure::engine::Readings;
use crate::target::built_in::ChainId;

/// One of the two builds that `--vs` compares. Without it there is only the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    This,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuildCell {
    /// The chain on one packet, by its place among the exploration's inputs.
    Input(usize),
    /// A program that does nothing, repeated over one packet.
    IdleRepeated,
    /// A program that does nothing, with a fresh packet for each run.
    IdleSingles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Build(Side, BuildCell),
    /// A built-in chain that is like some of the user's hops. `model` is its place among such chains.
    HopModel {
        model: usize,
        chain: ChainId,
    },
}

pub type ProfileReadings = Readings<Cell, f64>;
