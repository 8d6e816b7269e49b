//! What a result says beside its figures: how they were taken, what proves them, and what casts doubt on them.

use serde::{Deserialize, Serialize};

use super::params::Params;
use crate::model::{Form, Param, Percent, WarningCode};
use crate::stats;

/// A doubt about the figures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name.
    pub code: String,
    /// The cause and the remedy.
    pub message: String,
}

impl Warning {
    pub(crate) fn new(code: WarningCode, message: impl Into<String>) -> Warning {
        Warning { code: code.to_string(), message: message.into() }
    }

    /// The code, if this release knows it.
    pub(crate) fn known_code(&self) -> Option<WarningCode> {
        self.code.parse().ok()
    }

    pub(crate) fn is(&self, code: WarningCode) -> bool {
        self.known_code() == Some(code)
    }
}

/// A kind that the kernel refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its name.
    pub kind: String,
    /// What the kernel lacks.
    pub reason: String,
}

/// How the figures were taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Method {
    pub estimator: String,
    pub loads: usize,
    pub boots: usize,
    /// Why sampling ended.
    pub stopped: String,
    pub seconds: f64,
    /// It is text, since JSON readers round large integers.
    pub seed: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<u32>,
}

/// The speed of the machine itself: the time of a fixed loop in user space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reference {
    /// Only readings of one loop compare.
    pub name: String,
    pub value: f64,
    /// One for each stretch of the run, in order.
    pub samples: Vec<f64>,
}

impl Reference {
    /// How far it may move before the machine counts as having changed speed.
    pub const DRIFT_LIMIT: Percent = Percent(3.0);

    /// How far it moved within one run.
    pub fn range(&self) -> Percent {
        let sorted = stats::sorted(&self.samples);
        match sorted[..] {
            [least, .., most] => Percent::of(most - least, least),
            _ => Percent(0.0),
        }
    }
}

/// What shows that a kind, or an object, ran as claimed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Proof {
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
    /// Why the form is not the one that the kind is written to have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    pub checks: Vec<String>,
    /// The machine code of one hop, without addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<String>,
}

impl Proof {
    pub fn of_object(checks: Vec<String>) -> Proof {
        Proof { kind: Param::OBJECT_KIND.to_owned(), checks, ..Proof::default() }
    }
}

/// One way through a user's chain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PathTaken {
    pub programs: Vec<String>,
    /// Sites that were reached and did not jump.
    pub fell_through: Vec<String>,
    pub returned: u32,
    pub verdict: String,
    /// The share of runs, from 0 to 1.
    pub weight: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_run: Option<f64>,
}

/// The distribution of single runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Histogram {
    pub params: Params,
    /// The lower edge of the first bin.
    pub start: f64,
    pub width: f64,
    pub counts: Vec<u64>,
    /// Runs beyond the last bin that no interrupt explains.
    pub beyond: u64,
    /// Runs set apart as hit by an interrupt.
    pub interrupted: u64,
}
