//! Bars as HTML. Each has its name and its value beside it, so it needs no legend, no script and no colour.

use std::ops::Range;

use super::chart::{self, Chart, Look, Point, Series, Shape, along};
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
fn rows(all: &[Series], look: &Look, unit: &Unit) -> String {
    let range = look.y_range(unit);
    let is_grouped = all.iter().any(|series| !series.name.is_empty());
    let mut rows = String::new();
    for category in chart::categories(all) {
        if is_grouped && !category.is_empty() {
            rows += &format!("<b>{}</b>\n", html::escape(category));
        }
        for series in all {
            for point in series.points.iter().filter(|point| point.category() == Some(category)) {
                rows +=
                    &row(if is_grouped { &series.name } else { category }, look.colour(series), point, &range, unit);
            }
        }
    }
    rows
}

/// Every step of a slider is in the page, on one scale, and all but one are hidden.
pub fn among_others(chart: &Chart, look: &Look) -> String {
    let Shape::Slider { steps, active } = &chart.shape else {
        return format!("<div class=bars>\n{}</div>\n", rows(&chart.series, look, &chart.unit));
    };
    let mut html = String::new();
    for (index, step) in steps.iter().enumerate() {
        let hidden = if index == *active { "" } else { " hidden" };
        html +=
            &format!("<div class=bars data-step={index}{hidden}>\n{}</div>\n", rows(&step.series, look, &chart.unit));
    }
    html
}

pub fn html(chart: &Chart) -> String {
    among_others(chart, &Look::of(std::slice::from_ref(chart)))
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
