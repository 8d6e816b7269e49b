//! The main chart alone, as SVG.

use anyhow::{Context, Result};
use plotters::prelude::*;

use super::COLOURS;
use super::charts::{self, Position, Series};
use crate::results::ResultFile;
use crate::stats::Estimate;
use crate::util::text::distinct;

pub fn svg(results: &[ResultFile]) -> Result<String> {
    let chart = charts::charts(results).into_iter().next().context("the results hold no figure to plot")?;
    let positions = || chart.series.iter().flat_map(|series| &series.points);
    let names = distinct(
        positions().filter_map(|(position, _)| if let Position::Name(name) = position { Some(name) } else { None }),
    );
    // Bars of one name stand side by side round a whole number.
    let bar = 0.8 / chart.series.len() as f64;
    let place = |nth: usize, series: &Series| -> Vec<(f64, Estimate)> {
        let x = |position: &Position| match position {
            Position::Number(number) => *number,
            Position::Name(name) => {
                names.iter().position(|known| *known == name).unwrap_or(0) as f64 - 0.4 + bar * (nth as f64 + 0.5)
            }
        };
        series.points.iter().map(|(position, estimate)| (x(position), *estimate)).collect()
    };
    let placed: Vec<Vec<(f64, Estimate)>> =
        chart.series.iter().enumerate().map(|(nth, series)| place(nth, series)).collect();
    let ends = |estimate: &Estimate| estimate.interval.unwrap_or((estimate.value, estimate.value));
    let span = |values: Vec<f64>| {
        values.into_iter().fold((0.0f64, 1e-9f64), |(low, high), value| (low.min(value), high.max(value)))
    };
    let (bottom, top) =
        span(placed.iter().flatten().flat_map(|(_, estimate)| <[f64; 2]>::from(ends(estimate))).collect());
    let (left, right) = if names.is_empty() {
        span(placed.iter().flatten().map(|(x, _)| *x).collect())
    } else {
        (-0.5, names.len() as f64 - 0.5)
    };

    let mut text = String::new();
    let legend_width =
        70 + 7 * chart.series.iter().map(|series| series.name.chars().count().min(80) as u32).max().unwrap_or(0);
    let area = SVGBackend::with_string(&mut text, (800 + legend_width, (60 + 20 * chart.series.len() as u32).max(500)))
        .into_drawing_area();
    area.fill(&WHITE)?;
    let (plot_area, legend) = area.split_horizontally(800);
    let mut plot = ChartBuilder::on(&plot_area);
    let plot = plot.caption(&chart.title, ("sans-serif", 22)).margin(15).x_label_area_size(45).y_label_area_size(80);
    let mut plot = plot.build_cartesian_2d(left..right, bottom..top * 1.05)?;
    let label = |x: &f64| match names.get(x.round() as usize) {
        Some(name) if (x - x.round()).abs() < 1e-6 => (*name).clone(),
        None if names.is_empty() => format!("{x:.0}"),
        _ => String::new(),
    };
    let mut mesh = plot.configure_mesh();
    mesh.x_desc(&chart.x_title).y_desc(&chart.y_title).x_label_formatter(&label).x_labels(names.len().max(10));
    mesh.light_line_style(TRANSPARENT).label_style(("sans-serif", 15)).draw()?;
    for (nth, (series, points)) in chart.series.iter().zip(&placed).enumerate() {
        let (red, green, blue) = COLOURS[nth % COLOURS.len()];
        let (colour, y) = (RGBColor(red, green, blue), 50 + 20 * nth as i32);
        // Once the colours run out, dashes tell the series apart.
        let (stroke, gap) = (colour.stroke_width(2), 4 * (nth / COLOURS.len()) as i32);
        if names.is_empty() {
            let outline = points
                .iter()
                .map(|(x, estimate)| (*x, ends(estimate).1))
                .chain(points.iter().rev().map(|(x, estimate)| (*x, ends(estimate).0)));
            plot.draw_series([Polygon::new(outline.collect::<Vec<_>>(), colour.mix(0.2))])?;
            let line = points.iter().map(|(x, estimate)| (*x, estimate.value));
            if gap == 0 {
                plot.draw_series(LineSeries::new(line, stroke))?
            } else {
                plot.draw_series(DashedLineSeries::new(line, 8, gap, stroke))?
            };
        } else {
            plot.draw_series(points.iter().map(|(x, estimate)| {
                Rectangle::new([(x - bar / 2.0, 0.0), (x + bar / 2.0, estimate.value)], colour.filled())
            }))?;
            plot.draw_series(
                points
                    .iter()
                    .map(|(x, estimate)| PathElement::new([(*x, ends(estimate).0), (*x, ends(estimate).1)], BLACK)),
            )?;
        }
        for (from, to) in [(0, 15 - gap.min(12) / 2), (15 + gap.min(12) / 2, 30)] {
            legend.draw(&PathElement::new([(from, y + 6), (to, y + 6)], stroke))?;
        }
        legend.draw(&Text::new(series.name.as_str(), (38, y), ("sans-serif", 15)))?;
    }
    area.present()?;
    drop((plot, plot_area, legend, area));
    Ok(text)
}
