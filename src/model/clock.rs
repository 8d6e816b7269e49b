//! What figures are counted in.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::unit::Unit;

/// What a figure is counted in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Clock {
    /// Real time.
    #[default]
    Hardware,
    /// Instructions, in a guest whose clock ticks once for each.
    Instructions,
    /// Real time, of a kernel's machine code run in user space.
    Replay,
    /// A clock that this release has no name for. Its result keeps the name, and writes it back.
    #[serde(other)]
    Unknown,
}

impl Clock {
    pub(crate) fn named(name: &str) -> Clock {
        match name {
            "hardware" => Clock::Hardware,
            "instructions" => Clock::Instructions,
            "replay" => Clock::Replay,
            _ => Clock::Unknown,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Clock::Hardware => "hardware",
            Clock::Instructions => "instructions",
            Clock::Replay => "replay",
            Clock::Unknown => "unknown",
        }
    }

    /// Whether a table or a chart must name this clock. Real time and counts are told apart by their units.
    pub(crate) fn needs_naming(self) -> bool {
        matches!(self, Clock::Replay | Clock::Unknown)
    }

    /// The unit that this release measures costs in under this clock. It measures nothing under an unknown one, so
    /// code that reads a file takes the unit from each figure instead.
    pub(crate) fn unit(self) -> Unit {
        match self {
            Clock::Hardware | Clock::Replay => Unit::Nanoseconds,
            Clock::Instructions => Unit::Instructions,
            Clock::Unknown => Unit::Other(self.name().to_owned()),
        }
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
