//! What the batches showed, by load and by cell.

use std::collections::BTreeMap;

use super::core::Conditions;
use crate::model::{Gigahertz, Level, LoadIndex};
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

/// A way to turn the readings of many batches into one number. The first three take the selected batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summary {
    /// The median. Where the core was not probed it is the 10th percentile, since noise only adds to a batch.
    Typical,
    Median,
    Mean,
    /// The median of the batches that found the core busy, where those that found it quiet are selected.
    WhileBusy,
    /// The mean of all planned batches, each at its own clock.
    MeanWithNoise,
}

pub(super) struct Batch<R> {
    pub reading: R,
    /// There are none if the core was not probed.
    pub conditions: Option<Conditions>,
    /// Whether it was taken in place of a planned batch that was not quiet.
    pub is_retake: bool,
}

impl<R> Batch<R> {
    pub fn is_quiet(&self, floor: Level) -> bool {
        self.conditions.is_some_and(|conditions| conditions.is_quiet(floor))
    }
}

/// The batches that figures are made of.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Selection {
    #[default]
    All,
    /// The quiet batches of those loads that have enough of them.
    Quiet { floor: Level, loads: Vec<LoadIndex> },
}

/// The readings `R` of the cells `C`. An interrupted run may have none for some cells of a load.
pub struct Readings<C, R> {
    by_load: Vec<BTreeMap<C, Vec<Batch<R>>>>,
    selection: Selection,
    /// The mean clock of the selected batches. A cost is what it would have been at this clock.
    clock: Option<Gigahertz>,
}

impl<C: Copy + Ord, R> Readings<C, R> {
    pub(super) fn new() -> Readings<C, R> {
        Readings { by_load: Vec::new(), selection: Selection::All, clock: None }
    }

    pub(super) fn add_load(&mut self) -> LoadIndex {
        self.by_load.push(BTreeMap::new());
        LoadIndex(self.by_load.len() - 1)
    }

    pub(super) fn add(&mut self, load: LoadIndex, cell: C, batch: Batch<R>) {
        self.by_load[load.0].entry(cell).or_default().push(batch);
    }

    pub(super) fn taken(&self, load: LoadIndex, cell: C) -> &[Batch<R>] {
        self.by_load[load.0].get(&cell).map_or(&[], Vec::as_slice)
    }

    pub(super) fn all_taken(&self) -> impl Iterator<Item = &Batch<R>> {
        self.by_load.iter().flat_map(BTreeMap::values).flatten()
    }

    pub(super) fn select(&mut self, selection: Selection) {
        self.selection = selection;
        let clocks: Vec<f64> = self.selected_conditions().map(|conditions| conditions.clock.0).collect();
        self.clock = (!clocks.is_empty()).then(|| Gigahertz(stats::trimmed_mean(&clocks).value));
    }

    pub(super) fn clock(&self) -> Option<Gigahertz> {
        self.clock
    }

    fn is_selected(&self, load: LoadIndex) -> bool {
        match &self.selection {
            Selection::All => true,
            Selection::Quiet { loads, .. } => loads.contains(&load),
        }
    }

    /// The batches of a load's cell that a summary takes.
    fn batches_for(&self, load: LoadIndex, cell: C, summary: Summary) -> impl Iterator<Item = &Batch<R>> {
        let taken = if self.is_selected(load) { self.taken(load, cell) } else { &[] };
        taken.iter().filter(move |batch| match (summary, &self.selection) {
            (Summary::MeanWithNoise, _) => !batch.is_retake,
            (Summary::WhileBusy, Selection::All) => false,
            (Summary::WhileBusy, Selection::Quiet { floor, .. }) => {
                batch.conditions.is_some_and(|conditions| conditions.is_busy(*floor))
            }
            (_, Selection::All) => true,
            (_, Selection::Quiet { floor, .. }) => batch.is_quiet(*floor),
        })
    }

    pub(super) fn selected_conditions(&self) -> impl Iterator<Item = Conditions> {
        let cells = self.loads().flat_map(|load| self.by_load[load.0].keys().map(move |cell| (load, *cell)));
        cells
            .flat_map(|(load, cell)| self.batches_for(load, cell, Summary::Median))
            .filter_map(|batch| batch.conditions)
    }

    /// How many loads stand behind the figures.
    pub(super) fn loads_selected(&self) -> usize {
        self.loads().filter(|load| self.is_selected(*load) && !self.by_load[load.0].is_empty()).count()
    }

    /// Every load that was made.
    pub fn loads(&self) -> impl ExactSizeIterator<Item = LoadIndex> + use<C, R> {
        (0..self.by_load.len()).map(LoadIndex)
    }

    /// The readings of the selected batches, each at its own clock.
    pub fn batches(&self, load: LoadIndex, cell: C) -> impl Iterator<Item = &R> {
        self.batches_for(load, cell, Summary::Median).map(|batch| &batch.reading)
    }

    /// The readings of all planned batches, quiet or not.
    pub fn planned(&self, load: LoadIndex, cell: C) -> impl Iterator<Item = &R> {
        self.batches_for(load, cell, Summary::MeanWithNoise).map(|batch| &batch.reading)
    }

    /// One value for each load that has one. These are the independent replicates behind an interval.
    pub fn replicates(&self, of_load: impl FnMut(LoadIndex) -> Option<f64>) -> Vec<f64> {
        self.loads().filter_map(of_load).collect()
    }

    /// Sums up a value of each batch. `value` is also given the factor that takes a time to the run's clock.
    fn summarise(&self, load: LoadIndex, cell: C, summary: Summary, value: impl Fn(&R, f64) -> f64) -> Option<f64> {
        let to_run_clock = |batch: &Batch<R>| match (batch.conditions, self.clock) {
            (Some(conditions), Some(clock)) if summary != Summary::MeanWithNoise => conditions.clock.0 / clock.0,
            _ => 1.0,
        };
        let values: Vec<f64> =
            self.batches_for(load, cell, summary).map(|batch| value(&batch.reading, to_run_clock(batch))).collect();
        if values.is_empty() {
            return None;
        }
        Some(match summary {
            Summary::Typical if self.clock.is_none() => stats::quantile(&values, 0.1),
            Summary::Typical | Summary::Median | Summary::WhileBusy => stats::median(&values),
            Summary::Mean | Summary::MeanWithNoise => stats::mean(&values),
        })
    }

    /// The mean of a rate in the selected batches of a cell, in each load.
    pub fn rates(&self, cell: C, rate: impl Fn(&R) -> f64) -> Vec<f64> {
        self.replicates(|load| self.summarise(load, cell, Summary::Mean, |reading, factor| rate(reading) / factor))
    }

    /// The factor that takes a time from the [`Readings::batches`] of a load's cell to the run's clock.
    pub fn to_run_clock(&self, load: LoadIndex, cell: C) -> Option<f64> {
        self.summarise(load, cell, Summary::Median, |_, factor| factor)
    }
}

impl<C: Copy + Ord, R: Cost> Readings<C, R> {
    /// What a cell cost in one load.
    pub fn cost(&self, load: LoadIndex, cell: C, summary: Summary) -> Option<f64> {
        self.summarise(load, cell, summary, |reading, factor| reading.cost() * factor)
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
