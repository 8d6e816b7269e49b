//! Network namespaces. Those made here have no name, and end with their last descriptor or process.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::{io, thread};

use nix::sched::{CloneFlags, setns, unshare};

use super::netlink;
use crate::model::InterfaceIndex;

/// Every namespace's loopback interface.
pub const LOOPBACK: InterfaceIndex = InterfaceIndex(1);

pub struct NetNamespace(File);

/// While it lives, the thread that made it is in another namespace.
pub struct Entered {
    home: NetNamespace,
}

/// Runs `work` on a thread of its own, so that the caller's namespaces stay as they are.
pub(super) fn on_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl NetNamespace {
    pub fn new() -> io::Result<NetNamespace> {
        on_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            NetNamespace::current()
        })
    }

    pub fn open(path: &Path) -> io::Result<NetNamespace> {
        File::open(path).map(NetNamespace)
    }

    fn current() -> io::Result<NetNamespace> {
        NetNamespace::open(Path::new("/proc/thread-self/ns/net"))
    }

    pub fn within<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        on_thread(|| {
            setns(&self.0, CloneFlags::CLONE_NEWNET)?;
            work()
        })
    }

    /// Moves the calling thread here. A test run uses the interfaces, routes and sockets of its thread's namespace.
    pub fn enter(&self) -> io::Result<Entered> {
        let home = NetNamespace::current()?;
        setns(&self.0, CloneFlags::CLONE_NEWNET)?;
        Ok(Entered { home })
    }

    /// Makes sure that an interface with this index is up. It is only for a namespace of our own.
    pub fn provide_interface(&self, index: InterfaceIndex) -> io::Result<()> {
        self.within(|| netlink::provide_interface(index))
    }
}

impl AsFd for NetNamespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        // A thread that cannot go home stays where it can do less harm.
        let _ = setns(&self.home.0, CloneFlags::CLONE_NEWNET);
    }
}
