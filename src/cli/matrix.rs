//! `tailcost matrix`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::console::{self, Console};
use super::elsewhere::{self, GuestArgs, ParseInner};
use super::exit::Exit;
use crate::model::Arch;
use crate::output::table::{Cell, Table};
use crate::remote::matrix::{Cmdline, Matrix, Mitigations};
use crate::remote::store::Store;
use crate::results::file::to_json;
use crate::util::files;
use crate::util::text::distinct;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  tailcost matrix --kernel debian:6.1 --kernel debian:6.12
  tailcost matrix --kernel ../linux --mitigations default,off --out results -- chain --hops 32
  tailcost matrix --arch arm64 --kernel debian:6.12 -- syscall")]
pub struct MatrixArgs {
    /// An image, a build tree, a .deb, host, debian:SERIES or debian:latest; repeat it for more
    #[arg(long, value_name = "KERNEL", required_unless_present = "list")]
    kernel: Vec<String>,
    /// A kernel command line to boot each kernel with; repeat it for more
    #[arg(long, value_name = "WORDS")]
    cmdline: Vec<String>,
    /// Ready-made command lines
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    mitigations: Vec<Mitigations>,
    /// The folder for results and console logs; a rerun resumes it
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Boots of each kernel, as replicates [default: 5 for real time, 1 for instructions]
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

impl MatrixArgs {
    pub fn run(&self, console: &Console, parse: ParseInner) -> Result<Exit> {
        let guests = self.guests.options()?;
        if self.list {
            let offers = guests.debian.list(self.guests.arch.unwrap_or(Arch::host()))?;
            let mut table = Table::new(["--kernel", "release"]);
            let row = |offer: &crate::remote::kernels::debian::Offer| {
                [format!("debian:{}", offer.series), offer.release.clone()]
            };
            for [kernel, release] in offers.iter().map(row) {
                table.row([kernel.into(), Cell::reported(&release)]);
            }
            let objects: Vec<_> = offers
                .iter()
                .map(row)
                .map(|[kernel, release]| serde_json::json!({"kernel": kernel, "release": release}))
                .collect();
            return console::print(&if self.json { to_json(&objects) } else { table.text() }).map(|()| Exit::Done);
        }
        let typed =
            self.cmdline.iter().map(|words| Cmdline { name: words.trim().to_owned(), words: words.trim().to_owned() });
        let mut cmdlines = distinct(typed.chain(self.mitigations.iter().map(|preset| Cmdline::from(*preset))));
        cmdlines.extend(cmdlines.is_empty().then(Cmdline::default));
        let matrix = Matrix {
            kernels: &distinct(self.kernel.iter().cloned()),
            cmdlines: &cmdlines,
            job: elsewhere::job(&self.command, parse)?,
            guests: &guests,
            boots: self.boots.map(usize::from),
            jobs: self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, usize::from),
        };
        // Without --out nothing is resumed: the folder is kept only if a log in it is needed.
        let scratch = self.out.is_none().then(|| files::scratch_folder("matrix")).transpose()?;
        let folder =
            self.out.as_deref().or(scratch.as_ref().map(|scratch| scratch.path())).expect("one of the two is there");
        let mut store = Store::open(folder)?;
        console::catch_interrupts()?;
        let exit = elsewhere::conclude(matrix.run(&mut store)?, self.json)?;
        if exit == Exit::Error {
            scratch.map(tempfile::TempDir::keep);
        }
        Ok(exit)
    }
}
