//! A history that is a list of kernels.

use std::collections::BTreeSet;

use anyhow::Result;

use super::history::{Candidate, History, Pair, Point, Side, Suspects};

/// A point's number is its position in the list.
pub struct List {
    kernels: Vec<String>,
    last_old: usize,
    first_new: usize,
    untestable: BTreeSet<usize>,
}

impl List {
    pub fn new(kernels: Vec<String>) -> List {
        List { last_old: 0, first_new: kernels.len() - 1, kernels, untestable: BTreeSet::new() }
    }

    fn point(&self, number: usize) -> Point {
        Point { number, label: self.kernels[number].clone() }
    }
}

impl History for List {
    fn ends(&self) -> Pair {
        Pair { old: self.point(0), new: self.point(self.kernels.len() - 1) }
    }

    fn next(&mut self) -> Result<Option<Candidate>> {
        let between = self.last_old + 1..self.first_new;
        let untested: Vec<usize> = between.filter(|number| !self.untestable.contains(number)).collect();
        if untested.is_empty() {
            return Ok(None);
        }
        let middle = untested[(untested.len() - 1) / 2];
        Ok(Some(Candidate { point: self.point(middle), steps_left: untested.len().ilog2() }))
    }

    fn mark(&mut self, point: &Point, side: Option<Side>) -> Result<()> {
        match side {
            Some(Side::Old) => self.last_old = point.number,
            Some(Side::New) => self.first_new = point.number,
            None => {
                self.untestable.insert(point.number);
            }
        }
        Ok(())
    }

    fn suspects(&mut self) -> Result<Suspects> {
        let points = (self.last_old + 1..=self.first_new).map(|number| self.point(number)).collect();
        Ok(Suspects { points, parent: self.point(self.last_old) })
    }
}
