//! `tailcost report`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::console::Console;
use super::exit::Exit;
use crate::output::report;
use crate::results::file::read_labelled;
use crate::util::files::Destination;
use crate::util::monitor::Monitor;

/// More series than this make no picture.
const MOST_RESULTS: usize = 250;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  tailcost report results/ -o report.html
  tailcost report result.json -o plot.svg")]
pub struct ReportArgs {
    /// Result files, arrays of results, or folders
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A .html page, or a .svg with the main plot alone
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

impl ReportArgs {
    pub fn run(&self, console: &Console) -> Result<Exit> {
        let as_svg = match self.output.extension().map(|end| end.to_string_lossy().to_lowercase()).as_deref() {
            Some("svg") => true,
            Some("html" | "htm") | None => false,
            Some(other) => bail!("a report cannot be a .{other} file; end the name in .html or .svg"),
        };
        crate::util::files::check_apart(&self.output, &self.files)?;
        let destination = Destination::open(&self.output)?;
        let results = read_labelled(&self.files)?;
        ensure!(
            results.len() <= MOST_RESULTS,
            "{} results are more than the {MOST_RESULTS} that a report draws; choose some, or use `export`",
            results.len()
        );
        destination.write(if as_svg { report::svg(&results)? } else { report::html(&results) }.as_bytes())?;
        console.note(&format!("wrote {}", self.output.display()));
        Ok(Exit::Done)
    }
}
