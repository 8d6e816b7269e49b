//! The figures and histograms of a `spread` result.

use super::table::{Table, paragraph};
use super::terminal::WIDTH;
use super::{chain, number, plot};
use crate::results::{Histogram, ResultFile};

pub fn summary(result: &ResultFile) -> String {
    let find =
        |metric, histogram: &Histogram| result.figures_named(metric).find(|figure| figure.params == histogram.params);
    let unit = result.environment.clock.unit();
    let mut table = Table::new(
        std::iter::once(format!("one run, {unit}"))
            .chain(result.histograms.iter().map(|histogram| histogram.params.summary())),
    );
    for (metric, name) in [
        ("mean", "mean"),
        ("sd", "standard deviation"),
        ("p50", "p50"),
        ("p90", "p90"),
        ("p99", "p99"),
        ("p999", "p99.9"),
        ("noise_floor", "noise floor"),
        ("instrument_shift", "instrument moved the mean by"),
    ] {
        let cell = |histogram: &Histogram| match (find(metric, histogram), find("noise_floor", histogram)) {
            (Some(sd), Some(floor)) if metric == "sd" && sd.value < floor.value => {
                format!("below {:.0} {unit}", floor.value.ceil())
            }
            (figure, _) => number::cell(figure),
        };
        table.row(std::iter::once(name.to_owned()).chain(result.histograms.iter().map(cell)));
    }
    let mut parts = vec![table.text() + &chain::causes(result), super::profile::paths(result)];
    for histogram in &result.histograms {
        let runs = histogram.counts.iter().sum::<u64>() + histogram.beyond + histogram.interrupted;
        let cut = find("interrupt_cut", histogram).map_or(0.0, |cut| cut.value);
        let title = format!(
            "{}: {runs} runs; {} lie past the plot; {} over {cut:.0} {unit} were interrupted",
            histogram.params.summary(),
            histogram.beyond,
            histogram.interrupted
        );
        parts.push(paragraph(&title, WIDTH) + &plot::histogram(histogram, &unit.to_string()));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}
