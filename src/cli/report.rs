//! `tailcost report`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::console::Console;
use super::exit::Exit;
use crate::output::report::{self, Format};
use crate::results::file::read_labelled;
use crate::util::files::{self, Destination};
use crate::util::monitor::Monitor;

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
    fn format(&self) -> Result<Format> {
        let extension = self.output.extension().map(|extension| extension.to_string_lossy().to_lowercase());
        match extension.as_deref() {
            Some("svg") => Ok(Format::Svg),
            Some("html" | "htm") | None => Ok(Format::Html),
            Some(other) => bail!("a report cannot be a .{other} file; end the name in .html or .svg"),
        }
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        let format = self.format()?;
        files::check_apart(&self.output, &self.files)?;
        let destination = Destination::open(&self.output)?;
        let results = read_labelled(&self.files)?;
        destination.write(report::draw(&results, format)?.as_bytes())?;
        console.note(&format!("wrote {}", self.output.display()));
        Ok(Exit::Done)
    }
}
