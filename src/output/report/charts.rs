//! Which charts a set of results gets.

use super::chain::Chain;
use super::chart::{Chart, Point, Series, Shape, into_series};
use super::length_charts;
use super::names::{Named, joined};
use super::placed::{Placed, panels};
use super::words::{self, Workloads};
use crate::compare::explanation::Hop;
use crate::model::{BenchmarkName, Clock, Metric, Unit};
use crate::output::explain;
use crate::results::{Histogram, Params};
use crate::stats::Estimate;
use crate::util::text::distinct;

/// These figures get the first bar charts, in this order. Any other headline or unknown metric gets one after them.
const BAR_CHARTS: [(BenchmarkName, Metric); 9] = [
    (BenchmarkName::Chain, Metric::ShortChainHop),
    (BenchmarkName::Chain, Metric::PerHop),
    (BenchmarkName::Explain, Metric::PerHop),
    (BenchmarkName::Syscall, Metric::PerHop),
    (BenchmarkName::Syscall, Metric::Throughput),
    (BenchmarkName::Net, Metric::PerHop),
    (BenchmarkName::Net, Metric::PerPacket),
    (BenchmarkName::Profile, Metric::PerRun),
    (BenchmarkName::Spread, Metric::Sd),
];

/// Makes the charts of each clock. Figures of two clocks never share a chart.
fn by_clock(results: &[Named], charts_of: impl Fn(&[Named]) -> Vec<Chart>) -> Vec<Chart> {
    let clocks = distinct(results.iter().map(|named| named.result.environment.clock_name()));
    let mut all = Vec::new();
    for &clock in &clocks {
        let results: Vec<Named> =
            results.iter().filter(|named| named.result.environment.clock_name() == clock).cloned().collect();
        let suffix = match results[0].result.environment.clock {
            Clock::Instructions if clocks.len() > 1 => ", in instructions".to_owned(),
            Clock::Replay => ", replayed".to_owned(),
            Clock::Unknown => format!(", by the {clock} clock"),
            _ => String::new(),
        };
        all.extend(charts_of(&results).into_iter().map(|chart| Chart { title: chart.title + &suffix, ..chart }));
    }
    all.retain(|chart| chart.points().next().is_some());
    all
}

/// The charts that set kernels, kinds or chains side by side. One bar compares nothing, so it gets no chart.
pub fn overview(results: &[Named]) -> Vec<Chart> {
    let mut charts = by_clock(results, |results| {
        let (of_hops, others): (Vec<_>, Vec<_>) =
            bar_subjects(results).into_iter().partition(|(benchmark, _)| benchmark.parse() == Ok(BenchmarkName::Chain));
        let bars_of = |subjects: Vec<(&str, &str)>| -> Vec<Chart> {
            subjects.into_iter().flat_map(|(benchmark, metric)| bars(results, benchmark, metric)).collect()
        };
        [bars_of(of_hops), length_charts::of_page(results), histograms(results), bars_of(others)]
            .into_iter()
            .flatten()
            .collect()
    });
    charts.retain(|chart| matches!(chart.shape, Shape::Slider { .. }) || chart.points().count() > 1);
    charts
}

/// The one chart that stands for the results.
pub fn main_chart(results: &[Named]) -> Option<Chart> {
    let chains = Chain::all(results);
    let of_all = |charts_of: fn(&[Named]) -> Vec<Chart>| by_clock(results, charts_of);
    let candidates = [
        of_all(|results| {
            explain::kinds(&Vec::from_iter(results.iter().map(|named| named.result)))
                .iter()
                .map(|kind| savings(results, kind))
                .collect()
        }),
        chains.iter().map(Chain::gains).collect(),
        of_all(length_charts::lines),
        of_all(histograms),
        chains.iter().map(Chain::shares).collect(),
        of_all(|results| {
            bar_subjects(results).into_iter().flat_map(|(benchmark, metric)| bars(results, benchmark, metric)).collect()
        }),
    ];
    candidates.into_iter().flatten().find(|chart| chart.points().next().is_some())
}

