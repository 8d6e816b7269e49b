//! Running tailcost on real hosts, through Ansible.

mod stage;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::json;

use self::stage::Stage;
use super::bundle::Binary;
use super::job::Job;
use super::store::{Place, Store};
use crate::cli::console;
use crate::compare::pool::pool;
use crate::kernel::child::Running;
use crate::kernel::external::{ANSIBLE, output_of};
use crate::results::ResultFile;
use crate::util::files;
use crate::util::text::last_lines;

/// Beyond this, the controller runs out of memory before the hosts run out of work.
const MOST_FORKS: usize = 50;

pub struct Reboots {
    pub allowed: bool,
    pub boots: u16,
    pub serial: u16,
    pub max_fail: u16,
    pub drain: Option<PathBuf>,
    pub undrain: Option<PathBuf>,
}

pub struct Fleet<'a> {
    pub inventory: &'a [PathBuf],
    pub limit: Option<&'a str>,
    pub out: &'a Path,
    pub job: Job,
    pub binaries: &'a [Binary],
    pub jobs: Option<usize>,
    pub timeout: Duration,
    pub reboots: Reboots,
}

/// What the role writes when it has finished with a host.
#[derive(Deserialize)]
struct Status {
    error: Option<String>,
    #[serde(default)]
    identity: String,
    #[serde(default)]
    kept: bool,
}

/// Ansible would expand braces in a variable's text, so anything of the user's is marked as not a template.
fn verbatim(text: impl AsRef<str>) -> serde_json::Value {
    json!({ "__ansible_unsafe": text.as_ref() })
}

