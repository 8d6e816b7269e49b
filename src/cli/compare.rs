//! `tailcost compare`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::console;
use super::exit::Exit;
use crate::compare::change::Threshold;
use crate::compare::gate::gate;
use crate::compare::pair::Options;
use crate::compare::pool::pool;
use crate::output::compare::{self, Format};
use crate::results::file::{NamedResult, read_all, to_json};
use crate::util::files;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  tailcost compare old.json new.json
  tailcost compare before/ after/ --threshold 2% --format markdown

Exit status: 1 on a regression, otherwise 3 if inconclusive, otherwise 0.")]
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
    fn side(&self, path: &Path) -> Result<Vec<NamedResult>> {
        let mut side = read_all(path)?;
        if self.pool {
            let mut result = pool(&side.into_iter().map(|one| one.result).collect::<Vec<_>>())?;
            result.label = files::name_of(path);
            side = vec![NamedResult { name: result.label.clone(), result }];
        }
        Ok(side)
    }

    pub fn run(&self) -> Result<Exit> {
        let options =
            Options { threshold: self.threshold.clone(), metrics: self.metric.clone(), ignore: self.ignore.clone() };
        let old = self.side(&self.old)?;
        let against = |path: &PathBuf| {
            let new = self.side(path)?;
            let folders = !self.pool && self.old.is_dir() && path.is_dir() && new.len() > 1;
            gate(&old, &new, old.len() > 1 || folders, &options)
        };
        let mut whole = against(&self.new[0])?;
        for path in &self.new[1..] {
            whole.absorb(against(path)?);
        }
        console::print(&if self.json { to_json(&whole) } else { compare::gate(&whole, self.format, self.all) })?;
        Ok(whole.verdict.into())
    }
}
