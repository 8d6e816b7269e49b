//! `tailcost matrix`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::console::{self, Console};
use super::elsewhere::{self, CmdlineArgs, GuestArgs, ParseInner};
use super::exit::Exit;
use crate::output::table::{Cell, Table};
use crate::remote::kernels::debian::Offer;
use crate::remote::matrix::Matrix;
use crate::results::file::to_json;
use crate::util::files;
use crate::util::text::distinct;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  tailcost matrix --kernel debian:6.1 --kernel debian:6.12
  tailcost matrix --kernel debian:6.1 --kernel debian:6.12 --clock replay
  tailcost matrix --kernel ../linux --mitigations default,off --out results -- chain --hops 32
  tailcost matrix --kernel git:../linux@v5.4 --mitigations default,no-retpoline
  tailcost matrix --arch arm64 --kernel debian:6.12 -- syscall

Exit status: 2 if a machine fails, otherwise the worst verdict of profile --vs, as for compare.")]
pub struct MatrixArgs {
    /// An image, a build tree, a .deb, host, debian:SERIES, debian:latest, apt:PACKAGE or git:PATH@REV; repeat it for more
    #[arg(long, value_name = "KERNEL", required_unless_present = "list")]
    kernel: Vec<String>,
    #[command(flatten)]
    cmdlines: CmdlineArgs,
    /// The folder for results and console logs; a rerun resumes it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Boots of each kernel, as replicates [default: 5 under KVM, and otherwise 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    boots: Option<u16>,
    /// Guests at once, when counting instructions [default: the number of CPUs]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print the array of results in place of the table
    #[arg(long)]
    json: bool,
    /// List the kernels that Debian serves
    #[arg(long, conflicts_with = "kernel")]
    list: bool,
    /// The benchmark to run [default: chain]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    #[command(flatten)]
    guests: GuestArgs,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ListedKernel {
    /// What `--kernel` calls it.
    kernel: String,
    release: String,
}

impl MatrixArgs {
    pub fn run(&self, console: &Console, parse: ParseInner) -> Result<Exit> {
        let guests = self.guests.options()?;
        if self.list {
            self.print_offers(&guests.sources.debian.list(guests.arch_or_host(), console)?)?;
            return Ok(Exit::Done);
        }
        self.guests.boot.check_recipe_is_used(&self.kernel)?;
        let matrix = Matrix {
            kernels: &distinct(self.kernel.iter().cloned()),
            cmdlines: &self.cmdlines.or_default(),
            job: self.guests.job(&self.command, parse)?,
            guests: &guests,
            boots: self.boots.map(usize::from),
            parallel: self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from),
        };
        console.catch_interrupts()?;
        if let Some(folder) = &self.out {
            return elsewhere::conclude(matrix.run(folder, console)?, Some(folder), self.json, console);
        }
        // Without --out nothing is resumed, so the folder is kept only if an error names a log in it.
        let mut scratch = files::scratch_folder("matrix")?;
        let exit = elsewhere::conclude(matrix.run(scratch.path(), console)?, None, self.json, console)?;
        scratch.disable_cleanup(exit == Exit::Error);
        Ok(exit)
    }

    fn print_offers(&self, offers: &[Offer]) -> Result<()> {
        if self.json {
            let listed = |offer: &Offer| ListedKernel { kernel: offer.kernel_name(), release: offer.release.clone() };
            return console::print(&to_json(&Vec::from_iter(offers.iter().map(listed))));
        }
        let mut table = Table::new(["--kernel", "release"]);
        for offer in offers {
            table.row([offer.kernel_name().into(), Cell::reported(&offer.release)]);
        }
        console::print(&table.text())
    }
}
