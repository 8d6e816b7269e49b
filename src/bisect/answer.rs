//! What a search found, as `--json` prints it.

use std::fmt;

use serde::{Serialize, Serializer};
use strum::Display;

use super::guests::{Boot, GuestSampler};
use super::history::{Pair, Point, Side};
use super::judge::Sampler;
use super::search::{Conclusion, Finding, Tested};
use crate::compare::code::{CodeChange, code_changes};
use crate::model::{Clock, Param, Unit};
use crate::results::Measurement;
use crate::stats::{self, Estimate};

/// The mean figure of one kernel or commit.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Level {
    pub label: String,
    /// The estimate over the kernel's boots, if any gave a figure.
    #[serde(flatten)]
    pub figure: Option<Estimate>,
    pub boots: usize,
}

#[derive(Clone, Copy, Display, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StepSide {
    Old,
    New,
    Skipped,
}

/// Why a step is less than clear. The JSON has it as text.
pub enum StepNote {
    AtNeitherEnd,
    /// The boots were spent before it was clearly nearer one end.
    Unclear,
    /// It gave no figure, for this reason.
    NoFigure(String),
}

impl fmt::Display for StepNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            StepNote::AtNeitherEnd => "at neither end's level",
            StepNote::Unclear => "not clearly so, within the budget",
            StepNote::NoFigure(reason) => reason,
        })
    }
}

impl Serialize for StepNote {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Step {
    #[serde(flatten)]
    pub level: Level,
    pub side: StepSide,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub note: Option<StepNote>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Answer {
    pub finding: Finding,
    pub first_changed: Option<String>,
    /// The first line of that commit's message.
    pub subject: Option<String>,
    pub suspects: Vec<String>,
    /// The name of the figure that was followed.
    pub measurement: String,
    pub unit: Unit,
    pub clock: Clock,
    pub before: Level,
    pub after: Level,
    /// The two ends, then each point tested.
    pub steps: Vec<Step>,
    pub several_changes: bool,
    /// The number of boots in this run, or under that clock of replays.
    pub boots: usize,
    pub code: Option<CodeChange>,
}

impl Level {
    fn of(point: &Point, sampler: &GuestSampler) -> Level {
        let samples = sampler.samples(point);
        let figure = if samples.is_empty() { None } else { Some(stats::plain_mean(&samples)) };
        Level { label: point.label.clone(), figure, boots: samples.len() }
    }
}

impl Step {
    fn of(tested: &Tested, sampler: &GuestSampler) -> Step {
        let level = Level::of(&tested.point, sampler);
        let Some(placement) = tested.placement else {
            let note = sampler.failure(&tested.point).map(|reason| StepNote::NoFigure(reason.to_owned()));
            return Step { level, side: StepSide::Skipped, note };
        };
        let side = match placement.side {
            Side::Old => StepSide::Old,
            Side::New => StepSide::New,
        };
        let note = if placement.is_at_neither_end {
            Some(StepNote::AtNeitherEnd)
        } else if !placement.is_clear {
            Some(StepNote::Unclear)
        } else {
            None
        };
        Step { level, side, note }
    }
}

/// How the machine code of the followed kind differs between two points.
fn code_change(pair: &Pair, sampler: &GuestSampler, followed: &Measurement) -> Option<CodeChange> {
    let kind = followed.params.get(Param::Kind)?;
    let before = &sampler.first_boot(&pair.old)?.result;
    let after = &sampler.first_boot(&pair.new)?.result;
    code_changes(before, after).into_iter().find(|change| change.kind == kind)
}

impl Answer {
    pub(super) fn of(conclusion: &Conclusion, sampler: &GuestSampler, first: &Boot) -> Answer {
        let followed = &first.figure;
        let Conclusion { finding, suspects, pair, tested } = conclusion;
        let culprit = if *finding == Finding::Found { Some(&pair.new) } else { None };
        let steps: Vec<Step> = tested.iter().map(|tested| Step::of(tested, sampler)).collect();
        Answer {
            finding: *finding,
            first_changed: culprit.map(|point| point.label.clone()),
            subject: culprit.and_then(|point| sampler.subject(point)),
            suspects: suspects.iter().map(|point| point.label.clone()).collect(),
            measurement: followed.name(),
            unit: followed.unit.clone(),
            clock: first.result.environment.clock,
            before: Level::of(&pair.old, sampler),
            after: Level::of(&pair.new, sampler),
            several_changes: steps.iter().any(|step| matches!(step.note, Some(StepNote::AtNeitherEnd))),
            steps,
            boots: sampler.fresh_boots,
            code: code_change(pair, sampler, followed),
        }
    }
}
