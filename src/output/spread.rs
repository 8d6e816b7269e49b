//! The figures and histograms of a `spread` result.

use super::prose::{WIDTH, join_blocks, paragraph};
use super::table::{Cell, Table};
use super::{form, number, paths, plot};
use crate::model::{Metric, Unit};
use crate::results::{Histogram, Measurement, ResultFile};

/// The rows of the table, which has a column for each workload.
const METRICS: [Metric; 8] = [
    Metric::Mean,
    Metric::Sd,
    Metric::P50,
    Metric::P90,
    Metric::P99,
    Metric::P999,
    Metric::NoiseFloor,
    Metric::InstrumentShift,
];

pub fn summary(result: &ResultFile) -> String {
    let unit = result.environment.clock.unit();
    let mut blocks = vec![figures(result, &unit).text() + &form::footnotes(result), paths::text(result)];
    for histogram in &result.histograms {
        blocks.push(caption(result, histogram, &unit) + &plot::histogram(histogram, &unit.to_string()));
    }
    join_blocks(blocks)
}

/// The figure that describes the same runs as `histogram`.
fn find<'a>(result: &'a ResultFile, metric: Metric, histogram: &Histogram) -> Option<&'a Measurement> {
    result.figures(metric).find(|figure| figure.params == histogram.params)
}

fn figures(result: &ResultFile, unit: &Unit) -> Table {
    let mut headings = vec![format!("one run, {unit}")];
    headings.extend(result.histograms.iter().map(|histogram| histogram.params.summary()));
    let mut table = Table::new(headings);
    for metric in METRICS {
        let mut cells = vec![metric.label().into()];
        for histogram in &result.histograms {
            cells.push(cell(result, metric, histogram, unit));
        }
        table.row(cells);
        let figures = result.histograms.iter().map(|histogram| find(result, metric, histogram));
        if metric == Metric::Mean && figures.clone().flatten().any(|mean| mean.cycles.is_some()) {
            let label = format!("{} {}", metric.label(), number::IN_CYCLES);
            table.row([label.into()].into_iter().chain(figures.map(number::cycles_cell)));
        }
    }
    table
}

/// A standard deviation under the noise floor is the timestamps' own, so only the floor is given for it.
fn cell(result: &ResultFile, metric: Metric, histogram: &Histogram, unit: &Unit) -> Cell {
    let figure = find(result, metric, histogram);
    if metric == Metric::Sd
        && let Some(deviation) = figure
        && let Some(floor) = find(result, Metric::NoiseFloor, histogram)
        && deviation.value < floor.value
    {
        return format!("below {:.0} {unit}", floor.value.ceil()).into();
    }
    number::cell(figure)
}

fn caption(result: &ResultFile, histogram: &Histogram, unit: &Unit) -> String {
    let Histogram { params, counts, beyond, interrupted, .. } = histogram;
    let runs = counts.iter().sum::<u64>() + beyond + interrupted;
    let cut = find(result, Metric::InterruptCut, histogram).map_or(0.0, |cut| cut.value);
    let caption = format!(
        "{}: {runs} runs; {beyond} lie past the plot; {interrupted} over {cut:.0} {unit} were interrupted",
        params.summary()
    );
    paragraph(&caption, WIDTH)
}
