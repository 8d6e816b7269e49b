//! Kernel file systems that are mounted only for a moment, where no other process sees them.

use std::io;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

/// Does `work` on a thread that has the file system at `folder`, in a mount namespace that ends with the thread.
pub(super) fn with_private<T: Send>(
    folder: &str,
    file_system: &str,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    super::netns::on_thread(|| {
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
        mount(Some(file_system), folder, Some(file_system), MsFlags::empty(), None::<&str>)?;
        work()
    })
}
