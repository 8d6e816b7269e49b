//! Sampling the kernel's call chains through perf.

use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{SysconfVar, sysconf};
use perf_event_open_sys::bindings::{self as perf};
use perf_event_open_sys::ioctls;

use super::perf::{Counter, Scope, open};
use super::sys::check;

/// The kernel wants a power of two. This holds thousands of samples, far more than come between two drains.
const RING_BYTES: usize = 1 << 19;
/// Records are made of 64-bit words, and the first is the header.
const WORD: u64 = 8;
/// A sample goes on with the interrupted address, the task, the length of the call chain, and the chain. After that come
/// the kind of the registers, and the one register.
const SAMPLE_ADDRESS: u64 = WORD;
const SAMPLE_TASK: u64 = 2 * WORD;
const SAMPLE_DEPTH: u64 = 3 * WORD;
const SAMPLE_CHAIN: u64 = 4 * WORD;
/// On x86-64 an indirect hop jumps through rcx, which perf's mask of registers has in this bit.
const HOP_REGISTER: Option<u64> = if cfg!(target_arch = "x86_64") { Some(1 << 2) } else { None };
/// A record of lost samples goes on with the event's id, and their number.
const LOST_COUNT: u64 = 2 * WORD;

/// Samples kernel call chains into a ring that is shared with the kernel.
pub struct Sampler {
    event: OwnedFd,
    /// One page with the kernel's `perf_event_mmap_page`, then the ring.
    mapping: NonNull<c_void>,
    page_bytes: usize,
    pub lost: u64,
}

/// One interruption of the kernel.
pub struct Sample<'a> {
    /// The interrupted address, then its callers.
    pub addresses: &'a [u64],
    /// Where an indirect hop would jump to, if this were one.
    pub hop_target: u64,
    pub is_of_idle_task: bool,
}

impl Sampler {
    /// Takes a sample each time that `counter` has counted `period`, if the kernel is running then.
    ///
    /// The period is fixed. Asked for a frequency, the kernel would shorten it on a CPU that is mostly idle, and a sample
    /// would then stand for no known time.
    pub fn open(counter: Counter, period: u64, scope: Scope) -> io::Result<Sampler> {
        let mut attributes = counter.attributes();
        attributes.sample_type = (perf::PERF_SAMPLE_IP | perf::PERF_SAMPLE_TID | perf::PERF_SAMPLE_CALLCHAIN).into();
        if let Some(mask) = HOP_REGISTER {
            attributes.sample_type |= u64::from(perf::PERF_SAMPLE_REGS_INTR);
            attributes.sample_regs_intr = mask;
        }
        attributes.__bindgen_anon_1.sample_period = period;
        attributes.set_exclude_user(1);
        attributes.set_exclude_callchain_user(1);
        let event = open(attributes, scope)?;
        let page_bytes = sysconf(SysconfVar::PAGE_SIZE)?.ok_or(io::ErrorKind::Unsupported)? as usize;
        let length = NonZeroUsize::new(page_bytes + RING_BYTES).expect("the ring is not empty");
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: this is a new mapping, at an address of the kernel's choice.
        let mapping = unsafe { mmap(None, length, protection, MapFlags::MAP_SHARED, &event, 0) }?;
        Ok(Sampler { event, mapping, page_bytes, lost: 0 })
    }

    /// Stops sampling, or starts it again.
    pub fn switch(&self, is_on: bool) -> io::Result<()> {
        let request = if is_on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: the descriptor is open, and neither request takes a pointer.
        check(unsafe { request(self.event.as_raw_fd(), 0) }).map(drop)
    }

    /// Starts counting anew, with another period.
    pub fn restart(&self, mut period: u64) -> io::Result<()> {
        // SAFETY: the descriptor is open, and the kernel reads one integer at this address.
        check(unsafe { ioctls::PERIOD(self.event.as_raw_fd(), (&raw mut period).expose_provenance() as u64) }).map(drop)
    }

    /// Hands over each new sample.
    pub fn drain(&mut self, mut take: impl FnMut(&Sample)) {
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
                let chain = (0..word(at + SAMPLE_DEPTH)).map(|nth| word(at + SAMPLE_CHAIN + nth * WORD));
                addresses.extend(chain.filter(|entry| *entry < perf::PERF_CONTEXT_MAX));
                if addresses.is_empty() {
                    addresses.push(word(at + SAMPLE_ADDRESS));
                }
                let hop_target = HOP_REGISTER.map_or(0, |_| word(at + size - WORD));
                take(&Sample { addresses: &addresses, hop_target, is_of_idle_task: word(at + SAMPLE_TASK) == 0 });
            } else if record.type_ == perf::PERF_RECORD_THROTTLE {
                self.lost += 1;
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
