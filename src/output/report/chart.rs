//! A chart as plain data, which `plotly` and `svg` both draw.

use crate::stats::Estimate;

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
}

#[derive(Clone, Debug)]
pub struct Series {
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
    Lines,
    Histogram,
    Bars,
    /// One horizontal bar, with a segment for each series.
    Stacked,
    /// Bars, with a slider that starts at the step whose index is `active`.
    Slider {
        steps: Vec<SliderStep>,
        active: usize,
    },
}

#[derive(Debug)]
pub struct Chart {
    pub title: String,
    pub x_title: String,
    pub y_title: String,
    pub shape: Shape,
    pub series: Vec<Series>,
}

impl Chart {
    pub fn points(&self) -> impl Iterator<Item = &Point> {
        self.series.iter().flat_map(|series| &series.points)
    }
}
