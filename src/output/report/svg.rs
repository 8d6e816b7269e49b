//! One chart as SVG. It has bars if its positions are categories, and lines if they are numbers.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::chart::{self, Chart, Point, Position};
use super::colours;
use super::names::joined;
use crate::stats::Estimate;
use crate::util::text::printable;

// The sizes from here to the fonts are in pixels.
const PLOT_WIDTH: u32 = 800;
const LEAST_HEIGHT: u32 = 500;
const MARGIN: u32 = 15;
const X_LABELS_HEIGHT: u32 = 45;
const Y_LABELS_WIDTH: u32 = 80;
const LINE_WIDTH: u32 = 2;
const DOT_RADIUS: u32 = 4;
const DASH_LENGTH: i32 = 8;
/// The gaps between dashes widen by this much each time that the colours run out.
const GAP_PER_ROUND: i32 = 4;

const LEGEND_TOP: u32 = 50;
const LEGEND_BOTTOM_MARGIN: u32 = 10;
const LEGEND_ENTRY_HEIGHT: u32 = 20;
/// An entry starts with a sample of its line, level with the middle of its name.
const SAMPLE_LENGTH: i32 = 30;
const SAMPLE_DROP: i32 = 6;
const WIDEST_SAMPLE_GAP: i32 = 12;
const NAME_LEFT: i32 = 38;
/// The legend has this width for the samples and its right margin, and more for each character of the longest name.
const LEGEND_BASE_WIDTH: u32 = 70;
const CHARACTER_WIDTH: u32 = 7;

const TITLE_FONT: (&str, u32) = ("sans-serif", 22);
const LABEL_FONT: (&str, u32) = ("sans-serif", 15);

/// The legend does not grow for a name longer than this.
const MOST_NAME_CHARS: usize = 80;
/// The x axis may have this many labels, or one for each category if those are more.
const X_LABELS: usize = 10;
/// The bars of one category take this share of the space between categories.
const BAR_GROUP_WIDTH: f64 = 0.8;
/// The y axis reaches a little higher than the data, so that the top point is clear of the frame.
const HEADROOM: f64 = 1.05;
/// A tick that is this close to a whole number is on it, but for a rounding error.
const TICK_TOLERANCE: f64 = 1e-6;
const BAND_OPACITY: f64 = 0.2;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// A point whose position has been turned into a number.
struct PlacedPoint {
    x: f64,
    y: Estimate,
}

/// Where things go on the x axis. Each category has a whole number, round which its bars stand side by side.
struct XAxis<'a> {
    categories: Vec<&'a str>,
    bar_width: f64,
}

impl XAxis<'_> {
    fn of(chart: &Chart) -> XAxis<'_> {
        XAxis { categories: chart::categories(&chart.series), bar_width: BAR_GROUP_WIDTH / chart.series.len() as f64 }
    }

    fn has_categories(&self) -> bool {
        !self.categories.is_empty()
    }

    fn place(&self, series_index: usize, unplaced: &[Point]) -> Vec<PlacedPoint> {
        let mut points = Vec::new();
        for point in unplaced {
            let x = match &point.x {
                Position::Number(number) => *number,
                Position::Category(name) => {
                    let middle = self.categories.iter().position(|known| known == name).unwrap_or(0) as f64;
                    middle - BAR_GROUP_WIDTH / 2.0 + self.bar_width * (series_index as f64 + 0.5)
                }
            };
            points.push(PlacedPoint { x, y: point.y });
        }
        points
    }

    fn range(&self, chart: &Chart) -> Range<f64> {
        if self.has_categories() { -0.5..self.categories.len() as f64 - 0.5 } else { chart.x_range() }
    }

    fn label(&self, x: f64) -> String {
        if !self.has_categories() {
            return format!("{x:.0}");
        }
        match self.categories.get(x.round() as usize) {
            Some(name) if (x - x.round()).abs() < TICK_TOLERANCE => printable(name),
            _ => String::new(),
        }
    }
}

pub fn svg(chart: &Chart) -> Result<String> {
    let longest_name = chart.series.iter().map(|series| series.name.chars().count()).max().unwrap_or(0);
    let legend_width = LEGEND_BASE_WIDTH + CHARACTER_WIDTH * longest_name.min(MOST_NAME_CHARS) as u32;
    let legend_height = LEGEND_TOP + LEGEND_ENTRY_HEIGHT * chart.series.len() as u32 + LEGEND_BOTTOM_MARGIN;
    let size = (PLOT_WIDTH + legend_width, legend_height.max(LEAST_HEIGHT));
    let mut text = String::new();
    draw(chart, SVGBackend::with_string(&mut text, size).into_drawing_area())?;
    Ok(text)
}

