//! One job on every kernel with every command line.

use std::path::Path;

use anyhow::Result;
use strum::IntoStaticStr;

use super::guest::backend::{Machine, Qemu};
use super::guest::kernel_job::KernelJob;
use super::guest::options::Options;
use super::job::Job;
use super::runner::{Outcome, Runner};
use crate::model::Arch;
use crate::util::monitor::Monitor;

/// Real time differs from boot to boot, and this many boots give a usable confidence interval. Counts need one,
/// and so does replay, in which every placement is as fresh as a boot would make it.
const DEFAULT_TIMED_BOOTS: usize = 5;

/// A ready-made kernel command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Mitigations {
    Default,
    Off,
    Retpoline,
    NoRetpoline,
    Harden,
}

/// A kernel command line, and what to call it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cmdline {
    pub name: String,
    pub words: String,
}

impl Cmdline {
    /// A command line that the user typed, which is its own name.
    pub fn typed(words: &str) -> Cmdline {
        Cmdline { name: words.trim().to_owned(), words: words.trim().to_owned() }
    }
}

impl From<Mitigations> for Cmdline {
    fn from(preset: Mitigations) -> Cmdline {
        let words = match preset {
            Mitigations::Default => return Cmdline::default(),
            Mitigations::Off => "mitigations=off",
            Mitigations::Retpoline => "spectre_v2=retpoline",
            Mitigations::NoRetpoline => "nospectre_v2",
            // The command line sets sysctls since Linux 5.8 (3db978d480e2).
            Mitigations::Harden => "sysctl.net.core.bpf_jit_harden=2",
        };
        let name: &str = preset.into();
        Cmdline { name: name.to_owned(), words: words.to_owned() }
    }
}

pub struct Matrix<'a> {
    pub kernels: &'a [String],
    pub cmdlines: &'a [Cmdline],
    pub job: Job,
    pub guests: &'a Options,
    /// How often each kernel boots with each command line. The default depends on the clock.
    pub boots: Option<usize>,
    /// How many guests run at once, if all of them count instructions.
    pub parallel: usize,
}

impl Matrix<'_> {
    /// Gives the outcome of each guest that finished or failed, and saves the results in `folder`.
    pub fn run(&self, folder: &Path, monitor: &dyn Monitor) -> Result<Vec<Outcome>> {
        let mut runner = Runner::new(folder, monitor)?;
        let mut guests = Vec::new();
        for kernel in self.kernels {
            if monitor.is_cancelled() {
                break;
            }
            guests.push(KernelJob::prepare(kernel, &self.job, self.guests, monitor));
        }
        let mut tasks = Vec::new();
        for (kernel, guest) in self.kernels.iter().zip(&guests) {
            for cmdline in self.cmdlines {
                let label = self.label(kernel, guest, cmdline);
                let machine = Machine {
                    name: label.clone(),
                    guest: guest.as_ref(),
                    cmdline: &cmdline.words,
                    boots: self.boots_of(guest),
                };
                tasks.push(runner.task(label, machine));
            }
        }
        runner.run(&Qemu { parallel: self.parallel, notes_reuse: true }, tasks)
    }

    fn boots_of(&self, guest: &Result<KernelJob>) -> usize {
        let Ok(guest) = guest else { return 0 };
        self.boots.unwrap_or(if guest.is_timed_in_guest() { DEFAULT_TIMED_BOOTS } else { 1 })
    }

    /// A label has the kernel, its architecture if that is not this machine's, and the command line's name.
    fn label(&self, kernel: &str, guest: &Result<KernelJob>, cmdline: &Cmdline) -> String {
        let arch = match guest {
            Ok(guest) => guest.arch(),
            Err(_) => self.guests.arch_or_host(),
        };
        let mut words = vec![kernel];
        if arch != Arch::host() {
            words.push(arch.short_name());
        }
        words.push(&cmdline.name);
        words.retain(|word| !word.is_empty());
        words.join(" ")
    }
}
