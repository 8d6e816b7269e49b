//! Flags that mean the same in every subcommand.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::console;
use super::exit::Exit;
use crate::measure::Sampling;
use crate::model::{CpuId, Frame, Hops, Kind, Percent};
use crate::results::ResultFile;
use crate::util::files::Destination;

/// Lengths, as `--hops` takes them.
#[derive(Clone, Debug)]
pub struct Lengths(pub Vec<Hops>);

pub fn lengths(text: &str) -> Result<Lengths> {
    let mut lengths = Vec::new();
    for part in text.split(',') {
        let (from, to) = part.split_once("..=").or(part.split_once("..")).unwrap_or((part, part));
        let (from, to): (Hops, Hops) = (from.parse()?, to.parse()?);
        ensure!(from <= to, "the range {part} is reversed; write {to}..{from}");
        lengths.extend(Hops::all().filter(|hops| (from..=to).contains(hops)));
    }
    Ok(Lengths(lengths))
}

/// Kinds, as `--kind` takes them.
#[derive(Clone, Debug)]
pub struct Kinds {
    pub list: Vec<Kind>,
    pub all: bool,
}

/// A parser for a list of the kinds that `allowed` lets through.
pub fn kinds(allowed: fn(Kind) -> bool) -> impl Fn(&str) -> Result<Kinds> + Clone {
    move |text| {
        let known: Vec<Kind> = Kind::ALL.into_iter().filter(|kind| allowed(*kind)).collect();
        let mut kinds = Kinds { list: Vec::new(), all: false };
        for name in text.split(',').map(str::trim) {
            match Kind::named(name).filter(|kind| known.contains(kind)) {
                Some(kind) => kinds.list.push(kind),
                None if name == "all" => (kinds.list, kinds.all) = (known.clone(), true),
                None => bail!(
                    "unknown kind {name:?}; this command has {} and all",
                    known.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ")
                ),
            }
        }
        Ok(kinds)
    }
}

pub fn seconds_or_zero(text: &str) -> Result<Duration> {
    let seconds = text.trim().trim_end_matches('s').parse().ok().filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).context("expected a number of seconds, at most 86400")
}

pub fn seconds(text: &str) -> Result<Duration> {
    let time = seconds_or_zero(text)?;
    ensure!(!time.is_zero(), "nothing can be measured in zero time; give a number of seconds above 0");
    Ok(time)
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Shape of each built-in program")]
pub struct FrameArgs {
    /// Bytes of stack, up to 512
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    stack: u32,
    /// Live callee-saved registers, up to 4
    #[arg(long, value_name = "N", default_value_t = 0)]
    saved_regs: u32,
    /// ALU instructions, up to 4000
    #[arg(long, value_name = "N", default_value_t = 0)]
    work: u32,
}

impl FrameArgs {
    pub fn frame(&self) -> Frame {
        Frame { stack_bytes: self.stack, saved_regs: self.saved_regs, work: self.work }
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// The CPU to run on [default: the last one allowed]
    #[arg(long, value_name = "N")]
    pub cpu: Option<CpuId>,
    /// Seed for the order of batches [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Sample until the headline figures' half-widths are this many percent
    #[arg(long, value_name = "PCT", default_value = "1.5")]
    pub precision: Percent,
    /// Or until this time is up [default: a few seconds]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub max_time: Option<Duration>,
}

impl SamplingArgs {
    pub fn sampling(&self) -> Sampling {
        Sampling { cpu: self.cpu, seed: self.seed, precision: self.precision, max_time: self.max_time }
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print the result file in place of the table
    #[arg(long)]
    pub json: bool,
    /// Save the result file too
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Name the run in tables and plots [default: the kernel's release]
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
}

impl OutputArgs {
    /// Measures, saves and prints. The destination is checked first, so that no measurement is lost to it.
    pub fn deliver(
        &self,
        measure: impl FnOnce() -> Result<ResultFile>,
        render: impl FnOnce(&ResultFile) -> String,
    ) -> Result<Exit> {
        let destination = self.output.as_deref().map(Destination::open).transpose()?;
        console::catch_interrupts()?;
        let mut result = measure()?;
        if result.partial && result.measurements.is_empty() {
            console::warning("interrupted before anything was complete, so nothing was saved");
            return Ok(Exit::Interrupted);
        }
        result.label = self.label.clone().unwrap_or(result.label);
        // Folders in the arguments would tell of the machine.
        let word = |word: std::ffi::OsString| crate::util::files::name_of(word.as_ref());
        result.command = std::env::args_os().skip(1).map(word).collect();
        let saved = destination.map(|destination| destination.write(result.to_json().as_bytes()));
        console::print(&if self.json { result.to_json() } else { render(&result) })?;
        result.warnings.iter().for_each(|warning| console::warning(&warning.message));
        saved.transpose()?;
        Ok(if result.partial { Exit::Interrupted } else { Exit::Done })
    }
}
