//! What `profile --trace` shows.

use serde::{Deserialize, Serialize};

/// One run's way through a user's chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct TracedRun {
    /// Which run it is.
    pub title: String,
    pub steps: Vec<TraceStep>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct TraceStep {
    pub program: String,
    /// The file and the line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub action: String,
    pub detail: String,
}
