//! What this process may do, and its resource limits.

use anyhow::{Error, Result, anyhow};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};

use super::program::Program;
use crate::bpf::prog_type::BpfProgType;
use crate::workload::spec::ProgramSpec;

#[derive(Clone, Copy)]
pub enum Capability {
    SysAdmin = 21,
    Perfmon = 38,
}

pub fn has(capability: Capability) -> bool {
    let status = super::host::read("/proc/thread-self/status").unwrap_or_default();
    let bits = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    bits.is_some_and(|bits| bits & (1 << capability as u32 | 1 << Capability::SysAdmin as u32) != 0)
}

/// The error for work that needs `capabilities`, with the line that would run this command with them.
pub fn lacking(work: &str, capabilities: &str) -> Error {
    if has(Capability::SysAdmin) {
        return anyhow!(
            "{work} needs {capabilities} in the host's own user namespace, and the kernel refused although this \
             process is root; a container, seccomp or a security module is in the way. Run it on the host, in a \
             privileged container, or in a guest with `tailcost matrix`"
        );
    }
    let program = std::env::current_exe().map_or("tailcost".into(), |path| path.to_string_lossy().into_owned());
    let words =
        std::iter::once(program).chain(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
    anyhow!("{work} needs {capabilities}. Run:\n    sudo {}", crate::util::text::shell_line(words))
}

/// Raises the limits that many live programs run into.
pub fn raise_limits() -> Result<()> {
    // Kernels before 5.11 charge programs and maps to the locked-memory limit.
    for (resource, wanted) in [(Resource::RLIMIT_NOFILE, 1 << 20), (Resource::RLIMIT_MEMLOCK, RLIM_INFINITY)] {
        let (_, hard) = getrlimit(resource)?;
        setrlimit(resource, wanted, wanted.max(hard)).or_else(|_| setrlimit(resource, hard, hard))?;
    }
    Ok(())
}

/// Raises the limits, and checks that programs of this type may be loaded.
pub fn prepare(prog_type: BpfProgType) -> Result<()> {
    raise_limits()?;
    match Program::load(&ProgramSpec::idle(0, 0), prog_type, &[], None) {
        Ok(_) => Ok(()),
        Err(refusal) => Err(match refusal.error.raw_os_error() {
            Some(libc::EPERM | libc::EACCES) => {
                lacking("loading BPF programs", "CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN (or CAP_SYS_ADMIN)")
            }
            Some(libc::ENOSYS) => {
                anyhow!("this kernel has no bpf() system call; build it with CONFIG_BPF_SYSCALL and CONFIG_BPF_JIT")
            }
            _ => anyhow!(
                "this kernel cannot load {prog_type} programs ({refusal}); it needs CONFIG_NET, and CONFIG_BPF_EVENTS for tracing"
            ),
        }),
    }
}
