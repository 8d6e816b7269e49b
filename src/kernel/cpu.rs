//! Pinning to a CPU, and the reference loop that shows its speed.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::units::CpuId;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The CPUs that this thread may run on.
pub fn allowed() -> Result<Vec<CpuId>> {
    let set = sched_getaffinity(THIS_THREAD).context("cannot read the CPU affinity")?;
    Ok((0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).map(|cpu| CpuId(cpu as u32)).collect())
}

pub(super) fn set_of(cpus: &[CpuId]) -> nix::Result<CpuSet> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|cpu| set.set(cpu.0 as usize))?;
    Ok(set)
}

/// Holds this thread on one CPU until dropped.
pub struct Pinned {
    pub cpu: CpuId,
    before: CpuSet,
}

impl Pinned {
    /// The default is the last CPU allowed, since the first takes most interrupts.
    pub fn to(cpu: Option<CpuId>) -> Result<Pinned> {
        let allowed = allowed()?;
        let cpu = cpu.or(allowed.last().copied()).context("this process may use no CPU")?;
        let before = set_of(&allowed)?;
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
        // It fails only if all those CPUs went offline, and then there is nothing to go back to.
        let _ = sched_setaffinity(THIS_THREAD, &self.before);
    }
}

/// Gives this thread the highest priority, and memory from its own NUMA node.
pub fn isolate() -> Result<()> {
    const MPOL_LOCAL: libc::c_long = 4;
    // SAFETY: neither call is given a pointer. On Linux both act on the calling thread alone.
    unsafe {
        // A kernel without NUMA refuses this, and all its memory is local.
        libc::syscall(libc::SYS_set_mempolicy, MPOL_LOCAL, 0usize, 0usize);
        super::sys::check(libc::setpriority(libc::PRIO_PROCESS, 0, -20))
            .map(drop)
            .context("--isolate needs CAP_SYS_NICE; run with sudo")
    }
}

/// Names the loop, so that readings of different loops are never compared.
pub const REFERENCE_NAME: &str = if cfg!(debug_assertions) { "alu-1-unoptimised" } else { "alu-1" };

/// Times a fixed run of independent ALU operations, in ns. It slows with the clock frequency and with a busy
/// sibling thread, as BPF code does, and owes nothing to the kernel or its JIT.
#[inline(never)]
pub fn time_reference() -> f64 {
    let [mut a, mut b, mut c, mut d] = [1usize, 2, 3, 4];
    macro_rules! step {
        ($($_each:tt)*) => {$(
            let _ = stringify!($_each);
            [a, b, c, d] = [a.wrapping_add(3), b ^ 5, c.wrapping_sub(7), d ^ 9];
            // SAFETY: the template is a comment. It only stops the compiler from folding the steps together.
            unsafe { std::arch::asm!("/* {0} {1} {2} {3} */", inout(reg) a, inout(reg) b, inout(reg) c, inout(reg) d, options(nomem, nostack)) };
        )*};
    }
    let started = Instant::now();
    // The body is long, so that where the linker puts it hardly matters.
    for _ in 0..1500 {
        step!(x x x x x x x x x x x x x x x x x x x x x x x x x x x x x x x x);
    }
    started.elapsed().as_nanos() as f64
}
