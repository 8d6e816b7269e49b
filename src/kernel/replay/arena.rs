//! The memory that replayed code and its data lie in. In this process it is never executable.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

use anyhow::{Context, Result};
use nix::sys::mman::{self, MapFlags, MmapAdvise, ProtFlags};

/// The size of the part for code, and of the part for data. Only the pages that are written take memory.
const PART_BYTES: usize = 256 << 20;

pub struct Arena {
    start: NonNull<c_void>,
}

impl Arena {
    const BYTES: NonZeroUsize = NonZeroUsize::new(2 * PART_BYTES).unwrap();

    pub fn new() -> Result<Arena> {
        let (access, flags) =
            (ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE);
        // SAFETY: the kernel chooses addresses that nothing else uses.
        let start = unsafe { mman::mmap_anonymous(None, Arena::BYTES, access, flags) }
            .context("cannot reserve 512 MB of addresses for replay; raise `ulimit -v`")?;
        // Whether huge pages are used would otherwise differ from host to host. A kernel that has none refuses this.
        // SAFETY: the advice changes no contents.
        let _ = unsafe { mman::madvise(start, Arena::BYTES.get(), MmapAdvise::MADV_NOHUGEPAGE) };
        Ok(Arena { start })
    }

    pub fn code(&self) -> Range<u64> {
        let start = self.start.as_ptr() as u64;
        start..start + PART_BYTES as u64
    }

    pub fn data(&self) -> Range<u64> {
        self.code().end..self.code().end + PART_BYTES as u64
    }

    /// A child sees only what was written before it started.
    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        // SAFETY: the mapping is this long and writable, and `self` alone leads to it.
        let all = unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr().cast::<u8>(), Arena::BYTES.get()) };
        all[(address - self.code().start) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// Makes the code executable, and no longer writable.
    ///
    /// # Safety
    ///
    /// [`Arena::write`] must not be called afterwards.
    pub(super) unsafe fn make_executable(&self) -> nix::Result<()> {
        // SAFETY: the caller vouches that nothing writes there any more.
        unsafe { mman::mprotect(self.start, PART_BYTES, ProtFlags::PROT_READ | ProtFlags::PROT_EXEC) }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives a call. The call cannot fail for a whole mapping.
        let _ = unsafe { mman::munmap(self.start, Arena::BYTES.get()) };
    }
}
