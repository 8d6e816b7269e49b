//! `tailcost bisect`

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};

use super::bisect_step::StepArgs;
use super::console::{self, Console};
use super::elsewhere::{self, GuestArgs, ParseInner};
use super::exit::Exit;
use crate::bisect::answer::Answer;
use crate::bisect::git::Repository;
use crate::bisect::lab::{BUDGET, Experiment, Lab, Source};
use crate::bisect::list::List;
use crate::bisect::{self, Finding};
use crate::compare::change::Threshold;
use crate::model::{Arch, Clock};
use crate::remote::guest::qemu;
use crate::remote::kernels::build::Builder;
use crate::results::file::to_json;
use crate::util::digest::digest;
use crate::util::files;

fn param(text: &str) -> Result<(String, String)> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .context("expected NAME=VALUE, such as kind=direct")
}

/// What a whole search and a single step share.
#[derive(Args, Debug)]
pub struct ProbeArgs {
    /// The metric to follow, such as replicate_sd, sd or p99 [default: the benchmark's headline, mostly per_hop]
    #[arg(long, value_name = "METRIC")]
    metric: Option<String>,
    /// Pick among several figures of that metric, such as kind=direct
    #[arg(long, value_name = "NAME=VALUE", value_parser = param)]
    param: Vec<(String, String)>,
    /// The smallest change that counts: 2%, 2ns or 2insns [default: as for compare]
    #[arg(long, value_name = "SIZE")]
    pub threshold: Option<Threshold>,
    /// The most boots of one kernel for one decision, with real time
    #[arg(long, value_name = "N", default_value_t = BUDGET as u16, value_parser = clap::value_parser!(u16).range(2..=1000))]
    pub max_boots: u16,
    /// The kernels' command line
    #[arg(long, value_name = "WORDS", default_value = "", hide_default_value = true)]
    cmdline: String,
    /// A kernel configuration, in place of the minimal one
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A shell command that builds the tree it runs in, and leaves the image at $TAILCOST_IMAGE or the usual place
    #[arg(long, value_name = "COMMAND")]
    build_command: Option<String>,
    /// The folder for builds, results and logs; a rerun resumes it [default: one in the cache]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The benchmark to run [default: chain --kind direct --hops 32]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    #[command(flatten)]
    pub guests: GuestArgs,
}

impl ProbeArgs {
    pub fn experiment<'a>(&'a self, guests: &'a qemu::Options, parse: ParseInner) -> Result<Experiment<'a>> {
        let usual = ["chain", "--kind", "direct", "--hops", "32"].map(String::from);
        let job = elsewhere::job(if self.command.is_empty() { &usual } else { &self.command }, parse)?;
        Ok(Experiment { job, guests, cmdline: &self.cmdline, metric: self.metric.as_deref(), params: &self.param })
    }

    pub fn builder(&self) -> Result<Builder> {
        Builder::new(self.guests.arch.unwrap_or(Arch::host()), self.config.as_deref(), self.build_command.clone())
    }

    /// The working folder, locked against another search. `subject` tells searches apart in the cache.
    pub fn folder(&self, subject: &[&str]) -> Result<(PathBuf, File)> {
        let cached = || Result::<_>::Ok(files::cache_folder()?.join(format!("bisect-{}", &digest(subject)[..8])));
        let folder = self.out.clone().map_or_else(cached, Ok)?;
        files::make_folder(&folder)?;
        let lock = File::create(folder.join(".lock"))?;
        ensure!(
            lock.try_lock().is_ok(),
            "another search is using {}; wait for it, or choose another --out",
            folder.display()
        );
        Ok((folder.canonicalize()?, lock))
    }
}

#[derive(Subcommand, Debug)]
enum Mode {
    /// Judge the checked-out kernel, for `git bisect run`
    Step(StepArgs),
}

#[derive(Args, Debug)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    after_help = "Examples:
  tailcost bisect --kernel debian:5.10 --kernel debian:6.1 --kernel debian:6.12
  tailcost bisect --repo ~/linux --good v6.11 --bad v6.12 -- chain --kind direct

Exit status: 0 if it names a kernel or commit, 3 if it cannot."
)]
pub struct BisectArgs {
    #[command(subcommand)]
    mode: Option<Mode>,
    /// A kernel as `matrix` takes it; repeat it, oldest first
    #[arg(long, value_name = "KERNEL", required_unless_present = "repo", conflicts_with_all = ["repo", "config", "build_command"])]
    kernel: Vec<String>,
    /// A kernel repository; it is only read
    #[arg(long, value_name = "DIR", requires_all = ["good", "bad"])]
    repo: Option<PathBuf>,
    /// The older end
    #[arg(long, value_name = "COMMIT", requires = "repo")]
    good: Option<String>,
    /// The newer end
    #[arg(long, value_name = "COMMIT", requires = "repo")]
    bad: Option<String>,
    /// Test only commits that touch this path
    #[arg(long, value_name = "PATH", requires = "repo")]
    path: Vec<String>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    probe: ProbeArgs,
}

impl BisectArgs {
    fn source(&self, folder: &Path) -> Result<Source> {
        match (&self.repo, &self.good, &self.bad) {
            (Some(repo), Some(good), Some(bad)) => {
                let builder = self.probe.builder()?;
                Ok(Source::Commits(Repository::open(repo, [good, bad], &self.path, folder.join("tree"))?, builder))
            }
            _ => {
                ensure!(self.kernel.len() > 1, "a search needs at least two kernels, oldest first; repeat --kernel");
                Ok(Source::Kernels(List::new(self.kernel.clone())))
            }
        }
    }

    pub fn run(&self, console: &Console, parse: ParseInner) -> Result<Exit> {
        if let Some(Mode::Step(step)) = &self.mode {
            return Ok(step.run(parse));
        }
        let guests = self.probe.guests.options()?;
        let experiment = self.probe.experiment(&guests, parse)?;
        let repo = self
            .repo
            .as_ref()
            .map(|repo| repo.canonicalize().with_context(|| format!("cannot open {}", repo.display())))
            .transpose()?;
        let (folder, _lock) = self.probe.folder(&[
            &repo.map_or(self.kernel.join(" "), |repo| repo.display().to_string()),
            &format!("{:?}", guests.arch),
        ])?;
        console::catch_interrupts()?;
        console::note(&format!("working in {}", folder.display()));
        let mut lab = Lab::new(self.source(&folder)?, experiment, &folder)?;
        let first = lab.first_result()?;
        let (followed, clock) =
            (lab.experiment.figure(&first)?.context("the old end gives no figure")?, first.environment.clock);
        let threshold = self.probe.threshold.clone().unwrap_or_else(|| Threshold::usual(followed, followed, clock));
        ensure!(threshold.applies_to(&followed.unit), "--threshold must be in % or in {}", followed.unit);
        let conclusion =
            bisect::search(&mut lab, clock == Clock::Instructions, self.probe.max_boots.into(), &threshold)?;
        let answer = Answer::of(&lab, &conclusion.ok_or_else(|| lab.end_failed())?, followed);
        console::print(&if self.json { to_json(&answer) } else { crate::output::bisect::text(&answer) })?;
        Ok(if answer.finding == Finding::Found { Exit::Done } else { Exit::Inconclusive })
    }
}
