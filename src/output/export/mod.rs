//! Results in the formats of other tools.

mod benchstat;
mod json;
mod tabular;

use anyhow::{Result, ensure};
use strum::IntoStaticStr;

use crate::results::{Measurement, ResultFile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    /// A row for each figure
    Csv,
    /// A table
    Markdown,
    /// Go's benchmark text, a line for each sample
    Benchstat,
    /// Bencher Metric Format
    Bencher,
    /// github-action-benchmark's customSmallerIsBetter, so without throughputs
    GithubBenchmark,
}

/// The labels of `results` must differ.
pub fn export(results: &[ResultFile], format: Format) -> Result<String> {
    let exported = |figure: &Measurement| format != Format::GithubBenchmark || !figure.higher_is_better();
    let any = results.iter().flat_map(|result| &result.measurements).any(exported);
    ensure!(any, "there is no figure to export; github-benchmark takes no throughputs");
    Ok(match format {
        Format::Csv => tabular::csv(results)?,
        Format::Markdown => tabular::markdown(results),
        Format::Benchstat => benchstat::text(results),
        Format::Bencher => json::bencher(results),
        Format::GithubBenchmark => json::github(results),
    })
}
