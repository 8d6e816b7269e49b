//! What tailcost and its Ansible role tell each other. The role's `defaults/main.yml` describes the variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::stage::Stage;
use crate::remote::job::Job;
use crate::remote::runner::Task;
use crate::results::ResultFile;
use crate::util::files;

/// The role names a host's files by this number, since an alias may have any characters in it.
#[derive(Clone, Copy, Serialize)]
pub struct HostNumber(pub usize);

/// How hosts are rebooted into the kernels that their variables name.
pub struct Reboots {
    pub allowed: bool,
    /// How often each kernel is booted.
    pub boots: u16,
    /// How many hosts are rebooted at once.
    pub serial: u16,
    /// No more hosts are rebooted once this many have failed.
    pub max_fail: u16,
    /// The Ansible tasks to run before a host's first reboot.
    pub drain: Option<PathBuf>,
    /// The Ansible tasks to run once it is back on its own kernel.
    pub undrain: Option<PathBuf>,
}

/// Marks a user's text as no template, since Ansible would expand the braces in it.
fn verbatim(text: &str) -> Value {
    json!({ "__ansible_unsafe": text })
}

fn absolute_path(path: &Path) -> Result<Value> {
    let absolute = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(verbatim(&absolute.to_string_lossy()))
}

pub fn variables(
    stage: &Stage,
    job: &Job,
    timeout: Duration,
    reboots: &Reboots,
    tasks: &[Task<HostNumber>],
) -> Result<Value> {
    let mut numbers = BTreeMap::new();
    let mut saved_identities = BTreeMap::new();
    for task in tasks {
        numbers.insert(&task.label, task.machine);
        if let Some(saved) = task.saved_fingerprint()
            && let Some(identity) = saved.host_identity(&stage.fingerprint)
        {
            saved_identities.insert(&task.label, identity.to_owned());
        }
    }
    let arguments: Vec<Value> = job.arguments.iter().map(|argument| verbatim(argument)).collect();
    let mut variables = json!({
        "tailcost_binaries": stage.programs,
        "tailcost_arguments": arguments,
        "tailcost_files": stage.inputs.clone().unwrap_or_default(),
        "tailcost_out": stage.results(),
        "tailcost_numbers": numbers,
        "tailcost_name": "{{ tailcost_numbers[inventory_hostname] }}",
        "tailcost_finished": saved_identities,
        // To `timeout`, zero seconds would mean no limit.
        "tailcost_timeout": timeout.as_secs().max(1),
        "tailcost_allow_reboot": reboots.allowed,
        "tailcost_boots": reboots.boots,
        "tailcost_serial": reboots.serial,
        "tailcost_max_fail": reboots.max_fail,
    });
    if let Some(path) = &reboots.drain {
        variables["tailcost_drain"] = absolute_path(path)?;
    }
    if let Some(path) = &reboots.undrain {
        variables["tailcost_undrain"] = absolute_path(path)?;
    }
    Ok(variables)
}

/// What the role writes when it has finished with a host.
#[derive(Deserialize)]
pub struct Status {
    pub error: Option<String>,
    /// A digest of the host's kernel, its command line and the number of boots.
    #[serde(default)]
    pub identity: String,
    /// Whether the host was not measured, because its saved result has that identity.
    #[serde(default)]
    pub kept: bool,
}

/// The files that the role writes for one host.
pub struct HostFiles {
    stem: PathBuf,
}

impl HostFiles {
    pub fn of(stage: &Stage, host: HostNumber) -> HostFiles {
        HostFiles { stem: stage.results().join(host.0.to_string()) }
    }

    /// Whether the role has finished with the host.
    pub fn has_status(&self) -> bool {
        self.stem.with_extension("status").exists()
    }

    pub fn status(&self) -> Result<Status> {
        Ok(serde_json::from_slice(&files::read(&self.stem.with_extension("status"))?)?)
    }

    /// The result of the running kernel, or that of each boot of another.
    pub fn results(&self) -> Result<Vec<ResultFile>> {
        let mut results = Vec::new();
        let of_running_kernel = self.stem.with_extension("json");
        if of_running_kernel.exists() {
            results.extend(ResultFile::read(of_running_kernel)?);
        }
        for boot in 1.. {
            let path = self.stem.with_extension(format!("json.{boot}"));
            if !path.exists() {
                break;
            }
            results.extend(ResultFile::read(path)?);
        }
        Ok(results)
    }
}
