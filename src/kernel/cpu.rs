//! Pinning a thread to a CPU.

use anyhow::{Context, Result, bail};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::hybrid::Topology;
use crate::model::CpuId;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The CPUs that this thread may run on.
pub fn allowed() -> Result<Vec<CpuId>> {
    let set = sched_getaffinity(THIS_THREAD).context("cannot read the CPU affinity")?;
    Ok((0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).map(|cpu| CpuId(cpu as u32)).collect())
}

/// The CPUs that this thread may run on, from the best to measure on.
pub fn best_first() -> Result<Vec<CpuId>> {
    Ok(Topology::here().best_first(allowed()?))
}

/// The CPU that is measured on unless the user names one.
pub fn default() -> Result<CpuId> {
    best_first()?.first().copied().context("this process may use no CPU")
}

pub(super) fn set_of(cpus: &[CpuId]) -> nix::Result<CpuSet> {
    let mut set = CpuSet::new();
    for cpu in cpus {
        set.set(cpu.0 as usize)?;
    }
    Ok(set)
}

/// Holds this thread on one CPU until dropped.
pub struct Pinned {
    pub cpu: CpuId,
    before: CpuSet,
}

impl Pinned {
    /// Pins this thread to that CPU, or to the [`default`] one.
    pub fn to(cpu: Option<CpuId>) -> Result<Pinned> {
        let cpu = cpu.map_or_else(default, Ok)?;
        let before = set_of(&allowed()?)?;
        if set_of(&[cpu]).and_then(|set| sched_setaffinity(THIS_THREAD, &set)).is_err() {
            let online = super::host::read("/sys/devices/system/cpu/online").unwrap_or_default();
            bail!(
                "CPU {cpu} is offline, absent, or outside this process's cpuset; choose one of the online CPUs, {online}"
            );
        }
        Ok(Pinned { cpu, before })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // This fails only if all those CPUs went offline, and then there is nothing to go back to.
        let _ = sched_setaffinity(THIS_THREAD, &self.before);
    }
}

/// Gives this thread the highest priority, and memory from its own NUMA node.
pub fn isolate() -> Result<()> {
    const MPOL_LOCAL: libc::c_long = 4;
    const HIGHEST_PRIORITY: libc::c_int = -20;
    // SAFETY: neither call is given a pointer. On Linux both act on the calling thread alone.
    unsafe {
        // A kernel without NUMA refuses this, and all its memory is local.
        libc::syscall(libc::SYS_set_mempolicy, MPOL_LOCAL, 0usize, 0usize);
        super::sys::check(libc::setpriority(libc::PRIO_PROCESS, 0, HIGHEST_PRIORITY))
            .map(drop)
            .context("--isolate needs CAP_SYS_NICE; run with sudo")
    }
}
