//! A history that is a list of kernels.

use std::collections::BTreeSet;

use anyhow::Result;

use super::History;
use super::judge::{Point, Side};

pub struct List {
    kernels: Vec<String>,
    /// The last kernel known to be on the old side, and the first on the new.
    old: usize,
    new: usize,
    untestable: BTreeSet<usize>,
}

impl List {
    pub fn new(kernels: Vec<String>) -> List {
        List { old: 0, new: kernels.len() - 1, kernels, untestable: BTreeSet::new() }
    }
}

impl History for List {
    fn ends(&self) -> [Point; 2] {
        [Point(0), Point(self.kernels.len() - 1)]
    }

    fn next(&mut self) -> Result<Option<(Point, u32)>> {
        let open: Vec<usize> = (self.old + 1..self.new).filter(|place| !self.untestable.contains(place)).collect();
        Ok(open.len().checked_sub(1).map(|last| (Point(open[last / 2]), open.len().ilog2())))
    }

    fn mark(&mut self, point: Point, side: Option<Side>) -> Result<()> {
        match side {
            Some(Side::Old) => self.old = point.0,
            Some(Side::New) => self.new = point.0,
            None => _ = self.untestable.insert(point.0),
        }
        Ok(())
    }

    fn suspects(&mut self) -> Result<(Vec<Point>, Point)> {
        Ok(((self.old + 1..=self.new).map(Point).collect(), Point(self.old)))
    }

    fn label(&self, point: Point) -> String {
        self.kernels[point.0].clone()
    }
}
