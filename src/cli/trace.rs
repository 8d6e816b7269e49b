//! `--trace` and `--write-setup`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::console;
use crate::kernel::environment;
use crate::measure::plan::Plan;
use crate::model::WarningCode;
use crate::results::{Proof, ResultFile};
use crate::target::setup::Setup;
use crate::target::trace::draft::{self, Sources};
use crate::target::trace::steps::Traces;
use crate::util::files::{self, Destination};

#[derive(Args, Debug)]
#[command(next_help_heading = "Finding out why it drops")]
pub struct TraceArgs {
    /// Time nothing, and show the way of packet or event N: its hops, the keys that it missed, and its last lines
    #[arg(long, value_name = "N", require_equals = true, conflicts_with = "other")]
    #[expect(clippy::option_option, reason = "clap's form for a flag whose value may be left out")]
    trace: Option<Option<NonZeroUsize>>,
    /// Trace, and write a set-up file with those keys and slots in comments; it may be the file of --setup
    #[arg(long, value_name = "FILE", conflicts_with = "other")]
    pub write_setup: Option<PathBuf>,
}

impl TraceArgs {
    pub fn is_given(&self) -> bool {
        self.trace.is_some() || self.write_setup.is_some()
    }

    pub fn number(&self) -> Option<usize> {
        self.trace.flatten().map(NonZeroUsize::get)
    }

    /// Fails at once if the set-up file cannot be written, or would take the place of one that the user has filled in.
    pub fn check(&self, plan: &Plan, setup_file: Option<&Path>) -> Result<()> {
        let Some(path) = &self.write_setup else { return Ok(()) };
        ensure!(plan.scenarios.len() == 1, "--write-setup follows one run; choose its scenario with --scenario");
        let is_setup_file = setup_file.is_some_and(|setup| setup.canonicalize().ok() == path.canonicalize().ok());
        let holds_something = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
        ensure!(
            is_setup_file || !holds_something,
            "{0} exists, and would be lost; to add to it, give --setup {0} too",
            path.display()
        );
        Destination::open(path).map(drop)
    }

    /// Writes the set-up file if one is asked for, and gives a result that has the steps and no figure.
    pub fn conclude(&self, plan: &Plan, setup: &Setup, traces: &Traces) -> Result<ResultFile> {
        let mut result = ResultFile::new(environment::describe());
        result.trace = traces.runs.iter().map(|(title, run)| run.recorded(title.clone(), setup)).collect();
        result.proofs.push(Proof::of_object(Vec::new()));
        setup.record(&mut result);
        if let Some(caveat) = traces.caveat {
            result.warn(WarningCode::TraceIsPartial, caveat);
        }
        if let Some(path) = &self.write_setup {
            let text = draft::text(&Sources { file: plan.file.as_ref(), flags: &plan.flags, setup, traces }, path)?;
            files::write(path, text.as_bytes())?;
            console::note(&format!(
                "wrote {}; fill in what the path needs, and run again with --setup",
                path.display()
            ));
        }
        Ok(result)
    }
}
