//! The tables and the plot of a `chain` result.

use super::number::{self, IN_CYCLES};
use super::plot::{self, Point, Series};
use super::prose::{WIDTH, join_blocks, paragraph};
use super::select::{self, find};
use super::table::{Cell, Table};
use super::{form, replay};
use crate::model::{Clock, Hops, Kind, Metric, Param};
use crate::results::ResultFile;

/// The overview has room for the cost of a run at this many lengths. With more, a plot shows them all.
const MOST_LENGTH_COLUMNS: usize = 3;
const RUN_IN_CYCLES: &str = "run in cycles";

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
    let table = table.without_empty(IN_CYCLES).without_empty(RUN_IN_CYCLES).without_empty(&short_chain_heading(result));

    let mut blocks = vec![table.text() + &form::footnotes(result) + &note_on_lengths(result)];
    if every_length {
        blocks.push(cost_at_each_length(result, &kinds, &lengths).text());
    } else if lengths.len() > MOST_LENGTH_COLUMNS {
        let series: Vec<Series> = kinds.iter().map(|kind| cost_against_length(result, kind, &lengths)).collect();
        blocks.push(plot::scatter(&series, &first.unit.to_string()));
    }
    join_blocks(blocks)
}

/// The length of the chains that `metric` was taken from.
fn length_of(result: &ResultFile, metric: Metric) -> Option<u64> {
    result.figures(metric).find_map(|figure| figure.params.hops())
}

fn per_hop_heading(length: Option<u64>) -> String {
    let label = Metric::PerHop.label();
    length.map_or(label.to_owned(), |hops| format!("{label} of {hops}"))
}

/// Keeps a reader from taking the headline for the price of a hop in any chain.
fn note_on_lengths(result: &ResultFile) -> String {
    let usual = u64::from(Hops::LONGEST_USUAL.get());
    let has_tail_calls = select::kinds(result).iter().filter_map(|kind| Kind::named(kind)).any(Kind::takes_tail_calls);
    let Some(long) = length_of(result, Metric::PerHop).filter(|hops| *hops > usual) else { return String::new() };
    if !has_tail_calls || result.environment.clock == Clock::Instructions {
        return String::new();
    }
    let remedy = match length_of(result, Metric::ShortChainHop) {
        Some(short) => format!("for those, read \"{}\"", per_hop_heading(Some(short))),
        None => format!("to measure one too, give --hops 1,4,{long}"),
    };
    let note = format!(
        "The headline is the cost in a chain of {long} different programs. Most real chains take 1 to {usual} hops, \
         where a hop can cost far less: {remedy}."
    );
    paragraph(&note, WIDTH)
}

/// Makes a table whose rows start with [`hop_cells`].
fn hop_table(result: &ResultFile, title: &str, more_headings: impl Iterator<Item = String>) -> Table {
    let headings = [
        title.to_owned(),
        "form".to_owned(),
        per_hop_heading(length_of(result, Metric::PerHop)),
        IN_CYCLES.to_owned(),
        short_chain_heading(result),
        Metric::FirstHop.label().to_owned(),
    ];
    Table::new(headings.into_iter().chain(more_headings))
}

fn short_chain_heading(result: &ResultFile) -> String {
    match length_of(result, Metric::ShortChainHop) {
        Some(hops) => per_hop_heading(Some(hops)),
        None => Metric::ShortChainHop.label().to_owned(),
    }
}

/// The cells that a kind's row starts with, in the overview and in the ranking.
fn hop_cells(result: &ResultFile, kind: &str) -> Vec<Cell> {
    let per_hop = find(result, Metric::PerHop, kind, None);
    let mark = per_hop.map_or("", |figure| replay::mark(result, figure));
    vec![
        format!("{kind}{mark}").into(),
        form::cell(result, kind),
        number::cell(per_hop),
        number::cycles_cell(per_hop),
        number::cell(find(result, Metric::ShortChainHop, kind, None)),
        number::cell(find(result, Metric::FirstHop, kind, None)),
    ]
}

fn overview(result: &ResultFile, title: &str, kinds: &[String], lengths: &[u64]) -> Table {
    let mut shown = lengths.to_vec();
    if shown.len() > MOST_LENGTH_COLUMNS {
        shown.retain(|hops| *hops == 0 || Some(*hops) == length_of(result, Metric::PerHop));
    }
    let mut table =
        hop_table(result, title, shown.iter().map(|hops| format!("run of {hops}")).chain([RUN_IN_CYCLES.to_owned()]));
    for kind in kinds {
        let mut cells = hop_cells(result, kind);
        for &hops in &shown {
            cells.push(number::cell(find(result, Metric::PerRun, kind, Some(hops))));
        }
        // With no hop to show, the one run is the figure that `compare` judges.
        let only_run = find(result, Metric::PerRun, kind, Some(0)).filter(|_| lengths == [0]);
        cells.push(number::cycles_cell(only_run));
        table.row(cells);
    }
    table
}

/// Tail calls and their alternatives, with what each offers beside its speed.
fn ranking(result: &ResultFile, title: &str, kinds: &[String]) -> Table {
    let yes_or_no = |has: bool| if has { "yes" } else { "no" };
    let mut table = hop_table(
        result,
        title,
        ["replaceable", "verified alone", "depth limit", "since"].map(String::from).into_iter(),
    );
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
