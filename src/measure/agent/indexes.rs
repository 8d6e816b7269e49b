//! Counting the indexes that a command's events bring to each site of a tracing chain.

use anyhow::Result;

use super::build::Build;
use super::gate::Gate;
use super::{turns, untimed};
use crate::measure::driver::command::UsersCommand;
use crate::model::Slot;
use crate::target::agent::Agent;
use crate::target::exploration::Venue;
use crate::target::index_counts::IndexCounts;
use crate::workload::gate::FIRST_LOGGING_SLOT;

/// Every event goes to the logging copy, unless another CPU is in that.
pub fn count(agent: &Agent, command: &UsersCommand, venue: Venue) -> Result<IndexCounts> {
    let mut build = Build::new(agent, venue)?;
    let (mut gate, logging) = (Gate::new(agent, build.loads[0].hook, false)?, Slot(FIRST_LOGGING_SLOT));
    gate.put(logging, build.tracer.logging.chain.entry())?;
    gate.put(Slot(0), build.loads[0].entry())?;
    gate.set_turns(&turns::in_rounds(&[logging], 0))?;
    build.tracer.index_counts = Some(IndexCounts::default());
    gate.attach(agent)?;
    untimed::run(command, &gate.tree, build.readers()?, venue, || build.tracer.follow_events(false))?;
    gate.detach();
    build.tracer.follow_events(true)?;
    Ok(build.tracer.index_counts.take().unwrap_or_default())
}
