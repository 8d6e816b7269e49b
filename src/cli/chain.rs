//! `tailcost chain`

use anyhow::Result;
use clap::Args;

use super::common::{self, FrameArgs, Kinds, Lengths, OutputArgs, SamplingArgs};
use super::console::Console;
use super::exit::Exit;
use crate::bpf::prog_type::ProgType;
use crate::measure::chain::{self, FixedProtocol, Options};
use crate::model::Hops;
use crate::output::terminal::{self, Detail};

/// A fixed protocol that names only one of its two numbers gets the other from here, as the help says.
const DEFAULT_REPEAT: u32 = 1_000_000;
const DEFAULT_ROUNDS: u32 = 10;

#[derive(Args, Clone, Debug)]
#[command(after_help = "Examples:
  sudo tailcost chain
  sudo tailcost chain --kind all
  sudo tailcost chain --kind direct --hops 0,1,32 --prog-type xdp -o result.json")]
pub struct ChainArgs {
    /// Ways to hop: direct, indirect, indirect-random, subprog, mixed; the alternatives inline, call, global,
    /// freplace, loop, gotox; miss; or all
    #[arg(long, value_name = "LIST", default_value = "direct,indirect,subprog", value_parser = common::kinds(|_| true))]
    kind: Kinds,
    /// Lengths, such as 8, 0,1,32 or 0..33; 0 is always measured [default: 0..33, or 0,1,32 with --kind all]
    #[arg(long, value_name = "LIST", value_parser = common::lengths)]
    hops: Option<Lengths>,
    /// The type of the programs
    #[arg(long, value_name = "TYPE", default_value = "tc")]
    prog_type: ProgType,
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

impl ChainArgs {
    fn lengths(&self) -> Vec<Hops> {
        match &self.hops {
            Some(lengths) => lengths.0.clone(),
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

    pub fn run(&self, console: &Console) -> Result<Exit> {
        let options = Options {
            kinds: self.kind.list.clone(),
            hops: self.lengths(),
            prog_type: self.prog_type,
            protocol: self.protocol(),
            ..Options::of(self.frame.frame(), &self.sampling.sampling())
        };
        let delivery = self.output.prepare(console)?;
        let result = chain::run(&options, console)?;
        let detail = Detail { every_length: self.every_length, code: self.show_jit };
        delivery.finish(result, |result| terminal::result(result, detail))
    }
}
