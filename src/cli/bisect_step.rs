//! `tailcost bisect step`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::bisect::ProbeArgs;
use super::console;
use super::elsewhere::ParseInner;
use super::exit::Exit;
use crate::compare::change::{self, Threshold, Verdict};
use crate::compare::drift::drift;
use crate::compare::pool::pool;
use crate::model::Clock;
use crate::output::number::figure_with_unit;
use crate::results::ResultFile;

#[derive(Args, Debug)]
#[command(after_help = "Example:
  git bisect run tailcost bisect step --baseline good.json -- chain --kind direct

Exit status: 0 like the baseline, 1 changed, 125 unbuildable or inconclusive, 128 an error.")]
pub struct StepArgs {
    /// A result from the old end, such as `matrix --out` saves
    #[arg(long, value_name = "FILE")]
    baseline: PathBuf,
    /// A kernel that is built already [default: build the tree that this runs in]
    #[arg(long, value_name = "KERNEL", conflicts_with_all = ["config", "build_command"])]
    kernel: Option<String>,
    #[command(flatten)]
    probe: ProbeArgs,
}

impl StepArgs {
    /// git reads every status from 1 to 127 but 125 as "bad", so an error must be 128.
    pub fn run(&self, parse: ParseInner) -> Exit {
        self.judge(parse).unwrap_or_else(|error| {
            console::error(&error);
            Exit::StopBisecting
        })
    }

    fn judge(&self, parse: ParseInner) -> Result<Exit> {
        let guests = self.probe.guests.options()?;
        let (experiment, baseline) =
            (self.probe.experiment(&guests, parse)?, pool(&ResultFile::read(&self.baseline)?)?);
        let old = experiment.figure(&baseline)?.context("the baseline has no such figure; see --metric and --param")?;
        let (folder, _lock) = self.probe.folder(&[
            "step",
            &std::env::current_dir()?.display().to_string(),
            &format!("{:?}", guests.arch),
        ])?;
        let skip = |cause: String| {
            console::warning(&format!("skipping this commit: {cause}"));
            Ok(Exit::Untestable)
        };
        console::catch_interrupts()?;
        let kernel = match &self.kernel {
            Some(kernel) => kernel.clone(),
            None => {
                match self.probe.builder()?.build(Path::new("."), &folder.join("build"), &folder.join("build.log"))? {
                    Some(image) => image.display().to_string(),
                    None => {
                        return skip(format!(
                            "it does not build; the log is in {}",
                            folder.join("build.log").display()
                        ));
                    }
                }
            }
        };
        let (guest, mut boots) = (experiment.prepare(&kernel)?, Vec::new());
        ensure!(
            guest.clock == baseline.environment.clock,
            "the baseline has the {} clock, and this guest the {} clock",
            baseline.environment.clock,
            guest.clock
        );
        while boots.len() < self.probe.max_boots.into() {
            match guest.measure(experiment.cmdline, &folder.join("console.log")) {
                Ok(result) => boots.push(result),
                Err(error) if console::interrupted() => return Err(error),
                Err(error) => return skip(format!("{error:#}")),
            }
            let pooled = pool(&boots)?;
            let Some(new) = experiment.figure(&pooled)? else { return skip("it gives no such figure".to_owned()) };
            ensure!(
                old.identity(&[]) == new.identity(&[]),
                "the baseline has `{}`, and the command gives `{}`; use the same command",
                old.name(),
                new.name()
            );
            let threshold = self.probe.threshold.clone().unwrap_or_else(|| Threshold::usual(old, new, guest.clock));
            ensure!(threshold.applies_to(&new.unit), "--threshold must be in % or in {}", new.unit);
            let (change, basis) = change::difference(old, new, guest.clock);
            let verdict = change::judge_either_way(change, basis, old, &threshold);
            let steady = drift(baseline.reference.as_ref(), pooled.reference.as_ref()).is_none();
            if guest.clock == Clock::Instructions || (boots.len() > 2 && steady && verdict != Verdict::Inconclusive) {
                console::print(&format!(
                    "{}: {} against {}: {verdict}\n",
                    new.name(),
                    figure_with_unit(new),
                    figure_with_unit(old)
                ))?;
                return Ok(if matches!(verdict, Verdict::Slower | Verdict::Faster) {
                    Exit::Regression
                } else {
                    Exit::Done
                });
            }
        }
        skip("it cannot be told from the baseline, nor apart from it; raise --max-boots".to_owned())
    }
}
