//! `tailcost export`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::console;
use super::exit::Exit;
use crate::output::export::{Format, export};
use crate::results::file::read_labelled;
use crate::util::files;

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
        let ending = self.output.as_ref().and_then(|path| path.extension()).map(|end| end.to_ascii_lowercase());
        match (self.format, ending.as_ref().and_then(|end| end.to_str())) {
            (Some(format), _) => Ok(format),
            (None, Some("md")) => Ok(Format::Markdown),
            (None, Some("json")) => bail!("two formats are JSON; add --format bencher or --format github-benchmark"),
            (None, _) => Ok(Format::Csv),
        }
    }

    pub fn run(&self) -> Result<Exit> {
        self.output.iter().try_for_each(|output| files::check_apart(output, &self.files))?;
        let mut results = read_labelled(&self.files)?;
        for metric in &self.metric {
            ensure!(
                results.iter().any(|result| result.figures_named(metric).next().is_some()),
                "no result has the metric {metric:?}; leave --metric out to see them all"
            );
        }
        for result in results.iter_mut().filter(|_| !self.metric.is_empty()) {
            result.measurements.retain(|figure| self.metric.contains(&figure.metric));
        }
        let text = export(&results, self.format()?)?;
        match &self.output {
            Some(path) => files::write(path, text.as_bytes())?,
            None => console::print(&text)?,
        }
        Ok(Exit::Done)
    }
}
