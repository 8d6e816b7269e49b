//! The report: one HTML page that needs no network, or its main plot as SVG.

mod bars;
mod chain;
mod chart;
mod charts;
mod colours;
mod costs;
mod diagram;
mod difference;
mod flame;
mod html;
mod lead;
mod length_charts;
mod lines;
mod method;
mod names;
mod page;
mod placed;
mod profile;
mod svg;
mod words;

use anyhow::{Context, Result, ensure};

use self::names::Named;
use crate::compare::gate::Gate;
use crate::results::ResultFile;

/// More series than this make no picture.
const MOST_RESULTS: usize = 250;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Html,
    Svg,
}

/// `gate` is there if the results are an old side and a new one. It has the cause if they cannot be compared.
pub fn draw(results: &[ResultFile], gate: Option<Result<Gate>>, format: Format) -> Result<String> {
    ensure!(
        results.len() <= MOST_RESULTS,
        "{} results are more than the {MOST_RESULTS} that a report draws; choose some, or use `export`",
        results.len()
    );
    let named = Named::all(results);
    match format {
        Format::Html => Ok(page::page(&named, gate)),
        Format::Svg => svg::svg(&charts::main_chart(&named).context("the results hold no figure to plot")?),
    }
}
