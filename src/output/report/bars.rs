//! Bars as HTML. Each has its name and its value beside it, so it needs no legend, no script and no colour.

use std::ops::Range;

use super::chart::{self, Chart, Point, Series, Shape, along};
use super::{colours, html};
use crate::model::Unit;

fn row(name: &str, colour: usize, point: &Point, range: &Range<f64>, unit: &Unit) -> String {
    let span = |from: f64, to: f64| {
        let (from, to) = (along(range, from.min(to)), along(range, from.max(to)));
        format!("left:{from:.1}%;width:{:.1}%", to - from)
    };
    let (low, high) = point.y.bounds();
    let interval = if low < high { format!("<u style=\"{}\"></u>", span(low, high)) } else { String::new() };
    format!(
        "<div class=row><span>{}</span><span class=track><i style=\"{};background:{}\"></i>{interval}</span>\
         <span class=figure>{}</span></div>\n",
        html::escape(name),
        span(0.0, point.y.value),
        colours::in_css(colour),
        html::escape(&point.text(unit))
    )
}

/// With several series, each category heads a group that has a bar for each.
fn rows(series: &[Series], range: &Range<f64>, unit: &Unit) -> String {
    let mut rows = String::new();
    for category in chart::categories(series) {
        let is_group = series.iter().any(|series| !series.name.is_empty());
        if is_group && !category.is_empty() {
            rows += &format!("<b>{}</b>\n", html::escape(category));
        }
        for (colour, Series { name, points }) in series.iter().enumerate() {
            for point in points.iter().filter(|point| point.category() == Some(category)) {
                rows += &row(if is_group { name } else { category }, colour, point, range, unit);
            }
        }
    }
    rows
}

/// Every step of a slider is in the page, on one scale, and all but one are hidden.
pub fn html(chart: &Chart) -> String {
    let Shape::Slider { steps, active } = &chart.shape else {
        return format!(
            "<div class=bars>\n{}</div>\n",
            rows(&chart.series, &chart::y_range(chart.points()), &chart.unit)
        );
    };
    let range = chart::y_range(steps.iter().flat_map(|step| chart::points_of(&step.series)));
    let mut html = String::new();
    for (index, step) in steps.iter().enumerate() {
        let hidden = if index == *active { "" } else { " hidden" };
        html +=
            &format!("<div class=bars data-step={index}{hidden}>\n{}</div>\n", rows(&step.series, &range, &chart.unit));
    }
    html
}

/// The control that moves all the sliders of a section. They have the same steps.
pub fn slider(chart: &Chart) -> String {
    let Shape::Slider { steps, active } = &chart.shape else { return String::new() };
    let lengths = Vec::from_iter(steps.iter().map(|step| step.hops.to_string())).join(",");
    let control = match steps.len() - 1 {
        0 => String::new(),
        last => format!("<input type=range min=0 max={last} value={active} data-lengths={lengths} autocomplete=off>"),
    };
    format!(
        "<label class=slider><span>Hops in the chain: <output>{}</output></span>{control}</label>\n",
        steps[*active].hops
    )
}
