//! `tailcost report`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::console::Console;
use super::exit::Exit;
use crate::compare::change::Threshold;
use crate::compare::gate::Gate;
use crate::compare::row::Options;
use crate::compare::sides::Side;
use crate::model::Param;
use crate::output::report::{self, Format};
use crate::results::file::{NamedResult, labelled};
use crate::util::files::{self, Destination};
use crate::util::monitor::Monitor;
use crate::util::text::distinct;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  tailcost report results/ -o report.html
  tailcost report old.json new.json
  tailcost report result.json -o plot.svg")]
pub struct ReportArgs {
    /// Result files, arrays of results, or folders; two that measure the same are an old and a new one, and get a verdict
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A .html page, or a .svg with the main plot alone
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    /// The smallest change between two runs that counts, as in `compare`
    #[arg(long, value_name = "SIZE")]
    threshold: Option<Threshold>,
    /// Let the new run's object return another verdict, or leave another packet, than the old one did
    #[arg(long)]
    allow_changed_verdict: bool,
}

/// Whether two sides are runs of one benchmark, result for result. `explain` holds its kernels against each other itself.
fn are_counterparts(old: &Side, new: &Side) -> bool {
    let benchmark = |named: &NamedResult| {
        let first =
            named.result.measurements.first().filter(|first| !first.is_explained() && named.result.verdict.is_none());
        first.map(|first| (first.benchmark.clone(), first.params.get(Param::Entry)))
    };
    let [old_benchmarks, new_benchmarks] = [old, new].map(|side| distinct(side.results.iter().map(benchmark)));
    let do_pair = match (old.results.len(), new.results.len()) {
        (1, 1) => true,
        (old_count, new_count) => old_count == new_count && old.names_missing_from(new).is_empty(),
    };
    do_pair && old_benchmarks == new_benchmarks && !old_benchmarks.contains(&None)
}

impl ReportArgs {
    fn format(&self) -> Result<Format> {
        let extension = self.output.extension().map(|extension| extension.to_string_lossy().to_lowercase());
        match extension.as_deref() {
            Some("svg") => Ok(Format::Svg),
            Some("html" | "htm") | None => Ok(Format::Html),
            Some(other) => bail!("a report cannot be a .{other} file; end the name in .html or .svg"),
        }
    }

    /// Compares the two sides, if that is what these are.
    fn gate(&self, sides: &[Side]) -> Option<Result<Gate>> {
        let [old, new] = sides else { return None };
        let options = Options {
            threshold: self.threshold.clone(),
            allow_changed_verdict: self.allow_changed_verdict,
            ..Options::default()
        };
        are_counterparts(old, new).then(|| Gate::between(old, new, &options))
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        let format = self.format()?;
        files::check_apart(&self.output, &self.files)?;
        let destination = Destination::open(&self.output)?;
        let sides: Vec<Side> = self.files.iter().map(|path| Side::read(path)).collect::<Result<_>>()?;
        let gate = self.gate(&sides);
        if gate.is_none() && (self.threshold.is_some() || self.allow_changed_verdict) {
            console
                .warning("these results are not an old and a new run of one thing, so --threshold and --allow-changed-verdict are not used; a result of `profile --vs` keeps its own");
        }
        let results = labelled(sides.into_iter().flat_map(|side| side.results).collect());
        destination.write(report::draw(&results, gate, format)?.as_bytes())?;
        console.note(&format!("wrote {}", self.output.display()));
        Ok(Exit::Done)
    }
}
