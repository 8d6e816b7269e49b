//! What `tune` found at each site, and what became of each rewrite. The savings themselves are measurements.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Tuning {
    /// The sites that may be indirect, with the most reached first.
    pub sites: Vec<TunedSite>,
    pub rewrites: Vec<TriedRewrite>,
    /// The smallest saving that is recommended, as it was typed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<String>,
    /// Why no site can be direct on this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_direct_form: Option<String>,
}

/// One site in the source. The compiler may have inlined it in several places.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct TunedSite {
    /// `FILE:LINE`, or with no lines `FUNCTION+INSTRUCTION`.
    pub name: String,
    /// Whether the line is only the nearest, since the compiler merged several.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub near: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    pub programs: Vec<String>,
    pub arrays: Vec<String>,
    /// Why it is not direct.
    pub reason: String,
    /// How often a run reaches it, on average.
    pub per_run: f64,
    /// How many different indexes it had, and the hottest of them.
    pub index_count: usize,
    pub indexes: Vec<IndexShare>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct IndexShare {
    pub index: u32,
    /// The program in that slot. There is none if the site falls through, or its array is not certain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Its share of the times that the site was reached, from 0 to 1.
    pub weight: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct TriedRewrite {
    /// These two are the parameters of its figures.
    pub change: String,
    pub site: String,
    /// The indexes that get a direct site.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<u32>,
    /// The sites whose finalists it joins, if it is several together.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub joins: Vec<String>,
    /// Where the lines of C go, and those lines.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub advice: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<String>,
    /// Whether it was its site's best, or joins those. Its figures are then of a second timing, on fresh loads.
    pub finalist: bool,
    /// It is text, since a later release may have more outcomes.
    pub outcome: String,
    /// Why it has no figure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub recommended: bool,
}

impl TriedRewrite {
    pub fn is_together(&self) -> bool {
        !self.joins.is_empty()
    }
}
