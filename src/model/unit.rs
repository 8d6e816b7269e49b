//! The units of figures.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The unit of a figure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Unit {
    /// `ns`
    #[serde(rename = "ns")]
    Nanoseconds,
    /// `insns`
    #[serde(rename = "insns")]
    Instructions,
    /// `ops/s`
    #[serde(rename = "ops/s")]
    OpsPerSecond,
    /// `packets/s`
    #[serde(rename = "packets/s")]
    PacketsPerSecond,
    /// `bits/s`
    #[serde(rename = "bits/s")]
    BitsPerSecond,
    /// `%`
    #[serde(rename = "%")]
    Percent,
    /// `count`
    #[serde(rename = "count")]
    Count,
    /// A unit that this release has no name for.
    #[serde(untagged)]
    Other(String),
}

/// Which way a figure moves when things get better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    LowerIsBetter,
    HigherIsBetter,
}

impl Unit {
    /// Whether it counts something a second.
    pub(crate) fn is_rate(&self) -> bool {
        matches!(self, Unit::OpsPerSecond | Unit::PacketsPerSecond | Unit::BitsPerSecond)
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Unit::Nanoseconds => "ns",
            Unit::Instructions => "insns",
            Unit::OpsPerSecond => "ops/s",
            Unit::PacketsPerSecond => "packets/s",
            Unit::BitsPerSecond => "bits/s",
            Unit::Percent => "%",
            Unit::Count => "count",
            Unit::Other(name) => name,
        })
    }
}