impl Fleet<'_> {
    fn playbook(&self, stage: &Stage, limit: Option<&str>) -> Result<std::process::Command> {
        let mut command = ANSIBLE.command()?;
        for inventory in self.inventory {
            // With a comma it is a list of hosts, not a path.
            ensure!(
                inventory.exists() || inventory.to_string_lossy().contains(','),
                "there is no inventory at {}",
                inventory.display()
            );
            command.arg("--inventory").arg(inventory);
        }
        command.args(limit.map(|limit| format!("--limit={limit}"))).arg(stage.playbook());
        // Ansible refuses to start in a locale that is not UTF-8.
        command
            .env("LC_ALL", "C.UTF-8")
            .env("ANSIBLE_NOCOLOR", "1")
            .env("ANSIBLE_INVENTORY_UNPARSED_FAILED", "1")
            .stdin(Stdio::null());
        Ok(command)
    }

    fn hosts(&self, stage: &Stage, limit: Option<&str>) -> Result<Vec<String>> {
        let listing = output_of(self.playbook(stage, limit)?.arg("--list-hosts"))
            .context("cannot read the inventory, or --limit matches no host")?;
        let mut hosts = crate::util::text::distinct(
            listing.lines().filter_map(|line| line.strip_prefix("      ")).map(str::to_owned),
        );
        hosts.sort_by(|a, b| crate::util::text::natural(a, b));
        ensure!(!hosts.is_empty(), "the inventory has no host");
        Ok(hosts)
    }

    /// The label and outcome of each host that finished or failed.
    pub fn run(&self) -> Result<Vec<(String, Result<ResultFile>)>> {
        let mut store = Store::open(self.out)?;
        let stage = Stage::new(&self.job, self.binaries)?;
        // File names are given out over all hosts, so that --limit does not change them.
        let mut places: Vec<Place> = self.hosts(&stage, None)?.iter().map(|host| store.place(host)).collect();
        if self.limit.is_some() {
            let chosen = self.hosts(&stage, self.limit)?;
            places.retain(|place| chosen.contains(&place.label));
        }
        let log_path = self.out.join("ansible.log");
        let log = File::create(&log_path).with_context(|| format!("cannot write {}", log_path.display()))?;
        let variables = stage.file("variables.json", self.variables(&stage, &places)?.to_string().as_bytes())?;
        let mut command = self.playbook(&stage, self.limit)?;
        command
            .arg(format!("--extra-vars=@{}", variables.display()))
            .arg(format!("--forks={}", self.jobs.unwrap_or(places.len().min(MOST_FORKS))));
        // In a group of its own, so that on Ctrl-C it can be ended with all its workers.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut ansible =
            Running::spawn(command.stdout(log.try_clone()?).stderr(log)).context("cannot start ansible-playbook")?;
        console::note(&format!(
            "measuring on {}; Ansible's log is in {}",
            crate::util::text::counted(places.len(), "host"),
            log_path.display()
        ));

        let mut outcomes = BTreeMap::<usize, Result<ResultFile>>::new();
        loop {
            let ended = ansible.try_wait()?.is_some();
            for (number, place) in places.iter().enumerate() {
                let status = stage.results().join(format!("{number}.status"));
                if !outcomes.contains_key(&number) && status.exists() {
                    let (word, outcome) = collect(&stage, number, place)
                        .map_or_else(|error| ("failed", Err(error)), |(word, result)| (word, Ok(result)));
                    outcomes.insert(number, outcome);
                    console::note(&format!("[{}/{}] {}: {word}", outcomes.len(), places.len(), place.label));
                }
            }
            if console::interrupted() {
                let _ = nix::sys::signal::killpg(
                    nix::unistd::Pid::from_raw(ansible.id() as i32),
                    nix::sys::signal::Signal::SIGTERM,
                );
                if self.reboots.allowed {
                    console::warning(
                        "a host that was being rebooted may be left drained and on the trial kernel; a rerun cleans up",
                    );
                }
            }
            if ended || console::interrupted() {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        let said = last_lines(
            &files::read_text(&log_path)
                .unwrap_or_default()
                .split("PLAY RECAP")
                .next()
                .unwrap_or_default()
                .replace('*', ""),
            3,
        );
        let unfinished = |place: &Place| {
            (!console::interrupted()).then(|| {
                place.retire().and(Err(anyhow!("Ansible did not finish it; see {}:\n{said}", log_path.display())))
            })
        };
        Ok(places
            .iter()
            .enumerate()
            .filter_map(|(number, place)| {
                Some((place.label.clone(), outcomes.remove(&number).or_else(|| unfinished(place))?))
            })
            .collect())
    }

    fn variables(&self, stage: &Stage, places: &[Place]) -> Result<serde_json::Value> {
        let finished = |place: &Place| {
            Some((place.label.clone(), place.previous()?.fingerprint?.strip_prefix(&stage.digest)?.to_owned()))
        };
        let path = |path: &Path| {
            Result::<_>::Ok(verbatim(
                path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?.to_string_lossy(),
            ))
        };
        let Reboots { allowed, boots, serial, max_fail, drain, undrain } = &self.reboots;
        let mut variables = json!({
            "tailcost_binaries": stage.programs,
            "tailcost_arguments": self.job.arguments.iter().map(verbatim).collect::<Vec<_>>(),
            "tailcost_files": stage.inputs,
            "tailcost_out": stage.results(),
            "tailcost_numbers": places.iter().zip(0..).map(|(place, number)| (&place.label, number)).collect::<BTreeMap<_, u32>>(),
            "tailcost_name": "{{ tailcost_numbers[inventory_hostname] }}",
            "tailcost_finished": places.iter().filter_map(finished).collect::<BTreeMap<_, _>>(),
            "tailcost_timeout": self.timeout.as_secs().max(1),
            "tailcost_allow_reboot": allowed,
            "tailcost_boots": boots,
            "tailcost_serial": serial,
            "tailcost_max_fail": max_fail,
        });
        for (name, tasks) in [("tailcost_drain", drain), ("tailcost_undrain", undrain)] {
            if let Some(tasks) = tasks {
                variables[name] = path(tasks)?;
            }
        }
        Ok(variables)
    }
}

/// Saves a host's result under its alias, and says what became of the host.
fn collect(stage: &Stage, number: usize, place: &Place) -> Result<(&'static str, ResultFile)> {
    let status: Status = serde_json::from_slice(&files::read(&stage.results().join(format!("{number}.status")))?)?;
    let fingerprint = format!("{}{}", stage.digest, status.identity);
    if let Some(result) = place.finished(&fingerprint).filter(|_| status.kept) {
        return Ok(("kept, since nothing has changed", result));
    }
    place.retire()?;
    if let Some(error) = status.error {
        return Err(anyhow!("{}", error.trim().trim_start_matches("error: ")));
    }
    let single = stage.results().join(format!("{number}.json"));
    let boots =
        (1..).map(|boot| stage.results().join(format!("{number}.json.{boot}"))).take_while(|path| path.exists());
    let runs = Some(single)
        .filter(|path| path.exists())
        .into_iter()
        .chain(boots)
        .map(ResultFile::read)
        .collect::<Result<Vec<_>>>()?;
    Ok(("measured", place.save(pool(&runs.concat())?, &fingerprint)?))
}
