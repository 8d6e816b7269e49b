//! The two charts of whole runs of built-in chains: cost against length, and cost by kernel and mitigation.

use super::chart::{Chart, Point, Shape, SliderStep, into_series};
use super::names::{Named, joined};
use super::placed::{Placed, panels};
use crate::model::{BenchmarkName, Hops, Metric, Param};
use crate::results::Measurement;
use crate::util::text::distinct;

/// Fewer lengths than this show no shape.
const FEWEST_LENGTHS: usize = 5;

fn runs<'a>(results: &[Named<'a>]) -> Vec<Placed<'a>> {
    let is_run = |figure: &Measurement| {
        figure.is(Metric::PerRun)
            && figure.known_benchmark() == Some(BenchmarkName::Chain)
            && figure.params.hops().is_some()
    };
    Placed::all(results, is_run, |params| params.without(Param::Hops))
}

fn hops(run: &Placed) -> u64 {
    run.figure.params.hops().unwrap_or_default()
}

fn lengths(runs: &[Placed]) -> Vec<u64> {
    let mut lengths = distinct(runs.iter().map(hops));
    lengths.sort_unstable();
    lengths
}

/// The slider sets results side by side. For one result it stands in for the lines, where those would have few points.
pub fn of_page(results: &[Named]) -> Vec<Chart> {
    let runs = runs(results);
    let has_shape = lengths(&runs).len() >= FEWEST_LENGTHS;
    let mut charts = match runs.first() {
        Some(run) if !run.named.mitigation.is_empty() => by_kernel(&runs, "A whole run, by kernel and mitigation"),
        Some(run) if !run.named.kernel.is_empty() || (!has_shape && !run.workload.is_empty()) => {
            by_kernel(&runs, "A whole run")
        }
        Some(run) if !has_shape => {
            let bar = |run: &Placed| (format!("chain of {}", hops(run)), run.figure.estimate());
            vec![Chart::of_parts("A whole run", &run.figure.unit, runs.iter().map(bar))]
        }
        _ => Vec::new(),
    };
    if has_shape {
        charts.extend(lines(results));
    }
    charts
}

/// Several kernels would crowd one chart, so each workload gets its own, and in a matrix so does each mitigation.
pub fn lines(results: &[Named]) -> Vec<Chart> {
    let runs = runs(results);
    let places = distinct(runs.iter().map(|run| (&run.named.kernel, &run.named.mitigation)));
    let kernels = distinct(places.iter().map(|(kernel, _)| kernel)).len();
    let is_matrix = kernels > 1 && kernels < places.len();
    let panel_and_line = |run: &Placed| match (is_matrix, places.len()) {
        (true, _) => (joined([&run.workload, &run.named.mitigation]), run.named.kernel.clone()),
        (false, 1) => (String::new(), run.workload.clone()),
        (false, _) => (run.workload.clone(), run.named.name()),
    };
    let chart = |(panel, runs): (String, Vec<&Placed>)| {
        let unit = &runs[0].figure.unit;
        let point = |run: &&Placed| (panel_and_line(run).1, Point::at(hops(run) as f64, run.figure.estimate()));
        let mut series = into_series(runs.iter().map(point));
        for line in &mut series {
            line.points.sort_by_key(|point| point.number().map(|hops| hops as u64));
        }
        Chart {
            panel,
            x_title: Param::Hops.to_string(),
            y_title: format!("{unit} {}", Metric::PerRun.label()),
            shape: Shape::Lengths,
            ..Chart::bars("Cost against chain length", unit, series)
        }
    };
    panels(&runs, |run| panel_and_line(run).0).into_iter().map(chart).collect()
}

fn by_kernel(runs: &[Placed], title: &str) -> Vec<Chart> {
    let lengths = lengths(runs);
    let active = lengths.iter().rposition(|&hops| hops <= Hops::LONG.get().into()).unwrap_or(0);
    let chart = |(panel, runs): (String, Vec<&Placed>)| {
        let step = |&length: &u64| SliderStep {
            hops: length,
            series: into_series(runs.iter().filter(|run| hops(run) == length).map(|run| run.bar())),
        };
        let shape = Shape::Slider { steps: lengths.iter().map(step).collect(), active };
        Chart {
            panel,
            shape,
            ..Chart::bars(title, &runs[0].figure.unit, into_series(runs.iter().map(|run| run.bar())))
        }
    };
    panels(runs, |run| run.places()[0].clone()).into_iter().map(chart).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Clock, Ending};
    use crate::output::report::chart::categories;
    use crate::results::{Environment, MeasurementBuilder, Params, ResultFile, Setting};

    fn guest(release: &str, cmdline: &str, lengths: &[u64]) -> ResultFile {
        let mut result = ResultFile::new(Environment { kernel: release.to_owned(), ..Environment::default() });
        result.label = format!("git:linux@v{release} {cmdline}").trim_end().to_owned();
        result.environment.set_ending(Some(Ending::PlainJump));
        if !cmdline.is_empty() {
            result.environment.set(Setting::BootedWith, cmdline);
        }
        for &hops in lengths {
            let params = Params::default().with(Param::Kind, "direct").with(Param::Hops, hops);
            let builder = MeasurementBuilder::new(BenchmarkName::Chain, params, Clock::Replay);
            result.measurements.push(builder.of_value(Metric::PerRun, 100.0));
        }
        result
    }

    #[test]
    fn a_matrix_gets_lines_for_each_command_line_and_bars_in_the_order_of_versions() {
        let places = [("5.10", "off"), ("5.10", ""), ("5.4", ""), ("5.4", "off")];
        let results = places.map(|(release, cmdline)| guest(release, cmdline, &[0, 1, 2, 3, 32]));
        let drawn = of_page(&Named::all(&results));
        let names = |chart: &Chart| Vec::from_iter(chart.series.iter().map(|series| series.name.clone()));
        let [bars, default, off] = &drawn[..] else { panic!("{drawn:?}") };
        assert_eq!([&default.panel, &off.panel], ["default", "off"]);
        assert_eq!(names(off), ["git:linux@v5.4", "git:linux@v5.10"]);
        assert_eq!(names(bars), ["default", "off"]);
        assert_eq!(categories(&bars.series), names(off));
        let stretches = off.stretches(&off.series[0]);
        assert_eq!(Vec::from_iter(stretches.iter().map(|points| points.len())), [4, 1], "no line crosses a gap");
    }

    #[test]
    fn three_lengths_get_no_lines() {
        let drawn = of_page(&Named::all(&[guest("6.1", "", &[0, 4, 32])]));
        assert!(matches!(drawn[..], [Chart { shape: Shape::Bars, .. }]), "{drawn:?}");
    }
}
