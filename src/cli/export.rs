//! `tailcost export`

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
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
  tailcost export --format benchstat --metric per_hop old.json > old.txt
  tailcost export --format folded profile.json > stacks.txt")]
pub struct ExportArgs {
    /// Result files, arrays of results, or folders
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The format to write [default: csv, or what -o implies: .md, .folded, .pprof or .pb.gz]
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
            Some("folded") => Ok(Format::Folded),
            Some("pprof") => Ok(Format::Pprof),
            Some("gz") if output.to_string_lossy().ends_with(".pb.gz") => Ok(Format::Pprof),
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
        let format = self.format()?;
        ensure!(
            format != Format::Pprof || self.output.is_some() || !std::io::stdout().is_terminal(),
            "pprof's format is not text; give a file with -o"
        );
        let bytes = export(&results, format)?;
        let busy: Vec<&str> =
            results.iter().filter(|result| result.is_of_busy_core()).map(|result| result.label.as_str()).collect();
        if !busy.is_empty() {
            let labels = some_names(busy.into_iter());
            console::warning(&format!("the figures of {labels} are of a busy core, and higher than a quiet one's"));
        }
        match &self.output {
            Some(path) => files::write(path, &bytes)?,
            None => console::print_bytes(&bytes)?,
        }
        Ok(Exit::Done)
    }
}
