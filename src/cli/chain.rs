//! `tailcost chain`

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use strum::IntoStaticStr;

use super::common::{self, FrameArgs, Kinds, Lengths, OutputArgs, SamplingArgs};
use super::console::Console;
use super::exit::Exit;
use crate::bpf::prog_type::ProgType;
use crate::kernel::replay;
use crate::measure::chain::{self, FixedProtocol, Options, self_check};
use crate::model::Hops;
use crate::output::terminal::Detail;
use crate::util::error::PermissionDenied;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ChainClock {
    Hardware,
    Replay,
}

/// A fixed protocol that names only one of its two numbers gets the other from here, as the help says.
const DEFAULT_REPEAT: u32 = 1_000_000;
const DEFAULT_ROUNDS: u32 = 10;

#[derive(Args, Clone, Debug)]
#[command(after_help = "Examples:
  sudo tailcost chain
  sudo tailcost chain --kind all
  sudo tailcost chain --clock replay
  sudo tailcost chain --kind direct --hops 0,1,32 --prog-type xdp -o result.json")]
pub struct ChainArgs {
    /// Ways to hop: direct, indirect, indirect-random, subprog, mixed; the alternatives inline, call, global,
    /// freplace, loop, gotox; miss; or all
    #[arg(long, value_name = "LIST", default_value = "direct,indirect,subprog", value_parser = common::kinds(|_| true))]
    kind: Kinds,
    /// Lengths, such as 8, 0,1,32 or 0..33; 0 is always measured [default: 0..33, 0,1,32 with --kind all, and 0,1,4,32 with --clock replay]
    #[arg(long, value_name = "LIST", value_parser = common::lengths)]
    hops: Option<Lengths>,
    /// The type of the programs
    #[arg(long, value_name = "TYPE", default_value = "tc")]
    prog_type: ProgType,
    /// How to time them
    #[arg(long, value_name = "CLOCK", default_value = "hardware")]
    clock: ChainClock,
    #[command(flatten)]
    frame: FrameArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    /// Follow a fixed protocol, with this many runs in a batch [default with --rounds: 1000000]
    #[arg(long, value_name = "N", conflicts_with_all = ["precision", "max_time"], value_parser = clap::value_parser!(u32).range(1..=2_000_000_000))]
    repeat: Option<u32>,
    /// And this many fresh loads, with one batch of each length [default with --repeat: 10]
    #[arg(long, value_name = "N", conflicts_with_all = ["precision", "max_time"], value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: Option<u32>,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Print the cost of a run at every length, in place of the plot
    #[arg(long)]
    every_length: bool,
    /// Print the machine code of one hop of each kind
    #[arg(long)]
    show_jit: bool,
}

/// `chain` is what plain `tailcost` runs, so it is where someone with no root first fails.
fn with_pointer_to_explain(error: anyhow::Error) -> anyhow::Error {
    if error.downcast_ref::<PermissionDenied>().is_some_and(|denied| denied.needs_sudo) && replay::AVAILABLE {
        return anyhow!(
            "{error:#}\nWith no root, this times the hops of two kernels on your CPU:\n    tailcost explain"
        );
    }
    error
}

impl ChainArgs {
    fn lengths(&self) -> Vec<Hops> {
        match &self.hops {
            Some(lengths) => lengths.0.clone(),
            None if self.clock == ChainClock::Replay && !self.every_length => vec![Hops::ONE, Hops::SHORT, Hops::LONG],
            None if self.kind.all => vec![Hops::ONE, Hops::LONG],
            None => Hops::all().collect(),
        }
    }

    fn protocol(&self) -> Option<FixedProtocol> {
        if self.repeat.is_none() && self.rounds.is_none() {
            return None;
        }
        let repeat = self.repeat.unwrap_or(DEFAULT_REPEAT);
        Some(FixedProtocol { repeat, rounds: self.rounds.unwrap_or(DEFAULT_ROUNDS) as usize })
    }

    fn options(&self) -> Options {
        Options {
            kinds: self.kind.list.clone(),
            hops: self.lengths(),
            prog_type: self.prog_type,
            protocol: self.protocol(),
            ..Options::of(self.frame.frame(), &self.sampling.sampling())
        }
    }

    /// The options for replaying another kernel's code, unless the command asks for what only a kernel can do.
    pub fn replayable(&self) -> Option<Options> {
        (self.clock == ChainClock::Hardware && self.protocol().is_none()).then(|| self.options())
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        let options = self.options();
        ensure!(
            self.clock == ChainClock::Hardware || options.protocol.is_none(),
            "--repeat and --rounds cannot be replayed; leave them out"
        );
        let delivery = self.output.prepare(console)?;
        let result = match self.clock {
            ChainClock::Hardware => chain::run(&options, console),
            ChainClock::Replay => self_check::run(&options, console),
        };
        let result = result.map_err(with_pointer_to_explain)?;
        let detail = Detail { every_length: self.every_length, code: self.show_jit, ..Detail::default() };
        delivery.finish_in_detail(result, detail)
    }
}
