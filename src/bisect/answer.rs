//! What a search found, as `--json` prints it.

use serde::Serialize;

use super::judge::{Placement, Point, Prober, Side};
use super::lab::{Lab, Source};
use super::{Conclusion, Finding, History};
use crate::compare::code::{CodeChange, code_changes};
use crate::model::{Param, Unit};
use crate::results::Measurement;
use crate::stats::{self, Estimate};

#[derive(Serialize)]
pub struct Level {
    pub label: String,
    /// Absent if it gave no figure.
    #[serde(flatten)]
    pub figure: Option<Estimate>,
    pub boots: usize,
}

#[derive(Serialize)]
pub struct Step {
    #[serde(flatten)]
    pub level: Level,
    /// `old`, `new` or `skipped`.
    pub side: &'static str,
    pub note: Option<String>,
}

#[derive(Serialize)]
pub struct Answer {
    pub finding: Finding,
    pub first_changed: Option<String>,
    /// The first line of its commit message.
    pub subject: Option<String>,
    pub suspects: Vec<String>,
    pub measurement: String,
    pub unit: Unit,
    pub before: Level,
    pub after: Level,
    /// The two ends, then each point tested.
    pub steps: Vec<Step>,
    pub several_changes: bool,
    pub boots: usize,
    pub code: Option<CodeChange>,
}

impl Answer {
    pub fn of(lab: &Lab, conclusion: &Conclusion, followed: &Measurement) -> Answer {
        let level = |point: Point| {
            let samples = lab.samples(point);
            Level {
                label: lab.label(point),
                figure: (!samples.is_empty()).then(|| stats::plain_mean(&samples)),
                boots: samples.len(),
            }
        };
        let step = |(point, placement): (Point, Option<Placement>)| {
            let (side, note) = match placement {
                None => ("skipped", lab.failures.get(&point).cloned()),
                Some(Placement { side, clear, between }) => {
                    let note = between
                        .then_some("at neither end's level")
                        .or((!clear).then_some("not clearly so, within the budget"));
                    (if side == Side::Old { "old" } else { "new" }, note.map(str::to_owned))
                }
            };
            Step { level: level(point), side, note }
        };
        let ends = lab
            .ends()
            .into_iter()
            .zip([Side::Old, Side::New])
            .map(|(end, side)| (end, Some(Placement { side, clear: true, between: false })));
        let culprit = (conclusion.finding == Finding::Found).then_some(conclusion.pair[1]);
        let [before, after] = conclusion.pair.map(|point| lab.results.get(&point).and_then(|results| results.first()));
        let changes = before.zip(after).map(|(before, after)| code_changes(before, after)).unwrap_or_default();
        Answer {
            finding: conclusion.finding,
            first_changed: culprit.map(|point| lab.label(point)),
            subject: culprit.and_then(|point| {
                if let Source::Commits(repository, _) = &lab.source { repository.subject(point) } else { None }
            }),
            suspects: conclusion.suspects.iter().map(|point| lab.label(*point)).collect(),
            measurement: followed.name(),
            unit: followed.unit.clone(),
            before: level(conclusion.pair[0]),
            after: level(conclusion.pair[1]),
            steps: ends.chain(conclusion.steps.iter().copied()).map(step).collect(),
            several_changes: conclusion
                .steps
                .iter()
                .any(|(_, placement)| placement.is_some_and(|placement| placement.between)),
            boots: lab.boots,
            code: changes.into_iter().find(|change| followed.params.get(Param::Kind).as_ref() == Some(&change.kind)),
        }
    }
}
