//! Reading ring buffers and perf buffers, and dropping what they hold. A full one makes a program skip its work.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::{NonNull, null, null_mut};

use libbpf_sys as bpf;

use super::map::Map;

/// Each CPU's perf buffer has this many pages, as in most of libbpf's tools.
const PERF_BUFFER_PAGES: u64 = 64;
/// A ring is read once 1/4 of it is in use. A reader under load takes records in batches, and one that had always
/// caught up would have to be woken for each.
const RING_DIVISOR: u64 = 4;

pub enum Reader {
    Ring(NonNull<bpf::ring_buffer>),
    Perf(NonNull<bpf::perf_buffer>),
}

// SAFETY: libbpf's readers belong to no thread, and every use of one takes it as `&mut`.
unsafe impl Send for Reader {}

extern "C" fn drop_record(_context: *mut c_void, _data: *mut c_void, _size: bpf::size_t) -> c_int {
    0
}

impl Reader {
    /// There is none for a map of another type. The map must outlive its reader.
    pub fn of(map: &Map) -> Option<io::Result<Reader>> {
        let fd = map.as_fd().as_raw_fd();
        let reader = match map.shape.map_type {
            bpf::BPF_MAP_TYPE_RINGBUF => {
                // SAFETY: the callback touches nothing, and libbpf takes null for its options.
                NonNull::new(unsafe { bpf::ring_buffer__new(fd, Some(drop_record), null_mut(), null()) })
                    .map(Reader::Ring)
            }
            bpf::BPF_MAP_TYPE_PERF_EVENT_ARRAY => {
                // SAFETY: libbpf takes null for its callbacks and its options.
                NonNull::new(unsafe { bpf::perf_buffer__new(fd, PERF_BUFFER_PAGES, None, None, null_mut(), null()) })
                    .map(Reader::Perf)
            }
            _ => return None,
        };
        Some(reader.ok_or_else(io::Error::last_os_error))
    }

    /// It makes no system call.
    pub fn drain(&mut self) {
        match self {
            // SAFETY: the reader is live, and has one ring.
            Reader::Ring(reader) => unsafe {
                let ring = bpf::ring_buffer__ring(reader.as_ptr(), 0);
                if bpf::ring__avail_data_size(ring) >= bpf::ring__size(ring) / RING_DIVISOR {
                    bpf::ring__consume(ring);
                }
            },
            // SAFETY: the reader is live.
            Reader::Perf(reader) => unsafe {
                bpf::perf_buffer__consume(reader.as_ptr());
            },
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // SAFETY: the reader is live, and nothing else refers to it.
        unsafe {
            match self {
                Reader::Ring(reader) => bpf::ring_buffer__free(reader.as_ptr()),
                Reader::Perf(reader) => bpf::perf_buffer__free(reader.as_ptr()),
            }
        }
    }
}
