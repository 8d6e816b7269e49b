//! Calling `ansible-playbook`, and reading what it prints.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::kernel::external::{ANSIBLE, output_of};
use crate::util::files;
use crate::util::text::{distinct, last_lines, natural};

/// `--list-hosts` indents the names of hosts this far, and nothing else.
const HOST_INDENT: &str = "      ";
/// The last task's name and its error fit in this many lines.
const COMPLAINT_LINES: usize = 3;

#[derive(Clone)]
pub struct Playbook<'a> {
    pub path: PathBuf,
    pub inventory: &'a [PathBuf],
    pub limit: Option<&'a str>,
}

impl Playbook<'_> {
    pub fn command(&self) -> Result<Command> {
        let mut command = ANSIBLE.command()?;
        for inventory in self.inventory {
            let is_list_of_hosts = inventory.to_string_lossy().contains(',');
            ensure!(inventory.exists() || is_list_of_hosts, "there is no inventory at {}", inventory.display());
            command.arg("--inventory").arg(inventory);
        }
        if let Some(limit) = self.limit {
            command.arg(format!("--limit={limit}"));
        }
        command.arg(&self.path).stdin(Stdio::null());
        // Ansible refuses to start in a locale that is not UTF-8.
        command.env("LC_ALL", "C.UTF-8");
        command.env("ANSIBLE_NOCOLOR", "1").env("ANSIBLE_INVENTORY_UNPARSED_FAILED", "1");
        Ok(command)
    }

    /// The aliases of the hosts that it runs on, in natural order.
    pub fn hosts(&self) -> Result<Vec<String>> {
        let listing = output_of(self.command()?.arg("--list-hosts"))
            .context("cannot read the inventory, or --limit matches no host")?;
        let mut hosts = distinct(listing.lines().filter_map(|line| line.strip_prefix(HOST_INDENT)).map(str::to_owned));
        hosts.sort_by(|a, b| natural(a, b));
        ensure!(!hosts.is_empty(), "the inventory has no host");
        Ok(hosts)
    }
}

/// The last lines that Ansible logged before its summary, without the asterisks that pad its headings.
pub fn last_complaint(log: &Path) -> String {
    let text = files::read_text(log).unwrap_or_default();
    let before_summary = text.split("PLAY RECAP").next().unwrap_or_default();
    last_lines(&before_summary.replace('*', ""), COMPLAINT_LINES)
}
