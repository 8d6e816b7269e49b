//! Sampling the kernel's call chains through perf.

use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{SysconfVar, sysconf};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use perf_event_open_sys::ioctls;

use super::host;
use super::perf::{Scope, attributes, cycles, open};
use super::sys::check;

/// The kernel wants a power of two. This holds thousands of samples, far more than come between two drains.
const RING_BYTES: usize = 1 << 19;
/// Records are made of 64-bit words, and the first is the header.
const WORD: u64 = 8;
/// A sample goes on with the interrupted address, the length of the call chain, and the chain.
const SAMPLE_ADDRESS: u64 = WORD;
const SAMPLE_CHAIN: u64 = 3 * WORD;
/// A record of lost samples goes on with the event's id, and their number.
const LOST_COUNT: u64 = 2 * WORD;

/// Samples kernel call chains into a ring that is shared with the kernel.
pub struct Sampler {
    event: OwnedFd,
    /// One page with the kernel's `perf_event_mmap_page`, then the ring.
    mapping: NonNull<c_void>,
    page_bytes: usize,
    /// What perf calls the event that triggers a sample.
    pub event_name: &'static str,
    pub hertz: u64,
    pub lost: u64,
}

fn open_sampling(mut attributes: perf_event_attr, scope: Scope, hertz: u64) -> io::Result<OwnedFd> {
    attributes.sample_type = (perf::PERF_SAMPLE_IP | perf::PERF_SAMPLE_CALLCHAIN).into();
    attributes.__bindgen_anon_1.sample_freq = hertz;
    attributes.set_freq(1);
    attributes.set_exclude_callchain_user(1);
    open(attributes, scope)
}

impl Sampler {
    /// Takes `hertz` samples a second of running time, on cycles if there is a counter and on a timer if not.
    pub fn open(scope: Scope, mut hertz: u64) -> io::Result<Sampler> {
        if let Some(most) = host::sysctl("kernel.perf_event_max_sample_rate") {
            hertz = hertz.min(most as u64);
        }
        let (event, event_name) = match open_sampling(cycles(), scope, hertz) {
            Ok(event) => (event, "cycles"),
            Err(_) => {
                let timer = attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK.into());
                (open_sampling(timer, scope, hertz)?, "cpu-clock")
            }
        };
        let page_bytes = sysconf(SysconfVar::PAGE_SIZE)?.ok_or(io::ErrorKind::Unsupported)? as usize;
        let length = NonZeroUsize::new(page_bytes + RING_BYTES).expect("the ring is not empty");
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: this is a new mapping, at an address of the kernel's choice.
        let mapping = unsafe { mmap(None, length, protection, MapFlags::MAP_SHARED, &event, 0) }?;
        Ok(Sampler { event, mapping, page_bytes, event_name, hertz, lost: 0 })
    }

    /// Stops sampling, or starts it again.
    pub fn switch(&self, is_on: bool) -> io::Result<()> {
        let request = if is_on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the descriptor is open, and neither request takes a pointer.
        check(unsafe { request(self.event.as_raw_fd(), 0) }).map(drop)
    }

    /// Hands over each new sample: the interrupted address, then its callers.
    pub fn drain(&mut self, mut sample: impl FnMut(&[u64])) {
        let header = self.mapping.as_ptr().cast::<perf::perf_event_mmap_page>();
        // SAFETY: the first page is that header. The kernel and we touch these two aligned fields only atomically.
        let (head, tail) = unsafe {
            (AtomicU64::from_ptr(&raw mut (*header).data_head), AtomicU64::from_ptr(&raw mut (*header).data_tail))
        };
        // SAFETY: the offset wraps inside the ring, and the kernel leaves what lies between tail and head alone.
        let word = |at: u64| unsafe {
            self.mapping.as_ptr().byte_add(self.page_bytes + at as usize % RING_BYTES).cast::<u64>().read()
        };
        let end = head.load(Ordering::Acquire);
        let mut at = tail.load(Ordering::Relaxed);
        let mut addresses = Vec::new();
        while at < end {
            // SAFETY: a record's header is eight bytes of integers, for which any bits are valid.
            let record: perf::perf_event_header = unsafe { std::mem::transmute(word(at)) };
            let size = u64::from(record.size);
            if record.type_ == perf::PERF_RECORD_SAMPLE {
                addresses.clear();
                addresses.push(word(at + SAMPLE_ADDRESS));
                addresses.extend((at + SAMPLE_CHAIN..at + size).step_by(WORD as usize).map(word));
                sample(&addresses);
            } else if record.type_ == perf::PERF_RECORD_LOST {
                self.lost += word(at + LOST_COUNT);
            }
            at += size.max(WORD);
        }
        tail.store(at, Ordering::Release);
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `open`, and nothing refers to it any more.
        let _ = unsafe { munmap(self.mapping, self.page_bytes + RING_BYTES) };
    }
}
