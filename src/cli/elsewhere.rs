//! What `matrix`, `bisect` and `fleet` share: the inner command, the flags for guests, and the final table.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use strum::VariantArray;

use super::common::{self, OutputArgs};
use super::console::{self, Console};
use super::exit::Exit;
use crate::compare::builds;
use crate::model::{Arch, BenchmarkName};
use crate::output::prose::{WIDTH, paragraph};
use crate::output::{across, next_step};
use crate::remote::bundle::Binary;
use crate::remote::cmdline::{Cmdline, Mitigations};
use crate::remote::guest::options::{ClockChoice, Options};
use crate::remote::job::Job;
use crate::remote::kernels::build::Recipe;
use crate::remote::kernels::debian::{self, Archive};
use crate::remote::kernels::source::{Sources, is_built_here};
use crate::remote::runner::Outcome;
use crate::results::file::to_json;
use crate::util::monitor::Monitor;
use crate::util::text::distinct;

/// A command that was typed after `--`, checked here before any machine is booted for it.
pub struct InnerCommand {
    /// What must travel for it to run elsewhere.
    pub job: Job,
    /// Its output flags, if it is a benchmark.
    pub output: Option<OutputArgs>,
}

/// Parses the words after `--`. The top of the command line passes this down, since only it knows every command.
pub type ParseInner = fn(&[String]) -> Result<InnerCommand>;

/// The job for a benchmark that is to print its result file. With no words, that is `chain`.
pub fn job(words: &[String], parse: ParseInner) -> Result<Job> {
    let mut words = words.to_vec();
    if words.first().is_none_or(|word| word.starts_with('-')) {
        words.insert(0, BenchmarkName::Chain.to_string());
    }
    let InnerCommand { mut job, output } = parse(&words)?;
    let Some(output) = output else {
        let explain = BenchmarkName::Explain;
        ensure!(
            words[0] != explain.to_string(),
            "`explain` takes kernels itself; run `tailcost explain --kernel KERNEL`"
        );
        let names: Vec<&BenchmarkName> = BenchmarkName::VARIANTS.iter().filter(|name| **name != explain).collect();
        let (last, others) = names.split_last().expect("there are benchmarks");
        let others: Vec<String> = others.iter().map(ToString::to_string).collect();
        bail!("`{}` measures nothing; after -- give {} or {last}", words[0], others.join(", "));
    };
    ensure!(output.output.is_none(), "-o after -- would write on the other machine; use --out DIR before it");
    ensure!(
        output.label.is_none(),
        "--label after -- would give every result one name; they are labelled by kernel or host"
    );
    if !output.json {
        job.add_flag("--json");
    }
    Ok(job)
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Guests")]
pub struct GuestArgs {
    /// The guests' architecture [default: that of a kernel file, or of this machine]
    #[arg(long, value_name = "ARCH", hide_possible_values = true)]
    pub arch: Option<Arch>,
    /// What to count
    #[arg(long, value_name = "CLOCK", default_value = "auto")]
    clock: ClockChoice,
    /// The static tailcost for guests of another architecture [default: tailcost-ARCH beside this one]
    #[arg(long, value_name = "ARCH=PATH")]
    binary: Vec<Binary>,
    /// A program to carry into the guest's PATH
    #[arg(long, value_name = "PATH")]
    helper: Vec<PathBuf>,
    /// A kernel module to load in the guest
    #[arg(long, value_name = "PATH")]
    module: Vec<PathBuf>,
    #[command(flatten)]
    pub boot: BootArgs,
}

/// The flags for guests that matter even where they only hand back their code.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Guests")]
pub struct BootArgs {
    /// Give up on a boot after this long
    #[arg(long, value_name = "SECS", default_value = "300", value_parser = common::seconds)]
    timeout: Duration,
    /// The Debian mirror for debian: kernels [default: the one in this machine's apt sources]
    #[arg(long, value_name = "URL", env = "TAILCOST_MIRROR", hide_env_values = true)]
    mirror: Option<String>,
    /// The Debian suites to look in
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = debian::SUITES)]
    suite: Vec<String>,
    /// The configuration of kernels that are built here, in place of the minimal one
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A shell command that builds the tree it runs in, and leaves the image at $TAILCOST_IMAGE or the usual place
    #[arg(long, value_name = "COMMAND")]
    build_command: Option<String>,
}

