//! The four ways to time a chain under traffic.

use std::os::fd::AsFd;

use anyhow::{Context, Result};
use libbpf_sys::{BPF_TRACE_FENTRY, BPF_TRACE_FEXIT};
use strum::IntoStaticStr;

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::link::{Link, Statistics};
use crate::kernel::map::Map;
use crate::kernel::perf::Hook;
use crate::kernel::program::{AttachTarget, Program};
use crate::workload::harness::PacketCounter;
use crate::workload::spec::ProgramSpec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum TimerKind {
    /// Timestamps in the first and the last program of a built-in chain
    Clock,
    /// fentry and fexit on our own entry program
    Fexit,
    /// A kprobe and a kretprobe round the kernel function that runs the hook
    Kprobe,
    /// The kernel's run-time statistics, which slow every BPF program on the machine
    Stats,
}

impl TimerKind {
    pub fn name(self) -> String {
        <&str>::from(self).to_owned()
    }
}

/// A timer that is running. Dropping it detaches all that it attached.
pub struct Timer<'a> {
    pub choice: TimerKind,
    counters: &'a Map,
    links: Vec<Link>,
    hooks: Vec<Hook>,
    statistics: Option<Statistics>,
}

impl<'a> Timer<'a> {
    pub fn start(choice: TimerKind, counters: &'a Map, prog_type: BpfProgType) -> Result<Timer<'a>> {
        let mut timer = Timer { choice, counters, links: Vec::new(), hooks: Vec::new(), statistics: None };
        match choice {
            TimerKind::Clock => {}
            TimerKind::Fexit => {
                timer.watch(&Program::load(&ProgramSpec::idle(0, 0).traceable(), prog_type, &[], None)?)?;
                timer.links.clear();
            }
            TimerKind::Kprobe => {
                // tcx is inlined into the receive path, so under this timer tc programs hang on clsact.
                let function = if prog_type == BpfProgType::XDP { c"do_xdp_generic" } else { c"cls_bpf_classify" };
                for (spec, on_return) in PacketCounter::timer_pair().iter().zip([false, true]) {
                    let attach = || {
                        Result::<_>::Ok(Hook::kprobe(
                            function,
                            on_return,
                            &Program::load(spec, BpfProgType::KPROBE, &[counters.as_fd()], None)?,
                        )?)
                    };
                    timer.hooks.push(
                        attach().with_context(|| format!("this kernel has no kprobes, or no function {function:?}"))?,
                    );
                }
            }
            TimerKind::Stats => timer.statistics = Some(Statistics::enable()?),
        }
        Ok(timer)
    }

    /// Readies an entry program to be timed. Only its main function is traced: on older kernels a trampoline on
    /// a subprogram that tail-calls destroys the count of hops.
    pub fn watch(&mut self, entry: &Program) -> Result<()> {
        for (spec, attach_type) in PacketCounter::timer_pair()
            .iter()
            .zip([BPF_TRACE_FENTRY, BPF_TRACE_FEXIT])
            .filter(|_| self.choice == TimerKind::Fexit)
        {
            let target = AttachTarget { program: entry, function: 0, attach_type };
            let attach = || {
                Result::<_>::Ok(Link::tracing(
                    &Program::load(spec, BpfProgType::TRACING, &[self.counters.as_fd()], Some(target))?,
                    None,
                )?)
            };
            self.links.push(attach().context("this kernel refuses fentry and fexit")?);
        }
        Ok(())
    }

    /// The packets timed so far, and their total time. `entry` is the program that is attached.
    pub fn read(&self, entry: &Program) -> Result<(u64, u64)> {
        if self.statistics.is_some() {
            return Ok(entry.info().map(|info| (info.runs, info.run_time.as_nanos() as u64))?);
        }
        let counters = self.counters.counters()?;
        Ok((counters[PacketCounter::TIMED], counters[PacketCounter::TIME]))
    }
}
