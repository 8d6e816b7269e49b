//! Child processes that do not outlive this one.

use std::ffi::{CString, OsStr};
use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sched::{CloneFlags, sched_setaffinity, setns};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::unistd::{Gid, Pid, Uid, User, geteuid, getgrouplist, getpid, getppid, setgid, setgroups, setuid};

use super::netns::NetNamespace;
use crate::model::CpuId;

/// A command that the kernel kills when the thread that spawns it ends, even by `kill -9`.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    end_with_this_thread(&mut command);
    command
}

/// The same, for a command that the user typed. Under sudo it runs as that user, with their groups and their home.
/// The new process does `first` before it gives up our privileges; that must be safe between fork and exec.
pub fn users_command(
    program: &OsStr,
    first: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Command> {
    let mut command = Command::new(program);
    // SAFETY: the callers' closures make only system calls.
    unsafe { command.pre_exec(first) };
    let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    if let Some(uid) = id("SUDO_UID").map(Uid::from_raw).filter(|_| geteuid().is_root()) {
        let user = User::from_uid(uid)?;
        let gid = id("SUDO_GID").map(Gid::from_raw).or(user.as_ref().map(|user| user.gid));
        let gid = gid.ok_or_else(|| io::Error::other("SUDO_UID names no user, and SUDO_GID is not set"))?;
        let mut groups = vec![gid];
        if let Some(user) = user {
            groups = getgrouplist(&CString::new(user.name.as_str())?, gid)?;
            command.env("HOME", user.dir).env("USER", &user.name).env("LOGNAME", &user.name);
        }
        // SAFETY: the closure makes only system calls.
        unsafe {
            command.pre_exec(move || Ok(setgroups(&groups).and_then(|()| setgid(gid)).and_then(|()| setuid(uid))?))
        };
    }
    // A change of user would undo this, so it comes last.
    end_with_this_thread(&mut command);
    Ok(command)
}

fn end_with_this_thread(command: &mut Command) {
    let parent = getpid();
    let die_with_parent = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        // The parent may have died before that call, and then no signal comes.
        if getppid() == parent { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    };
    // SAFETY: the closure makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(die_with_parent) };
}

/// Makes the command run on these CPUs alone.
pub fn pin(command: &mut Command, cpus: &[CpuId]) -> io::Result<()> {
    let set = super::cpu::set_of(cpus)?;
    // SAFETY: the closure makes only a system call.
    unsafe { command.pre_exec(move || Ok(sched_setaffinity(Pid::from_raw(0), &set)?)) };
    Ok(())
}

/// Gives the command no more of each resource than its limit.
pub fn limit(command: &mut Command, limits: &'static [(Resource, u64)]) {
    let lower = move || {
        for &(resource, limit) in limits {
            let limit = limit.min(getrlimit(resource)?.1);
            setrlimit(resource, limit, limit)?;
        }
        Ok(())
    };
    // SAFETY: the closure makes only system calls.
    unsafe { command.pre_exec(lower) };
}

/// Makes the command run in a network namespace.
pub fn enter(command: &mut Command, namespace: &NetNamespace) -> io::Result<()> {
    let fd = namespace.as_fd().try_clone_to_owned()?;
    // SAFETY: the closure makes only a system call, on a descriptor that it owns.
    unsafe { command.pre_exec(move || Ok(setns(&fd, CloneFlags::CLONE_NEWNET)?)) };
    Ok(())
}

/// A path by which a child can open a file that has no name, for as long as this process holds it.
pub fn path_of(fd: BorrowedFd) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), fd.as_raw_fd())
}

/// A child that is killed and reaped when dropped.
pub struct Running(Child);

impl Running {
    pub fn spawn(command: &mut Command) -> io::Result<Running> {
        command.spawn().map(Running)
    }
}

impl Deref for Running {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // These fail only if the child has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
