//! What a result says beside its figures: how they were taken, what proves them, and what casts doubt on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::params::Params;
use crate::model::{Ending, Form, Gigahertz, Level, Param, Percent, WarningCode};
use crate::stats;
use crate::util::text::{counted, distinct};

/// A doubt about the figures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Skipped {
    /// Its name.
    pub kind: String,
    /// What the kernel lacks.
    pub reason: String,
}

/// How the figures were taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub core: Option<CoreRecord>,
}

impl Method {
    /// It joins the estimator over pooled runs to that of each run.
    const OVER_RUNS: &str = " of: ";

    pub fn estimator_over(&self, runs: usize) -> String {
        format!("20% trimmed mean over {}{}{}", counted(runs, "run"), Method::OVER_RUNS, self.estimator)
    }

    pub fn estimator_of_one_run(&self) -> &str {
        self.estimator.rsplit_once(Method::OVER_RUNS).map_or(&self.estimator, |(_, own)| own)
    }
}

/// What the probes showed of the core.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct CoreRecord {
    /// The mean clock of the batches behind the figures. Every figure in ns is given at this clock.
    pub ghz: Gigahertz,
    /// The clocks that the intervals in ns allow for.
    pub ghz_low: Gigahertz,
    pub ghz_high: Gigahertz,
    /// Only levels of one probe compare.
    pub probe: String,
    /// The median level round the batches behind the figures.
    pub level: Level,
    /// The level of a quiet core, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor: Option<Level>,
    /// The share of the planned batches, from 0 to 1, that found the core at the lowest level known.
    pub quiet_share: f64,
    /// The time that went to taking the other batches again.
    pub waited_seconds: f64,
}

impl CoreRecord {
    /// Drops the digits that are only noise.
    pub fn tidied(self) -> CoreRecord {
        let round = |value: f64| (value * 1e4).round() / 1e4;
        CoreRecord {
            ghz: Gigahertz(round(self.ghz.0)),
            ghz_low: Gigahertz(round(self.ghz_low.0)),
            ghz_high: Gigahertz(round(self.ghz_high.0)),
            level: Level(round(self.level.0)),
            floor: self.floor.map(|floor| Level(round(floor.0))),
            quiet_share: round(self.quiet_share),
            waited_seconds: round(self.waited_seconds),
            ..self
        }
    }
}

/// The speed of the machine itself: the time of a fixed loop in user space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

/// One of a running chain's prog arrays, as it was at the end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct ArrayContents {
    pub name: String,
    pub id: u32,
    /// The program in each slot that has one.
    pub slots: BTreeMap<u32, String>,
}

/// What shows that a kind, or an object, ran as claimed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Proof {
    /// The name of a built-in kind, or `object`.
    pub kind: String,
    /// The form of a built-in kind's sites, as the JIT image shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
    /// How its indirect sites jump.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ending: Option<Ending>,
    /// Why the form is not the one that the kind is written to have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// What was checked, in words, which may change from release to release.
    pub checks: Vec<String>,
    /// The machine code of one hop, without addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<String>,
    /// From `explain`, the instructions that a hop runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) hop: Vec<HopLine>,
    /// From `explain --try`, the lines in which the user's version differs, each after `-` or `+`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tried: Vec<String>,
    /// For a replayed kind, how many percent replay was from the kernel when it last checked itself on that CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replay_error: Option<f64>,
}

/// One instruction of a hop, and what it is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct HopLine {
    pub instruction: String,
    pub purpose: String,
}

impl Proof {
    /// A kind whose replay is further than this from the kernel is marked.
    pub(crate) const LARGEST_REPLAY_ERROR: Percent = Percent(15.0);

    pub(crate) fn is_replayed_badly(&self) -> bool {
        self.replay_error.is_some_and(|error| error.abs() > Proof::LARGEST_REPLAY_ERROR.0)
    }

    /// The warning of those among these kinds that replay badly, if any does.
    pub(crate) fn bad_replays<'a>(proofs: impl IntoIterator<Item = &'a Proof>) -> Option<String> {
        let far_off = proofs.into_iter().filter(|proof| proof.is_replayed_badly());
        let errors =
            distinct(far_off.filter_map(|proof| Some(format!("{:+.0}% for {}", proof.replay_error?, proof.kind))));
        let errors = errors.join(", ");
        (!errors.is_empty()).then(|| {
            format!("on this CPU replay is off from the running kernel by {errors}, so take such figures as rough")
        })
    }

    pub(crate) fn of_object(checks: Vec<String>) -> Proof {
        Proof { kind: Param::OBJECT_KIND.to_owned(), checks, ..Proof::default() }
    }
}

/// One way through a user's chain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct PathTaken {
    /// The entry, and then each program that a hop led to.
    pub programs: Vec<String>,
    /// For each hop, the place in `programs` of the one that made it. It is empty if that is always the one before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) hops_from: Vec<usize>,
    /// Sites that were reached and did not jump.
    pub fell_through: Vec<String>,
    /// The return value.
    pub returned: u32,
    /// The same with its name, such as `XDP_TX (3)`.
    pub verdict: String,
    /// The share of runs, from 0 to 1.
    pub weight: f64,
    /// The cost of a run that takes it, where there are several paths and they were timed apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_run: Option<f64>,
}

impl PathTaken {
    /// The programs in the order that they ran. A cycle is named once, with a count. Where a target has
    /// returned to a function, the route starts again from the program that makes the next hop.
    pub(crate) fn route(&self) -> String {
        let leg_from = |visit: usize| Vec::from_iter(self.programs.get(visit).map(String::as_str));
        let mut legs = vec![leg_from(0)];
        for (before, program) in self.programs.iter().skip(1).enumerate() {
            if let Some(&from) = self.hops_from.get(before).filter(|from| **from != before) {
                legs.push(leg_from(from));
            }
            legs.last_mut().expect("there is a first leg").push(program);
        }
        legs.iter().map(|leg| leg_text(leg)).collect::<Vec<_>>().join(", ")
    }
}

fn leg_text(mut rest: &[&str]) -> String {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let turns = |length: usize| rest.chunks(length).take_while(|turn| *turn == &rest[..length]).count();
        let cycle = (1..=rest.len() / 2).find(|length| turns(*length) > (*length).min(2));
        let (length, turns) = cycle.map_or((1, 1), |length| (length, turns(length)));
        steps.push(match (length, turns) {
            (_, 1) => rest[0].to_owned(),
            (1, _) => format!("{} ×{turns}", rest[0]),
            _ => format!("({}) ×{turns}", rest[..length].join(" → ")),
        });
        rest = &rest[length * turns..];
    }
    steps.join(" → ")
}

/// The distribution of single runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_names_each_cycle_once() {
        let route = |names: &str| {
            PathTaken { programs: names.chars().map(String::from).collect(), ..PathTaken::default() }.route()
        };
        assert_eq!(route("eaab"), "e → a ×2 → b");
        assert_eq!(route("eabab"), "e → a → b → a → b");
        assert_eq!(route("eabababa"), "e → (a → b) ×3 → a");
    }
}
