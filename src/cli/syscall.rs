//! `tailcost syscall`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::common::{self, FrameArgs, Kinds, Lengths, OutputArgs};
use super::console::{self, Console};
use super::exit::Exit;
use super::object::{InputArgs, SetupArgs, own_chain, typed};
use super::setup_file::with_named_files;
use crate::measure::agent;
use crate::measure::driver::producers::{Placement, Producers};
use crate::measure::driver::sys_enter::Attach;
use crate::measure::sampling::fresh_seed;
use crate::measure::syscall::seconds::{self, Interval};
use crate::measure::syscall::{self, Options};
use crate::model::{CpuId, Hops, Kind};
use crate::output::syscall::{bench_interval, bench_summary};
use crate::remote::job::Job;
use crate::results::ResultFile;
use crate::target::agent::Agent;
use crate::target::settings::request::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    /// What a hop costs, kind by kind
    Text,
    /// The Iter and Summary lines of the kernel's selftest benchmarks, for one kind
    Bench,
}

#[derive(Clone, Debug)]
struct Cpus(Vec<CpuId>);

#[derive(Args, Debug)]
#[command(group = own_chain(&["kind", "hops", "attach", "format", "stack", "saved_regs", "work"]), after_help = "Examples:
  sudo tailcost syscall
  sudo tailcost syscall --object agent.o
  sudo tailcost syscall --format bench -w 5 -d 20 --isolate")]
pub struct SyscallArgs {
    /// Ways to hop: direct, indirect, indirect-random, subprog, mixed, or all [default: direct,subprog,mixed,indirect;
    /// mixed with --format bench]
    #[arg(long, value_name = "LIST", value_parser = common::kinds(Kind::takes_tail_calls))]
    kind: Option<Kinds>,
    /// Lengths [default: 1,32; 1 with --format bench]
    #[arg(long, value_name = "LIST", value_parser = common::lengths)]
    hops: Option<Lengths>,
    /// Where the chain hangs
    #[arg(long, value_name = "HOOK", default_value = "tracepoint")]
    attach: Attach,
    /// A compiled tracing agent, in place of the built-in chains; repeat it for more objects
    #[arg(long = "object", value_name = "FILE")]
    objects: Vec<PathBuf>,
    /// Where to attach its entry, such as raw_tracepoint/sys_enter [default: what its section says]
    #[arg(long, value_name = "HOOK", requires = "own_chain")]
    attach_to: Option<String>,
    /// Seconds of calls before measuring
    #[arg(short, long, value_name = "SECS", default_value = "1", value_parser = common::seconds_or_zero)]
    warmup: Duration,
    /// Seconds of calls to measure
    #[arg(short, long, value_name = "SECS", default_value = "5", value_parser = common::seconds)]
    duration: Duration,
    /// Wait for a quiet core only until this much time has passed in all [default: up to 12 s of waiting]
    #[arg(long, value_name = "SECS", value_parser = common::seconds)]
    max_time: Option<Duration>,
    /// Threads that make the calls
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    producers: u16,
    /// Pin each producer to a CPU of its own
    #[arg(short, long)]
    affinity: bool,
    /// Pin them to these CPUs, such as 0,2-5
    #[arg(long, value_name = "CPUS", value_parser = |text: &str| CpuId::list(text).map(Cpus))]
    prod_affinity: Option<Cpus>,
    /// Pin them, with local memory and the highest priority
    #[arg(long)]
    isolate: bool,
    /// Seed for the order of slices [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Show no progress
    #[arg(short, long)]
    quiet: bool,
    /// How to measure and print
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    #[command(flatten)]
    frame: FrameArgs,
    #[command(flatten)]
    setup: SetupArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl SyscallArgs {
    pub fn inputs(&self) -> Vec<PathBuf> {
        [self.objects.clone(), with_named_files(self.setup.file.setup.as_deref())].concat()
    }

    pub fn job(&self, words: &[String]) -> Result<Job> {
        self.setup.job(words, &self.objects)
    }

    fn measure_agent(&self, options: &Options, console: &Console) -> Result<ResultFile> {
        let attach_to = self.attach_to.as_deref().map(|hook| typed("--attach-to", hook));
        let flags = Request { attach_to, ..self.setup.request(&self.objects, &InputArgs::default())? };
        let (plan, running) = (self.setup.file.plan(flags)?, self.setup.running_state()?);
        let read = |scenario: &Request| Agent::read(&plan.request(scenario), running.as_ref());
        plan.measure(console, read, |agent| {
            self.setup.with_agents_venue(&[&agent], console, |venue| agent::syscall::run(&agent, options, venue))
        })
    }

    fn options(&self) -> Result<Options> {
        let kinds = match (&self.kind, self.format) {
            (Some(kinds), _) => kinds.list.clone(),
            (None, Format::Text) => vec![Kind::Direct, Kind::Subprog, Kind::Mixed, Kind::Indirect],
            (None, Format::Bench) => vec![Kind::Mixed],
        };
        let hops = match (&self.hops, self.format) {
            (Some(lengths), _) => lengths.0.clone(),
            (None, Format::Text) => vec![Hops::ONE, Hops::LONG],
            (None, Format::Bench) => vec![Hops::ONE],
        };
        let cpus = self.prod_affinity.clone().map(|cpus| cpus.0);
        let placement = Placement { pin: self.affinity, cpus, isolate: self.isolate };
        let mut producers = Producers::new(self.producers.into(), &placement)?;
        // The kernel's `bench` pins only when it is asked to.
        if self.format == Format::Text {
            producers.pin_if_possible()?;
        }
        Ok(Options {
            kinds,
            hops,
            frame: self.frame.frame(),
            attach: self.attach,
            producers,
            warm_up: self.warmup,
            duration: self.duration,
            max_time: self.max_time,
            seed: self.seed.unwrap_or_else(fresh_seed),
        })
    }

    fn print_interval(&self, interval: &Interval) -> Result<()> {
        if self.output.json {
            return Ok(());
        }
        console::print(&bench_interval(interval.number, interval.length, interval.hits, self.producers.into()))
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        let has_agent = self.setup.has_chain(&self.objects, &InputArgs::default(), "--object")?;
        let options = self.options()?;
        let console = console.with_quiet(self.quiet);
        let delivery = self.output.prepare(&console)?;
        match self.format {
            Format::Text => {
                let result =
                    if has_agent { self.measure_agent(&options, &console) } else { syscall::run(&options, &console) }?;
                delivery.finish(result)
            }
            Format::Bench => {
                let result = seconds::run(&options, &console, |interval| self.print_interval(interval))?;
                delivery.finish_as(result, |result| bench_summary(result, self.producers.into()))
            }
        }
    }
}
