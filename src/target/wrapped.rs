//! A user's chain behind a wrapper of ours, for drivers that count or time inside the kernel.

use anyhow::{Context, Result, ensure};

use super::exploration::Exploration;
use super::loadable::Loadable;
use super::loader::LoadedObject;
use super::user_chain::UserChain;
use crate::kernel::loaded_chain::LoadedChain;
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::model::LoadIndex;
use crate::workload::chain::{HARNESS, Harness};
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
    object: LoadedObject,
}

pub struct WrappedChain<'a> {
    chain: &'a UserChain,
    wrapper: ChainSpec,
    loads: Vec<Load>,
}

/// Refuses a chain that the wrapper would cut short, since its own tail call is one of the 33.
pub fn check_room(exploration: &Exploration) -> Result<()> {
    ensure!(
        !exploration.paths.iter().any(|known| known.path.is_at_hop_limit()),
        "this chain takes all 33 hops, and the wrapper that measures it needs one, which would cut it short; \
         `tailcost profile` needs none"
    );
    Ok(())
}

impl<'a> WrappedChain<'a> {
    pub fn new(chain: &'a UserChain, harness: &dyn Harness) -> WrappedChain<'a> {
        WrappedChain { chain, wrapper: wrapper::spec(chain.prog_type(), harness), loads: Vec::new() }
    }

    /// The user's entry program, with no wrapper in front.
    pub fn bare_entry(&self, load: LoadIndex) -> &Program {
        self.loads[load.0].object.entry()
    }

    pub fn harness_map(&self, load: LoadIndex) -> &Map {
        self.loads[load.0].wrapper.map(HARNESS)
    }
}

impl Loadable for WrappedChain<'_> {
    type Entry = Destination;

    /// Makes a fresh load of the object, behind a fresh wrapper.
    fn add_load(&mut self) -> Result<()> {
        let object = self.chain.load()?;
        let wrapper = LoadedChain::with_attach_type(&self.wrapper, object.attach_type)?;
        wrapper
            .map(JUMPS)
            .set_slot(wrapper::TARGET, object.entry())
            .context("the kernel does not let a plain program tail-call this entry; is it an xdp.frags one?")?;
        self.loads.push(Load { wrapper, object });
        Ok(())
    }

    fn enter(&self, load: LoadIndex, destination: Destination) -> Result<&Program> {
        let key = match destination {
            Destination::Idle => wrapper::BASELINE,
            Destination::Object => wrapper::WRAPPED,
        };
        self.loads[load.0].wrapper.enter(&self.wrapper.entries[&key])
    }
}
