//! Attaching to `sys_enter`, quickly enough to change programs every few milliseconds.
//!
//! Closing a perf event takes its program off at once, and then waits for grace periods: on Linux 7.3, about
//! 200 ms if it was the tracepoint's last. So an event with no program is kept open beside it, and closing is left to
//! other threads.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use strum::IntoStaticStr;

use super::producers::time_calls;
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::link::Link;
use crate::kernel::map::Map;
use crate::kernel::perf::{Hook, Tracepoint};
use crate::kernel::program::Program;

/// The thread that detaches a program gets this long to run between two looks at the counters.
const DETACH_POLL: Duration = Duration::from_micros(100);
/// Detaching takes a fraction of a second at worst, so a wait this long will never end.
const DETACH_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Attach {
    /// raw_syscalls/sys_enter, through perf
    Tracepoint,
    /// sys_enter, with no perf event and no tracefs
    RawTracepoint,
}

impl Attach {
    pub(crate) fn prog_type(self) -> BpfProgType {
        match self {
            Attach::Tracepoint => BpfProgType::TRACEPOINT,
            Attach::RawTracepoint => BpfProgType::RAW_TRACEPOINT,
        }
    }
}

pub struct SysEnter {
    /// The raw tracepoint needs none.
    tracepoint: Option<Tracepoint>,
    /// The event with no program.
    placeholder: Option<Hook>,
    closing: Vec<JoinHandle<()>>,
}

/// Holds a program on `sys_enter`.
pub enum Attached {
    Event { _hook: Hook },
    Raw { _link: Link },
}

impl SysEnter {
    pub fn new(attach: Attach) -> Result<SysEnter> {
        let tracepoint = match attach {
            Attach::Tracepoint => Some(
                Tracepoint::find("raw_syscalls/sys_enter")
                    .context("cannot find the tracepoint in tracefs, or mount that; try --attach raw-tracepoint")?,
            ),
            Attach::RawTracepoint => None,
        };
        Ok(SysEnter { tracepoint, placeholder: None, closing: Vec::new() })
    }

    pub fn attach(&mut self, program: &Program) -> Result<Attached> {
        self.try_attach(program).context("cannot attach to the tracepoint")
    }

    fn try_attach(&mut self, program: &Program) -> io::Result<Attached> {
        let Some(tracepoint) = self.tracepoint else {
            return Ok(Attached::Raw { _link: Link::tracing(program, Some(c"sys_enter"))? });
        };
        if self.placeholder.is_none() {
            self.placeholder = Some(Hook::tracepoint(tracepoint, None)?);
        }
        Ok(Attached::Event { _hook: Hook::tracepoint(tracepoint, Some(program))? })
    }

    /// Returns once a system call no longer moves the program's counters.
    pub fn detach(&mut self, attached: Attached, counters: &Map) -> Result<()> {
        self.closing.retain(|thread| !thread.is_finished());
        self.closing.push(thread::spawn(|| drop(attached)));
        let started = Instant::now();
        loop {
            thread::sleep(DETACH_POLL);
            let before = counters.counters()?;
            // A chain may alternate between two paths, and two calls take both.
            time_calls(2);
            if counters.counters()? == before {
                return Ok(());
            }
            ensure!(started.elapsed() < DETACH_LIMIT, "the kernel does not detach the program");
        }
    }

    /// Leaves nothing at all on the tracepoint.
    pub fn clear(&mut self) {
        for thread in self.closing.drain(..) {
            thread.join().expect("closing a descriptor does not panic");
        }
        self.placeholder = None;
    }
}

impl Drop for SysEnter {
    fn drop(&mut self) {
        self.clear();
    }
}
