//! `tailcost tune`

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;

use super::common::{self, OutputArgs, SamplingArgs};
use super::console::Console;
use super::entry::{self, EntryArgs};
use super::exit::Exit;
use super::object::{InputArgs, SetupArgs};
use super::setup_file::with_named_files;
use crate::compare::change::Threshold;
use crate::measure::tune::{self, OnEvents, OnPackets};
use crate::model::BenchmarkName;
use crate::remote::job::Job;
use crate::results::ResultFile;
use crate::target::agent::Agent;
use crate::target::settings::request::Request;
use crate::target::user_chain::{NeedsEvents, UserChain};

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  sudo tailcost tune pipeline.o --packet traffic.pcap
  sudo tailcost tune agent.o -- find /usr/include -name bpf.h

It changes no file. A command runs up to five times.")]
pub struct TuneArgs {
    /// Compiled BPF objects, which make one chain with fresh maps
    #[arg(value_name = "FILE", required_unless_present_any = ["setup", "command"])]
    objects: Vec<PathBuf>,
    #[command(flatten)]
    entry: EntryArgs,
    /// The smallest saving to recommend: 2% or 2ns [default: 5%]
    #[arg(long, value_name = "SIZE")]
    threshold: Option<Threshold>,
    #[command(flatten)]
    setup: SetupArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

impl TuneArgs {
    pub fn settle(&mut self) {
        if self.objects.is_empty() && self.setup.file.setup.is_none() {
            self.objects = self.entry.take_as_objects();
        }
    }

    fn named_files(&self) -> Vec<PathBuf> {
        self.objects.iter().chain(&self.input.packet).cloned().collect()
    }

    pub fn inputs(&self) -> Vec<PathBuf> {
        [self.named_files(), with_named_files(self.setup.file.setup.as_deref())].concat()
    }

    pub fn job(&self, words: &[String]) -> Result<Job> {
        Ok(Job { command_words: self.entry.command.len(), ..self.setup.job(words, &self.named_files())? })
    }

    fn measure(&self, console: &Console) -> Result<ResultFile> {
        let (threshold, sampling) = (self.threshold.as_ref(), self.sampling.sampling());
        common::check_threshold(threshold)?;
        let plan = self.setup.file.plan(self.entry.add_to(self.setup.request(&self.objects, &self.input)?))?;
        let running = self.setup.running_state()?;
        let Some(command) = self.entry.command(&self.sampling, &self.output) else {
            let read = |scenario: &Request| {
                UserChain::read(&plan.request(scenario), running.as_ref()).map_err(|error| {
                    match error.downcast_ref::<NeedsEvents>() {
                        Some(need) => anyhow!(need.message(BenchmarkName::Tune)),
                        None => error,
                    }
                })
            };
            return plan.measure(console, read, |chain| {
                self.setup.with_venue(&[&chain], self.input.netns.as_deref(), console, |venue| {
                    tune::run(OnPackets::new(&chain, &sampling, venue)?, threshold)
                })
            });
        };
        entry::check_for_events(&self.input, &self.sampling)?;
        let read = |scenario: &Request| Agent::read(&plan.request(scenario), running.as_ref());
        plan.measure(console, read, |agent| {
            self.setup.with_agents_venue(&[&agent], console, |venue| {
                tune::run(OnEvents::new(&agent, &command, sampling.seed(), venue), threshold)
            })
        })
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        let delivery = self.output.prepare(console)?;
        delivery.finish(self.measure(console)?)
    }
}
