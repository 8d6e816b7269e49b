//! Which charts a set of results gets.

use super::chain_charts;
use super::chart::{Chart, Point, Position, Series, Shape};
use crate::compare::explanation::Hop;
use crate::model::{BenchmarkName, Clock, Metric, Param};
use crate::output::{explain, select, tune};
use crate::results::{Histogram, Measurement, ResultFile, TriedRewrite};
use crate::stats::Estimate;
use crate::util::text::{distinct, printable};

/// These figures get the first bar charts, in this order. Any other headline or unknown metric gets one after them.
const BAR_CHARTS: [(BenchmarkName, Metric); 6] = [
    (BenchmarkName::Syscall, Metric::PerHop),
    (BenchmarkName::Syscall, Metric::Throughput),
    (BenchmarkName::Net, Metric::PerHop),
    (BenchmarkName::Net, Metric::PerPacket),
    (BenchmarkName::Profile, Metric::PerRun),
    (BenchmarkName::Spread, Metric::Sd),
];

/// The charts that have something to show, the main one first.
pub fn charts(results: &[ResultFile]) -> Vec<Chart> {
    let mut charts = Vec::new();
    for results in select::by_clock(results) {
        charts.extend(charts_of_one_clock(&results));
    }
    charts.retain(|chart| chart.points().next().is_some());
    charts
}

fn charts_of_one_clock(results: &[&ResultFile]) -> Vec<Chart> {
    let per_run = format!("{} {}", unit_of_runs(results), Metric::PerRun.label());
    let mut charts = savings(results);
    charts.push(gains(results));
    charts.extend(chain_charts::charts(results, &per_run));
    charts.push(histograms(results, &per_run));
    for result in results {
        charts.extend(shares(result));
    }
    for (benchmark, metric) in bar_subjects(results) {
        charts.push(bars(results, benchmark, metric));
    }

    let machine = &results[0].environment;
    if machine.clock.needs_naming() {
        for chart in &mut charts {
            chart.title += &format!(", by the {} clock", printable(machine.clock_name()));
        }
    }
    charts
}

/// The unit of a run's cost. Under an unknown clock, only the figures can tell it.
fn unit_of_runs(results: &[&ResultFile]) -> String {
    let clock = results[0].environment.clock;
    let mut figures = results.iter().flat_map(|result| &result.measurements);
    if clock == Clock::Unknown
        && let Some(figure) = figures.find(|figure| figure.is(Metric::PerRun) || figure.is(Metric::Mean))
    {
        return printable(&figure.unit.to_string());
    }
    clock.unit().to_string()
}

fn histograms(results: &[&ResultFile], x_title: &str) -> Chart {
    let mut series = Vec::new();
    for result in results {
        for histogram in &result.histograms {
            let workload = histogram.params.summary();
            let name = if results.len() > 1 { format!("{}, {workload}", result.label) } else { workload };
            series.push(Series { name: printable(&name), points: bins(histogram) });
        }
    }
    Chart {
        title: "The spread of single runs".to_owned(),
        x_title: x_title.to_owned(),
        y_title: "% of runs".to_owned(),
        shape: Shape::Histogram,
        series,
    }
}

/// The middle of each bin, with its percentage of the runs that no interrupt hit.
fn bins(histogram: &Histogram) -> Vec<Point> {
    let in_bins: f64 = histogram.counts.iter().map(|&count| count as f64).sum();
    let runs = (in_bins + histogram.beyond as f64).max(1.0);
    let mut points = Vec::new();
    for (index, &count) in histogram.counts.iter().enumerate() {
        let middle = histogram.start + (index as f64 + 0.5) * histogram.width;
        points.push(Point { x: Position::Number(middle), y: Estimate::bare(100.0 * count as f64 / runs) });
    }
    points
}

/// Each chain as one bar, cut into its programs in the order that they run.
fn shares(result: &ResultFile) -> Vec<Chart> {
    let chain_of = |share: &Measurement| printable(&share.params.without(Param::Program).summary());
    let mut charts = Vec::new();
    for chain in distinct(result.figures(Metric::Share).map(chain_of)) {
        let mut series = Vec::new();
        for share in result.figures(Metric::Share).filter(|share| chain_of(share) == chain) {
            series.push(Series {
                name: printable(&share.params.get(Param::Program).unwrap_or_default()),
                points: vec![Point { x: Position::Category(String::new()), y: share.estimate() }],
            });
        }
        charts.push(Chart {
            title: format!("Where the time goes: {chain} on {}", printable(&result.label)),
            x_title: String::new(),
            y_title: "% of the chain's time".to_owned(),
            shape: Shape::Stacked,
            series,
        });
    }
    charts
}

