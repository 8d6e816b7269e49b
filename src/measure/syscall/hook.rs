//! Attaching to `sys_enter`, quickly enough to change programs every few milliseconds.
//!
//! Closing a perf event takes its program off at once, and then waits for grace periods: about 200 ms if it
//! was the tracepoint's last. So an event with no program is kept open beside it, and closing is left to
//! other threads.

use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::producers::time_calls;
use crate::kernel::link::Link;
use crate::kernel::map::Map;
use crate::kernel::perf::{Hook, Tracepoint};
use crate::kernel::program::Program;

pub struct SysEnter {
    /// None for the raw tracepoint.
    tracepoint: Option<Tracepoint>,
    placeholder: Option<Hook>,
    closing: Vec<JoinHandle<()>>,
}

pub struct Attached {
    _hook: Option<Hook>,
    _link: Option<Link>,
}

impl SysEnter {
    pub fn new(through_perf: bool) -> Result<SysEnter> {
        let tracepoint = through_perf.then(|| Tracepoint::find("raw_syscalls/sys_enter")).transpose();
        let tracepoint =
            tracepoint.context("cannot find the tracepoint in tracefs, or mount that; try --attach raw-tracepoint")?;
        Ok(SysEnter { tracepoint, placeholder: None, closing: Vec::new() })
    }

    pub fn attach(&mut self, program: &Program) -> Result<Attached> {
        let mut attach = || -> std::io::Result<Attached> {
            let Some(tracepoint) = self.tracepoint else {
                return Ok(Attached { _hook: None, _link: Some(Link::tracing(program, Some(c"sys_enter"))?) });
            };
            if self.placeholder.is_none() {
                self.placeholder = Some(Hook::tracepoint(tracepoint, None)?);
            }
            Ok(Attached { _hook: Some(Hook::tracepoint(tracepoint, Some(program))?), _link: None })
        };
        attach().context("cannot attach to the tracepoint")
    }

    /// Returns once a system call no longer moves the program's counters.
    pub fn detach(&mut self, attached: Attached, counters: &Map) -> Result<()> {
        self.closing.retain(|thread| !thread.is_finished());
        self.closing.push(std::thread::spawn(|| drop(attached)));
        let started = Instant::now();
        loop {
            std::thread::sleep(Duration::from_micros(100));
            let before = counters.counters()?;
            time_calls(2);
            if counters.counters()? == before {
                return Ok(());
            }
            ensure!(started.elapsed() < Duration::from_secs(30), "the kernel does not detach the program");
        }
    }

    /// Leaves nothing at all on the tracepoint.
    pub fn clear(&mut self) {
        self.closing.drain(..).for_each(|thread| drop(thread.join()));
        self.placeholder = None;
    }
}

impl Drop for SysEnter {
    fn drop(&mut self) {
        self.clear();
    }
}
