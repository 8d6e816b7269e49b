//! The JSON of two services that track benchmarks over time.

use serde_json::{Map, json};

use crate::model::Unit;
use crate::results::file::to_json;
use crate::results::{Measurement, ResultFile};

/// A figure, with the name that a service tracks it by.
struct NamedFigure<'a> {
    name: String,
    label: &'a str,
    figure: &'a Measurement,
}

/// A lone result's names leave its label out, so that they last from one kernel to the next.
fn named_figures(results: &[ResultFile]) -> Vec<NamedFigure<'_>> {
    let mut figures = Vec::new();
    for result in results {
        let label = &result.label;
        for figure in &result.measurements {
            let name = if results.len() > 1 { format!("{label}: {}", figure.name()) } else { figure.name() };
            figures.push(NamedFigure { name, label, figure });
        }
    }
    figures
}

/// Bencher's name for what a unit measures.
fn bencher_measure(unit: &Unit) -> &'static str {
    match unit {
        Unit::Nanoseconds => "latency",
        Unit::Instructions => "instructions",
        Unit::Percent => "percent",
        unit if unit.is_rate() => "throughput",
        _ => "count",
    }
}

pub fn bencher(results: &[ResultFile]) -> String {
    let mut benchmarks = Map::new();
    for NamedFigure { name, figure, .. } in named_figures(results) {
        let mut values = json!({ "value": figure.value });
        if let Some(low) = figure.low {
            values["lower_value"] = low.into();
        }
        if let Some(high) = figure.high {
            values["upper_value"] = high.into();
        }
        benchmarks.insert(name, json!({ bencher_measure(&figure.unit): values }));
    }
    to_json(&benchmarks)
}

/// github-action-benchmark reads a whole file in one direction, so a throughput would raise its alarm the wrong way.
pub fn suits_github(figure: &Measurement) -> bool {
    !figure.higher_is_better()
}

pub fn github(results: &[ResultFile]) -> String {
    let mut entries = Vec::new();
    for NamedFigure { name, label, figure } in named_figures(results) {
        if !suits_github(figure) {
            continue;
        }
        let mut entry = json!({ "name": name, "unit": figure.unit, "value": figure.value, "extra": label });
        if let Some(half_width) = figure.estimate().half_width() {
            entry["range"] = format!("± {half_width:.3}").into();
        }
        entries.push(entry);
    }
    to_json(&entries)
}
