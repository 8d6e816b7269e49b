//! The core that a benchmark runs on: its clock, its state and its type.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// Whether a core served the benchmark alone. The result file has these names in lower case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum CoreState {
    /// The core's other hardware thread was idle, or it has none.
    Quiet,
    /// Other work, perhaps another guest's, ran on the same core and slowed it.
    Busy,
    /// The core was not probed, or nothing says yet how fast it is when quiet.
    #[default]
    Unknown,
}

/// The two sizes of core in a hybrid CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum CoreType {
    Performance,
    Efficiency,
}

/// A core's clock, which is also its cycles in a nanosecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Gigahertz(pub f64);

impl fmt::Display for Gigahertz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} GHz", self.0)
    }
}

/// The cycles that one instruction of the state probe takes. A quiet core has the lowest level, which is its floor.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Level(pub f64);

impl Level {
    pub fn times(self, factor: f64) -> Level {
        Level(self.0 * factor)
    }

    pub fn min(self, other: Level) -> Level {
        Level(self.0.min(other.0))
    }
}
