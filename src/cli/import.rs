//! `tailcost import`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::console;
use super::exit::Exit;
use crate::bpf::prog_type::ProgType;
use crate::model::{Frame, Kind};
use crate::output::import::{Import, ImportedFile};
use crate::results::Params;
use crate::util::text::printable;

#[derive(Args, Debug)]
#[command(after_help = "Example:
  tailcost import figures.csv --out imported/ --spectre-v2 Retpolines")]
pub struct ImportArgs {
    /// A table with a `length` column and a column of ns for each kernel, or a file of the tail-call-bench playbook
    file: PathBuf,
    /// The folder for the result files
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The kind that was measured
    #[arg(long, value_name = "KIND", default_value = "direct", hide_possible_values = true)]
    kind: Kind,
    /// The type of the programs that were measured
    #[arg(long, value_name = "TYPE", default_value = "tc")]
    prog_type: ProgType,
    /// The mitigation in force, which a report groups by [default: what the file says, or its name]
    #[arg(long, value_name = "TEXT")]
    spectre_v2: Option<String>,
    /// Replace result files that are there and differ
    #[arg(long)]
    force: bool,
}

impl ImportArgs {
    pub fn run(&self) -> Result<Exit> {
        let import = Import {
            source: &self.file,
            folder: &self.out,
            params: Params::of_chain(self.kind, self.prog_type.into(), Frame::default()),
            spectre_v2: self.spectre_v2.as_deref(),
            may_replace: self.force,
        };
        for ImportedFile { path, result } in import.prepare()? {
            result.write(&path)?;
            console::print(&format!("{}\n", printable(&path.to_string_lossy())))?;
            for warning in &result.warnings {
                console::warning(&format!("{}: {}", result.label, warning.message));
            }
        }
        Ok(Exit::Done)
    }
}
