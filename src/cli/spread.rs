//! `tailcost spread`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::common::{self, FrameArgs, Kinds, Lengths, OutputArgs, SamplingArgs};
use super::console::Console;
use super::exit::Exit;
use super::object::{InputArgs, SetupArgs, own_chain};
use super::setup_file::with_named_files;
use crate::bpf::prog_type::ProgType;
use crate::measure::spread::{self, BuiltInOptions};
use crate::model::{Hops, Kind, Percent};
use crate::remote::job::Job;
use crate::results::ResultFile;
use crate::target::settings::request::Request;
use crate::target::user_chain::UserChain;
use crate::workload::chain::Shortcut;

#[derive(Args, Debug)]
#[command(group = own_chain(&["kind", "hops", "long_share", "stack", "saved_regs", "work"]), after_help = "Examples:
  sudo tailcost spread
  sudo tailcost spread --kind direct --long-share 2
  sudo tailcost spread pipeline.o --packet traffic.pcap")]
pub struct SpreadArgs {
    /// Compiled BPF objects, in place of the built-in chains
    #[arg(value_name = "FILE")]
    objects: Vec<PathBuf>,
    /// Ways to hop: direct, indirect, indirect-random, subprog, mixed, or all
    #[arg(long, value_name = "LIST", default_value = "direct,indirect", value_parser = common::kinds(Kind::takes_tail_calls))]
    kind: Kinds,
    /// Lengths, such as 8 or 1,32
    #[arg(long, value_name = "LIST", default_value = "32", value_parser = common::lengths)]
    hops: Lengths,
    /// Let only this share of runs, chosen at random, take the full length
    #[arg(long, value_name = "PCT")]
    long_share: Option<Percent>,
    /// The length that the other runs take
    #[arg(long, value_name = "N", default_value = "0", requires = "long_share")]
    short_hops: Hops,
    /// The type of the programs [default: tc, or what the object's entry says]
    #[arg(long, value_name = "TYPE")]
    prog_type: Option<ProgType>,
    #[command(flatten)]
    frame: FrameArgs,
    #[command(flatten)]
    setup: SetupArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl SpreadArgs {
    fn named_files(&self) -> Vec<PathBuf> {
        self.objects.iter().chain(&self.input.packet).cloned().collect()
    }

    pub fn inputs(&self) -> Vec<PathBuf> {
        [self.named_files(), with_named_files(self.setup.file.setup.as_deref())].concat()
    }

    pub fn job(&self, words: &[String]) -> Result<Job> {
        self.setup.job(words, &self.named_files())
    }

    fn measure(&self, console: &Console) -> Result<ResultFile> {
        let sampling = self.sampling.sampling();
        if self.setup.has_chain(&self.objects, &self.input, "a FILE")? {
            let flags = Request {
                prog_type: self.prog_type.map(Into::into),
                ..self.setup.request(&self.objects, &self.input)?
            };
            let (plan, running) = (self.setup.file.plan(flags)?, self.setup.running_state()?);
            let read = |scenario: &Request| UserChain::read(&plan.request(scenario), running.as_ref());
            return plan.measure(console, read, |chain| {
                let netns = self.input.netns.as_deref();
                self.setup.with_venue(&[&chain], netns, console, |venue| spread::of_object(&chain, &sampling, venue))
            });
        }
        let options = BuiltInOptions {
            kinds: self.kind.list.clone(),
            lengths: Hops::all().filter(|hops| self.hops.0.contains(hops)).collect(),
            prog_type: self.prog_type.unwrap_or(ProgType::Tc).into(),
            frame: self.frame.frame(),
            shortcut: self.long_share.map(|long_share| Shortcut { hops: self.short_hops, long_share }),
        };
        spread::of_chains(&options, &sampling, console)
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        let delivery = self.output.prepare(console)?;
        let result = self.measure(console)?;
        delivery.finish(result)
    }
}
