//! The cells of a benchmark over kinds and lengths, and the figures that follow from them.

use super::engine::{Cell, Readings};
use crate::model::{Hops, LoadIndex, Percent};
use crate::stats;

/// The estimator of every benchmark that times short batches.
pub const ESTIMATOR: &str = "20% trimmed mean over loads of each load's 10th-percentile batch";

/// A row for each kind and a column for each length.
pub struct Grid {
    pub rows: usize,
    /// In order, from the baseline.
    pub lengths: Vec<Hops>,
}

/// How one load's batches of a cell become one number.
pub type Summary = fn(&Readings, LoadIndex, Cell) -> Option<f64>;

impl Grid {
    pub fn len(&self) -> usize {
        self.rows * self.lengths.len()
    }

    pub fn cell(&self, row: usize, hops: Hops) -> Option<Cell> {
        self.lengths.binary_search(&hops).ok().map(|column| Cell(row * self.lengths.len() + column))
    }

    pub fn locate(&self, cell: Cell) -> (usize, Hops) {
        (cell.0 / self.lengths.len(), self.lengths[cell.0 % self.lengths.len()])
    }

    pub fn each_cell(&self) -> Vec<Vec<Cell>> {
        (0..self.len()).map(|cell| vec![Cell(cell)]).collect()
    }

    /// T(hops) for each load.
    pub fn totals(&self, readings: &Readings, row: usize, hops: Hops, summary: Summary) -> Vec<f64> {
        readings.replicates(|load| summary(readings, load, self.cell(row, hops)?))
    }

    /// (T(hops) - T(0)) / hops for each load.
    pub fn slopes(&self, readings: &Readings, row: usize, hops: Hops, summary: Summary) -> Vec<f64> {
        let at = |load, hops| summary(readings, load, self.cell(row, hops)?);
        readings.replicates(|load| Some((at(load, hops)? - at(load, Hops::ZERO)?) / f64::from(hops.get())))
    }

    /// The widest relative half-width of any row's `per_hop`.
    pub fn looseness(&self, readings: &Readings) -> Percent {
        let of_row = |row| match Hops::headline(&self.lengths) {
            Some(hops) => self.slopes(readings, row, hops, Readings::quiet),
            None => self.totals(readings, row, Hops::ZERO, Readings::quiet),
        };
        Percent((0..self.rows).map(|row| looseness(&of_row(row)).0).fold(0.0, f64::max))
    }
}

/// The relative half-width of the replicates' estimate. A cost near zero would never get there, so costs under
/// a nanosecond are held to the width that one nanosecond would be.
pub fn looseness(replicates: &[f64]) -> Percent {
    let estimate = (!replicates.is_empty()).then(|| stats::trimmed_mean(replicates));
    let relative =
        estimate.and_then(|estimate| Some(Percent::of(estimate.half_width()?, estimate.value.abs().max(1.0))));
    relative.unwrap_or(Percent(f64::INFINITY))
}
