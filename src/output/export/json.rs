//! The JSON of two services that track benchmarks over time.

use serde_json::{Map, Value, json};

use crate::model::Unit;
use crate::results::file::to_json;
use crate::results::{Measurement, ResultFile};

/// A lone result's names leave its label out, so that they last from one kernel to the next.
fn named(results: &[ResultFile]) -> impl Iterator<Item = (String, &ResultFile, &Measurement)> {
    results.iter().flat_map(move |result| {
        let prefix = if results.len() > 1 { format!("{}: ", result.label) } else { String::new() };
        result.measurements.iter().map(move |figure| (format!("{prefix}{}", figure.name()), result, figure))
    })
}

pub fn bencher(results: &[ResultFile]) -> String {
    let entry = |(name, _, figure): (String, _, &Measurement)| {
        let measure = match &figure.unit {
            Unit::Nanoseconds => "latency",
            Unit::Instructions => "instructions",
            Unit::Percent => "percent",
            unit if unit.is_rate() => "throughput",
            _ => "count",
        };
        let bounds = [("value", Some(figure.value)), ("lower_value", figure.low), ("upper_value", figure.high)];
        let metric: Map<String, Value> =
            bounds.into_iter().filter_map(|(key, number)| Some((key.to_owned(), number?.into()))).collect();
        (name, json!({ measure: metric }))
    };
    to_json(&named(results).map(entry).collect::<Map<String, Value>>())
}

/// That action reads a whole file in one direction, so throughputs would raise their alarms the wrong way round.
pub fn github(results: &[ResultFile]) -> String {
    let entry = |(name, result, figure): (String, &ResultFile, &Measurement)| {
        let mut entry = json!({ "name": name, "unit": figure.unit, "value": figure.value, "extra": result.label });
        if let Some(half) = figure.estimate().half_width() {
            entry["range"] = format!("± {half:.3}").into();
        }
        entry
    };
    to_json(&named(results).filter(|(.., figure)| !figure.higher_is_better()).map(entry).collect::<Vec<Value>>())
}
