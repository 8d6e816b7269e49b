//! The two forms of a tail call, and the ways in which the indirect one ends.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How the JIT compiled a tail call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

/// The jump that an indirect site ends in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// A jump through a register.
    PlainJump,
    /// The same, behind an `lfence`.
    Lfence,
    /// A retpoline of the site's own, as until Linux 5.16 (87c87ecd00c5).
    InlineRetpoline,
    /// A jump to code that the whole kernel shares, which is mostly a retpoline.
    Thunk,
    #[serde(other)]
    Unknown,
}

impl Ending {
    pub fn with_article(self) -> &'static str {
        match self {
            Ending::PlainJump => "a plain jump",
            Ending::Lfence => "an lfence and a jump",
            Ending::InlineRetpoline => "an inline retpoline",
            Ending::Thunk => "a jump to a thunk",
            Ending::Unknown => "a jump that tailcost does not know",
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Ending::PlainJump => "plain jump",
            Ending::Lfence => "lfence",
            Ending::InlineRetpoline => "inline retpoline",
            Ending::Thunk => "thunk",
            Ending::Unknown => "unknown jump",
        })
    }
}
