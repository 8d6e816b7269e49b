//! The two forms of a tail call.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How the JIT compiled a tail call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Form {
    /// A jump that the kernel patches when the slot changes.
    Direct,
    /// A lookup and a jump through a register.
    Indirect,
    /// It could not be told.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Form::Direct => "direct",
            Form::Indirect => "indirect",
            Form::Unknown => "unknown",
        })
    }
}
