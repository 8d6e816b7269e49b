//! Which pictures a set of results deserves, as plain data.

use crate::model::{Metric, Param};
use crate::output::chain;
use crate::results::{Measurement, ResultFile, Setting};
use crate::stats::Estimate;
use crate::util::text::{distinct, printable};

#[derive(Clone, Debug)]
pub enum Position {
    Number(f64),
    Name(String),
}

#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub points: Vec<(Position, Estimate)>,
}

#[derive(Debug)]
pub enum Shape {
    Lines,
    Histogram,
    Bars,
    /// Horizontal bars, a segment for each series.
    Stacked,
    /// Bars, with the series to show at each chain length.
    Slider {
        steps: Vec<(u64, Vec<Series>)>,
        active: usize,
    },
}

#[derive(Debug)]
pub struct Chart {
    pub title: String,
    pub x_title: String,
    pub y_title: String,
    pub shape: Shape,
    pub series: Vec<Series>,
}

/// The main chart comes first. Times and instruction counts never share one.
pub fn charts(results: &[ResultFile]) -> Vec<Chart> {
    let mut charts = Vec::new();
    for clock in distinct(results.iter().map(|result| result.environment.clock)) {
        let results: Vec<&ResultFile> = results.iter().filter(|result| result.environment.clock == clock).collect();
        let unit = clock.unit().to_string();
        charts.extend([against_length(&results, &unit), by_kernel(&results, &unit), histograms(&results, &unit)]);
        charts.extend(results.iter().flat_map(|result| shares(result)));
        let metrics = [
            ("syscall", "per_hop"),
            ("syscall", "throughput"),
            ("net", "per_hop"),
            ("net", "per_packet"),
            ("profile", "per_run"),
            ("spread", "sd"),
        ];
        let headlines = results
            .iter()
            .flat_map(|result| result.headlines())
            .map(|figure| (figure.benchmark.as_str(), figure.metric.as_str()));
        charts.extend(
            distinct(metrics.into_iter().chain(headlines))
                .into_iter()
                .filter(|(_, metric)| *metric != "share")
                .map(|metric| bars(&results, metric)),
        );
    }
    charts.retain(|chart| chart.series.iter().any(|series| !series.points.is_empty()));
    charts
}

fn runs(result: &ResultFile) -> impl Iterator<Item = &Measurement> {
    result.figures(Metric::PerRun).filter(|figure| figure.benchmark == "chain")
}

fn workload(figure: &Measurement) -> String {
    figure.params.without(Param::Hops).summary()
}

/// Joins the parts of a name that tell series apart.
fn joined<const N: usize>(parts: [(bool, &str); N]) -> String {
    printable(&parts.iter().filter(|(varies, _)| *varies).map(|(_, part)| *part).collect::<Vec<_>>().join(", "))
}

fn against_length(results: &[&ResultFile], unit: &str) -> Chart {
    let workloads = distinct(results.iter().flat_map(|result| runs(result)).map(workload));
    let mut series = Vec::new();
    for result in results {
        for name in &workloads {
            let point = |figure: &Measurement| Some((figure.params.hops()?, figure.estimate()));
            let mut points: Vec<(u64, Estimate)> =
                runs(result).filter(|figure| workload(figure) == *name).filter_map(point).collect();
            points.sort_by_key(|(hops, _)| *hops);
            let name = joined([(results.len() > 1, &result.label), (workloads.len() > 1 || results.len() == 1, name)]);
            series.push(Series {
                name,
                points: points.into_iter().map(|(hops, cost)| (Position::Number(hops as f64), cost)).collect(),
            });
        }
    }
    series.retain(|series| !series.points.is_empty());
    Chart {
        title: "Cost against chain length".into(),
        x_title: "hops".into(),
        y_title: format!("{unit} per run"),
        shape: Shape::Lines,
        series,
    }
}

