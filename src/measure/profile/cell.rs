//! The things that `profile` times in every load.

use crate::measure::engine::Readings;
use crate::measure::object::Batch;

/// One of the two builds that `--vs` compares. Without it there is only the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    This,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BuildCell {
    /// The unchanged programs.
    Chain,
    /// One of `tune`'s rewrites of them, by its place among those.
    Rewritten(usize),
    /// The logging copy, of which all loads share one.
    Traced,
    /// A program that does nothing, repeated over one packet.
    IdleRepeated,
    /// A program that does nothing, with a fresh packet for each run.
    IdleSingles,
    /// The same, but it logs some events.
    IdleLogging,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Build(Side, BuildCell),
    /// A chain with the hops of one of the user's paths, by its place among such chains; or their baseline.
    HopModel(Option<usize>),
}

pub type ProfileReadings = Readings<Cell, Batch>;
