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
struct Observed<'a> {
    paths: &'a [PathTaken],
    /// It is empty in a file of release 0.1.0.
    outputs: &'a [Output],
    certainty: Certainty,
    /// A tracing chain leaves none.
    has_packets: bool,
}

impl<'a> Observed<'a> {
    fn of(result: &'a ResultFile) -> Observed<'a> {
        Observed {
            paths: &result.paths,
            outputs: &result.outputs,
            certainty: certainty(result),
            has_packets: !result.is_of_events(),
        }
    }

    /// The other build of `result`.
    fn of_other_build(result: &ResultFile, other: &'a OtherBuild) -> Observed<'a> {
        let certainty = if other.path_varies { Certainty::Varies } else { certainty(result) };
        Observed { paths: &other.paths, outputs: &other.outputs, certainty, has_packets: !result.is_of_events() }
    }
}

fn certainty(result: &ResultFile) -> Certainty {
    let warns = |code| result.warnings.iter().any(|warning| warning.is(code));
    // `spread` does not warn of paths that vary, and each of very many packets is traced only once.
    let mut benchmarks = result.measurements.iter().map(|figure| figure.known_benchmark());
    let is_profile = benchmarks.all(|name| matches!(name, Some(BenchmarkName::Profile | BenchmarkName::Tune)));
    if warns(WarningCode::PathVaries) || result.is_of_events() {
        Certainty::Varies
    } else if is_profile && !warns(WarningCode::PacketsSampled) {
        Certainty::Steady
    } else {
        Certainty::MayVary
    }
}

/// How the new build's work differs from the old one's.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    fn between(old: Observed, new: Observed) -> Changes {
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
            changes.notes.extend(old.has_packets.then(|| note.to_owned()));
        }
        changes
    }

    /// The first build of `result`, and its `other`.
    pub fn of_other_build(result: &ResultFile, other: &OtherBuild) -> Changes {
        if other.has_other_packets {
            return Changes::not_compared(Param::Packet);
        }
        Changes::between(Observed::of(result), Observed::of_other_build(result, other))
    }

    fn not_compared(param: Param) -> Changes {
        let note = format!("The sides differ in `{param}`, so their verdicts and packets were not compared.");
        Changes { notes: vec![note], ..Changes::default() }
    }

    /// Each scenario is held against its namesake.
    pub fn of_results(old: &ResultFile, new: &ResultFile) -> Changes {
        if old.scenarios.is_empty() && new.scenarios.is_empty() {
            return Changes::of_one_scenario(old, new);
        }
        let (mut all, new_parts) = (Changes::default(), new.parts());
        for (name, old) in old.parts() {
            let Some((_, new)) = new_parts.iter().find(|(other, _)| *other == name) else { continue };
            let Changes { verdicts, packets, paths, notes } = Changes::of_one_scenario(&old, new);
            all.verdicts.extend(verdicts.into_iter().map(|change| VerdictChange { scenario: name.clone(), ..change }));
            all.packets.extend(packets.into_iter().map(|change| PacketChange { scenario: name.clone(), ..change }));
            all.paths.extend(paths.into_iter().map(|change| PathChange { scenario: name.clone(), ..change }));
            all.notes.extend(notes.iter().map(|note| format!("{}: {note}", name.as_deref().unwrap_or_default())));
        }
        all
    }

    fn of_one_scenario(old: &ResultFile, new: &ResultFile) -> Changes {
        // With other packets another verdict is no change. Another type gives a return value another meaning.
        for param in [Param::Packet, Param::ProgType] {
            let value = |result: &ResultFile| result.measurements.first()?.params.get(param);
            if !old.paths.is_empty() && !new.paths.is_empty() && value(old) != value(new) {
                return Changes::not_compared(param);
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

/// Warns if the other build that a result has does other things than the first.
pub fn warn_of_changes(result: &mut ResultFile) {
    let Some(other) = &result.vs else { return };
    let changes = Changes::of_other_build(result, other);
    let remedy = "if they should not, compare their paths and slots";
    if let Some(change) = changes.verdicts.first() {
        let (old, new) = (change.old.join(" or "), change.new.join(" or "));
        let message =
            format!("the builds do different things: one returns {old} where the other returns {new}; {remedy}");
        result.warn(WarningCode::VerdictsDiffer, message);
    }
    if !changes.packets.is_empty() {
        let message = format!("the builds do different things: their output packets differ; {remedy}");
        result.warn(WarningCode::PacketsDiffer, message);
    }
}
