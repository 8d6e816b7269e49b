//! The report: one HTML page that needs no network, or its main plot as SVG.

mod chain_charts;
mod chart;
mod charts;
mod colours;
mod flame;
mod html;
mod page;
mod plotly;
mod summary;
mod svg;

use anyhow::{Context, Result, ensure};

use crate::results::ResultFile;

/// More series than this make no picture.
const MOST_RESULTS: usize = 250;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Html,
    Svg,
}

pub fn draw(results: &[ResultFile], format: Format) -> Result<String> {
    ensure!(
        results.len() <= MOST_RESULTS,
        "{} results are more than the {MOST_RESULTS} that a report draws; choose some, or use `export`",
        results.len()
    );
    let charts = charts::charts(results);
    match format {
        Format::Html => Ok(page::page(results, &charts)),
        Format::Svg => svg::svg(charts.first().context("the results hold no figure to plot")?),
    }
}
