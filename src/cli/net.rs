//! `tailcost net`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::common::{self, FrameArgs, Kinds, Lengths, OutputArgs};
use super::console::{self, Console};
use super::exit::Exit;
use super::object::{InputArgs, SetupArgs, own_chain};
use super::setup_file::with_named_files;
use crate::bpf::prog_type::ProgType;
use crate::kernel::external::IPERF3;
use crate::measure::driver::packet_timer::TimerKind;
use crate::measure::driver::traffic::{Flow, Protocol};
use crate::measure::net::{self, BuiltInOptions, MODULES, Options};
use crate::measure::sampling::fresh_seed;
use crate::model::Kind;
use crate::remote::job::Job;
use crate::results::ResultFile;
use crate::target::settings::request::Request;
use crate::target::user_chain::UserChain;

#[derive(Args, Debug)]
#[command(group = own_chain(&["kind", "hops", "stack", "saved_regs", "work"]), after_help = "Examples:
  sudo tailcost net
  sudo tailcost net --prog-type xdp --traffic tcp
  sudo tailcost net --object pipeline.o --traffic tcp")]
pub struct NetArgs {
    /// Ways to hop: direct, indirect, indirect-random, subprog, mixed, or all
    #[arg(long, value_name = "LIST", default_value = "direct,indirect", value_parser = common::kinds(Kind::takes_tail_calls))]
    kind: Kinds,
    /// Lengths; 0 is always measured
    #[arg(long, value_name = "LIST", default_value = "0,32", value_parser = common::lengths)]
    hops: Lengths,
    /// A compiled BPF object, in place of the built-in chains; repeat it for more
    #[arg(long = "object", value_name = "FILE")]
    objects: Vec<PathBuf>,
    /// tc or xdp [default: tc, or what the object's entry says]
    #[arg(long, value_name = "TYPE", hide_possible_values = true)]
    prog_type: Option<ProgType>,
    /// What iperf3 sends
    #[arg(long, value_name = "PROTOCOL", default_value = "udp")]
    traffic: Protocol,
    /// The payload of each datagram, or of each TCP write [default: 64 for udp, 1400 for tcp]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(16..=131_072))]
    packet_size: Option<u32>,
    /// About how long to measure under traffic
    #[arg(short, long, value_name = "SECS", default_value = "6", value_parser = common::seconds)]
    duration: Duration,
    /// Wait for a quiet core only until this much time has passed in all [default: up to 12 s of waiting]
    #[arg(long, value_name = "SECS", value_parser = common::seconds)]
    max_time: Option<Duration>,
    /// How to time the chain [default: the first that works]
    #[arg(long, value_name = "TIMER")]
    timer: Option<TimerKind>,
    /// Seed for the order of windows [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    frame: FrameArgs,
    #[command(flatten)]
    setup: SetupArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl NetArgs {
    pub fn inputs(&self) -> Vec<PathBuf> {
        [self.objects.clone(), with_named_files(self.setup.file.setup.as_deref())].concat()
    }

    pub fn job(&self, words: &[String]) -> Result<Job> {
        Ok(Job { helpers: vec![IPERF3], modules: MODULES, ..self.setup.job(words, &self.objects)? })
    }

    fn measure_own_chain(&self, options: &Options, console: &Console) -> Result<ResultFile> {
        let flags = Request {
            prog_type: self.prog_type.map(Into::into),
            ..self.setup.request(&self.objects, &InputArgs::default())?
        };
        let (plan, running) = (self.setup.file.plan(flags)?, self.setup.running_state()?);
        if plan.scenarios.iter().any(|scenario| plan.request(scenario).has_input()) {
            console::warning(
                "iperf3 makes the traffic, so the set-up file's packet, ctx, state and expect_return are not used",
            );
        }
        let read = |scenario: &Request| UserChain::read(&plan.request(scenario).without_input(), running.as_ref());
        plan.measure(console, read, |chain| {
            self.setup.with_venue(&[&chain], None, console, |venue| net::of_object(&chain, options, venue))
        })
    }

    fn measure(&self, console: &Console) -> Result<ResultFile> {
        let options = Options {
            flow: Flow::new(self.traffic, self.packet_size)?,
            timer: self.timer,
            duration: self.duration,
            max_time: self.max_time,
            seed: self.seed.unwrap_or_else(fresh_seed),
        };
        if self.setup.has_chain(&self.objects, &InputArgs::default(), "--object")? {
            return self.measure_own_chain(&options, console);
        }
        let built_in = BuiltInOptions {
            kinds: self.kind.list.clone(),
            hops: self.hops.0.clone(),
            frame: self.frame.frame(),
            prog_type: self.prog_type.unwrap_or(ProgType::Tc),
        };
        net::of_chains(&built_in, &options, console)
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        let delivery = self.output.prepare(console)?;
        let result = self.measure(console)?;
        delivery.finish(result)
    }
}
