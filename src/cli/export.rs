//! `tailcost export`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use super::console;
use super::exit::Exit;
use crate::output::export::{Format, export, keep_metrics};
use crate::results::file::read_labelled;
use crate::util::files;
use crate::util::text::some_names;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  tailcost export --format csv results/ -o figures.csv
  tailcost export --format benchstat --metric per_hop old.json > old.txt")]
pub struct ExportArgs {
    /// Result files, arrays of results, or folders
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The format to write [default: csv, or markdown for -o FILE.md]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
    /// The metrics to keep [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    metric: Vec<String>,
    /// Write to a file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl ExportArgs {
    fn format(&self) -> Result<Format> {
        if let Some(format) = self.format {
            return Ok(format);
        }
        let Some(output) = &self.output else { return Ok(Format::Csv) };
        match output.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("md") => Ok(Format::Markdown),
            Some("json") => bail!("two formats are JSON; add --format bencher or --format github-benchmark"),
            _ => Ok(Format::Csv),
        }
    }

    pub fn run(&self) -> Result<Exit> {
        if let Some(output) = &self.output {
            files::check_apart(output, &self.files)?;
        }
        let mut results = read_labelled(&self.files)?;
        if !self.metric.is_empty() {
            keep_metrics(&mut results, &self.metric)?;
        }
        let text = export(&results, self.format()?)?;
        let busy: Vec<&str> =
            results.iter().filter(|result| result.is_of_busy_core()).map(|result| result.label.as_str()).collect();
        if !busy.is_empty() {
            let labels = some_names(busy.into_iter());
            console::warning(&format!("the figures of {labels} are of a busy core, and higher than a quiet one's"));
        }
        match &self.output {
            Some(path) => files::write(path, text.as_bytes())?,
            None => console::print(&text)?,
        }
        Ok(Exit::Done)
    }
}
