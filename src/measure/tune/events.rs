//! Tuning a tracing chain on the events of a command, which runs once for each step.

use anyhow::Result;

use super::workload::{Stage, Workload};
use crate::kernel::cpu;
use crate::measure::agent::{command, indexes, untimed};
use crate::measure::driver::command::UsersCommand;
use crate::results::ResultFile;
use crate::target::agent::Agent;
use crate::target::conduct::{Conduct, Moment};
use crate::target::exploration::Venue;
use crate::target::index_counts::IndexCounts;
use crate::target::loader::LoadedObject;
use crate::target::rewrite::{Rewrite, Rivals};
use crate::target::setup::Setup;

pub struct OnEvents<'a> {
    agent: &'a Agent,
    command: &'a UsersCommand,
    seed: u64,
    venue: Venue<'a>,
    watched_events: u64,
}

impl<'a> OnEvents<'a> {
    pub fn new(agent: &'a Agent, command: &'a UsersCommand, seed: u64, venue: Venue<'a>) -> OnEvents<'a> {
        OnEvents { agent, command, seed, venue, watched_events: 0 }
    }
}

impl<'a> Workload<'a> for OnEvents<'a> {
    const MOST_REWRITES: usize = command::MOST_REWRITES;
    const WATCHES_TOGETHER: bool = true;

    fn setup(&self) -> &'a Setup {
        &self.agent.setup
    }

    fn venue(&self) -> Venue<'a> {
        self.venue
    }

    fn count_indexes(&mut self) -> Result<IndexCounts> {
        indexes::count(self.agent, self.command, self.venue)
    }

    fn watch(&mut self, copies: &[LoadedObject]) -> Result<Vec<Conduct>> {
        // On several CPUs, events would reach the copies in different orders.
        let command =
            UsersCommand { cpu: Some(self.command.cpu.map_or_else(cpu::default, Ok)?), ..self.command.clone() };
        self.watched_events = untimed::give_to_all(self.agent, copies, &command, self.venue)?;
        let at_the_end = |copy: &LoadedObject| {
            let mut conduct = Conduct::default();
            conduct.add_maps(Moment::End, &copy.shared_maps).map(|()| conduct)
        };
        copies.iter().map(at_the_end).collect()
    }

    fn watched(&self) -> String {
        format!("the original's maps after the same {} events", self.watched_events)
    }

    fn time(&mut self, rewrites: &[Rewrite], _stage: Stage) -> Result<ResultFile> {
        command::run(self.agent, Rivals::Rewrites(rewrites), self.command, self.seed, false, self.venue)
    }
}
