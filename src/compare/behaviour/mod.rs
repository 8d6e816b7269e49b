//! Whether two builds of a user's chain do the same: their verdicts, their output packets and their paths.
//!
//! What differs between two runs of one build is no change. Time has no part in this, and so neither has noise.

mod outputs;
mod paths;
mod share;
mod verdict;

use serde::Serialize;

use self::outputs::PacketChange;
use self::paths::{Certainty, PathChange};
use self::verdict::VerdictChange;
use crate::model::{BenchmarkName, Param, WarningCode};
use crate::results::{OtherBuild, Output, PathTaken, ResultFile};

/// What a result holds of one build.
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    paths: &'a [PathTaken],
    /// It is empty in a file of release 0.1.0.
    outputs: &'a [Output],
    certainty: Certainty,
}

impl<'a> Observed<'a> {
    pub fn of(result: &'a ResultFile) -> Observed<'a> {
        Observed { paths: &result.paths, outputs: &result.outputs, certainty: certainty(result) }
    }

    /// The other build of `result`.
    pub fn of_other_build(result: &ResultFile, other: &'a OtherBuild) -> Observed<'a> {
        let certainty = if other.path_varies { Certainty::Varies } else { certainty(result) };
        Observed { paths: &other.paths, outputs: &other.outputs, certainty }
    }
}

fn certainty(result: &ResultFile) -> Certainty {
    let warns = |code| result.warnings.iter().any(|warning| warning.is(code));
    // `spread` does not warn of paths that vary, and each of very many packets is traced only once.
    let is_profile = result.measurements.iter().all(|figure| figure.known_benchmark() == Some(BenchmarkName::Profile));
    if warns(WarningCode::PathVaries) {
        Certainty::Varies
    } else if is_profile && !warns(WarningCode::PacketsSampled) {
        Certainty::Steady
    } else {
        Certainty::MayVary
    }
}

/// How the new build's work differs from the old one's.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Changes {
    pub verdicts: Vec<VerdictChange>,
    pub packets: Vec<PacketChange>,
    /// These are shown, and fail nothing.
    pub paths: Vec<PathChange>,
    /// What could not be compared, and why.
    pub notes: Vec<String>,
}

impl Changes {
    /// Two builds that were given the same packets.
    pub fn between(old: Observed, new: Observed) -> Changes {
        let mut changes = Changes::default();
        if old.paths.is_empty() || new.paths.is_empty() {
            return changes;
        }
        let certainty = old.certainty.max(new.certainty);
        changes.paths = paths::route_changes(old.paths, new.paths, certainty);
        if let Some(found) = outputs::compare(old.outputs, new.outputs) {
            changes.verdicts = found.verdicts;
            changes.packets = found.packets;
            if found.has_unlike_masks {
                let note = "Some bytes of the output differ from run to run on one side only, so the blocks that hold \
                            them were not compared.";
                changes.notes.push(note.to_owned());
            }
        } else {
            changes.verdicts.extend(paths::verdict_change(old.paths, new.paths, certainty));
            let note =
                "A result has no record of its output packets, so only verdicts were compared; measure it again.";
            changes.notes.push(note.to_owned());
        }
        changes
    }

    pub fn of_results(old: &ResultFile, new: &ResultFile) -> Changes {
        // With other packets another verdict is no change. Another type gives a return value another meaning.
        for param in [Param::Packet, Param::ProgType] {
            let value = |result: &ResultFile| result.measurements.first()?.params.get(param);
            if !old.paths.is_empty() && !new.paths.is_empty() && value(old) != value(new) {
                let note = format!("The sides differ in `{param}`, so their verdicts and packets were not compared.");
                return Changes { notes: vec![note], ..Changes::default() };
            }
        }
        Changes::between(Observed::of(old), Observed::of(new))
    }

    /// Whether a verdict or an output packet changed, which fails the gate.
    pub fn fail_the_gate(&self) -> bool {
        !self.verdicts.is_empty() || !self.packets.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.fail_the_gate() && self.paths.is_empty() && self.notes.is_empty()
    }
}
