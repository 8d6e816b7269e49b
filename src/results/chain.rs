//! What a result says of a user's chain itself, apart from any figure.

use serde::{Deserialize, Serialize};

use crate::model::Form;

/// A hop that runs took from one program to another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct HopTaken {
    /// The program that holds the site.
    pub from: String,
    /// The program that it led to.
    pub to: String,
    /// What the JIT made of the site.
    pub form: Form,
}

/// What `inspect` finds in the chain that was measured. Findings that say the same of one line are one here.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct StoredFinding {
    pub code: String,
    pub severity: String,
    /// The message, after its line and its functions.
    pub message: String,
    pub remedy: String,
}