impl BootArgs {
    pub fn recipe(&self) -> Recipe {
        Recipe { config: self.config.clone(), command: self.build_command.clone() }
    }

    pub fn check_recipe_is_used(&self, kernels: &[String]) -> Result<()> {
        ensure!(
            self.config.is_none() && self.build_command.is_none() || kernels.iter().any(|name| is_built_here(name)),
            "--config and --build-command are for kernels that are built here, and no --kernel is git:PATH@REV"
        );
        Ok(())
    }

    /// Emulated guests, with nothing added.
    pub fn emulated(&self) -> Options {
        Options {
            arch: None,
            clock: ClockChoice::Instructions,
            sources: Sources {
                debian: Archive { mirror: self.mirror.clone(), suites: self.suite.clone() },
                recipe: self.recipe(),
            },
            binaries: Vec::new(),
            helpers: Vec::new(),
            modules: Vec::new(),
            timeout: self.timeout,
        }
    }
}

#[derive(Args, Clone, Debug)]
pub struct CmdlineArgs {
    /// A kernel command line to boot each kernel with; repeat it for more
    #[arg(long, value_name = "WORDS")]
    cmdline: Vec<String>,
    /// Ready-made command lines
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    mitigations: Vec<Mitigations>,
}

impl CmdlineArgs {
    pub fn given(&self) -> Vec<Cmdline> {
        let typed = self.cmdline.iter().map(|words| Cmdline::typed(words));
        distinct(typed.chain(self.mitigations.iter().copied().map(Cmdline::from)))
    }

    /// Those that were given, or else the empty one.
    pub fn or_default(&self) -> Vec<Cmdline> {
        let given = self.given();
        if given.is_empty() { vec![Cmdline::default()] } else { given }
    }
}

impl GuestArgs {
    /// The job for a benchmark that the guests' clock can take.
    pub fn job(&self, words: &[String], parse: ParseInner) -> Result<Job> {
        let job = job(words, parse)?;
        ensure!(
            self.clock != ClockChoice::Replay || job.chain.is_some(),
            "--clock replay times only `chain`, and not `chain --repeat`, `chain --rounds` or `chain --clock`; for the \
             rest, use --clock instructions"
        );
        job.for_guest(&self.helper)
    }

    /// Fails at once on what would fail for every kernel.
    pub fn options(&self) -> Result<Options> {
        let options = Options {
            arch: self.arch,
            clock: self.clock,
            binaries: self.binary.clone(),
            helpers: self.helper.clone(),
            modules: self.module.clone(),
            ..self.boot.emulated()
        };
        options.accelerator_for(options.arch_or_host())?;
        Ok(options)
    }
}

/// Prints the results of many machines, then the failures. If there are none, the worst verdict is the exit status.
pub fn conclude(outcomes: Vec<Outcome>, kept_in: Option<&Path>, json: bool, console: &Console) -> Result<Exit> {
    let mut results = Vec::new();
    let mut failures = Vec::new();
    for outcome in outcomes {
        match outcome.result {
            Ok(result) => results.push(result),
            Err(error) => failures.push(error.context(outcome.label)),
        }
    }
    console::print(&if json { to_json(&results) } else { across::text(&results) })?;
    if console.is_cancelled() {
        console::warning("interrupted; the same command resumes");
        return Ok(Exit::Interrupted);
    }
    for failure in &failures {
        console::error(failure);
    }
    if !failures.is_empty() {
        return Ok(Exit::Error);
    }
    if let Some(folder) = kept_in.filter(|_| !json && results.len() > 1) {
        console::print(&format!("\n{}", paragraph(&next_step::after_machines(folder), WIDTH)))?;
    }
    Ok(results.iter().map(builds::verdict).max().map_or(Exit::Done, Exit::from))
}
