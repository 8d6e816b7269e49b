//! perf events: sampling instruction pointers, and hooks on tracepoints and kprobes.

use std::ffi::{CStr, c_void};
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::host;
use super::program::Program;
use super::sys::{check, owned};
use crate::model::CpuId;

/// Whose activity an event sees.
#[derive(Clone, Copy)]
pub enum Scope {
    ThisThread,
    Cpu(CpuId),
}

fn open(mut attributes: perf_event_attr, scope: Scope) -> io::Result<OwnedFd> {
    attributes.size = size_of::<perf_event_attr>() as u32;
    let (pid, cpu) = match scope {
        Scope::ThisThread => (0, -1),
        Scope::Cpu(cpu) => (-1, cpu.0 as i32),
    };
    // SAFETY: the attributes, and any name that they point to, outlive the call, which opens a descriptor.
    unsafe { owned(perf_event_open(&mut attributes, pid, cpu, -1, perf::PERF_FLAG_FD_CLOEXEC.into())) }
}

fn attributes(event_type: u32, config: u64) -> perf_event_attr {
    let mut attributes = perf_event_attr::default();
    (attributes.type_, attributes.config) = (event_type, config);
    attributes
}

fn cycles() -> perf_event_attr {
    attributes(perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CPU_CYCLES.into())
}

pub fn has_cycle_counter() -> bool {
    open(cycles(), Scope::ThisThread).is_ok()
}

/// A program attached to a tracepoint or a kprobe, on all CPUs, until this is dropped.
pub struct Hook {
    _event: OwnedFd,
}

impl Hook {
    fn attach(attributes: perf_event_attr, program: Option<&Program>) -> io::Result<Hook> {
        let cpu = super::cpu::allowed().map_err(io::Error::other)?[0];
        let event = open(attributes, Scope::Cpu(cpu))?;
        if let Some(program) = program {
            // SAFETY: both descriptors are open, and the request takes no pointer.
            check(unsafe { ioctls::SET_BPF(event.as_raw_fd(), program.as_fd().as_raw_fd() as u32) })?;
        }
        Ok(Hook { _event: event })
    }

    /// With no program, it only keeps the tracepoint switched on.
    pub fn tracepoint(tracepoint: Tracepoint, program: Option<&Program>) -> io::Result<Hook> {
        Hook::attach(attributes(perf::PERF_TYPE_TRACEPOINT, tracepoint.0), program)
    }

    /// Fails with `Unsupported` on a kernel without kprobes.
    pub fn kprobe(function: &CStr, on_return: bool, program: &Program) -> io::Result<Hook> {
        let event_type = host::read("/sys/bus/event_source/devices/kprobe/type").and_then(|number| number.parse().ok());
        let mut attributes = attributes(event_type.ok_or(io::ErrorKind::Unsupported)?, on_return.into());
        attributes.__bindgen_anon_3.config1 = function.as_ptr() as u64;
        Hook::attach(attributes, Some(program))
    }
}

#[derive(Clone, Copy)]
pub struct Tracepoint(u64);

impl Tracepoint {
    /// Looks up `group/name`. Where tracefs is not mounted, one thread mounts it in a namespace that ends with it.
    pub fn find(name: &str) -> io::Result<Tracepoint> {
        const TRACEFS: &str = "/sys/kernel/tracing";
        let read = || host::read(format!("{TRACEFS}/events/{name}/id")).and_then(|id| id.parse().ok()).map(Tracepoint);
        let privately = || {
            unshare(CloneFlags::CLONE_NEWNS)?;
            mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
            mount(Some("tracefs"), TRACEFS, Some("tracefs"), MsFlags::empty(), None::<&str>)?;
            read().ok_or(io::ErrorKind::NotFound.into())
        };
        read().map_or_else(|| super::netns::on_thread(privately), Ok)
    }
}

/// Samples kernel call chains into a ring that is shared with the kernel.
pub struct Sampler {
    _event: OwnedFd,
    ring: NonNull<c_void>,
    page: usize,
    pub event_name: &'static str,
    pub hertz: u64,
    pub lost: u64,
}

impl Sampler {
    const RING_BYTES: usize = 1 << 19;

    /// Takes `hertz` samples a second of running time, on cycles if there is a counter and on a timer if not.
    pub fn open(scope: Scope, hertz: u64) -> io::Result<Sampler> {
        let hertz = host::sysctl("kernel.perf_event_max_sample_rate").map_or(hertz, |most| hertz.min(most as u64));
        let sampling = |mut attributes: perf_event_attr| {
            attributes.sample_type = (perf::PERF_SAMPLE_IP | perf::PERF_SAMPLE_CALLCHAIN).into();
            attributes.__bindgen_anon_1.sample_freq = hertz;
            attributes.set_freq(1);
            attributes.set_exclude_callchain_user(1);
            open(attributes, scope)
        };
        let timer = || sampling(attributes(perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK.into()));
        let (event, event_name) =
            sampling(cycles()).map(|event| (event, "cycles")).or_else(|_| timer().map(|event| (event, "cpu-clock")))?;
        let page =
            nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE)?.ok_or(io::ErrorKind::Unsupported)? as usize;
        let length = NonZeroUsize::new(page + Sampler::RING_BYTES).expect("the ring is not empty");
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let ring = unsafe {
            mmap(None, length, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED, &event, 0)
        }?;
        Ok(Sampler { _event: event, ring, page, event_name, hertz, lost: 0 })
    }

    /// Hands over each new sample: the interrupted address, then its callers.
    pub fn drain(&mut self, mut sample: impl FnMut(&[u64])) {
        let header = self.ring.as_ptr().cast::<perf::perf_event_mmap_page>();
        // SAFETY: the first page is that header. The kernel and we touch these two aligned fields only atomically.
        let (head, tail) = unsafe {
            (AtomicU64::from_ptr(&raw mut (*header).data_head), AtomicU64::from_ptr(&raw mut (*header).data_tail))
        };
        // SAFETY: the offset wraps inside the ring, and the kernel leaves what lies between tail and head alone.
        let word = |at: u64| unsafe {
            self.ring.as_ptr().byte_add(self.page + at as usize % Sampler::RING_BYTES).cast::<u64>().read()
        };
        let (end, mut at) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let mut addresses = Vec::new();
        while at < end {
            let [a, b, c, d, _, _, e, f] = word(at).to_ne_bytes();
            let (record, size) = (u32::from_ne_bytes([a, b, c, d]), u64::from(u16::from_ne_bytes([e, f])));
            if record == perf::PERF_RECORD_SAMPLE {
                addresses.clear();
                addresses.push(word(at + 8));
                addresses.extend((at + 24..at + size).step_by(8).map(word));
                sample(&addresses);
            } else if record == perf::PERF_RECORD_LOST {
                self.lost += word(at + 16);
            }
            at += size.max(8);
        }
        tail.store(at, Ordering::Release);
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `open`, and nothing refers to it any more.
        let _ = unsafe { munmap(self.ring, self.page + Sampler::RING_BYTES) };
    }
}
