//! What `spread` times in every load, and what one batch shows.

use crate::measure::engine::{Conditions, Cost};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row<W> {
    /// A program that does nothing. Its two versions differ by just the instrument.
    Baseline,
    Workload(W),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell<W> {
    Instrumented(Row<W>),
    Plain(Row<W>),
}

pub struct Reading {
    /// The mean cost of a run.
    pub cost: f64,
    /// The length of each run, with the instrument. A plain batch has none.
    pub gaps: Vec<u32>,
    /// A long batch probes the core by itself.
    pub conditions: Option<Conditions>,
}

impl Reading {
    pub fn plain(cost: f64) -> Reading {
        Reading { cost, gaps: Vec::new(), conditions: None }
    }
}

impl Cost for Reading {
    fn cost(&self) -> f64 {
        self.cost
    }
}
