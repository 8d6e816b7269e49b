//! A user's chain behind a wrapper of ours, for drivers that count or time inside the kernel.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::budget::{self, Budget};
use super::exploration::Exploration;
use super::loadable::Loadable;
use super::loader::{self, LoadedObject, SharedMaps};
use super::setup::Setup;
use crate::kernel::loaded_chain::LoadedChain;
use crate::kernel::program::Program;
use crate::model::LoadIndex;
use crate::workload::chain::Harness;
use crate::workload::spec::{ChainSpec, JUMPS};
use crate::workload::wrapper;

/// Where the wrapper's hop goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    /// It goes to an idle program, so a run costs what the wrapper does.
    Idle,
    /// It goes to the user's entry program.
    Object,
}

struct Load {
    wrapper: LoadedChain,
    _object: LoadedObject,
}

pub struct WrappedChain<'a> {
    setup: &'a Setup,
    maps: Arc<SharedMaps>,
    budget: &'a Budget,
    /// The descriptors that are open only while a load is made.
    passing_descriptors: usize,
    wrapper: ChainSpec,
    loads: Vec<Load>,
}

/// Refuses a chain that the wrapper would cut short, since its own tail call is one of the 33.
pub fn check_room(exploration: &Exploration) -> Result<()> {
    ensure!(
        !exploration.paths().iter().any(|(_, path, _)| path.is_at_hop_limit()),
        "this chain takes all 33 hops, and the wrapper that measures it needs one, which would cut it short; \
         `tailcost profile` needs none"
    );
    Ok(())
}

impl<'a> WrappedChain<'a> {
    pub fn new(exploration: &Exploration<'a>, harness: &dyn Harness) -> WrappedChain<'a> {
        WrappedChain {
            setup: &exploration.chain.setup,
            maps: Arc::clone(&exploration.unchanged.shared_maps),
            budget: exploration.venue.budget,
            passing_descriptors: exploration.descriptors_to_load(),
            wrapper: wrapper::spec(exploration.chain.prog_type(), harness),
            loads: Vec::new(),
        }
    }
}

impl Loadable for WrappedChain<'_> {
    type Entry = Destination;

    /// Makes a fresh load of the object, behind a fresh wrapper.
    fn add_load(&mut self) -> Result<()> {
        self.budget.charge(|| {
            let object = loader::load(self.setup, Some(&self.maps), &mut [])?;
            let wrapper = LoadedChain::for_hook(&self.wrapper, object.hook)?;
            let linked = wrapper.map(JUMPS).set_slot(wrapper::TARGET, object.entry());
            linked.context("the kernel does not let a wrapper tail-call this entry; `tailcost profile` needs none")?;
            let memory = budget::memory_of_programs(self.setup, &object);
            self.loads.push(Load { wrapper, _object: object });
            Ok(memory)
        })
    }

    fn has_room(&self) -> bool {
        self.budget.has_room(self.passing_descriptors)
    }

    fn enter(&self, load: LoadIndex, destination: Destination) -> Result<&Program> {
        let key = match destination {
            Destination::Idle => wrapper::BASELINE,
            Destination::Object => wrapper::WRAPPED,
        };
        self.loads[load.0].wrapper.enter(&self.wrapper.entries[&key])
    }
}
