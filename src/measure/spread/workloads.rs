//! What `spread` needs of the chains that it times: each one with the instrument, and without.

use anyhow::Result;

use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::kernel::test_run::TestInput;
use crate::model::{Clock, LoadIndex};
use crate::results::{MeasurementBuilder, ResultFile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row<W> {
    /// A program that does nothing. Its two versions differ by just the instrument.
    Baseline,
    Workload(W),
}

/// A program that writes a timestamp at the start of each run.
pub struct Instrumented<'a> {
    pub program: &'a Program,
    /// The map that holds the timestamps.
    pub ring: &'a Map,
}

pub trait Workloads {
    /// What tells the workloads apart.
    type Id: Copy + Ord;

    /// Each workload, with the builder of its measurements.
    fn describe(&self, clock: Clock) -> Vec<(Self::Id, MeasurementBuilder)>;

    /// The inputs, each with its share of the runs.
    fn inputs(&self) -> Vec<(TestInput, f64)>;

    fn add_load(&mut self) -> Result<()>;

    fn instrumented(&self, load: LoadIndex, row: Row<Self::Id>) -> Result<Instrumented<'_>>;

    fn plain(&self, load: LoadIndex, row: Row<Self::Id>) -> Result<&Program>;

    /// Refuses a run that did not end as it should.
    fn check_return(&self, row: Row<Self::Id>, returned: u32) -> Result<()>;

    /// Adds the proofs, and their warnings.
    fn record(&self, result: &mut ResultFile);
}
