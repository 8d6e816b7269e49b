//! Flags that mean the same in every subcommand.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::console::{self, Console};
use super::exit::Exit;
use crate::compare::change::Threshold;
use crate::kernel::host;
use crate::measure::sampling::Sampling;
use crate::model::{CpuId, Frame, Hops, Kind, Percent};
use crate::output::next_step;
use crate::output::prose::{WIDTH, paragraph};
use crate::output::terminal::{self, Detail};
use crate::results::ResultFile;
use crate::util::files::Destination;
use crate::util::text::did_you_mean;

/// No flag takes a longer time than a day.
const MOST_SECONDS: f64 = 86_400.0;

/// Lengths, as `--hops` takes them.
#[derive(Clone, Debug)]
pub struct Lengths(pub Vec<Hops>);

pub fn lengths(text: &str) -> Result<Lengths> {
    let mut lengths = Vec::new();
    for part in text.split(',') {
        let (from, to) = part.split_once("..=").or(part.split_once("..")).unwrap_or((part, part));
        let from: Hops = from.parse()?;
        let to: Hops = to.parse()?;
        ensure!(from <= to, "the range {part} is reversed; write {to}..{from}");
        lengths.extend(Hops::all().filter(|hops| (from..=to).contains(hops)));
    }
    Ok(Lengths(lengths))
}

/// Kinds, as `--kind` takes them.
#[derive(Clone, Debug)]
pub struct Kinds {
    pub list: Vec<Kind>,
    /// Whether the list holds the word `all`.
    pub all: bool,
}

/// A parser for a list of the kinds that `allowed` lets through.
pub fn kinds(allowed: fn(Kind) -> bool) -> impl Fn(&str) -> Result<Kinds> + Clone {
    move |text| {
        let known: Vec<Kind> = Kind::ALL.into_iter().filter(|kind| allowed(*kind)).collect();
        let mut kinds = Kinds { list: Vec::new(), all: false };
        for name in text.split(',').map(str::trim) {
            match Kind::named(name) {
                Some(kind) if known.contains(&kind) => kinds.list.push(kind),
                None if name == "all" => kinds = Kinds { list: known.clone(), all: true },
                _ => {
                    let names: Vec<&str> = known.iter().map(|kind| kind.as_str()).collect();
                    let hint = did_you_mean(name, names.iter().copied().chain(["all"]));
                    bail!("unknown kind {name:?}{hint}; this command has {} and all", names.join(", "))
                }
            }
        }
        Ok(kinds)
    }
}

pub fn seconds_or_zero(text: &str) -> Result<Duration> {
    match text.trim().trim_end_matches('s').parse() {
        Ok(seconds @ 0.0..=MOST_SECONDS) => Ok(Duration::from_secs_f64(seconds)),
        _ => bail!("expected a number of seconds, at most {MOST_SECONDS}"),
    }
}

pub fn seconds(text: &str) -> Result<Duration> {
    let time = seconds_or_zero(text)?;
    ensure!(!time.is_zero(), "nothing can be measured in zero time; give a number of seconds above 0");
    Ok(time)
}

/// Refuses a `--threshold` that is not in the unit of what is about to be measured.
pub fn check_threshold(threshold: Option<&Threshold>) -> Result<()> {
    let unit = host::clock().unit();
    ensure!(threshold.is_none_or(|threshold| threshold.applies_to(&unit)), "--threshold must be in % or in {unit}");
    Ok(())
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
    /// The CPU to run on [default: the last one allowed; on a hybrid CPU, a performance core]
    #[arg(long, value_name = "N")]
    pub cpu: Option<CpuId>,
    /// Seed for the order of batches [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Sample until the headline figures' half-widths in cycles are this many percent
    #[arg(long, value_name = "PCT", default_value = "1.5")]
    pub precision: Percent,
    /// Or until this time is up, any wait for a quiet core included [default: a few seconds, and up to 12 s of waiting]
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
    /// Add the small print: the estimator, the loads, and why sampling ended
    #[arg(short, long)]
    pub verbose: bool,
    /// Save the result file too
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Name the run in tables and plots [default: the kernel's release]
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// The whole command, as the result file is to keep it.
    #[arg(skip)]
    pub command: Vec<String>,
}

impl OutputArgs {
    /// Gets ready for a result. The destination is checked now, so that no measurement is lost to it, and from now on
    /// Ctrl-C keeps what is complete.
    pub fn prepare(&self, console: &Console) -> Result<Delivery<'_>> {
        let destination = self.output.as_deref().map(Destination::open).transpose()?;
        console.catch_interrupts()?;
        Ok(Delivery { args: self, destination })
    }
}

/// The places where a benchmark's result is to go.
pub struct Delivery<'a> {
    args: &'a OutputArgs,
    destination: Option<Destination>,
}

impl Delivery<'_> {
    /// Saves and prints a result, and ends with the step that is worth taking next.
    pub fn finish(self, result: ResultFile) -> Result<Exit> {
        self.finish_in_detail(result, Detail::default())
    }

    pub fn finish_in_detail(self, result: ResultFile, detail: Detail) -> Result<Exit> {
        let detail = Detail { small_print: self.args.verbose, ..detail };
        let next_step = next_step::of(&result).filter(|_| !self.args.json);
        let exit = self.finish_as(result, |result| terminal::result(result, detail))?;
        // It follows the warnings, so that it is the last line on a terminal.
        next_step.iter().try_for_each(|step| console::print(&format!("\n{}", paragraph(step, WIDTH))))?;
        Ok(exit)
    }

    /// `render` gives the result's text, for when `--json` is not asked for.
    pub fn finish_as(self, mut result: ResultFile, render: impl FnOnce(&ResultFile) -> String) -> Result<Exit> {
        if let Some(label) = &self.args.label {
            result.label.clone_from(label);
        }
        result.command.clone_from(&self.args.command);
        let text = (!self.args.json).then(|| render(&result));
        deliver(std::slice::from_ref(&result), self.destination, &result.to_json(), text)
    }
}

/// Saves the `json` of one run's results, prints their `text` or else that, and gives their warnings.
pub fn deliver(
    results: &[ResultFile],
    destination: Option<Destination>,
    json: &str,
    text: Option<String>,
) -> Result<Exit> {
    let is_partial = results.iter().any(|result| result.partial);
    if is_partial && results.iter().all(|result| result.measurements.is_empty()) {
        console::warning("interrupted before anything was complete, so nothing was saved");
        return Ok(Exit::Interrupted);
    }
    // A result that cannot be saved is still printed, so the failure is reported last.
    let saved = match destination {
        Some(destination) => destination.write(json.as_bytes()),
        None => Ok(()),
    };
    console::print(text.as_deref().unwrap_or(json))?;
    let mut warned = Vec::new();
    for result in results {
        for warning in &result.warnings {
            if !results.iter().all(|other| other.warnings.contains(warning)) {
                console::warning(&format!("{}: {}", result.label, warning.message));
            } else if !warned.contains(&warning) {
                console::warning(&warning.message);
                warned.push(warning);
            }
        }
    }
    saved?;
    Ok(if is_partial { Exit::Interrupted } else { Exit::Done })
}
