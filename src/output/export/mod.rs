//! Results in the formats of other tools.

mod benchstat;
mod folded;
mod json;
mod pprof;
mod tabular;

use anyhow::{Result, bail, ensure};
use strum::IntoStaticStr;

use crate::results::{Measurement, ResultFile};
use crate::util::text::{distinct, nearest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    Csv,
    Markdown,
    /// Go's benchmark text format.
    Benchstat,
    /// Bencher Metric Format.
    Bencher,
    /// The `customSmallerIsBetter` format of github-action-benchmark.
    GithubBenchmark,
    /// The stacks, a line for each.
    Folded,
    Pprof,
}

/// Drops the figures of all other metrics. The names are text, so that they can select an unknown metric.
pub fn keep_metrics(results: &mut [ResultFile], metrics: &[String]) -> Result<()> {
    let present = distinct(results.iter().flat_map(|result| &result.measurements).map(|figure| figure.metric.as_str()));
    for metric in metrics {
        if !present.contains(&metric.as_str())
            && let Some(nearest) = nearest(metric, present.iter().copied())
        {
            bail!("no result has the metric {metric:?} (did you mean {nearest}?); leave --metric out to see them all");
        }
    }
    for result in results {
        result.measurements.retain(|figure| metrics.contains(&figure.metric));
    }
    Ok(())
}

/// The labels of `results` must differ.
pub fn export(results: &[ResultFile], format: Format) -> Result<Vec<u8>> {
    let is_exported = |figure: &Measurement| format != Format::GithubBenchmark || json::suits_github(figure);
    let figures = || results.iter().flat_map(|result| &result.measurements);
    ensure!(
        figures().next().is_some(),
        "there is no figure to export; a trace has none, nor has a run that was cut short"
    );
    ensure!(figures().any(is_exported), "there is no figure to export; github-benchmark takes no throughputs");
    let stacks = ResultFile::stacks_of(results);
    ensure!(
        !stacks.is_empty() || !matches!(format, Format::Folded | Format::Pprof),
        "there are no stacks to export; `tailcost profile` stores them if enough samples fall in the chain, and in a \
         counting guest only as `tailcost profile --by function`"
    );
    let text = match format {
        Format::Pprof => return Ok(pprof::bytes(&stacks)),
        Format::Folded => folded::text(&stacks),
        Format::Csv => tabular::csv(results)?,
        Format::Markdown => tabular::markdown(results),
        Format::Benchstat => benchstat::text(results),
        Format::Bencher => json::bencher(results),
        Format::GithubBenchmark => json::github(results),
    };
    Ok(text.into_bytes())
}