fn draw(chart: &Chart, area: Area) -> Result<()> {
    let x_axis = XAxis::of(chart);
    let y_range = chart::y_range(chart.points());

    area.fill(&WHITE)?;
    let (plot_area, legend) = area.split_horizontally(PLOT_WIDTH);
    let mut plot = ChartBuilder::on(&plot_area)
        .caption(printable(&joined([&chart.title, &chart.panel])), TITLE_FONT)
        .margin(MARGIN)
        .x_label_area_size(X_LABELS_HEIGHT)
        .y_label_area_size(Y_LABELS_WIDTH)
        .build_cartesian_2d(x_axis.range(chart), y_range.start..y_range.end * HEADROOM)?;
    plot.configure_mesh()
        .x_desc(printable(&chart.x_title))
        .y_desc(printable(&chart.y_title))
        .x_label_formatter(&|x| x_axis.label(*x))
        .x_labels(x_axis.categories.len().max(X_LABELS))
        .light_line_style(TRANSPARENT)
        .label_style(LABEL_FONT)
        .draw()?;

    for (index, series) in chart.series.iter().enumerate() {
        if x_axis.has_categories() {
            draw_bars(&mut plot, index, &x_axis.place(index, &series.points), x_axis.bar_width)?;
        } else {
            for points in chart.stretches(series) {
                draw_line(&mut plot, index, &x_axis.place(index, points))?;
            }
        }
        if !series.name.is_empty() {
            draw_legend_entry(&legend, index, &printable(&series.name))?;
        }
    }
    area.present()?;
    Ok(())
}

fn stroke(series_index: usize) -> ShapeStyle {
    colours::colour(series_index).stroke_width(LINE_WIDTH)
}

/// The gap between the dashes of a series. It is 0 for a solid line.
fn dash_gap(series_index: usize) -> i32 {
    GAP_PER_ROUND * colours::round(series_index) as i32
}

/// Draws a line over its confidence band, or a dot for a point that stands alone.
fn draw_line(plot: &mut Plot, series_index: usize, points: &[PlacedPoint]) -> Result<()> {
    if let [PlacedPoint { x, y }] = *points {
        plot.draw_series([Circle::new((x, y.value), DOT_RADIUS, colours::colour(series_index).filled())])?;
        plot.draw_series([PathElement::new([(x, y.bounds().0), (x, y.bounds().1)], stroke(series_index))])?;
        return Ok(());
    }
    let mut outline = Vec::new();
    for point in points {
        let (_, high) = point.y.bounds();
        outline.push((point.x, high));
    }
    for point in points.iter().rev() {
        let (low, _) = point.y.bounds();
        outline.push((point.x, low));
    }
    plot.draw_series([Polygon::new(outline, colours::colour(series_index).mix(BAND_OPACITY))])?;

    let line = points.iter().map(|point| (point.x, point.y.value));
    match dash_gap(series_index) {
        0 => plot.draw_series(LineSeries::new(line, stroke(series_index)))?,
        gap => plot.draw_series(DashedLineSeries::new(line, DASH_LENGTH, gap, stroke(series_index)))?,
    };
    Ok(())
}

/// Draws bars, and their error bars over them.
fn draw_bars(plot: &mut Plot, series_index: usize, points: &[PlacedPoint], bar_width: f64) -> Result<()> {
    let mut bars = Vec::new();
    let mut error_bars = Vec::new();
    for &PlacedPoint { x, y } in points {
        let corners = [(x - bar_width / 2.0, 0.0), (x + bar_width / 2.0, y.value)];
        bars.push(Rectangle::new(corners, colours::colour(series_index).filled()));
        let (low, high) = y.bounds();
        error_bars.push(PathElement::new([(x, low), (x, high)], BLACK));
    }
    plot.draw_series(bars)?;
    plot.draw_series(error_bars)?;
    Ok(())
}

/// Draws a sample of the line, with the gap of its dashes in the middle, and then the name.
fn draw_legend_entry(legend: &Area, series_index: usize, name: &str) -> Result<()> {
    let top = (LEGEND_TOP + LEGEND_ENTRY_HEIGHT * series_index as u32) as i32;
    let y = top + SAMPLE_DROP;
    let middle = SAMPLE_LENGTH / 2;
    let half_gap = dash_gap(series_index).min(WIDEST_SAMPLE_GAP) / 2;
    legend.draw(&PathElement::new([(0, y), (middle - half_gap, y)], stroke(series_index)))?;
    legend.draw(&PathElement::new([(middle + half_gap, y), (SAMPLE_LENGTH, y)], stroke(series_index)))?;
    legend.draw(&Text::new(name, (NAME_LEFT, top), LABEL_FONT))?;
    Ok(())
}
