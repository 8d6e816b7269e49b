//! `tailcost explain`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::common::{self, SamplingArgs};
use super::console::{self, Console};
use super::elsewhere::{BootArgs, CmdlineArgs};
use super::emitted::{self, CMDLINE_LINE, KERNEL_LINE, KIND_LINE, header};
use super::exit::Exit;
use super::subjects::{self, Choice, RUNNING};
use crate::kernel::replay;
use crate::measure::explain::tried::SourceFile;
use crate::measure::explain::{self, Subject};
use crate::model::Kind;
use crate::output::explain::{self as text, Extent};
use crate::remote::cmdline::{Cmdline, Mitigations};
use crate::replay::source;
use crate::results::ResultFile;
use crate::results::file::to_json;
use crate::util::files::{self, Destination};
use crate::util::monitor::Monitor;
use crate::util::text::{did_you_mean, distinct, shell_line};

/// Each has about ten chains, and all are timed in one run.
const MOST_KERNELS: usize = 16;

fn kind(name: &str) -> Result<Kind> {
    match Kind::named(name) {
        Some(Kind::Mixed) => bail!("its runs alternate between two hops; explain `direct` and `subprog`"),
        Some(kind) if kind.takes_tail_calls() => Ok(kind),
        _ => {
            let hint = did_you_mean(
                name,
                [Kind::Direct, Kind::Indirect, Kind::IndirectRandom, Kind::Subprog].map(Kind::as_str),
            );
            bail!("a hop to explain is direct, indirect, indirect-random or subprog{hint}")
        }
    }
}

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  tailcost explain
  tailcost explain --kernel debian:6.1 --kernel debian:6.12
  tailcost explain --kernel shipped:7.3 --kind indirect --emit hop.s
  tailcost explain --try hop.s")]
pub struct ExplainArgs {
    /// A kernel as `matrix` takes it, shipped:6.1, shipped:7.3 or running; repeat it for more [default: the last three]
    #[arg(long, value_name = "KERNEL")]
    kernel: Vec<String>,
    /// The hop: direct, indirect, indirect-random or subprog [default: direct, and with no --kernel indirect too]
    #[arg(long, value_name = "KIND", value_parser = kind)]
    kind: Option<Kind>,
    #[command(flatten)]
    cmdlines: CmdlineArgs,
    /// Write one kernel's hop as assembly, and time nothing. The default is running under sudo, and else shipped:7.3
    #[arg(long, value_name = "FILE.s", conflicts_with_all = ["tried", "json", "output"])]
    emit: Option<PathBuf>,
    /// Time your edited version of such a file beside its original
    #[arg(long = "try", value_name = "FILE.s")]
    tried: Option<PathBuf>,
    #[command(flatten)]
    sampling: SamplingArgs,
    /// Print the result file in place of the tables; for several kernels, an array of them
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Add the small print: the estimator, the placements, and why sampling ended
    #[arg(short, long, help_heading = "Output")]
    verbose: bool,
    /// Save that too
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    #[command(flatten)]
    boot: BootArgs,
    /// The whole command, as the result file is to keep it.
    #[arg(skip)]
    pub command: Vec<String>,
}

impl ExplainArgs {
    fn choices_of(kernels: &[String], cmdlines: &[Cmdline]) -> Vec<Choice> {
        let with_each = |kernel: &String| {
            cmdlines
                .iter()
                .map(|cmdline| Choice { kernel: kernel.clone(), cmdline: cmdline.clone() })
                .collect::<Vec<_>>()
        };
        distinct(kernels).into_iter().flat_map(with_each).collect()
    }

    /// The one kernel for `--emit` or `--try`. `default` holds for what the flags leave open.
    fn one_choice(&self, default: impl FnOnce() -> Choice) -> Result<Choice> {
        let (kernels, cmdlines) = (distinct(&self.kernel), self.cmdlines.given());
        ensure!(
            kernels.len() <= 1 && cmdlines.len() <= 1,
            "a file holds one hop; give one --kernel and one command line"
        );
        Ok(match (kernels.first(), cmdlines.first().cloned()) {
            (Some(&kernel), cmdline) => Choice { kernel: kernel.clone(), cmdline: cmdline.unwrap_or_default() },
            (None, Some(cmdline)) => Choice { cmdline, ..default() },
            (None, None) => default(),
        })
    }

    /// The running kernel if it can be had, and otherwise the newest that ships.
    fn nearest_kernel(&self) -> Choice {
        let is_running = self.cmdlines.given().is_empty() && subjects::may_read_running_kernel();
        let kernel =
            if is_running { RUNNING.to_owned() } else { subjects::shipped_kernels().pop().expect("some ship") };
        Choice { kernel, cmdline: Cmdline::default() }
    }

    fn emit(&self, path: &Path, console: &Console) -> Result<Exit> {
        let destination = Destination::open(path)?;
        emitted::check_nothing_is_lost(path)?;
        let choice = self.one_choice(|| self.nearest_kernel())?;
        let kind = self.kind.unwrap_or(Kind::Direct);
        let assembly = source::assembly(&choice.subject(&[kind], &self.boot, console)?.chain(kind)?)?;
        destination.write(emitted::text(&choice, kind, &assembly).as_bytes())?;
        let next_step = shell_line(["tailcost", "explain", "--try", &path.to_string_lossy()]);
        console.note(&format!("wrote the {kind} hop of {}; edit it, and run: {next_step}", choice.label()));
        Ok(Exit::Done)
    }

