//! What the batches showed, by load and by cell.

use std::collections::BTreeMap;

use crate::model::LoadIndex;
use crate::stats;

/// A reading that holds the cost of one run, in the clock's unit.
pub trait Cost {
    fn cost(&self) -> f64;
}

impl Cost for f64 {
    fn cost(&self) -> f64 {
        *self
    }
}

/// A way to turn the readings of many batches into one number.
#[derive(Clone, Copy, Debug)]
pub enum Summary {
    /// Noise only adds to a batch, so a low percentile is the cost on a quiet machine.
    TenthPercentile,
    Median,
    Mean,
}

impl Summary {
    pub fn of(self, values: &[f64]) -> f64 {
        match self {
            Summary::TenthPercentile => stats::quantile(values, 0.1),
            Summary::Median => stats::median(values),
            Summary::Mean => stats::mean(values),
        }
    }
}

/// The readings `R` of the cells `C`. An interrupted run may have none for some cells of a load.
pub struct Readings<C, R> {
    by_load: Vec<BTreeMap<C, Vec<R>>>,
}

impl<C: Copy + Ord, R> Readings<C, R> {
    pub(super) fn new() -> Readings<C, R> {
        Readings { by_load: Vec::new() }
    }

    pub(super) fn add_load(&mut self) -> LoadIndex {
        self.by_load.push(BTreeMap::new());
        LoadIndex(self.by_load.len() - 1)
    }

    pub(super) fn add(&mut self, load: LoadIndex, cell: C, reading: R) {
        self.by_load[load.0].entry(cell).or_default().push(reading);
    }

    /// How many loads have any reading.
    pub(super) fn loads_sampled(&self) -> usize {
        self.by_load.iter().filter(|cells| !cells.is_empty()).count()
    }

    /// Every load that was made.
    pub fn loads(&self) -> impl ExactSizeIterator<Item = LoadIndex> + use<C, R> {
        (0..self.by_load.len()).map(LoadIndex)
    }

    pub fn batches(&self, load: LoadIndex, cell: C) -> &[R] {
        self.by_load[load.0].get(&cell).map_or(&[], Vec::as_slice)
    }

    /// One value for each load that has one. These are the independent replicates behind an interval.
    pub fn replicates(&self, of_load: impl FnMut(LoadIndex) -> Option<f64>) -> Vec<f64> {
        self.loads().filter_map(of_load).collect()
    }

    /// Sums up one field of a load's readings of a cell.
    pub fn summarise(&self, load: LoadIndex, cell: C, summary: Summary, field: impl Fn(&R) -> f64) -> Option<f64> {
        let values: Vec<f64> = self.batches(load, cell).iter().map(field).collect();
        if values.is_empty() { None } else { Some(summary.of(&values)) }
    }
}

impl<C: Copy + Ord, R: Cost> Readings<C, R> {
    /// What a cell cost in one load.
    pub fn cost(&self, load: LoadIndex, cell: C, summary: Summary) -> Option<f64> {
        self.summarise(load, cell, summary, R::cost)
    }

    /// What a cell cost in each load.
    pub fn costs(&self, cell: C, summary: Summary) -> Vec<f64> {
        self.replicates(|load| self.cost(load, cell, summary))
    }

    /// What a cell cost beyond another, in each load.
    pub fn differences(&self, cell: C, baseline: C, summary: Summary) -> Vec<f64> {
        self.replicates(|load| Some(self.cost(load, cell, summary)? - self.cost(load, baseline, summary)?))
    }
}
