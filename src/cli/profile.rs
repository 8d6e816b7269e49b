//! `tailcost profile`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};

use super::common::{self, OutputArgs, SamplingArgs};
use super::console::{self, Console};
use super::entry::{self, EntryArgs};
use super::exit::Exit;
use super::live::LiveArgs;
use super::object::{InputArgs, SetupArgs};
use super::other_build::OtherBuildArgs;
use super::setup_file::with_named_files;
use super::trace::TraceArgs;
use crate::compare::builds;
use crate::measure::agent;
use crate::measure::driver::command::UsersCommand;
use crate::measure::plan::Plan;
use crate::measure::profile::{self, live};
use crate::model::Dimension;
use crate::remote::job::Job;
use crate::results::ResultFile;
use crate::target::agent::Agent;
use crate::target::live::Selector;
use crate::target::rewrite::Rivals;
use crate::target::settings::request::Request;
use crate::target::settings::running::RunningState;
use crate::target::trace;
use crate::target::user_chain::UserChain;

const IN_OTHER_BUILD: &str = "in the other build (see --vs-entry, --vs-slot)";
const COMMAND_HELP: &str = "A command whose events run a tracing chain; or for which a running chain is sampled";
const FOR_OBJECTS: [&str; 2] = ["objects", "setup"];

/// What is measured in one scenario.
struct Sides<T> {
    this: T,
    other: Option<T>,
    /// The files that tell the two apart.
    files: Option<[String; 2]>,
}

#[derive(Args, Debug)]
#[command(mut_arg("command", |arg| arg.help(COMMAND_HELP)))]
#[command(group = ArgGroup::new("target").conflicts_with_all(FOR_OBJECTS), after_help = "Examples:
  sudo tailcost profile pipeline.o --entry ingress --packet traffic.pcap
  sudo tailcost profile --setup balancer.toml --trace
  sudo tailcost profile --setup balancer.toml --by function,map
  sudo tailcost profile before.o --vs after.o
  sudo tailcost profile agent.o -- find /usr/include -name bpf.h
  sudo tailcost profile --name ingress --duration 10")]