    fn try_file(&self, path: &Path, console: &Console) -> Result<Vec<ResultFile>> {
        let file = SourceFile::read(path)?;
        let choice = self.one_choice(|| match header(&file, KERNEL_LINE) {
            Some(kernel) => Choice {
                kernel: kernel.to_owned(),
                cmdline: Cmdline::typed(header(&file, CMDLINE_LINE).unwrap_or_default()),
            },
            None => self.nearest_kernel(),
        })?;
        if self.kernel.is_empty() && header(&file, KERNEL_LINE).is_none() {
            console.warning(&format!(
                "{} has no `{KERNEL_LINE}` line, so it is held against {}; give --kernel for another",
                path.display(),
                choice.label()
            ));
        }
        let in_file = header(&file, KIND_LINE)
            .map(kind)
            .transpose()
            .with_context(|| format!("{}: `{KIND_LINE}`", path.display()))?;
        if let (Some(given), Some(in_file)) = (self.kind, in_file) {
            ensure!(
                given == in_file,
                "{} holds the {in_file} hop; leave --kind out, or change its `{KIND_LINE}` line",
                path.display()
            );
        }
        let kind = self.kind.or(in_file).unwrap_or(Kind::Direct);
        explain::run_tried(
            choice.subject(&[kind], &self.boot, console)?,
            kind,
            &file,
            &self.sampling.sampling(),
            console,
        )
    }

    /// The kernels that ship, and the running one if this process may read it and it has all `kinds`.
    fn default_subjects(&self, kinds: &[Kind], console: &Console) -> Result<Vec<Subject>> {
        let mut cmdlines = self.cmdlines.given();
        let adds_running = cmdlines.is_empty() && subjects::may_read_running_kernel();
        if cmdlines.is_empty() {
            cmdlines = [Mitigations::Retpoline, Mitigations::NoRetpoline].map(Cmdline::from).to_vec();
        }
        let mut subjects = Vec::new();
        if !adds_running || kinds.iter().all(|kind| Kind::DEFAULT.contains(kind)) {
            for choice in ExplainArgs::choices_of(&subjects::shipped_kernels(), &cmdlines) {
                subjects.push(choice.subject(kinds, &self.boot, console)?);
            }
        }
        if adds_running {
            let running =
                Choice { kernel: RUNNING.to_owned(), cmdline: Cmdline::default() }.subject(kinds, &self.boot, console);
            match running
                .and_then(|subject| kinds.iter().try_for_each(|kind| subject.chain(*kind).map(drop)).map(|()| subject))
            {
                Ok(subject) => subjects.push(subject),
                Err(error) if subjects.is_empty() => return Err(error),
                Err(error) => console.warning(&format!("the running kernel is left out: {error:#}")),
            }
        }
        Ok(subjects)
    }

    fn explain(&self, console: &Console) -> Result<Vec<ResultFile>> {
        let kinds = match self.kind {
            Some(kind) => vec![kind],
            None if self.kernel.is_empty() => vec![Kind::Direct, Kind::Indirect],
            None => vec![Kind::Direct],
        };
        let choices = ExplainArgs::choices_of(&self.kernel, &self.cmdlines.or_default());
        ensure!(
            choices.len() <= MOST_KERNELS,
            "that is more than the limit of {MOST_KERNELS} kernels and command lines"
        );
        let subjects = if choices.is_empty() {
            self.default_subjects(&kinds, console)?
        } else {
            choices.iter().map(|choice| choice.subject(&kinds, &self.boot, console)).collect::<Result<_>>()?
        };
        explain::run(&subjects, &kinds, &self.sampling.sampling(), console)
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        ensure!(replay::AVAILABLE, "explain replays x86-64 code, so it needs an x86-64 machine");
        // The file for `--try` may name the kernel.
        if self.tried.is_none() {
            self.boot.check_recipe_is_used(&self.kernel)?;
        }
        console.catch_interrupts()?;
        if let Some(path) = &self.emit {
            return self.emit(path, console);
        }
        if let Some(output) = &self.output {
            files::check_apart(output, self.tried.as_slice())?;
        }
        let destination = self.output.as_deref().map(Destination::open).transpose()?;
        let mut results = match &self.tried {
            Some(path) => self.try_file(path, console)?,
            None => self.explain(console)?,
        };
        for result in &mut results {
            result.command.clone_from(&self.command);
        }
        let json = match &results[..] {
            [only] => only.to_json(),
            several => to_json(&several),
        };
        let extent = if self.kernel.is_empty() && self.kind.is_none() { Extent::Brief } else { Extent::Full };
        let exit = common::deliver(
            &results,
            destination,
            &json,
            (!self.json).then(|| text::text(&results.iter().collect::<Vec<_>>(), extent, self.verbose)),
        )?;
        if self.kernel.is_empty() && self.tried.is_none() && !self.json && !subjects::may_read_running_kernel() {
            console::print("Next: with sudo, it adds the running kernel.\n")?;
        }
        Ok(exit)
    }
}
