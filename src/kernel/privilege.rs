//! What this process may do, and its resource limits.

use anyhow::{Error, Result, bail};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};

use super::program::Program;
use crate::bpf::prog_type::BpfProgType;
use crate::util::error::PermissionDenied;
use crate::workload::spec::ProgramSpec;

/// The most descriptors that `fs.nr_open` allows by default. Every load holds a few until its run ends.
const WANTED_DESCRIPTORS: u64 = 1 << 20;

/// A capability, by its number in the kernel.
#[derive(Clone, Copy)]
pub enum Capability {
    SysAdmin = 21,
    Perfmon = 38,
}

/// Whether this thread has the capability, or CAP_SYS_ADMIN, which stands in for the others that BPF needs.
pub fn has(capability: Capability) -> bool {
    let status = super::host::read("/proc/thread-self/status").unwrap_or_default();
    let bits = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    bits.is_some_and(|bits| bits & (1 << capability as u32 | 1 << Capability::SysAdmin as u32) != 0)
}

/// The error for work that needs `capabilities`, with the line that would run this command with them.
pub fn lacking(work: &str, capabilities: &str) -> Error {
    if has(Capability::SysAdmin) {
        let message = format!(
            "{work} needs {capabilities} in the host's own user namespace, and the kernel refused although this \
             process is root; a container, seccomp or a security module is in the way. Run it on the host, in a \
             privileged container, or in a guest with `tailcost matrix`"
        );
        return PermissionDenied { message, needs_sudo: false }.into();
    }
    let program = std::env::current_exe().map_or("tailcost".into(), |path| path.to_string_lossy().into_owned());
    let words =
        std::iter::once(program).chain(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
    let message = format!("{work} needs {capabilities}. Run:\n    sudo {}", crate::util::text::shell_line(words));
    PermissionDenied { message, needs_sudo: true }.into()
}

/// Raises the limits that many live programs run into.
pub fn raise_limits() -> Result<()> {
    // Kernels before 5.11 charge programs and maps to the locked-memory limit.
    for (resource, wanted) in [(Resource::RLIMIT_NOFILE, WANTED_DESCRIPTORS), (Resource::RLIMIT_MEMLOCK, RLIM_INFINITY)]
    {
        let (_, hard) = getrlimit(resource)?;
        // Only root may raise a hard limit.
        if setrlimit(resource, wanted, wanted.max(hard)).is_err() {
            setrlimit(resource, hard, hard)?;
        }
    }
    Ok(())
}

/// Raises the limits, and checks that programs of this type may be loaded.
pub fn prepare(prog_type: BpfProgType) -> Result<()> {
    raise_limits()?;
    let Err(refusal) = Program::load(&ProgramSpec::idle(0, 0), prog_type, &[]) else { return Ok(()) };
    match refusal.error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            Err(lacking("loading BPF programs", "CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN (or CAP_SYS_ADMIN)"))
        }
        Some(libc::ENOSYS) => {
            bail!("this kernel has no bpf() system call; build it with CONFIG_BPF_SYSCALL and CONFIG_BPF_JIT")
        }
        _ => {
            let traces =
                [BpfProgType::TRACEPOINT, BpfProgType::RAW_TRACEPOINT, BpfProgType::KPROBE].contains(&prog_type);
            let option = if traces { "CONFIG_BPF_EVENTS" } else { "CONFIG_NET" };
            bail!("this kernel cannot load {prog_type} programs ({refusal}); build it with {option}")
        }
    }
}

/// The same for any tracing chain, whose own type may need a target to be loaded at all.
pub fn prepare_tracing() -> Result<()> {
    prepare(BpfProgType::RAW_TRACEPOINT)
}
