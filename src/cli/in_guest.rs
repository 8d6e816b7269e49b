//! `tailcost in-guest`, which is hidden, and no part of the public interface.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::console::{self, Console};
use super::elsewhere::{GuestArgs, ParseInner};
use super::exit::Exit;
use crate::remote::guest::qemu::Guest;
use crate::results::file::to_json;

/// Runs several commands of any kind in one boot and prints how each ended. The project's tests share boots so.
#[derive(Args, Debug)]
pub struct InGuestArgs {
    #[arg(long)]
    kernel: String,
    #[arg(long, default_value = "")]
    cmdline: String,
    #[arg(long)]
    log: PathBuf,
    /// The commands, with `--` between them, and `---` for a `--` of their own
    #[arg(last = true)]
    commands: Vec<String>,
    #[command(flatten)]
    guests: GuestArgs,
}

impl InGuestArgs {
    pub fn run(&self, console: &Console, parse: ParseInner) -> Result<Exit> {
        let mut jobs = Vec::new();
        for words in self.commands.split(|word| word == "--") {
            if !words.is_empty() {
                let words: Vec<String> =
                    words.iter().map(|word| if word == "---" { "--" } else { word }.to_owned()).collect();
                jobs.push(parse(&words)?.job.for_guest(&[])?);
            }
        }
        let guest = Guest::prepare(&self.kernel, &jobs, &self.guests.options()?, console)?;
        let replies = guest.boot(&self.cmdline, &self.log, console)?;
        console::print(&to_json(&replies))?;
        Ok(Exit::Done)
    }
}
