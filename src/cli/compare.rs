//! `tailcost compare`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::console;
use super::exit::Exit;
use crate::compare::change::Threshold;
use crate::compare::gate::Gate;
use crate::compare::row::Options;
use crate::compare::sides::Side;
use crate::output::compare::{self, Detail, Format};
use crate::results::file::to_json;
use crate::util::files;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  tailcost compare old.json new.json
  tailcost compare before/ after/ --threshold 2% --format markdown

Exit status: 1 on a regression or a changed verdict or packet, otherwise 3 if inconclusive, otherwise 0.")]
pub struct CompareArgs {
    /// The baseline: a result file, an array of results, or a folder
    old: PathBuf,
    /// What to hold against it; two folders pair by file name
    #[arg(required = true)]
    new: Vec<PathBuf>,
    /// The smallest change that counts: 2%, 2ns or 2insns [default: 5%, 10% for indirect forms, 0 for instructions]
    #[arg(long, value_name = "SIZE")]
    threshold: Option<Threshold>,
    /// The metrics that decide [default: each benchmark's headline]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    metric: Vec<String>,
    /// Parameters that may differ between the sides, such as work
    #[arg(long, value_name = "PARAM", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Let an object return another verdict, or leave another packet, than the old one did
    #[arg(long)]
    allow_changed_verdict: bool,
    /// Count a hop that was direct and is now indirect as a regression, which instruction counts do not show
    #[arg(long)]
    deny_indirect_hops: bool,
    /// Treat each folder's files as replicates of one thing
    #[arg(long)]
    pool: bool,
    /// Show the measurements that do not decide too, and every pair
    #[arg(long)]
    all: bool,
    /// How to print it
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    /// Print the whole comparison as JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl CompareArgs {
    fn read_side(&self, path: &Path) -> Result<Side> {
        let side = Side::read(path)?;
        if self.pool { side.pooled(files::name_of(path)) } else { Ok(side) }
    }

    pub fn run(&self) -> Result<Exit> {
        let options = Options {
            threshold: self.threshold.clone(),
            metrics: self.metric.clone(),
            ignore: self.ignore.clone(),
            allow_changed_verdict: self.allow_changed_verdict,
            deny_indirect_hops: self.deny_indirect_hops,
        };
        let old = self.read_side(&self.old)?;
        let new: Vec<Side> = self.new.iter().map(|path| self.read_side(path)).collect::<Result<_>>()?;
        let results = new.iter().chain([&old]).flat_map(|side| &side.results);
        options.check_metric_names(results.map(|named| &named.result))?;
        let mut gate = Gate::between(&old, &new[0], &options)?;
        for side in &new[1..] {
            gate.merge(Gate::between(&old, side, &options)?);
        }
        let detail = if self.all { Detail::All } else { Detail::Gating };
        let text = if self.json { to_json(&gate) } else { compare::gate(&gate, self.format, detail) };
        console::print(&text)?;
        Ok(gate.verdict.into())
    }
}
