//! `tailcost import`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::console;
use super::exit::Exit;
use crate::bpf::prog_type::ProgType;
use crate::model::{Frame, Kind};
use crate::output::import;
use crate::results::{Params, Setting};
use crate::util::files;
use crate::util::text::{FileNames, printable};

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
        let params = Params::of_chain(self.kind, self.prog_type.into(), Frame::default());
        let results = import::parse(&files::read_text(&self.file)?, &params)
            .with_context(|| format!("cannot import {}", self.file.display()))?;
        let mut names = FileNames::default();
        let mut placed = Vec::new();
        for mut result in results {
            result.environment.spectre_v2 = self.spectre_v2.clone().unwrap_or(result.environment.spectre_v2);
            result.environment.set(Setting::ImportedFrom, self.file.file_stem().unwrap_or_default().to_string_lossy());
            let path = self.out.join(format!("{}.json", names.stem_for(&result.label)));
            let harmless = self.force
                || !path.exists()
                || files::read(&path).is_ok_and(|there| there == result.to_json().as_bytes());
            ensure!(
                harmless,
                "{} is there already and differs, so nothing was written; choose another --out, or add --force",
                path.display()
            );
            placed.push((path, result));
        }
        files::make_folder(&self.out)?;
        for (path, result) in placed {
            result.write(&path)?;
            console::print(&format!("{}\n", printable(&path.to_string_lossy())))?;
            result
                .warnings
                .iter()
                .for_each(|warning| console::warning(&format!("{}: {}", result.label, warning.message)));
        }
        Ok(Exit::Done)
    }
}