fn histograms(results: &[Named]) -> Vec<Chart> {
    let results = Named::among(results.iter().map(|named| named.result).filter(|result| !result.histograms.is_empty()));
    let Some(first) = results.first() else { return Vec::new() };
    let unit = first
        .result
        .figures(Metric::Mean)
        .next()
        .map_or(first.result.environment.clock.unit(), |mean| mean.unit.clone());
    let workloads =
        Workloads::among(results.iter().flat_map(|named| &named.result.histograms).map(|histogram| &histogram.params));
    let mut series = Vec::new();
    for named in &results {
        for histogram in &named.result.histograms {
            series.push(Series {
                name: joined([named.name(), workloads.name(&histogram.params)]),
                points: bins(histogram),
            });
        }
    }
    vec![Chart {
        x_title: format!("{unit} a run"),
        y_title: "% of runs".to_owned(),
        shape: Shape::Histogram,
        ..Chart::bars("The spread of single runs", &Unit::Percent, series)
    }]
}

/// The middle of each bin, with its percentage of the runs that no interrupt hit.
fn bins(histogram: &Histogram) -> Vec<Point> {
    let in_bins: f64 = histogram.counts.iter().map(|&count| count as f64).sum();
    let runs = (in_bins + histogram.beyond as f64).max(1.0);
    let mut points = Vec::new();
    for (index, &count) in histogram.counts.iter().enumerate() {
        let middle = histogram.start + (index as f64 + 0.5) * histogram.width;
        points.push(Point::at(middle, Estimate::bare(100.0 * count as f64 / runs)));
    }
    points
}

/// For a kind that was explained, a series for each kernel: the whole hop, and what each edit saves of it.
pub fn savings(results: &[Named], kind: &str) -> Chart {
    let hops = Hop::all_of(&Vec::from_iter(results.iter().map(|named| named.result)), kind);
    let mut series = Vec::new();
    for (hop, named) in hops.iter().zip(Named::among(hops.iter().map(|hop| hop.result))) {
        let mut points = vec![Point::bar("the whole hop", hop.cost.estimate())];
        points.extend(hop.savings().map(|(name, saving)| Point::bar(explain::edit_label(&name), saving.estimate())));
        series.push(Series { name: named.name(), points });
    }
    let unit = hops.first().map_or(&Unit::Nanoseconds, |hop| &hop.cost.unit);
    Chart::bars(format!("What each edit saves of the {}", words::kind(kind)), unit, series)
}

/// The benchmark and the metric of each bar chart. They are text, since either may be unknown.
fn bar_subjects<'a>(results: &[Named<'a>]) -> Vec<(&'a str, &'a str)> {
    let mut subjects = Vec::new();
    for (benchmark, metric) in BAR_CHARTS {
        subjects.push((benchmark.into(), metric.name()));
    }
    for figure in results.iter().flat_map(|named| &named.result.measurements) {
        if (figure.is_headline() && !figure.is(Metric::Share)) || figure.known_metric().is_none() {
            subjects.push((figure.benchmark.as_str(), figure.metric.as_str()));
        }
    }
    distinct(subjects)
}

fn bars(results: &[Named], benchmark: &str, metric: &str) -> Vec<Chart> {
    let figures =
        Placed::all(results, |figure| figure.benchmark == benchmark && figure.metric == metric, Params::clone);
    let hops = match distinct(figures.iter().map(|placed| placed.figure.params.hops()))[..] {
        [only] => only,
        _ => None,
    };
    let like_real = if metric == Metric::ShortChainHop.name() { ", like most real ones" } else { "" };
    let what = if metric.parse::<Metric>().is_ok() {
        words::capitalised(&words::metric(metric))
    } else {
        words::metric(metric)
    };
    let title = format!("{what} {}", words::setting(benchmark, hops)).trim_end().to_owned() + like_real;
    // A later release may write one metric in two units, which share no scale.
    let has_several_units = distinct(figures.iter().map(|placed| &placed.figure.unit)).len() > 1;
    let panel = |placed: &Placed| {
        let [panel, ..] = placed.places();
        if has_several_units { joined([panel, placed.figure.unit.to_string()]) } else { panel }
    };
    let chart = |(panel, figures): (String, Vec<&Placed>)| Chart {
        panel,
        ..Chart::bars(&title, &figures[0].figure.unit, into_series(figures.iter().map(|placed| placed.bar())))
    };
    panels(&figures, panel).into_iter().map(chart).collect()
}
