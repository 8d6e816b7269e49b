//! The flags that say what runs a chain's entry, for `profile` and `tune`: test runs, or the events of a command.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::common::{OutputArgs, SamplingArgs};
use super::console;
use super::object::{InputArgs, typed};
use crate::bpf::prog_type::BpfProgType;
use crate::measure::driver::command::UsersCommand;
use crate::target::settings::request::Request;

#[derive(Args, Debug)]
pub struct EntryArgs {
    /// A command whose events run a tracing chain
    #[arg(value_name = "COMMAND", last = true)]
    pub command: Vec<OsString>,
    /// The programs' type, such as tc, xdp, socket or kprobe [default: what the entry's section says]
    #[arg(long, value_name = "TYPE", value_parser = BpfProgType::parse)]
    pub prog_type: Option<BpfProgType>,
    /// Where to attach a tracing entry, such as kprobe/vfs_read [default: what its section says]
    #[arg(long, value_name = "HOOK")]
    pub attach_to: Option<String>,
}

impl EntryArgs {
    /// With nothing else to measure, what follows `--` names objects.
    pub fn take_as_objects(&mut self) -> Vec<PathBuf> {
        self.command.drain(..).map(PathBuf::from).collect()
    }

    pub fn add_to(&self, request: Request) -> Request {
        let attach_to = self.attach_to.as_deref().map(|hook| typed("--attach-to", hook));
        Request { prog_type: self.prog_type, attach_to, ..request }
    }

    pub fn command(&self, sampling: &SamplingArgs, output: &OutputArgs) -> Option<UsersCommand> {
        let command = UsersCommand { words: self.command.clone(), is_diverted: output.json, cpu: sampling.cpu };
        (!command.words.is_empty()).then_some(command)
    }
}

/// Refuses or warns of the flags that mean nothing where a command makes the events.
pub fn check_for_events(input: &InputArgs, sampling: &SamplingArgs) -> Result<()> {
    ensure!(input.netns.is_none(), "--netns is for test runs; put `ip netns exec NAME` before the command");
    if sampling.max_time.is_some() {
        console::warning("the command runs to its end, so this ignores --max-time; Ctrl-C keeps what was measured");
    }
    Ok(())
}
