//! Which charts a set of results gets.

use super::chart::{Chart, Point, Position, Series, Shape, SliderStep};
use crate::compare::explanation::Hop;
use crate::model::{BenchmarkName, Clock, Hops, Metric, Param};
use crate::output::{explain, select};
use crate::results::{Histogram, Measurement, ResultFile, Setting};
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
    charts.extend([against_length(results, &per_run), by_kernel(results, &per_run), histograms(results, &per_run)]);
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

/// The cost of a run of each built-in chain, at each length.
fn chain_runs(result: &ResultFile) -> impl Iterator<Item = &Measurement> {
    result.figures(Metric::PerRun).filter(|figure| figure.known_benchmark() == Some(BenchmarkName::Chain))
}

/// The name of what ran, without its length.
fn workload(figure: &Measurement) -> String {
    figure.params.without(Param::Hops).summary()
}

fn workloads(results: &[&ResultFile]) -> Vec<String> {
    distinct(results.iter().flat_map(|result| chain_runs(result)).map(workload))
}

fn against_length(results: &[&ResultFile], y_title: &str) -> Chart {
    let workloads = workloads(results);
    let mut series = Vec::new();
    for result in results {
        for name in &workloads {
            let mut figures: Vec<&Measurement> = chain_runs(result).filter(|run| workload(run) == *name).collect();
            figures.sort_by_key(|figure| figure.params.hops());
            let mut points = Vec::new();
            for figure in figures {
                if let Some(hops) = figure.params.hops() {
                    points.push(Point { x: Position::Number(hops as f64), y: figure.estimate() });
                }
            }
            // A series is named by what tells it from the others.
            let name = match (results.len(), workloads.len()) {
                (1, _) => name.clone(),
                (_, 1) => result.label.clone(),
                _ => format!("{}, {name}", result.label),
            };
            if !points.is_empty() {
                series.push(Series { name: printable(&name), points });
            }
        }
    }
    Chart {
        title: "Cost against chain length".to_owned(),
        x_title: Param::Hops.to_string(),
        y_title: y_title.to_owned(),
        shape: Shape::Lines,
        series,
    }
}

/// The Spectre v2 mode with the kernel's command line, since guests that differ only in that can report one mode.
fn mitigation(result: &ResultFile) -> String {
    let mode = result.environment.mitigation();
    match result.environment.setting(Setting::Cmdline) {
        Some(words) if !words.is_empty() => format!("{mode} ({words})"),
        _ => mode,
    }
}

fn by_kernel(results: &[&ResultFile], y_title: &str) -> Chart {
    let mut results = results.to_vec();
    results.retain(|result| chain_runs(result).next().is_some());
    let mut lengths = distinct(results.iter().flat_map(|result| select::lengths(result, Metric::PerRun)));
    lengths.sort_unstable();

    let steps: Vec<SliderStep> =
        lengths.iter().map(|&hops| SliderStep { hops, series: kernels_at_length(&results, hops) }).collect();
    let active = lengths.iter().rposition(|&hops| hops <= Hops::LONG.get().into()).unwrap_or(0);
    Chart {
        title: "Cost by kernel and mitigation".to_owned(),
        x_title: String::new(),
        y_title: y_title.to_owned(),
        series: steps.get(active).map(|step| step.series.clone()).unwrap_or_default(),
        shape: Shape::Slider { steps, active },
    }
}

/// A series for each mitigation and workload, with a bar for each kernel. Every length gets the same series.
fn kernels_at_length(results: &[&ResultFile], hops: u64) -> Vec<Series> {
    // Hosts that run one kernel under one mitigation would hide each other, so they go by their labels.
    let configurations = distinct(results.iter().map(|result| (&result.environment.kernel, mitigation(result))));
    let goes_by_release = configurations.len() == results.len();
    let has_several_workloads = workloads(results).len() > 1;

    let mut groups = Vec::new();
    for result in results {
        for figure in chain_runs(result) {
            groups.push((mitigation(result), workload(figure)));
        }
    }
    let mut series = Vec::new();
    for (mode, name) in distinct(groups) {
        let mut points = Vec::new();
        for result in results.iter().filter(|result| mitigation(result) == mode) {
            if let Some(run) = chain_runs(result).find(|run| run.params.hops() == Some(hops) && workload(run) == name) {
                let category = if goes_by_release { &result.environment.kernel } else { &result.label };
                points.push(Point { x: Position::Category(printable(category)), y: run.estimate() });
            }
        }
        let name = if has_several_workloads { format!("{mode}, {name}") } else { mode };
        series.push(Series { name: printable(&name), points });
    }
    series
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

/// The benchmark and the metric of each bar chart. They are text, since either may be unknown.
fn bar_subjects<'a>(results: &[&'a ResultFile]) -> Vec<(&'a str, &'a str)> {
    let mut subjects = Vec::new();
    for (benchmark, metric) in BAR_CHARTS {
        subjects.push((benchmark.into(), metric.name()));
    }
    for figure in results.iter().flat_map(|result| &result.measurements) {
        // Shares and explained hops have charts of their own.
        if (figure.is_headline() && !figure.is(Metric::Share) && !figure.is_explained())
            || figure.known_metric().is_none()
        {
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
