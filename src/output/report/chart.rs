//! A chart as plain data, which the page and the SVG both draw.

use std::ops::Range;

use crate::model::Unit;
use crate::output::number;
use crate::stats::Estimate;
use crate::util::text::{distinct, names_by_text};

/// An axis reaches at least this far, so that it has a length even if all values are zero.
const SHORTEST_AXIS: f64 = 1e-9;

/// A place on the x axis.
#[derive(Clone, Debug)]
pub enum Position {
    Number(f64),
    Category(String),
}

#[derive(Clone, Debug)]
pub struct Point {
    pub x: Position,
    pub y: Estimate,
    /// What follows its value, such as a form that is not the claimed one.
    pub remark: String,
}

impl Point {
    pub fn at(x: f64, y: Estimate) -> Point {
        Point { x: Position::Number(x), y, remark: String::new() }
    }

    pub fn bar(category: impl Into<String>, y: Estimate) -> Point {
        Point { x: Position::Category(category.into()), y, remark: String::new() }
    }

    pub fn category(&self) -> Option<&str> {
        match &self.x {
            Position::Category(name) => Some(name),
            Position::Number(_) => None,
        }
    }

    pub fn number(&self) -> Option<f64> {
        match self.x {
            Position::Number(number) => Some(number),
            Position::Category(_) => None,
        }
    }

    pub fn text(&self, unit: &Unit) -> String {
        format!("{} {unit}{}", number::estimate(self.y, unit), self.remark)
    }
}

#[derive(Clone, Debug)]
pub struct Series {
    /// It is empty if the chart has no other.
    pub name: String,
    pub points: Vec<Point>,
}

/// What a chart shows with its slider at one chain length.
#[derive(Debug)]
pub struct SliderStep {
    pub hops: u64,
    pub series: Vec<Series>,
}

#[derive(Debug)]
pub enum Shape {
    /// Points at chain lengths.
    Lengths,
    Histogram,
    Bars,
    /// Bars, with a slider that starts at the step whose index is `active`.
    Slider {
        steps: Vec<SliderStep>,
        active: usize,
    },
}

#[derive(Debug)]
pub struct Chart {
    pub title: String,
    /// What tells it from other charts of its title, which stand beside it.
    pub panel: String,
    pub x_title: String,
    pub y_title: String,
    /// The unit of the values.
    pub unit: Unit,
    pub shape: Shape,
    /// With a slider, they have the points of all its steps.
    pub series: Vec<Series>,
}

impl Chart {
    pub fn bars(title: impl Into<String>, unit: &Unit, series: Vec<Series>) -> Chart {
        Chart {
            title: title.into(),
            panel: String::new(),
            x_title: String::new(),
            y_title: unit.to_string(),
            unit: unit.clone(),
            shape: Shape::Bars,
            series,
        }
    }

    /// One bar for each name.
    pub fn of_parts(title: &str, unit: &Unit, parts: impl IntoIterator<Item = (String, Estimate)>) -> Chart {
        let points = parts.into_iter().map(|(name, value)| Point::bar(name, value)).collect();
        Chart::bars(title, unit, vec![Series { name: String::new(), points }])
    }

    pub fn points(&self) -> impl Iterator<Item = &Point> {
        points_of(&self.series)
    }

    /// The stretches of a series that a line may join. Nothing is known of a length that was not measured.
    pub fn stretches<'a>(&self, series: &'a Series) -> Vec<&'a [Point]> {
        let has_gaps = matches!(self.shape, Shape::Lengths);
        let are_joined = |a: &Point, b: &Point| !has_gaps || a.number().map(|x| x + 1.0) == b.number();
        series.points.chunk_by(are_joined).collect()
    }

    /// The range of the positions. That of lengths starts at zero.
    pub fn x_range(&self) -> Range<f64> {
        let numbers = || self.points().filter_map(Point::number);
        let start = if matches!(self.shape, Shape::Histogram) { numbers().reduce(f64::min) } else { None };
        range_from(start.unwrap_or(0.0), numbers())
    }
}

/// What the charts of one section share, so that a length and a colour mean the same in each.
pub struct Look<'a> {
    charts: &'a [Chart],
    series_names: Vec<&'a str>,
}

impl Look<'_> {
    pub fn of(charts: &[Chart]) -> Look<'_> {
        let series = charts.iter().flat_map(|chart| &chart.series);
        Look { charts, series_names: distinct(series.map(|series| series.name.as_str())) }
    }

    /// The place of a series' colour.
    pub fn colour(&self, series: &Series) -> usize {
        self.series_names.iter().position(|name| *name == series.name).unwrap_or(0)
    }

    pub fn y_range(&self, unit: &Unit) -> Range<f64> {
        y_range(self.charts.iter().filter(|chart| chart.unit == *unit).flat_map(Chart::points))
    }
}

pub fn points_of(series: &[Series]) -> impl Iterator<Item = &Point> {
    series.iter().flat_map(|series| &series.points)
}

pub fn categories(series: &[Series]) -> Vec<&str> {
    distinct(points_of(series).filter_map(Point::category))
}

fn range_from(start: f64, values: impl Iterator<Item = f64>) -> Range<f64> {
    let shortest = SHORTEST_AXIS * start.abs().max(1.0);
    values.fold(start..start + shortest, |range, value| range.start.min(value)..range.end.max(value))
}

/// The range that holds zero and every interval.
pub fn y_range<'a>(points: impl Iterator<Item = &'a Point>) -> Range<f64> {
    range_from(0.0, points.flat_map(|point| [point.y.value, point.y.bounds().0, point.y.bounds().1]))
}

/// How far along `range` a value lies, in percent.
pub fn along(range: &Range<f64>, value: f64) -> f64 {
    100.0 * (value - range.start) / (range.end - range.start)
}

/// Groups points into series by name. Both keep their order.
pub fn into_series(points: impl IntoIterator<Item = (String, Point)>) -> Vec<Series> {
    let groups = names_by_text(points.into_iter().map(|(name, point)| (point, name)));
    groups.into_iter().map(|(name, points)| Series { name, points }).collect()
}
