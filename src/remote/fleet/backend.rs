//! The runner's Ansible backend: one run of the playbook, whose hosts are collected as they finish.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::playbook::{Playbook, last_complaint};
use super::role::{self, HostFiles, HostNumber, Reboots};
use super::stage::Stage;
use crate::kernel::child::Running;
use crate::remote::job::Job;
use crate::remote::runner::{Backend, Outcome, Task};
use crate::util::monitor::Monitor;
use crate::util::text::counted;

/// With more forks than this, the controller runs out of memory before the hosts run out of work.
const MOST_FORKS: usize = 50;
/// Finished hosts and a cancellation are looked for this often, which a person takes for at once.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Ansible<'a> {
    pub playbook: Playbook<'a>,
    pub stage: &'a Stage,
    pub job: &'a Job,
    pub timeout: Duration,
    pub reboots: &'a Reboots,
    pub parallel: Option<usize>,
    pub log: PathBuf,
}

fn describe(outcome: &Outcome) -> &'static str {
    match outcome.result {
        Ok(_) if outcome.reused => "kept, since nothing has changed",
        Ok(_) => "measured",
        Err(_) => "failed",
    }
}

impl Ansible<'_> {
    fn start(&self, tasks: &[Task<HostNumber>]) -> Result<Running> {
        let log = File::create(&self.log).with_context(|| format!("cannot write {}", self.log.display()))?;
        let variables = role::variables(self.stage, self.job, self.timeout, self.reboots, tasks)?;
        let variables_file = self.stage.add_file("variables.json", variables.to_string().as_bytes())?;
        let forks = self.parallel.unwrap_or(tasks.len().min(MOST_FORKS));
        let mut command = self.playbook.command()?;
        command.arg(format!("--extra-vars=@{}", variables_file.display())).arg(format!("--forks={forks}"));
        // Ansible gets a process group of its own, so that it can be ended with all its workers.
        command.process_group(0).stdout(log.try_clone()?).stderr(log);
        Running::spawn(&mut command).context("cannot start ansible-playbook")
    }

    fn stop(&self, ansible: &Running, monitor: &dyn Monitor) {
        // This fails only if the whole group has ended already.
        let _ = killpg(Pid::from_raw(ansible.id() as i32), Signal::SIGTERM);
        if self.reboots.allowed {
            monitor.warning(
                "a host that was being rebooted may be left drained and on the trial kernel; a rerun cleans up",
            );
        }
    }

    /// Ends a task with what the role wrote for its host.
    fn collect(&self, task: &mut Task<HostNumber>, files: &HostFiles) -> Result<()> {
        let status = files.status()?;
        if let Some(error) = status.error {
            bail!("{}", error.trim());
        }
        let fingerprint = self.stage.fingerprint.on_host(&status.identity);
        if status.kept && task.reuse(&fingerprint)? {
            return Ok(());
        }
        task.complete(&files.results()?, &fingerprint);
        Ok(())
    }

    fn collect_finished_hosts(&self, tasks: &mut [Task<HostNumber>], monitor: &dyn Monitor) {
        let total = tasks.len();
        let mut finished = tasks.iter().filter(|task| !task.is_open()).count();
        for task in tasks {
            let files = HostFiles::of(self.stage, task.machine);
            if !task.is_open() || !files.has_status() {
                continue;
            }
            if let Err(error) = self.collect(task, &files) {
                task.fail(error);
            }
            if let Some(outcome) = task.outcome() {
                finished += 1;
                monitor.note(&format!("[{finished}/{total}] {}: {}", task.label, describe(outcome)));
            }
        }
    }
}

impl Backend<HostNumber> for Ansible<'_> {
    fn execute(&self, tasks: &mut [Task<HostNumber>], monitor: &dyn Monitor) -> Result<()> {
        let mut ansible = self.start(tasks)?;
        let log = self.log.display();
        monitor.note(&format!("measuring on {}; Ansible's log is in {log}", counted(tasks.len(), "host")));
        loop {
            let ended = ansible.try_wait()?.is_some();
            self.collect_finished_hosts(tasks, monitor);
            if monitor.is_cancelled() {
                self.stop(&ansible, monitor);
                return Ok(());
            }
            if ended {
                break;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        let complaint = last_complaint(&self.log);
        for task in tasks {
            if task.is_open() {
                task.fail(anyhow!("Ansible did not finish it; see {log}:\n{complaint}"));
            }
        }
        Ok(())
    }
}
