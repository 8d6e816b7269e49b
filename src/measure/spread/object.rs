//! A user's chain as the one workload of `spread`. The instrument is in a wrapper in front of it.

use anyhow::{Result, ensure};

use super::workloads::{Instrumented, Row, Workloads};
use crate::kernel::program::Program;
use crate::kernel::test_run::TestInput;
use crate::model::{BenchmarkName, Clock, LoadIndex, WarningCode};
use crate::results::{MeasurementBuilder, ResultFile};
use crate::target::exploration::Exploration;
use crate::target::idle::idle_program;
use crate::target::loadable::Loadable;
use crate::target::user_chain::UserChain;
use crate::target::wrapped::{self, Destination, WrappedChain};
use crate::util::monitor::Monitor;
use crate::workload::harness::Timestamps;
use crate::workload::wrapper;

pub struct ObjectWorkload<'a> {
    exploration: Exploration<'a>,
    wrapped: WrappedChain<'a>,
    /// The baseline without the instrument, for each load.
    idle: Vec<Program>,
}

impl<'a> ObjectWorkload<'a> {
    pub fn new(chain: &'a UserChain, monitor: &dyn Monitor) -> Result<ObjectWorkload<'a>> {
        let exploration = Exploration::of(chain, monitor)?;
        wrapped::check_room(&exploration)?;
        ensure!(
            !exploration.repeats_change_path,
            "this chain changes its packet so that later runs take another path, and single runs can be timed only \
             back to back; `tailcost profile` gives its mean"
        );
        Ok(ObjectWorkload { exploration, wrapped: WrappedChain::new(chain, &Timestamps), idle: Vec::new() })
    }
}

impl Workloads for ObjectWorkload<'_> {
    type Id = ();

    fn describe(&self, clock: Clock) -> Vec<((), MeasurementBuilder)> {
        vec![((), MeasurementBuilder::new(BenchmarkName::Spread, self.exploration.chain.params(), clock))]
    }

    fn inputs(&self) -> Vec<(TestInput, f64)> {
        self.exploration.inputs.iter().map(|timed| (timed.input.clone(), timed.weight)).collect()
    }

    fn add_load(&mut self) -> Result<()> {
        self.idle.push(idle_program(self.exploration.chain.prog_type())?);
        self.wrapped.add_load()
    }

    fn instrumented(&self, load: LoadIndex, row: Row<()>) -> Result<Instrumented<'_>> {
        let destination = match row {
            Row::Baseline => Destination::Idle,
            Row::Workload(()) => Destination::Object,
        };
        Ok(Instrumented { program: self.wrapped.enter(load, destination)?, ring: self.wrapped.harness_map(load) })
    }

    fn plain(&self, load: LoadIndex, row: Row<()>) -> Result<&Program> {
        Ok(match row {
            Row::Baseline => &self.idle[load.0],
            Row::Workload(()) => self.wrapped.bare_entry(load),
        })
    }

    fn check_return(&self, row: Row<()>, returned: u32) -> Result<()> {
        ensure!(returned != wrapper::MISSED, "no figure: the wrapper's tail call fell through");
        match row {
            Row::Baseline => Ok(()),
            Row::Workload(()) => self.exploration.check_still_on_path(returned),
        }
    }

    fn record(&self, result: &mut ResultFile) {
        self.exploration.record(result);
        // Showing the paths apart is what this benchmark is for.
        result.warnings.retain(|warning| !warning.is(WarningCode::PathVaries));
        if self.exploration.changes_packet {
            result.warn(
                WarningCode::PacketReused,
                "the chain changes its packet, and later runs saw the changed one; their path was the same",
            );
        }
    }
}
