//! What the child gives up before it runs any replayed code. All of this runs after `fork`, so it allocates nothing.

use std::mem::offset_of;
use std::os::fd::RawFd;

use libc::{seccomp_data, sock_filter};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit};

/// The child's only descriptor, which leads to its parent.
pub const CHANNEL: RawFd = 0;
const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// Moves `channel` to [`CHANNEL`], and closes all else: the user's terminal, and any BPF objects.
pub fn keep_only(channel: RawFd) -> nix::Result<()> {
    // SAFETY: this process never returns to the code that owns the descriptors.
    unsafe {
        Errno::result(libc::dup2(channel, CHANNEL))?;
        if libc::syscall(libc::SYS_close_range, CHANNEL + 1, u32::MAX, 0) < 0 {
            // That call came with Linux 5.9.
            for descriptor in CHANNEL + 1..getrlimit(Resource::RLIMIT_NOFILE)?.0.min(u16::MAX.into()) as RawFd {
                libc::close(descriptor);
            }
        }
    }
    Ok(())
}

fn statement(code: u32, operand: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k: operand }
}

fn load(offset: usize) -> sock_filter {
    statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32)
}

/// Skips one number of statements if what was loaded equals `value`, and the other if not.
fn skip_by(value: u32, if_equal: u8, otherwise: u8) -> sock_filter {
    sock_filter { jt: if_equal, jf: otherwise, ..statement(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value) }
}

/// From now on this process can only read the time, use its channel, and exit. Any other system call raises SIGSYS.
pub fn forbid_system_calls() -> nix::Result<()> {
    let mut filter = [
        load(offset_of!(seccomp_data, arch)),
        skip_by(AUDIT_ARCH_X86_64, 0, 7),
        load(offset_of!(seccomp_data, nr)),
        skip_by(libc::SYS_clock_gettime as u32, 6, 0),
        skip_by(libc::SYS_exit_group as u32, 5, 0),
        skip_by(libc::SYS_read as u32, 1, 0),
        skip_by(libc::SYS_write as u32, 0, 2),
        load(offset_of!(seccomp_data, args)),
        skip_by(CHANNEL as u32, 1, 0),
        statement(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_TRAP),
        statement(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    prctl::set_no_new_privs()?;
    // Without this flag some kernels turn on SSBD and STIBP for a confined process, and both change what a hop costs.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the program outlives the call, which copies it.
    Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) }).map(drop)
}
