//! `tailcost fleet`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};

use super::common;
use super::console::Console;
use super::elsewhere::{self, ParseInner};
use super::exit::Exit;
use crate::remote::bundle::Binary;
use crate::remote::fleet::{Fleet, Reboots};

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  tailcost fleet -i hosts.ini --out results -- chain --kind direct,indirect
  tailcost fleet -i hosts.ini --out trial --limit canary --allow-reboot --boots 5

Exit status: 2 if a machine fails, otherwise the worst verdict of profile --vs, as for compare.")]
pub struct FleetArgs {
    /// An Ansible inventory. Hosts need SSH, Python and sudo
    #[arg(short, long, value_name = "INVENTORY", required = true)]
    inventory: Vec<PathBuf>,
    /// The folder for a result from each host; a rerun resumes it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Only the hosts that match this Ansible pattern
    #[arg(long, value_name = "PATTERN")]
    limit: Option<String>,
    /// The static tailcost for hosts of another architecture [default: tailcost-ARCH beside this one]
    #[arg(long, value_name = "ARCH=PATH")]
    binary: Vec<Binary>,
    /// Hosts at once [default: all, up to 50]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Give up on a benchmark after this long
    #[arg(long, value_name = "SECS", default_value = "3600", value_parser = common::seconds)]
    timeout: Duration,
    /// Print the array of results in place of the table
    #[arg(long)]
    json: bool,
    /// The benchmark to run [default: chain]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    /// Install and boot the kernels that the hosts' variables tailcost_kernel_package and tailcost_kernel_cmdline name
    #[arg(long, help_heading = "Other kernels")]
    allow_reboot: bool,
    /// Boots of each such kernel, as replicates
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..=1000), requires = "allow_reboot", help_heading = "Other kernels")]
    boots: u16,
    /// Hosts to reboot at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..), requires = "allow_reboot", help_heading = "Other kernels")]
    serial: u16,
    /// Reboot no more hosts once this many have failed
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..), requires = "allow_reboot", help_heading = "Other kernels")]
    max_fail: u16,
    /// Ansible tasks to run on a host before its first reboot
    #[arg(long, value_name = "FILE", requires = "allow_reboot", help_heading = "Other kernels")]
    drain: Option<PathBuf>,
    /// And once it is back on its own kernel
    #[arg(long, value_name = "FILE", requires = "allow_reboot", help_heading = "Other kernels")]
    undrain: Option<PathBuf>,
}

impl FleetArgs {
    pub fn run(&self, console: &Console, parse: ParseInner) -> Result<Exit> {
        let fleet = Fleet {
            inventory: &self.inventory,
            limit: self.limit.as_deref(),
            job: elsewhere::job(&self.command, parse)?,
            binaries: &self.binary,
            parallel: self.jobs.map(usize::from),
            timeout: self.timeout,
            reboots: Reboots {
                allowed: self.allow_reboot,
                boots: self.boots,
                serial: self.serial,
                max_fail: self.max_fail,
                drain: self.drain.clone(),
                undrain: self.undrain.clone(),
            },
        };
        console.catch_interrupts()?;
        elsewhere::conclude(fleet.run(&self.out, console)?, Some(&self.out), self.json, console)
    }
}
