//! Picking figures out of results. Kinds stay text here, since a file may hold ones that this release does not know.

use crate::model::{Metric, Param};
use crate::results::{Measurement, ResultFile};
use crate::util::text::distinct;

/// The kinds that a result has figures for, in its own order.
pub fn kinds(result: &ResultFile) -> Vec<String> {
    distinct(result.measurements.iter().filter_map(|figure| figure.params.get(Param::Kind)))
}

/// The chain lengths at which a result has `metric`, shortest first.
pub fn lengths(result: &ResultFile, metric: Metric) -> Vec<u64> {
    let mut lengths = distinct(result.figures(metric).filter_map(|figure| figure.params.hops()));
    lengths.sort_unstable();
    lengths
}

/// A kind's figure at a length or, if `hops` is none, at whatever length it has one.
pub fn find<'a>(result: &'a ResultFile, metric: Metric, kind: &str, hops: Option<u64>) -> Option<&'a Measurement> {
    result.figures(metric).find(|figure| {
        figure.params.get(Param::Kind).as_deref() == Some(kind) && (hops.is_none() || figure.params.hops() == hops)
    })
}

/// The results of each clock, in order of first appearance. Figures of two clocks never share a table or a chart.
pub fn by_clock(results: &[ResultFile]) -> Vec<Vec<&ResultFile>> {
    let mut groups = Vec::new();
    for clock in distinct(results.iter().map(|result| result.environment.clock_name())) {
        groups.push(results.iter().filter(|result| result.environment.clock_name() == clock).collect());
    }
    groups
}
