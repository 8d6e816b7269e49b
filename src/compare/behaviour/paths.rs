//! Comparing the paths of two builds, and the verdicts at their ends.

use serde::Serialize;

use super::share::Share;
use super::verdict::VerdictChange;
use crate::results::PathTaken;
use crate::util::text::distinct;

/// The weights of paths rest on about this many runs, or on more.
const TRACED_RUNS: u64 = 256;
/// Weights that are closer than this differ only by rounding.
const ROUNDING: f64 = 1e-9;

/// What a result shows of whether a packet always takes one path. The least certain comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Steady,
    MayVary,
    Varies,
}

/// A path that more or fewer of the runs take.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PathChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    pub programs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hops_from: Vec<usize>,
    pub fell_through: Vec<String>,
    /// Its share of the old build's runs, from 0 to 1.
    pub old: f64,
    pub new: f64,
}

fn weight_of(paths: &[PathTaken], counts: impl Fn(&PathTaken) -> bool) -> f64 {
    paths.iter().filter(|path| counts(path)).fold(0.0, |sum, path| sum + path.weight)
}

fn has_changed(old: f64, new: f64, certainty: Certainty) -> bool {
    let share = |fraction| Share { fraction, all_runs: TRACED_RUNS };
    match certainty {
        Certainty::Steady => (old - new).abs() > ROUNDING,
        Certainty::MayVary => share(old).differs_beyond_chance(share(new)),
        // A share may follow the machine's speed, as a rate limiter's does. So only coming or going counts.
        Certainty::Varies => (old == 0.0 || new == 0.0) && share(old).differs_beyond_chance(share(new)),
    }
}

pub fn route_changes(old: &[PathTaken], new: &[PathTaken], certainty: Certainty) -> Vec<PathChange> {
    let mut changes = Vec::new();
    for (programs, fell_through) in distinct(old.iter().chain(new).map(|path| (&path.programs, &path.fell_through))) {
        let takes_route = |path: &PathTaken| path.programs == *programs && path.fell_through == *fell_through;
        // Files of release 0.1.0 do not say which program made a hop, so that is only shown, and not compared.
        let hops_from = new.iter().chain(old).find(|path| takes_route(path)).map(|path| path.hops_from.clone());
        let old = weight_of(old, takes_route);
        let new = weight_of(new, takes_route);
        if has_changed(old, new, certainty) {
            let (programs, fell_through) = (programs.clone(), fell_through.clone());
            changes.push(PathChange {
                scenario: None,
                programs,
                hops_from: hops_from.unwrap_or_default(),
                fell_through,
                old,
                new,
            });
        }
    }
    changes
}

/// The verdicts whose shares fell and rose, if one did so by more than it does from run to run.
pub fn verdict_change(old: &[PathTaken], new: &[PathTaken], certainty: Certainty) -> Option<VerdictChange> {
    let mut change = VerdictChange::default();
    let mut is_certain = false;
    for (returned, name) in distinct(old.iter().chain(new).map(|path| (path.returned, &path.verdict))) {
        let old = weight_of(old, |path| path.returned == returned);
        let new = weight_of(new, |path| path.returned == returned);
        is_certain |= has_changed(old, new, certainty);
        if old - new > ROUNDING {
            change.old.push(name.clone());
        } else if new - old > ROUNDING {
            change.new.push(name.clone());
        }
    }
    if is_certain { Some(change) } else { None }
}
