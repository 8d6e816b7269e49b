//! The runner's QEMU backend: which guest boots when.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Error, Result, anyhow};

use super::options::Accelerator;
use super::qemu::Guest;
use crate::remote::fingerprint::Fingerprint;
use crate::remote::runner::{Backend, Task};
use crate::results::ResultFile;
use crate::util::monitor::Monitor;

/// A kernel with one command line.
pub struct Machine<'a> {
    /// What the lines of progress call it.
    pub name: String,
    /// The guest, or the reason why its kernel could not be made into one.
    pub guest: Result<&'a Guest, &'a Error>,
    pub cmdline: &'a str,
    pub boots: usize,
}

pub struct Qemu {
    /// How many guests run at once, if all of them count instructions. Timed guests would disturb one another.
    pub parallel: usize,
    /// Whether each reused result gets a line of progress.
    pub notes_reuse: bool,
}

/// A task that needs boots, with the results of those that are done.
struct Pending<'t, 'a> {
    task: &'t mut Task<Machine<'a>>,
    guest: &'a Guest,
    fingerprint: Fingerprint,
    results: Vec<ResultFile>,
}

impl Pending<'_, '_> {
    fn boot(&mut self, monitor: &dyn Monitor) {
        if !self.task.is_open() || monitor.is_cancelled() {
            return;
        }
        let Machine { ref name, cmdline, boots, .. } = self.task.machine;
        if boots > 1 {
            monitor.note(&format!("booting {name} ({} of {boots})", self.results.len() + 1));
        } else {
            monitor.note(&format!("booting {name}"));
        }
        match self.guest.measure(cmdline, self.task.log(), monitor) {
            Ok(result) => self.results.push(result),
            Err(_) if monitor.is_cancelled() => {}
            Err(error) => self.task.fail(error),
        }
        if self.results.len() == boots {
            self.task.complete(&self.results, &self.fingerprint);
        }
    }
}

/// Takes the number of boots of each machine, and gives the machine for each boot. Every other pass runs backwards, so
/// that drift favours no kernel.
fn boot_order(boots: &[usize]) -> Vec<usize> {
    let passes = boots.iter().copied().max().unwrap_or(0);
    let mut order = Vec::new();
    for pass in 0..passes {
        let mut machines: Vec<usize> = (0..boots.len()).filter(|machine| pass < boots[*machine]).collect();
        if pass % 2 == 1 {
            machines.reverse();
        }
        order.extend(machines);
    }
    order
}

fn boot_all(pending: Vec<Pending>, workers: usize, monitor: &dyn Monitor) {
    let boots: Vec<usize> = pending.iter().map(|pending| pending.task.machine.boots).collect();
    let order = boot_order(&boots);
    // A worker holds the lock through a boot, since two boots of one machine would share its log.
    let pending: Vec<Mutex<Pending>> = pending.into_iter().map(Mutex::new).collect();
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..workers.min(order.len()) {
            scope.spawn(|| {
                while let Some(machine) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
                    pending[*machine].lock().expect("no worker panics").boot(monitor);
                }
            });
        }
    });
}

impl<'a> Backend<Machine<'a>> for Qemu {
    fn execute(&self, tasks: &mut [Task<Machine<'a>>], monitor: &dyn Monitor) -> Result<()> {
        let mut pending = Vec::new();
        let mut workers = self.parallel;
        for task in tasks {
            let guest = match task.machine.guest {
                Ok(guest) => guest,
                Err(error) => {
                    task.fail(anyhow!("{error:#}"));
                    continue;
                }
            };
            if guest.accelerator == Accelerator::Kvm {
                workers = 1;
            }
            let fingerprint = guest.fingerprint(task.machine.cmdline, task.machine.boots);
            if !task.reuse(&fingerprint)? {
                pending.push(Pending { task, guest, fingerprint, results: Vec::new() });
            } else if self.notes_reuse {
                monitor.note(&format!("keeping {}: nothing has changed", task.machine.name));
            }
        }
        boot_all(pending, workers, monitor);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn boots_alternate_and_pass_over_machines_that_have_had_theirs() {
        assert_eq!(super::boot_order(&[3, 1, 3, 3]), [0, 1, 2, 3, 3, 2, 0, 0, 2, 3]);
    }
}
