//! perf events, and programs attached through them to tracepoints, probes and timers.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::host;
use super::mounts;
use super::program::Program;
use super::sys::{c_string, check, owned};
use crate::model::CpuId;

/// Whose activity an event sees.
#[derive(Clone, Copy)]
pub enum Scope {
    ThisThread,
    Cpu(CpuId),
}

pub(super) fn open(mut attributes: perf_event_attr, scope: Scope) -> io::Result<OwnedFd> {
    attributes.size = size_of::<perf_event_attr>() as u32;
    let (pid, cpu) = match scope {
        Scope::ThisThread => (0, -1),
        Scope::Cpu(cpu) => (-1, cpu.0 as i32),
    };
    // SAFETY: the attributes, and any name that they point to, outlive the call, which opens a descriptor.
    unsafe { owned(perf_event_open(&mut attributes, pid, cpu, -1, perf::PERF_FLAG_FD_CLOEXEC.into())) }
}

fn attributes(event_type: u32, config: u64) -> perf_event_attr {
    perf_event_attr { type_: event_type, config, ..perf_event_attr::default() }
}

/// What an event counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// The nanoseconds of a timer, which cannot interrupt code that has switched interrupts off.
    Timer,
    Cycles,
    /// It opens, and never counts.
    #[cfg(test)]
    Dummy,
}

impl Counter {
    pub(super) fn attributes(self) -> perf_event_attr {
        match self {
            Counter::Timer => attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK.into()),
            Counter::Cycles => attributes(perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CPU_CYCLES.into()),
            #[cfg(test)]
            Counter::Dummy => attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_DUMMY.into()),
        }
    }

    /// What perf calls it.
    pub fn name(self) -> &'static str {
        if self == Counter::Timer { "cpu-clock" } else { "cycles" }
    }

    /// What it counts while `work` is done.
    pub fn count(self, scope: Scope, work: impl FnOnce()) -> io::Result<u64> {
        let mut event = File::from(open(self.attributes(), scope)?);
        work();
        let mut count = [0; size_of::<u64>()];
        event.read_exact(&mut count)?;
        Ok(u64::from_ne_bytes(count))
    }
}

pub fn has_cycle_counter() -> bool {
    Counter::Cycles.count(Scope::ThisThread, || ()).is_ok_and(|count| count > 0)
}

/// Where a probe fires, as bit 0 of its event's `config`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Entry = 0,
    Return = 1,
}

/// A program attached to a tracepoint, a probe or a timer, until this is dropped.
pub struct Hook {
    _event: OwnedFd,
}

impl Hook {
    /// The program of a tracepoint or a probe runs on every CPU, whichever its event is for.
    fn attach(attributes: perf_event_attr, program: Option<&Program>) -> io::Result<Hook> {
        Hook::attach_on(super::cpu::allowed().map_err(io::Error::other)?[0], attributes, program)
    }

    fn attach_on(cpu: CpuId, attributes: perf_event_attr, program: Option<&Program>) -> io::Result<Hook> {
        let event = open(attributes, Scope::Cpu(cpu))?;
        if let Some(program) = program {
            // SAFETY: both descriptors are open, and the request takes no pointer.
            check(unsafe { ioctls::SET_BPF(event.as_raw_fd(), program.as_fd().as_raw_fd() as u32) })?;
        }
        Ok(Hook { _event: event })
    }

    /// Attaches to a tracepoint. With no program, it only keeps the tracepoint switched on.
    pub fn tracepoint(tracepoint: Tracepoint, program: Option<&Program>) -> io::Result<Hook> {
        Hook::attach(attributes(perf::PERF_TYPE_TRACEPOINT, tracepoint.0), program)
    }

    /// Attaches to the start or the return of a function. It fails with `Unsupported` on a kernel without kprobes.
    pub fn kprobe(function: &CStr, probe: Probe, program: &Program) -> io::Result<Hook> {
        Hook::probe("kprobe", function, 0, probe, program)
    }

    /// The same for the function at this offset of an executable or a library, in every process that maps it.
    pub fn uprobe(file: &Path, offset: u64, probe: Probe, program: &Program) -> io::Result<Hook> {
        Hook::probe("uprobe", &c_string(file.as_os_str().as_encoded_bytes())?, offset, probe, program)
    }

    fn probe(kind: &str, target: &CStr, offset: u64, probe: Probe, program: &Program) -> io::Result<Hook> {
        let event_type =
            host::read(format!("/sys/bus/event_source/devices/{kind}/type")).and_then(|number| number.parse().ok());
        let mut attributes = attributes(event_type.ok_or(io::ErrorKind::Unsupported)?, probe as u64);
        attributes.__bindgen_anon_3.config1 = target.as_ptr() as u64;
        attributes.__bindgen_anon_4.config2 = offset;
        Hook::attach(attributes, Some(program))
    }

    /// Runs the program this many times a second on one CPU.
    pub fn timer(cpu: CpuId, hertz: u64, program: &Program) -> io::Result<Hook> {
        let mut attributes = Counter::Timer.attributes();
        attributes.__bindgen_anon_1.sample_freq = hertz;
        attributes.set_freq(1);
        Hook::attach_on(cpu, attributes, Some(program))
    }
}

#[derive(Clone, Copy)]
pub struct Tracepoint(u64);

impl Tracepoint {
    /// Looks up `group/name`. tracefs need not be mounted.
    pub fn find(name: &str) -> io::Result<Tracepoint> {
        const TRACEFS: &str = "/sys/kernel/tracing";
        let read = || host::read(format!("{TRACEFS}/events/{name}/id")).and_then(|id| id.parse().ok()).map(Tracepoint);
        match read() {
            Some(tracepoint) => Ok(tracepoint),
            None => mounts::with_private(TRACEFS, "tracefs", || read().ok_or(io::ErrorKind::NotFound.into())),
        }
    }
}
