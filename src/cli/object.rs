//! The flags that turn a user's objects into something to run, for `profile`, `spread`, `syscall` and `net`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Args};

use super::setup_file::SetupFileArgs;
use crate::model::{MapState, Memory};
use crate::remote::job::Job;
use crate::target::agent::Agent;
use crate::target::budget::Budget;
use crate::target::exploration::Venue;
use crate::target::live::Selector;
use crate::target::settings::request::{EntrySetting, GlobalSetting, Request, SlotSetting};
use crate::target::settings::running::RunningState;
use crate::target::settings::value::{Place, Placed};
use crate::target::setup::Setup;
use crate::target::surroundings::Surroundings;
use crate::target::user_chain::UserChain;
use crate::util::monitor::Monitor;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Setting up an object")]
pub struct SetupArgs {
    #[command(flatten)]
    pub file: SetupFileArgs,
    /// The program to enter [default: the only one that no other leads to]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// Fill a slot, as the object's loader would; or many, as in jumps:*=stage_*
    #[arg(long, value_name = "MAP:INDEX=PROGRAM")]
    slot: Vec<SlotSetting>,
    /// Set a global, or a field of one. A value is a number, an enumerator, an address, a string, be:N or hex:BYTES
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Set a map's entry
    #[arg(long, value_name = "MAP:KEY=VALUE")]
    map: Vec<String>,
    /// Start from a copy of a running program's maps, slots and globals, which are only read
    #[arg(long, value_name = "ID|PATH|NAME")]
    maps_from: Option<Selector>,
    /// The most memory for its maps and loads, such as 500M [default: 2G, or a quarter of what is available]
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<Memory>,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "The object's input")]
pub struct InputArgs {
    /// Raw bytes, hex text, pcap or pcapng [default: a 64-byte UDP packet]
    #[arg(long, value_name = "FILE")]
    pub packet: Option<PathBuf>,
    /// Set fields of the context, such as mark=7,cb0=1 or a raw tracepoint's arg1=59; or all of it, as hex:BYTES
    #[arg(long, value_name = "FIELD=VALUE", value_delimiter = ',')]
    ctx: Vec<String>,
    /// Let a socket filter start after the Ethernet header, not at it as on a packet socket
    #[arg(long)]
    skip_link_header: bool,
    /// Fail unless the chain returns this, such as XDP_TX or 2
    #[arg(long, value_name = "VALUE", allow_negative_numbers = true)]
    expect_return: Option<String>,
    /// What its maps hold: steady, as for an established flow, or fresh, as they were set up [default: steady]
    #[arg(long, value_name = "STATE", value_parser = map_state)]
    state: Option<MapState>,
    /// The network namespace for its route and socket lookups, such as /run/netns/NAME [default: this one]
    #[arg(long, value_name = "PATH")]
    pub netns: Option<PathBuf>,
}

fn map_state(text: &str) -> Result<MapState> {
    text.parse().ok().context("expected steady or fresh")
}

/// A flag's value, with the flag for its place.
pub fn typed(flag: &str, value: &str) -> Placed<String> {
    Place::Flag(format!("{flag} {value}")).holds(value.to_owned())
}

/// The two ways to name a chain of one's own, in a command whose `built_in` flags then mean nothing.
pub fn own_chain(built_in: &'static [&'static str]) -> ArgGroup {
    ArgGroup::new("own_chain").args(["objects", "setup"]).multiple(true).conflicts_with_all(built_in)
}

impl SetupArgs {
    /// What the flags ask for.
    pub fn request(&self, objects: &[PathBuf], input: &InputArgs) -> Result<Request> {
        Ok(Request {
            entry: self.entry.clone().map(|name| Place::Argument.holds(name)),
            slots: self.slot.clone(),
            globals: self.set.iter().map(|setting| GlobalSetting::of_flag(setting)).collect::<Result<_>>()?,
            entries: self.map.iter().map(|setting| EntrySetting::of_flag(setting)).collect::<Result<_>>()?,
            packet: input.packet.clone().map(|path| Place::Argument.holds(path)),
            context: input.ctx.iter().map(|setting| typed("--ctx", setting)).collect(),
            skip_link_header: input.skip_link_header.then_some(true),
            expected_return: input.expect_return.as_deref().map(|verdict| typed("--expect-return", verdict)),
            state: input.state,
            ..Request::of_objects(objects)
        })
    }

    /// The flags that were given, and that mean nothing without an object.
    pub fn given(&self, input: &InputArgs) -> Vec<&'static str> {
        let flags = [
            ("--entry", self.entry.is_some()),
            ("--slot", !self.slot.is_empty()),
            ("--set", !self.set.is_empty()),
            ("--map", !self.map.is_empty()),
            ("--maps-from", self.maps_from.is_some()),
            ("--max-memory", self.max_memory.is_some()),
            ("--packet", input.packet.is_some()),
            ("--ctx", !input.ctx.is_empty()),
            ("--skip-link-header", input.skip_link_header),
            ("--expect-return", input.expect_return.is_some()),
            ("--state", input.state.is_some()),
            ("--netns", input.netns.is_some()),
        ];
        flags.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag).collect()
    }

    /// Whether a user's chain is to run, and not the built-in ones. `how` says how the command takes an object.
    pub fn has_chain(&self, objects: &[PathBuf], input: &InputArgs, how: &str) -> Result<bool> {
        let has_chain = !objects.is_empty() || self.file.setup.is_some();
        match self.given(input).first() {
            Some(flag) if !has_chain => {
                bail!("{flag} is for an object of your own, and one is required: give {how}, or --setup")
            }
            _ => Ok(has_chain),
        }
    }

    pub fn running_state(&self) -> Result<Option<RunningState>> {
        self.maps_from.as_ref().map(RunningState::of).transpose().context("--maps-from")
    }

    /// The job for a command that has these flags, and names these `files` beside.
    pub fn job(&self, words: &[String], files: &[PathBuf]) -> Result<Job> {
        let mut job = Job {
            max_memory: self.max_memory,
            reads_running_maps: self.maps_from.is_some(),
            ..Job::new(words, files)?
        };
        self.file.setup.iter().try_for_each(|path| job.add_setup_file(path))?;
        Ok(job)
    }

    /// Does `work` on the chains, in the namespace that is theirs and within their budget.
    pub fn with_venue<T>(
        &self,
        chains: &[&UserChain],
        netns: Option<&Path>,
        monitor: &dyn Monitor,
        work: impl FnOnce(Venue) -> Result<T>,
    ) -> Result<T> {
        let setups: Vec<&Setup> = chains.iter().map(|chain| &chain.setup).collect();
        let budget = Budget::for_chains(&setups, self.max_memory)?;
        work(Venue { surroundings: &Surroundings::enter(chains, netns)?, budget: &budget, monitor })
    }

    /// The same for tracing chains, which send nothing.
    pub fn with_agents_venue<T>(
        &self,
        agents: &[&Agent],
        monitor: &dyn Monitor,
        work: impl FnOnce(Venue) -> Result<T>,
    ) -> Result<T> {
        let setups: Vec<&Setup> = agents.iter().map(|agent| &agent.setup).collect();
        let budget = Budget::for_chains(&setups, self.max_memory)?;
        work(Venue { surroundings: &Surroundings::enter(&[], None)?, budget: &budget, monitor })
    }
}