pub struct ProfileArgs {
    /// Compiled BPF objects, which make one chain with fresh maps
    #[arg(value_name = "FILE", required_unless_present_any = ["setup", "target", "command"])]
    objects: Vec<PathBuf>,
    #[command(flatten)]
    entry: EntryArgs,
    /// Split the time further; an object is then sampled for longer [default: programs, and the five dearest lines]
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with_all = ["trace", "write_setup"])]
    by: Vec<Dimension>,
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    setup: SetupArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    other: OtherBuildArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    live: LiveArgs,
    /// How long to sample it
    #[arg(short, long, value_name = "SECS", default_value = "5", value_parser = common::seconds, conflicts_with_all = ["objects", "setup", "command"])]
    duration: Duration,
    /// Samples a second on each CPU
    #[arg(long, value_name = "HZ", default_value_t = 1999, value_parser = clap::value_parser!(u64).range(1..=50_000), conflicts_with_all = FOR_OBJECTS)]
    frequency: u64,
    /// Switch on run-time statistics, for ns per run; they slow every BPF program on the machine
    #[arg(long, conflicts_with_all = FOR_OBJECTS)]
    stats: bool,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl ProfileArgs {
    pub fn settle(&mut self) {
        if self.objects.is_empty() && self.setup.file.setup.is_none() && self.live.selector().is_none() {
            self.objects = self.entry.take_as_objects();
        }
    }

    fn named_files(&self) -> Vec<PathBuf> {
        self.objects.iter().chain(&self.other.vs).chain(&self.input.packet).cloned().collect()
    }

    pub fn inputs(&self) -> Vec<PathBuf> {
        let setups = [&self.setup.file.setup, &self.other.vs_setup].map(|path| with_named_files(path.as_deref()));
        [self.named_files(), setups.concat()].concat()
    }

    pub fn job(&self, words: &[String]) -> Result<Job> {
        ensure!(
            self.trace.write_setup.is_none(),
            "--write-setup would write on the other machine; --trace shows the same keys"
        );
        let mut job = self.setup.job(words, &self.named_files())?;
        self.other.vs_setup.iter().try_for_each(|path| job.add_setup_file(path))?;
        job.command_words = self.entry.command.len();
        Ok(job)
    }

    fn command(&self) -> Option<UsersCommand> {
        self.entry.command(&self.sampling, &self.output)
    }

    fn watch(&self, selector: &Selector, console: &Console) -> Result<ResultFile> {
        let mut unused = self.setup.given(&self.input);
        let others = [
            ("--prog-type", self.entry.prog_type.is_some()),
            ("--attach-to", self.entry.attach_to.is_some()),
            ("--vs", self.other.is_given()),
        ];
        unused.extend(others.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag));
        let remedy = format!(
            "to run packets of your own on a copy of its state, use: tailcost profile FILE --maps-from {selector}"
        );
        if self.trace.is_given() {
            bail!("a running chain is never changed, so it cannot be traced; {remedy} --trace");
        }
        if !unused.is_empty() {
            console::warning(&format!(
                "a running chain is sampled under its own traffic, so this ignores {}; {remedy}",
                unused.join(", ")
            ));
        }
        let length = self.command().map_or(live::Length::Time(self.duration), live::Length::Command);
        let mut result =
            live::run(selector, &live::Options { length, hertz: self.frequency, statistics: self.stats }, console)?;
        result.add_breakdown(self.by.clone());
        Ok(result)
    }

    /// Reads both sides of a scenario.
    fn read<T>(&self, plan: &Plan, scenario: &Request, read: impl Fn(&Request) -> Result<T>) -> Result<Sides<T>> {
        let request = plan.request(scenario);
        let this = read(&request)?;
        let other = self.other.request(plan, scenario)?;
        let files =
            other.as_ref().and_then(|other| self.other.files(&request, other, self.setup.file.setup.as_deref()));
        Ok(Sides { this, other: other.map(|request| read(&request).context(IN_OTHER_BUILD)).transpose()?, files })
    }

    fn on_packets(&self, plan: &Plan, running: Option<&RunningState>, console: &Console) -> Result<ResultFile> {
        let read = |scenario: &Request| self.read(plan, scenario, |request| UserChain::read(request, running));
        plan.measure(console, read, |Sides { this: chain, other, files }| {
            let chains: Vec<&UserChain> = std::iter::once(&chain).chain(&other).collect();
            self.setup.with_venue(&chains, self.input.netns.as_deref(), console, |venue| {
                if self.trace.is_given() {
                    let traces = trace::packet::follow(&chain, self.trace.number().unwrap_or(1), venue)?;
                    return self.trace.conclude(plan, &chain.setup, &traces);
                }
                let mut result = profile::run(&chain, other.as_ref(), &self.by, &self.sampling.sampling(), venue)?;
                if let Some(other) = &other {
                    self.other.warn(&chain.setup, &other.setup, chain.has_input_of(other), &mut result);
                }
                result.add_breakdown(self.by.clone());
                self.other.judge(files, &mut result);
                Ok(result)
            })
        })
    }

    fn on_events(
        &self,
        plan: &Plan,
        running: Option<&RunningState>,
        command: &UsersCommand,
        console: &Console,
    ) -> Result<ResultFile> {
        entry::check_for_events(&self.input, &self.sampling)?;
        let read = |scenario: &Request| self.read(plan, scenario, |request| Agent::read(request, running));
        plan.measure(console, read, |Sides { this, other, files }| {
            let agents: Vec<&Agent> = std::iter::once(&this).chain(&other).collect();
            self.setup.with_agents_venue(&agents, console, |venue| {
                if self.trace.is_given() {
                    let traces = agent::trace::follow(&this, command, self.trace.number(), venue)?;
                    return self.trace.conclude(plan, &this.setup, &traces);
                }
                let mut result = agent::command::run(
                    &this,
                    other.as_ref().map_or(Rivals::NONE, Rivals::OtherBuild),
                    command,
                    self.sampling.sampling().seed(),
                    !self.by.is_empty(),
                    venue,
                )?;
                if let Some(other) = &other {
                    self.other.warn(&this.setup, &other.setup, true, &mut result);
                }
                result.add_breakdown(self.by.clone());
                self.other.judge(files, &mut result);
                Ok(result)
            })
        })
    }

    fn measure(&self, console: &Console) -> Result<ResultFile> {
        if let Some(selector) = self.live.selector() {
            return self.watch(&selector, console);
        }
        let plan = self.setup.file.plan(self.entry.add_to(self.setup.request(&self.objects, &self.input)?))?;
        self.trace.check(&plan, self.setup.file.setup.as_deref())?;
        let running = self.setup.running_state()?;
        match self.command() {
            Some(command) => self.on_events(&plan, running.as_ref(), &command, console),
            None => self.on_packets(&plan, running.as_ref(), console),
        }
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        let delivery = self.output.prepare(console)?;
        let result = self.measure(console)?;
        let verdict = builds::verdict(&result);
        let exit = delivery.finish(result)?;
        Ok(if exit == Exit::Done { verdict.into() } else { exit })
    }
}
