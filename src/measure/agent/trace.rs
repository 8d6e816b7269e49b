//! Following one of a command's events through a tracing chain.

use anyhow::{Context, Result, bail};

use super::gate::Gate;
use super::{turns, untimed};
use crate::kernel::privilege;
use crate::measure::driver::command::UsersCommand;
use crate::model::Slot;
use crate::target::agent::Agent;
use crate::target::exploration::Venue;
use crate::target::feed::readers_of;
use crate::target::trace::copy::TracingCopy;
use crate::target::trace::steps::Traces;
use crate::util::error::NoFigure;
use crate::workload::gate::FIRST_LOGGING_SLOT;

/// This many events are followed on each CPU, which gets a program past its start.
const EVENTS: u32 = 256;

/// Shows the event with this `number`, or else the first that takes the most hops.
pub fn follow(agent: &Agent, command: &UsersCommand, number: Option<usize>, venue: Venue) -> Result<Traces> {
    privilege::prepare_tracing()?;
    let copy = TracingCopy::load(&agent.setup)?;
    let mut gate = Gate::new(agent, copy.chain.hook, false)?;
    let logging = Slot(FIRST_LOGGING_SLOT);
    gate.put(logging, copy.chain.entry())?;
    gate.put_empty(Slot(0))?;
    gate.set_turns(&turns::first_then(logging, EVENTS, Slot(0)))?;
    gate.attach(agent)?;
    untimed::run(command, &gate.tree, readers_of(&copy.chain.shared_maps)?, venue, || Ok(()))?;
    gate.detach();

    let mut runs =
        copy.runs()?.context("the events take more steps than the log holds; give a command that makes fewer")?;
    let most_hops = runs.iter().map(|run| run.hops().len()).max();
    let Some(longest) = runs.iter().position(|run| Some(run.hops().len()) == most_hops) else {
        bail!(NoFigure(format!(
            "{} made no event at {}; name another hook with --attach-to",
            command.name(),
            agent.point
        )));
    };
    let (at, count) = (number.map_or(longest, |number| number - 1), runs.len());
    anyhow::ensure!(at < count, "only {count} events were followed");
    let choice = if number.is_none() { ", of which none takes more hops; --trace=N shows another" } else { "" };
    let title = format!("Event {} of the first {count} at {}{choice}", at + 1, agent.point);
    Ok(Traces { runs: vec![(title, runs.swap_remove(at))], caveat: copy.caveat() })
}
