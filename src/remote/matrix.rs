//! One job on every kernel with every command line.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};
use strum::IntoStaticStr;

use super::guest::qemu::{self, Guest};
use super::job::Job;
use super::store::{Place, Store};
use crate::cli::console;
use crate::compare::pool::pool;
use crate::model::{Arch, Clock};
use crate::results::ResultFile;
use crate::util::digest::digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Mitigations {
    /// What the kernel chooses for the CPU
    Default,
    /// None at all
    Off,
    /// Retpolines for Spectre v2 (x86-64)
    Retpoline,
    /// No Spectre v2 mitigation; the others stay
    NoRetpoline,
    /// Constant blinding in the JIT, for everyone
    Harden,
}

/// A kernel command line, and what to call it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cmdline {
    pub name: String,
    pub words: String,
}

impl From<Mitigations> for Cmdline {
    fn from(preset: Mitigations) -> Cmdline {
        let (name, words) = match preset {
            Mitigations::Default => ("", ""),
            Mitigations::Off => ("off", "mitigations=off"),
            Mitigations::Retpoline => ("retpoline", "spectre_v2=retpoline"),
            Mitigations::NoRetpoline => ("no-retpoline", "nospectre_v2"),
            Mitigations::Harden => ("harden", "sysctl.net.core.bpf_jit_harden=2"),
        };
        Cmdline { name: name.to_owned(), words: words.to_owned() }
    }
}

pub struct Matrix<'a> {
    pub kernels: &'a [String],
    pub cmdlines: &'a [Cmdline],
    pub job: Job,
    pub guests: &'a qemu::Options,
    /// The default is five for real time and one for counts.
    pub boots: Option<usize>,
    /// Guests at once, where they only count.
    pub jobs: usize,
}

/// A kernel with one command line.
struct Entry<'a> {
    guest: Option<&'a Guest>,
    cmdline: &'a str,
    place: Place,
    fingerprint: String,
    boots: usize,
    done: Mutex<Vec<ResultFile>>,
    outcome: Mutex<Option<Result<ResultFile>>>,
}

/// Which entry each boot is for. Every other pass runs backwards, so that drift favours no kernel.
fn boot_order(boots: &[usize]) -> Vec<usize> {
    let pass = |pass: usize| {
        let mut entries: Vec<usize> = (0..boots.len()).filter(|entry| pass < boots[*entry]).collect();
        if pass % 2 == 1 {
            entries.reverse();
        }
        entries
    };
    (0..boots.iter().copied().max().unwrap_or(0)).flat_map(pass).collect()
}

impl Entry<'_> {
    fn settle(&self, outcome: Result<ResultFile>) {
        *self.outcome.lock().expect("no worker panics") = Some(outcome);
    }

    fn boot(&self) {
        let open = self.outcome.lock().expect("no worker panics").is_none() && !console::interrupted();
        let Some(guest) = self.guest.filter(|_| open) else { return };
        // Held through the boot: two boots of one entry would share its log.
        let mut done = self.done.lock().expect("no worker panics");
        let count = if self.boots > 1 { format!(" ({} of {})", done.len() + 1, self.boots) } else { String::new() };
        console::note(&format!("booting {}{count}", self.place.label));
        match guest.measure(self.cmdline, &self.place.log) {
            Ok(result) => done.push(result),
            Err(_) if console::interrupted() => {}
            Err(error) => self.settle(Err(error)),
        }
        if done.len() == self.boots {
            self.settle(pool(&done).and_then(|result| self.place.save(result, &self.fingerprint)));
        }
    }
}

impl Matrix<'_> {
    /// The label and outcome of each guest that finished or failed. One that fails stops no other.
    pub fn run(&self, store: &mut Store) -> Result<Vec<(String, Result<ResultFile>)>> {
        let prepare = |kernel: &String| Guest::prepare(kernel, std::slice::from_ref(&self.job), self.guests);
        let guests: Vec<Result<Guest>> =
            self.kernels.iter().take_while(|_| !console::interrupted()).map(prepare).collect();
        let mut entries = Vec::new();
        for (kernel, guest) in self.kernels.iter().zip(&guests) {
            for cmdline in self.cmdlines {
                entries.push(self.entry(kernel, guest, cmdline, store)?);
            }
        }
        let timed = guests.iter().flatten().any(|guest| guest.clock == Clock::Hardware);
        let order = boot_order(&entries.iter().map(|entry| entry.boots).collect::<Vec<_>>());
        let next = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for _ in 0..if timed { 1 } else { self.jobs.min(order.len()) } {
                scope.spawn(|| {
                    while let Some(entry) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
                        entries[*entry].boot();
                    }
                });
            }
        });
        let settled = |entry: Entry| Some((entry.place.label, entry.outcome.into_inner().ok()??));
        Ok(entries.into_iter().filter_map(settled).collect())
    }

    fn entry<'a>(
        &self,
        kernel: &str,
        guest: &'a Result<Guest>,
        cmdline: &'a Cmdline,
        store: &mut Store,
    ) -> Result<Entry<'a>> {
        let arch = guest.as_ref().map(Guest::arch).ok().or(self.guests.arch).filter(|arch| *arch != Arch::host());
        let words = [kernel, arch.map(Arch::short_name).unwrap_or_default(), &cmdline.name].map(str::to_owned);
        let place = store.place(&words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "));
        let (mut boots, mut fingerprint) = (0, String::new());
        let outcome = match guest {
            Err(error) => Some(Err(anyhow!("{error:#}"))),
            Ok(guest) => {
                boots = self.boots.unwrap_or(if guest.clock == Clock::Hardware { 5 } else { 1 });
                fingerprint = digest([&guest.digest, &cmdline.words, &boots.to_string()]);
                place.finished(&fingerprint).map(Ok)
            }
        };
        match outcome {
            Some(Ok(_)) => console::note(&format!("keeping {}: nothing has changed", place.label)),
            _ => place.retire()?,
        }
        let (guest, cmdline) = (guest.as_ref().ok(), cmdline.words.as_str());
        Ok(Entry { guest, cmdline, place, fingerprint, boots, done: Mutex::default(), outcome: Mutex::new(outcome) })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn boots_alternate_and_pass_over_failed_kernels() {
        assert_eq!(super::boot_order(&[3, 0, 3, 3]), [0, 2, 3, 3, 2, 0, 0, 2, 3]);
    }
}
