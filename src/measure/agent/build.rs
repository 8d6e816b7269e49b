//! One build of a tracing chain in the kernel: its loads, and the copy that proves its paths.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::kernel::buffers::Reader;
use crate::kernel::{host, privilege};
use crate::measure::driver::readers::READER_PERIOD;
use crate::model::{Clock, Hops, WarningCode};
use crate::results::{PathTaken, ResultFile};
use crate::target::agent::Agent;
use crate::target::budget;
use crate::target::exploration::Venue;
use crate::target::feed::readers_of;
use crate::target::loader::{self, LoadedObject};
use crate::target::logging::LoggingCopy;
use crate::target::path::{Path, not_set_up};
use crate::target::rewrite::Rewrite;
use crate::target::too_new;
use crate::target::tracer::Tracer;
use crate::util::error::NoFigure;

/// A guest that counts has one CPU, and each waking of ours is an interrupt that a timed event may take.
const COUNTED_PERIOD: Duration = Duration::from_millis(2);

/// How often the chain's buffers are read.
pub fn reader_period() -> Duration {
    if host::clock() == Clock::Instructions { COUNTED_PERIOD } else { READER_PERIOD }
}

pub struct Build<'a> {
    pub agent: &'a Agent,
    venue: Venue<'a>,
    /// There is at least one.
    pub loads: Vec<LoadedObject>,
    /// Each rewrite that is timed beside them, with as many loads.
    pub rewrites: Vec<(Rewrite, Vec<LoadedObject>)>,
    pub tracer: Tracer<'a>,
}

impl<'a> Build<'a> {
    pub fn new(agent: &'a Agent, venue: Venue<'a>) -> Result<Build<'a>> {
        privilege::prepare_tracing()?;
        let first = loader::load(&agent.setup, None, &mut []).map_err(|error| too_new::explain(error, &agent.setup))?;
        venue.monitor.check_cancelled()?;
        let logging = LoggingCopy::load(&agent.setup, &first.shared_maps)
            .context("the path cannot be proven, so there is no figure")?;
        let mut tracer = Tracer::new(&agent.setup, venue.surroundings, logging);
        tracer.start_stretch();
        Ok(Build { agent, venue, loads: vec![first], rewrites: Vec::new(), tracer })
    }

    pub fn add_rewrite(&mut self, rewrite: &Rewrite) -> Result<()> {
        self.rewrites.push((rewrite.clone(), vec![rewrite.load(&self.agent.setup, &self.loads[0].shared_maps)?]));
        Ok(())
    }

    pub fn has_room(&self) -> bool {
        let first = &self.loads[0];
        self.venue
            .budget
            .has_room(self.agent.setup.object().maps.len() + first.shared_maps.len() + first.programs.len())
    }

    pub fn add_load(&mut self) -> Result<()> {
        self.venue.monitor.check_cancelled()?;
        self.venue.budget.charge(|| {
            let (setup, maps) = (&self.agent.setup, Arc::clone(&self.loads[0].shared_maps));
            let load = loader::load(setup, Some(&maps), &mut [])?;
            let mut memory = budget::memory_of_programs(setup, &load);
            self.loads.push(load);
            for (rewrite, loads) in &mut self.rewrites {
                let load = rewrite.load(setup, &maps)?;
                memory = memory.plus(budget::memory_of_programs(setup, &load));
                loads.push(load);
            }
            Ok(memory)
        })
    }

    pub fn readers(&self) -> Result<Vec<Reader>> {
        readers_of(&self.loads[0].shared_maps)
    }

    /// Each path with its share of the events. The commonest comes first.
    pub fn paths(&self) -> Vec<(&Path, f64)> {
        self.tracer.counts().shares().into_iter().map(|(path, share)| (self.tracer.path(path), share)).collect()
    }

    pub fn paths_taken(&self) -> Vec<PathTaken> {
        self.paths().iter().map(|(path, share)| path.taken(&self.agent.setup, *share)).collect()
    }

    pub fn hops_per_run(&self) -> f64 {
        self.paths().iter().map(|(path, share)| share * path.hops.len() as f64).sum()
    }

    /// Refuses a chain that the gate has cut short, since its own hop is one of the 33.
    pub fn check_room(&self) -> Result<()> {
        let is_cut =
            |(path, _): &(&Path, f64)| path.hops.len() + 1 >= Hops::MAX.get() as usize && !path.fell_through.is_empty();
        if self.paths().iter().any(is_cut) {
            anyhow::bail!(NoFigure(
                "the chain takes all 33 hops, and the program that times it needs one, which cut it short; load it with \
                 its own loader, then use `tailcost profile --name`"
                    .to_owned()
            ));
        }
        Ok(())
    }

    /// Adds the paths and their warnings to a result that has its proof.
    pub fn record(&self, result: &mut ResultFile) {
        let setup = &self.agent.setup;
        result.paths = self.paths_taken();
        result.hops = self.tracer.hops_taken(&self.loads[0]);
        setup.record(result);
        result.warnings.extend(not_set_up(&result.paths, setup.prog_type, None));
        if let Some(site) = self.paths().into_iter().find_map(|(path, _)| path.fell_through.first()) {
            result.warn(WarningCode::FellThrough, site.warning());
        }
        self.agent.effects.warn(result);
        self.venue.budget.record(result);
    }
}
