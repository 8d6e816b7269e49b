//! A change in what a chain returns.

use std::ops::Range;

use serde::Serialize;

/// Packets that got some verdicts, and now get others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct VerdictChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    pub old: Vec<String>,
    pub new: Vec<String>,
    /// The stretches of the input that hold such packets. It is empty if a result has only paths.
    pub packets: Vec<Range<usize>>,
}