/// For each kind that was explained, a series for each kernel: the whole hop, and what each edit saves of it.
fn savings(results: &[&ResultFile]) -> Vec<Chart> {
    let mut charts = Vec::new();
    for kind in explain::kinds(results) {
        let hops = Hop::all_of(results, &kind);
        let mut series = Vec::new();
        for &hop in &hops {
            let bar = |name: &str, figure: &Measurement| Point {
                x: Position::Category(printable(name)),
                y: figure.estimate(),
            };
            let mut points = vec![bar("the whole hop", hop.cost)];
            points.extend(hop.savings().map(|(name, saving)| bar(&explain::edit_label(&name), saving)));
            series.push(Series { name: printable(&hop.result.label), points });
        }
        charts.push(Chart {
            title: printable(&format!("What each edit saves of the {kind} hop")),
            x_title: String::new(),
            y_title: hops.first().map(|hop| printable(&hop.cost.unit.to_string())).unwrap_or_default(),
            shape: Shape::Bars,
            series,
        });
    }
    charts
}

/// What each of `tune`'s rewrites saves, with a series for each result and scenario.
fn gains(results: &[&ResultFile]) -> Chart {
    let mut series = Vec::new();
    for (scenario, part) in results.iter().flat_map(|result| result.parts()) {
        let bar = |rewrite: &TriedRewrite| {
            let y = part.figure_of(rewrite, Metric::Saving)?.estimate();
            Some(Point { x: Position::Category(printable(&tune::label_with_site(rewrite))), y })
        };
        let points: Vec<Point> = part.tuning.iter().flat_map(|tuning| &tuning.rewrites).filter_map(bar).collect();
        let name = scenario.map_or(part.label.clone(), |scenario| format!("{}: {scenario}", part.label));
        series.extend((!points.is_empty()).then(|| Series { name: printable(&name), points }));
    }
    Chart {
        title: "What each rewrite saves".to_owned(),
        x_title: String::new(),
        y_title: format!("{} saved in a run", unit_of_runs(results)),
        shape: Shape::Bars,
        series,
    }
}

/// The benchmark and the metric of each bar chart. They are text, since either may be unknown.
fn bar_subjects<'a>(results: &[&'a ResultFile]) -> Vec<(&'a str, &'a str)> {
    let mut subjects = Vec::new();
    for (benchmark, metric) in BAR_CHARTS {
        subjects.push((benchmark.into(), metric.name()));
    }
    for figure in results.iter().flat_map(|result| &result.measurements) {
        let is_tuned = figure.known_benchmark() == Some(BenchmarkName::Tune);
        let has_own_chart = figure.is(Metric::Share) || figure.is_explained() || is_tuned;
        if (figure.is_headline() && !has_own_chart) || figure.known_metric().is_none() {
            subjects.push((figure.benchmark.as_str(), figure.metric.as_str()));
        }
    }
    distinct(subjects)
}

/// A series for each result, with a bar for each workload.
fn bars(results: &[&ResultFile], benchmark: &str, metric: &str) -> Chart {
    let mut unit = String::new();
    let mut series = Vec::new();
    for result in results {
        let mut points = Vec::new();
        for figure in result.figures_named(metric).filter(|figure| figure.benchmark == benchmark) {
            unit = printable(&figure.unit.to_string());
            points.push(Point { x: Position::Category(printable(&figure.params.summary())), y: figure.estimate() });
        }
        if !points.is_empty() {
            series.push(Series { name: printable(&result.label), points });
        }
    }
    let metric = match metric.parse::<Metric>() {
        Ok(known) => known.name().replace('_', " "),
        Err(_) => metric.to_owned(),
    };
    Chart {
        title: printable(&format!("{benchmark}: {metric}")),
        x_title: String::new(),
        y_title: unit,
        shape: Shape::Bars,
        series,
    }
}
