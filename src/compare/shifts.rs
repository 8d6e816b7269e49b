//! The programs, functions and maps that account for a difference. They decide nothing.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{Dimension, Metric, Param, Unit};
use crate::results::{Breakdown, ResultFile, Stacks};
use crate::stats::Estimate;
use crate::util::text::distinct;

/// Of many sampled parts some differ by chance, so one must make at least this share of the whole difference.
const LEAST_PART: f64 = 0.1;
const MOST_SAMPLED: usize = 5;

/// How much more time one part takes on the new side.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Shift {
    pub by: &'static str,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    pub unit: Unit,
    pub old: f64,
    pub new: f64,
    pub change: Estimate,
}

/// What one side has of its parts.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub result: &'a ResultFile,
    /// The metric that has each program's time.
    pub own_time: Metric,
    pub stacks: Option<&'a Stacks>,
}

/// The difference of two whole chains, and what the old one cost.
pub struct Whole<'a> {
    pub old: f64,
    pub new: f64,
    /// It is at the old side's clock, where the two had different ones.
    pub change: Estimate,
    pub unit: &'a Unit,
}

fn error(estimate: Estimate) -> f64 {
    estimate.half_width().unwrap_or(0.0)
}

/// A part that goes by its id, or by its place in a program, may be another on the other side.
fn is_lasting(name: &str) -> bool {
    !name.contains("(id ") && !name.starts_with("(function ")
}

impl<'a> Parts<'a> {
    pub fn of(result: &'a ResultFile) -> Parts<'a> {
        Parts { result, own_time: Metric::SelfTime, stacks: result.stacks.as_ref() }
    }

    fn programs(&self) -> BTreeMap<String, Estimate> {
        let figures = self.result.figures(self.own_time);
        figures.filter_map(|figure| Some((figure.params.get(Param::Program)?, figure.estimate()))).collect()
    }

    /// Each part's time, with only the error of its share. `cost` is that of the whole, in the unit wanted.
    fn sampled(&self, by: Dimension, cost: f64, unit: &Unit) -> Option<BTreeMap<String, Estimate>> {
        let stacks = self.stacks?;
        let total = if stacks.unit == *unit { stacks.total.value } else { cost };
        let parts = Breakdown::of(stacks, by).parts;
        // Stretches of lines stand for functions whose names are not known, and they move with every edit.
        let has_names = !parts.iter().any(|part| part.name.contains(", "));
        has_names
            .then(|| parts.into_iter().map(|part| (part.name, part.share.estimate().scaled(total / 100.0))).collect())
    }
}

fn shifts(by: Dimension, [old, new]: [BTreeMap<String, Estimate>; 2], whole: &Whole) -> Vec<Shift> {
    let to_old_clock = if whole.new > 0.0 { (whole.old + whole.change.value) / whole.new } else { 1.0 };
    let mut shifts = Vec::new();
    for name in distinct(old.keys().chain(new.keys())).into_iter().filter(|name| is_lasting(name)) {
        let [old, new] = [&old, &new].map(|side| side.get(name).copied().unwrap_or(Estimate::bare(0.0)));
        let of_whole = if whole.new > 0.0 { error(whole.change) * new.value / whole.new } else { 0.0 };
        let is_exact = *whole.unit == Unit::Instructions && error(old) + error(new) == 0.0;
        let (new_value, half_width) = if is_exact {
            (new.value, 0.0)
        } else {
            (new.value * to_old_clock, error(old).hypot(error(new)).hypot(of_whole))
        };
        let change = Estimate::with_half_width(new_value - old.value, half_width);
        let matters =
            is_exact || (!whole.change.spans_zero() && change.value.abs() >= LEAST_PART * whole.change.value.abs());
        if matters && !change.spans_zero() {
            let unit = whole.unit.clone();
            shifts.push(Shift {
                by: by.into(),
                name: name.clone(),
                scenario: None,
                unit,
                old: old.value,
                new: new_value,
                change,
            });
        }
    }
    shifts.sort_by(|a, b| b.change.value.abs().total_cmp(&a.change.value.abs()));
    if shifts.iter().any(|shift| error(shift.change) > 0.0) {
        shifts.truncate(MOST_SAMPLED);
    }
    shifts
}

/// The parts that differ beyond doubt. Counts are compared whatever the whole does, and samples only if it differs.
pub fn between(old: Parts, new: Parts, whole: &Whole) -> Vec<Shift> {
    let mut all = Vec::new();
    for by in [Dimension::Program, Dimension::Function, Dimension::Map] {
        let sampled = old.sampled(by, whole.old, whole.unit).zip(new.sampled(by, whole.new, whole.unit));
        let measured = Some((old.programs(), new.programs()))
            .filter(|(old, new)| by == Dimension::Program && !old.is_empty() && !new.is_empty());
        let sides = if *whole.unit == Unit::Instructions { measured.or(sampled) } else { sampled.or(measured) };
        all.extend(sides.into_iter().flat_map(|(old, new)| shifts(by, [old, new], whole)));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_that_only_have_numbers_are_not_paired() {
        let side = |parts: [(&str, f64); 3]| parts.map(|(name, ns)| (name.to_owned(), Estimate::bare(ns))).into();
        let old = side([("work", 10.0), ("(function 1 of entry)", 50.0), ("table (id 7)", 40.0)]);
        let new = side([("work", 60.0), ("(function 1 of entry)", 100.0), ("table (id 9)", 40.0)]);
        let whole = Whole { old: 100.0, new: 200.0, change: Estimate::bare(100.0), unit: &Unit::Nanoseconds };
        let found = shifts(Dimension::Function, [old, new], &whole);
        assert_eq!(found.iter().map(|shift| &shift.name).collect::<Vec<_>>(), ["work"]);
    }
}