fn by_kernel(results: &[&ResultFile], unit: &str) -> Chart {
    // Guests that differ only in their command line can report one Spectre v2 mode.
    let mitigation =
        |result: &ResultFile| match result.environment.setting(Setting::Cmdline).filter(|words| !words.is_empty()) {
            Some(words) => format!("{} ({words})", result.environment.mitigation()),
            None => result.environment.mitigation(),
        };
    let results: Vec<&ResultFile> = results.iter().copied().filter(|result| runs(result).next().is_some()).collect();
    // Hosts that run one kernel under one mitigation would hide each other, so they go by their labels.
    let by_release =
        distinct(results.iter().map(|result| (&result.environment.kernel, mitigation(result)))).len() == results.len();
    let workloads = distinct(results.iter().flat_map(|result| runs(result)).map(workload));
    let groups =
        distinct(results.iter().flat_map(|result| runs(result).map(|figure| (mitigation(result), workload(figure)))));
    let at = |hops: u64| -> Vec<Series> {
        let series = |(mode, name): &(String, String)| {
            let point = |result: &&ResultFile| {
                let figure =
                    runs(result).find(|figure| figure.params.hops() == Some(hops) && workload(figure) == *name)?;
                Some((
                    Position::Name(printable(if by_release { &result.environment.kernel } else { &result.label })),
                    figure.estimate(),
                ))
            };
            let points = results.iter().filter(|result| mitigation(result) == *mode).filter_map(point).collect();
            Series { name: joined([(true, mode), (workloads.len() > 1, name)]), points }
        };
        groups.iter().map(series).collect()
    };
    let mut lengths = distinct(results.iter().flat_map(|result| chain::lengths(result, "per_run")));
    lengths.sort_unstable();
    let active = lengths.iter().rposition(|hops| *hops <= 32).unwrap_or(0);
    let series = lengths.get(active).map(|hops| at(*hops)).unwrap_or_default();
    let shape = Shape::Slider { steps: lengths.iter().map(|hops| (*hops, at(*hops))).collect(), active };
    Chart {
        title: "Cost by kernel and mitigation".into(),
        x_title: String::new(),
        y_title: format!("{unit} per run"),
        shape,
        series,
    }
}

fn bars(results: &[&ResultFile], (benchmark, metric): (&str, &str)) -> Chart {
    let mut unit = String::new();
    let mut series = Vec::new();
    for result in results {
        let figures: Vec<&Measurement> =
            result.figures_named(metric).filter(|figure| figure.benchmark == benchmark).collect();
        figures.first().into_iter().for_each(|figure| unit = figure.unit.to_string());
        let points = figures
            .iter()
            .map(|figure| (Position::Name(printable(&figure.params.summary())), figure.estimate()))
            .collect();
        series.extend((!figures.is_empty()).then(|| Series { name: printable(&result.label), points }));
    }
    Chart {
        title: printable(&format!("{benchmark}: {}", metric.replace('_', " "))),
        x_title: String::new(),
        y_title: unit,
        shape: Shape::Bars,
        series,
    }
}

fn histograms(results: &[&ResultFile], unit: &str) -> Chart {
    let mut series = Vec::new();
    for (result, histogram) in
        results.iter().flat_map(|result| result.histograms.iter().map(move |histogram| (result, histogram)))
    {
        let runs = histogram.counts.iter().fold(histogram.beyond as f64, |sum, count| sum + *count as f64).max(1.0);
        let bin = |(nth, count): (usize, &u64)| {
            (
                Position::Number(histogram.start + (nth as f64 + 0.5) * histogram.width),
                Estimate::bare(100.0 * *count as f64 / runs),
            )
        };
        let name = joined([(results.len() > 1, &result.label), (true, &histogram.params.summary())]);
        series.push(Series { name, points: histogram.counts.iter().enumerate().map(bin).collect() });
    }
    Chart {
        title: "The spread of single runs".into(),
        x_title: format!("{unit} per run"),
        y_title: "% of runs".into(),
        shape: Shape::Histogram,
        series,
    }
}

/// Each chain as one bar, cut into its programs in the order that they run.
fn shares(result: &ResultFile) -> Vec<Chart> {
    let chain = |figure: &Measurement| printable(&figure.params.without(Param::Program).summary());
    let chart = |name: String| {
        let segment = |figure: &Measurement| Series {
            name: printable(&figure.params.get(Param::Program).unwrap_or_default()),
            points: vec![(Position::Name(String::new()), figure.estimate())],
        };
        let series = result.figures(Metric::Share).filter(|figure| chain(figure) == name).map(segment).collect();
        let title = format!("Where the time goes: {name} on {}", printable(&result.label));
        Chart { title, x_title: String::new(), y_title: "% of the chain's time".into(), shape: Shape::Stacked, series }
    };
    distinct(result.figures(Metric::Share).map(chain)).into_iter().map(chart).collect()
}
