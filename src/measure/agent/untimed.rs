//! Running a command with nothing timed, so that copies of a tracing chain see its events.

use std::sync::Arc;

use anyhow::Result;

use super::build::reader_period;
use super::gate::Gate;
use super::turns;
use crate::kernel::buffers::Reader;
use crate::measure::driver::command::UsersCommand;
use crate::measure::driver::process_tree::ProcessTree;
use crate::measure::driver::readers::while_reading;
use crate::model::Slot;
use crate::target::agent::Agent;
use crate::target::exploration::Venue;
use crate::target::feed::readers_of;
use crate::target::loader::LoadedObject;

/// Runs the command to its end, with a gate attached. `meanwhile` is called as often as the buffers are read.
pub(super) fn run(
    command: &UsersCommand,
    tree: &ProcessTree,
    readers: Vec<Reader>,
    venue: Venue,
    mut meanwhile: impl FnMut() -> Result<()>,
) -> Result<()> {
    while_reading(readers, reader_period(), command.cpu, || {
        let mut child = command.start(tree.joiner())?;
        while child.try_wait()?.is_none() {
            venue.monitor.check_cancelled()?;
            meanwhile()?;
            std::thread::sleep(reader_period());
        }
        Ok(())
    })
}

/// Gives every event of the command to every copy, each behind a gate of its own. It says how many there were.
pub fn give_to_all(agent: &Agent, copies: &[LoadedObject], command: &UsersCommand, venue: Venue) -> Result<u64> {
    let (tree, mut gates, mut readers) = (Arc::new(ProcessTree::new()?), Vec::new(), Vec::new());
    for copy in copies {
        let mut gate = Gate::for_tree(Arc::clone(&tree), agent, copy.hook, false)?;
        gate.put(Slot(0), copy.entry())?;
        gate.set_turns(&turns::in_rounds(&[Slot(0)], 0))?;
        gate.attach(agent)?;
        gates.push(gate);
        readers.extend(readers_of(&copy.shared_maps)?);
    }
    run(command, &tree, readers, venue, || Ok(()))?;
    gates.iter_mut().for_each(Gate::detach);
    gates.iter().try_fold(0, |most, gate| Ok(gate.events()?.max(most)))
}
