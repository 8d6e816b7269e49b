//! Lines and histograms as HTML. The plot stretches to the page's width, while its labels keep their size.

use std::ops::Range;

use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;

use super::chart::{Chart, Look, Point, Series, Shape, along};
use super::{colours, html};

const MOST_TICKS: usize = 8;
/// These tell apart the series that share a colour.
const DASHES: [&str; 4] = ["none", "8 4", "2 4", "8 4 2 4"];

/// Turns values into the coordinates of a plot that is 100 wide and 100 high.
struct Scale {
    x: Range<f64>,
    y: Range<f64>,
}

impl Scale {
    fn place(&self, x: f64, y: f64) -> String {
        format!("{:.2},{:.2}", along(&self.x, x), 100.0 - along(&self.y, y))
    }

    fn outline(&self, corners: impl Iterator<Item = (f64, f64)>) -> String {
        Vec::from_iter(corners.map(|(x, y)| self.place(x, y))).join(" ")
    }
}

fn x_of(point: &Point) -> f64 {
    point.number().unwrap_or_default()
}

/// A line over its confidence band, and a dot for each point.
fn line(chart: &Chart, series: &Series, scale: &Scale) -> String {
    let mut svg = String::new();
    for points in chart.stretches(series) {
        let upper = points.iter().map(|point| (x_of(point), point.y.bounds().1));
        let lower = points.iter().rev().map(|point| (x_of(point), point.y.bounds().0));
        let middle = scale.outline(points.iter().map(|point| (x_of(point), point.y.value)));
        svg += &format!("<polygon points=\"{}\"/><polyline points=\"{middle}\"/>\n", scale.outline(upper.chain(lower)));
    }
    for point in &series.points {
        let title = format!("{} at {} {}: {}", series.name, x_of(point), chart.x_title, point.text(&chart.unit));
        let place = scale.place(x_of(point), point.y.value);
        svg += &format!("<path d=\"M{place}h0\"><title>{}</title></path>", html::escape(title.trim_start()));
    }
    svg
}

/// The points are the middles of the bins.
fn histogram(series: &Series, scale: &Scale) -> String {
    let [first, second, ..] = &series.points[..] else { return String::new() };
    let half = (x_of(second) - x_of(first)) / 2.0;
    let tops = series.points.iter().flat_map(|bin| [-half, half].map(|edge| (x_of(bin) + edge, bin.y.value)));
    let last = &series.points[series.points.len() - 1];
    let outline = scale.outline([(x_of(first) - half, 0.0)].into_iter().chain(tops).chain([(x_of(last) + half, 0.0)]));
    format!("<polygon points=\"{outline}\"/><polyline points=\"{outline}\"/>")
}

/// `class` names the axis, and `side` is the edge of the plot that its ticks are placed from.
fn ticks(range: &Range<f64>, class: &str, side: &str) -> String {
    let tick = |value: f64| {
        // Rounding drops the error of the tick's own arithmetic, and adding zero turns -0 into 0.
        let label = (value * 1e6).round() / 1e6 + 0.0;
        format!("<span class={class} style=\"{side}:{:.2}%\"><span>{label}</span></span>", along(range, value))
    };
    RangedCoordf64::from(range.clone()).key_points(MOST_TICKS).into_iter().map(tick).collect()
}

pub fn html(chart: &Chart, look: &Look) -> String {
    let scale = Scale { x: chart.x_range(), y: look.y_range(&chart.unit) };
    let (mut drawn, mut legend) = (String::new(), String::new());
    for (index, series) in chart.series.iter().enumerate() {
        let dashes = DASHES[colours::round(look.colour(series)) % DASHES.len()];
        let style = format!("style=\"color:{};stroke-dasharray:{dashes}\"", colours::in_css(look.colour(series)));
        let shapes = match chart.shape {
            Shape::Histogram => histogram(series, &scale),
            _ => line(chart, series, &scale),
        };
        drawn += &format!("<g {style}>{shapes}</g>\n");
        if !series.name.is_empty() {
            legend += &format!(
                "<label><input type=checkbox checked autocomplete=off value={index}>\
                 <svg {style}><polyline points=\"0,5 26,5\"/></svg>{}</label>\n",
                html::escape(&series.name)
            );
        }
    }
    format!(
        "<figure class=lines><p class=note>{y_title}</p><div class=plot>{}{}\n\
         <svg viewBox=\"0 0 100 100\" preserveAspectRatio=none role=img aria-label=\"{y_title} against {x_title}\">\n\
         {drawn}</svg></div><p class=\"note axis\">{x_title}</p><figcaption>{legend}</figcaption></figure>\n",
        ticks(&scale.y, "y", "bottom"),
        ticks(&scale.x, "x", "left"),
        y_title = html::escape(&chart.y_title),
        x_title = html::escape(&chart.x_title),
    )
}
