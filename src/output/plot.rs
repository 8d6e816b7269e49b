//! Plots in plain characters, which survive a pipe, a log file and a mail.

use crate::results::Histogram;
use crate::util::text::printable;

/// The columns of a plot. That is two for each hop of the longest chain, and one for the baseline.
const COLUMNS: usize = 67;

const SCATTER_ROWS: usize = 7;
/// Every third row has its cost beside it, which makes those the top, the middle and the bottom one.
const ROWS_PER_LABEL: usize = 3;
/// There is a mark for each of the kinds.
const MARKS: [char; 12] = ['o', '+', 'x', '*', '#', '=', '%', '@', '~', '^', '&', '$'];

const HISTOGRAM_ROWS: usize = 4;
/// The characters for a part of a bar, from an empty row to a full one.
const FILLS: [&str; 4] = [" ", ".", ":", "#"];
const STEPS_PER_ROW: usize = FILLS.len() - 1;
/// A histogram of few bins is made narrower, so that its bars do not become slabs.
const MOST_COLUMNS_PER_BIN: usize = 8;

pub struct Point {
    pub hops: f64,
    pub cost: f64,
}

pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
}

fn mark(series_index: usize) -> char {
    MARKS[series_index % MARKS.len()]
}

/// Plots cost against length, with a mark for each series and a legend.
pub fn scatter(series: &[Series], unit: &str) -> String {
    let mut most_hops = 1.0f64;
    let mut most_cost = 1.0f64;
    for point in series.iter().flat_map(|series| &series.points) {
        most_hops = most_hops.max(point.hops);
        most_cost = most_cost.max(point.cost);
    }

    // Row 0 is at the bottom. The first series is drawn last, so that it stays on top.
    let top_row = SCATTER_ROWS - 1;
    let mut grid = [[' '; COLUMNS]; SCATTER_ROWS];
    for (index, series) in series.iter().enumerate().rev() {
        for point in &series.points {
            let column = (point.hops / most_hops * (COLUMNS - 1) as f64).round() as usize;
            let row = (point.cost / most_cost * top_row as f64).round() as usize;
            grid[row][column] = mark(index);
        }
    }

    let mut text = String::new();
    for (row, marks) in grid.iter().enumerate().rev() {
        let cost = most_cost * row as f64 / top_row as f64;
        let label = if row % ROWS_PER_LABEL == 0 { format!("{cost:.0}") } else { String::new() };
        text += format!("{label:>7} |{}", String::from_iter(marks)).trim_end();
        text += "\n";
    }
    // The axis starts with a 0, and ends with a length of two digits.
    let between_ends = COLUMNS - 3;
    text += &format!("{unit:>7} +0{:-^between_ends$}{most_hops:->2.0}\n", " hops ");
    let legend: Vec<String> =
        series.iter().enumerate().map(|(index, series)| format!("{} {}", mark(index), series.name)).collect();
    text + &format!("{:9}{}\n", "", printable(&legend.join("   ")))
}

/// Draws bars whose height goes by the square root of the count, so that a rare path still shows.
pub fn histogram(histogram: &Histogram, unit: &str) -> String {
    let bins = histogram.counts.len();
    let largest_count = histogram.counts.iter().copied().max().unwrap_or(0).max(1);
    let columns_per_bin = (COLUMNS / bins.max(1)).clamp(1, MOST_COLUMNS_PER_BIN);

    let mut text = String::new();
    for row in (0..HISTOGRAM_ROWS).rev() {
        let mut line = "  |".to_owned();
        for &count in &histogram.counts {
            let relative_height = (count as f64 / largest_count as f64).sqrt();
            let steps = (relative_height * (STEPS_PER_ROW * HISTOGRAM_ROWS) as f64).round() as usize;
            let steps_in_row = steps.saturating_sub(STEPS_PER_ROW * row).min(STEPS_PER_ROW);
            line += &FILLS[steps_in_row].repeat(columns_per_bin);
        }
        text += line.trim_end();
        text += "\n";
    }
    let start = format!("{:.0} ", histogram.start);
    let end = histogram.start + histogram.width * bins as f64;
    let columns = columns_per_bin * bins;
    text + &format!("  +{start:-<columns$} {end:.0} {unit}\n")
}
