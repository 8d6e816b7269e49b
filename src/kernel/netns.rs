//! Network namespaces with no name, which end with their last descriptor or process.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::{io, thread};

use nix::sched::{CloneFlags, setns, unshare};

use crate::model::InterfaceIndex;

/// Every namespace's loopback interface.
pub const LOOPBACK: InterfaceIndex = InterfaceIndex(1);

pub struct NetNamespace(File);

/// Runs `work` on a thread of its own, so that the caller's namespaces stay as they are.
pub(super) fn on_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl NetNamespace {
    pub fn new() -> io::Result<NetNamespace> {
        on_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            File::open("/proc/thread-self/ns/net").map(NetNamespace)
        })
    }

    pub fn within<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        on_thread(|| {
            setns(&self.0, CloneFlags::CLONE_NEWNET)?;
            work()
        })
    }
}

impl AsFd for NetNamespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
