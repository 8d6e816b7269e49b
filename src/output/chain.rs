//! The tables and the plot of a `chain` result.

use super::plot::{self, Point, Series};
use super::prose::join_blocks;
use super::select::{self, find};
use super::table::{Cell, Table};
use super::{form, number};
use crate::model::{Kind, Metric, Param};
use crate::results::ResultFile;

/// The overview has room for the cost of a run at this many lengths. With more, a plot shows them all.
const MOST_LENGTH_COLUMNS: usize = 3;
/// Of many lengths, the overview shows these and the one that `per_hop` was taken at: the baseline, and a short chain.
const SAMPLE_LENGTHS: [u64; 2] = [0, 8];

/// `result` must have a measurement.
pub fn summary(result: &ResultFile, every_length: bool) -> String {
    let first = &result.measurements[0];
    let title = format!("{}, {}", first.params.get(Param::ProgType).unwrap_or_default(), first.unit);
    let lengths = select::lengths(result, Metric::PerRun);
    let mut kinds = select::kinds(result);

    let has_alternatives = kinds.iter().filter_map(|kind| Kind::named(kind)).any(|kind| !kind.takes_tail_calls());
    let table = if has_alternatives {
        let cost = |kind: &str| find(result, Metric::PerHop, kind, None).map_or(0.0, |figure| figure.value);
        kinds.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        ranking(result, &title, &kinds)
    } else {
        overview(result, &title, &kinds, &lengths)
    };

    let mut blocks = vec![table.text() + &form::footnotes(result)];
    if every_length {
        blocks.push(cost_at_each_length(result, &kinds, &lengths).text());
    } else if lengths.len() > MOST_LENGTH_COLUMNS {
        let series: Vec<Series> = kinds.iter().map(|kind| cost_against_length(result, kind, &lengths)).collect();
        blocks.push(plot::scatter(&series, &first.unit.to_string()));
    }
    join_blocks(blocks)
}

/// The headings of [`hop_cells`].
fn hop_headings(title: &str) -> Vec<String> {
    [title, "form", Metric::PerHop.label(), Metric::FirstHop.label()].map(String::from).to_vec()
}

/// The cells that a kind's row starts with, in the overview and in the ranking.
fn hop_cells(result: &ResultFile, kind: &str) -> Vec<Cell> {
    vec![
        kind.into(),
        form::cell(result, kind),
        number::cell(find(result, Metric::PerHop, kind, None)),
        number::cell(find(result, Metric::FirstHop, kind, None)),
    ]
}

fn overview(result: &ResultFile, title: &str, kinds: &[String], lengths: &[u64]) -> Table {
    let mut shown = lengths.to_vec();
    if shown.len() > MOST_LENGTH_COLUMNS {
        let headline_length = result.figures(Metric::PerHop).find_map(|figure| figure.params.hops());
        shown.retain(|hops| SAMPLE_LENGTHS.contains(hops) || Some(*hops) == headline_length);
    }
    let mut headings = hop_headings(title);
    headings.extend(shown.iter().map(|hops| format!("run of {hops}")));
    let mut table = Table::new(headings);
    for kind in kinds {
        let mut cells = hop_cells(result, kind);
        for &hops in &shown {
            cells.push(number::cell(find(result, Metric::PerRun, kind, Some(hops))));
        }
        table.row(cells);
    }
    table
}

/// Tail calls and their alternatives, with what each offers beside its speed.
fn ranking(result: &ResultFile, title: &str, kinds: &[String]) -> Table {
    let yes_or_no = |has: bool| if has { "yes" } else { "no" };
    let mut headings = hop_headings(title);
    headings.extend(["replaceable", "verified alone", "depth limit", "since"].map(String::from));
    let mut table = Table::new(headings);
    for name in kinds {
        let Some(kind) = Kind::named(name) else { continue };
        let traits = kind.traits();
        let mut cells = hop_cells(result, name);
        cells.push(yes_or_no(traits.replaceable).into());
        cells.push(yes_or_no(traits.verified_alone).into());
        cells.push(traits.depth.into());
        cells.push(traits.since.into());
        table.row(cells);
    }
    table
}

fn cost_at_each_length(result: &ResultFile, kinds: &[String], lengths: &[u64]) -> Table {
    let mut headings = vec![Param::Hops.to_string()];
    headings.extend_from_slice(kinds);
    let mut table = Table::new(headings);
    for &hops in lengths {
        let mut cells = vec![Cell::figure(hops)];
        for kind in kinds {
            cells.push(number::cell(find(result, Metric::PerRun, kind, Some(hops))));
        }
        table.row(cells);
    }
    table
}

fn cost_against_length(result: &ResultFile, kind: &str, lengths: &[u64]) -> Series {
    let mut points = Vec::new();
    for &hops in lengths {
        if let Some(figure) = find(result, Metric::PerRun, kind, Some(hops)) {
            points.push(Point { hops: hops as f64, cost: figure.value });
        }
    }
    Series { name: kind.to_owned(), points }
}
