//! The comparison of two results.

use super::format::Format;
use crate::compare::change::{Basis, Verdict};
use crate::compare::pair::{Comparison, Difference};
use crate::compare::row::Row;
use crate::model::{Param, Unit};
use crate::output::prose::COUNTS_CAVEAT;
use crate::output::table::{Cell, Table};
use crate::output::{behaviour, number, shifts};
use crate::results::Cycles;
use crate::util::text::{counted, distinct};

/// A sweep of lengths can leave dozens of figures unmatched, so only this many are named without `--all`.
const MOST_UNMATCHED_NAMES: usize = 4;

const TOO_WIDE: &str = "an interval is too wide to rule out a regression; measure for longer, or raise --threshold";

/// How much of a comparison is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Only what decides the verdict.
    Gating,
    All,
}

pub(super) fn blocks(comparison: &Comparison, format: Format, detail: Detail) -> Vec<String> {
    let (gating, others): (Vec<&Row>, Vec<&Row>) = comparison.measurements.iter().partition(|row| row.gates);
    let mut blocks = vec![
        format.paragraph(&format!("Old: {}. New: {}.", comparison.old, comparison.new)),
        environment(&comparison.environment, format),
    ];
    if !gating.is_empty() {
        blocks.push(format.table(&table(&gating)));
    }
    blocks.extend(shifts::table(&comparison.shifts, ["old", "new"]).map(|table| format.table(&table)));
    if detail == Detail::All && !others.is_empty() {
        blocks.push(format.paragraph("These do not decide:"));
        blocks.push(format.table(&table(&others)));
    }
    blocks.extend(beyond_noise(comparison, format));
    for code in &comparison.code {
        // A change in the machine code explains a change in the count of its instructions.
        let explains_verdict = counts_instructions(&gating) && has_changed(&code.kind, &gating);
        if detail == Detail::All || explains_verdict {
            blocks.push(format.code(code));
        }
    }
    blocks.push(format.list(&notes(comparison, &gating, detail)));
    blocks.extend(doubt(comparison).map(|doubt| format.paragraph(&format!("Inconclusive: {doubt}."))));
    blocks
}

/// Why the costs cannot be judged, if they cannot. Changed behaviour decides the verdict all the same.
pub fn doubt(comparison: &Comparison) -> Option<&str> {
    let has_doubtful_row = comparison.measurements.iter().any(|row| row.gates && row.verdict == Verdict::Inconclusive);
    let is_in_doubt = match comparison.verdict {
        Verdict::BehaviourChanged => has_doubtful_row,
        verdict => verdict == Verdict::Inconclusive,
    };
    is_in_doubt.then(|| comparison.reason.as_deref().unwrap_or(TOO_WIDE))
}

/// The findings that do not rest on a measured cost.
pub(super) fn beyond_noise(comparison: &Comparison, format: Format) -> Vec<String> {
    let mut blocks = Vec::new();
    blocks.extend(behaviour::changed_paths(&comparison.behaviour, ["old", "new"]).map(|table| format.table(&table)));
    blocks.push(format.list(&behaviour::sentences(&comparison.behaviour)));
    blocks
}

fn counts_instructions(rows: &[&Row]) -> bool {
    rows.iter().any(|row| row.unit == Unit::Instructions)
}

fn has_changed(kind: &str, rows: &[&Row]) -> bool {
    rows.iter().any(|row| row.params.get(Param::Kind).as_deref() == Some(kind) && row.change.value != 0.0)
}

fn environment(differences: &[Difference], format: Format) -> String {
    if differences.is_empty() {
        return format.paragraph("The environments are the same.");
    }
    let items: Vec<String> = differences.iter().map(difference).collect();
    format.list(&items)
}

pub(super) fn difference(Difference { name, old, new }: &Difference) -> String {
    format!("{name}: {old} → {new}")
}

fn table(rows: &[&Row]) -> Table {
    let mut table = Table::new(["measurement", "unit", "old", "new", "change", "verdict"]);
    for row in rows {
        let change = match row.change_percent {
            Some(percent) => number::percent_change(percent),
            None => number::signed(row.change, &row.unit),
        };
        let caveat = if row.basis == Basis::ThresholdOnly { " (no samples)" } else { "" };
        let (unit, old, new) = match row.cycles {
            Some(cycles) => (Cycles::unit(), cycles.old, cycles.new),
            None => (row.unit.clone(), row.old, row.new),
        };
        table.row([
            Cell::from(&row.name),
            unit.to_string().into(),
            Cell::figure(number::estimate(old, &unit)),
            Cell::figure(number::estimate(new, &unit)),
            Cell::figure(change),
            format!("{}{caveat}", row.verdict).into(),
        ]);
    }
    table
}

fn notes(comparison: &Comparison, gating: &[&Row], detail: Detail) -> Vec<String> {
    let thresholds = distinct(gating.iter().map(|row| row.threshold.as_str()));
    let mut notes = Vec::new();
    if !thresholds.is_empty() {
        notes.push(format!("Threshold: {}.", thresholds.join(", ")));
    }
    if gating.iter().any(|row| row.cycles.is_some()) {
        notes.push("Times are judged in cycles, since both runs had one CPU model in one state.".to_owned());
        for row in gating.iter().filter(|row| row.cycles.is_some() && !row.threshold.ends_with('%')) {
            let change = number::signed(row.change, &row.unit);
            notes.push(format!("At the old run's clock, {} changed by {change} {}.", row.name, row.unit));
        }
    }
    if gating.iter().any(|row| row.basis == Basis::ThresholdOnly) {
        notes.push("Figures with no samples are judged by the threshold alone.".to_owned());
    }
    let hidden = comparison.measurements.len() - gating.len();
    if detail == Detail::Gating && hidden > 0 {
        let verb = if hidden == 1 { "does" } else { "do" };
        notes.push(format!("--all shows {} that {verb} not decide.", counted(hidden, "more figure")));
    }
    if counts_instructions(gating) {
        notes.push(COUNTS_CAVEAT.to_owned());
    }
    notes.extend(unmatched(&comparison.only_old, &comparison.only_new, detail));
    notes.extend_from_slice(&comparison.behaviour.notes);
    notes.extend_from_slice(&comparison.notes);
    notes
}

/// A note for each side that has names which the other lacks.
pub(super) fn unmatched(only_old: &[String], only_new: &[String], detail: Detail) -> Vec<String> {
    let mut notes = Vec::new();
    for (side, names) in [("old", only_old), ("new", only_new)] {
        if names.is_empty() {
            continue;
        }
        let list = if detail == Detail::All || names.len() <= MOST_UNMATCHED_NAMES {
            names.join("; ")
        } else {
            let (named, rest) = names.split_at(MOST_UNMATCHED_NAMES);
            format!("{}; and {} more", named.join("; "), rest.len())
        };
        notes.push(format!("Only on the {side} side, and not judged: {list}"));
    }
    notes
}
