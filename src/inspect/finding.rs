//! A finding: something that is worth changing in a chain. `docs/advice.md` explains each code.

use serde::Serialize;
use strum::{Display, EnumString, VariantArray};

use super::costs::Stake;
use crate::object::{FunctionIndex, Object, Source};

/// Findings are listed in the order of their codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Code {
    StackRule,
    SlotOutOfRange,
    EmptySlot,
    HopLimit,
    IndirectSite,
    ForcedIndirect,
    UnknownForm,
    UnfilledArray,
    MixedCalls,
    ReplaceableHop,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: Code,
    pub function: Option<String>,
    pub source: Option<Source>,
    pub message: String,
    pub remedy: &'static str,
    pub at_stake: Option<Stake>,
    /// The names under which `--deny` matches it: the function, and the programs that it is part of.
    #[serde(skip)]
    pub concerns: Vec<String>,
}

impl Finding {
    pub(super) fn new(code: Code, message: String, remedy: &'static str) -> Finding {
        Finding { code, function: None, source: None, message, remedy, at_stake: None, concerns: Vec::new() }
    }

    /// Says which functions it concerns. It is shown under the first.
    pub(super) fn about(self, object: &Object, functions: impl IntoIterator<Item = FunctionIndex>) -> Finding {
        let concerns = object.names(functions);
        Finding { function: concerns.first().cloned(), concerns, ..self }
    }
}
