//! How much room a map's values take, and how much memory the kernel will need for it.

use libbpf_sys as bpf;

use crate::bpf::map::MapShape;
use crate::model::Memory;

/// About the size of the kernel's `struct bucket`, and of its `struct htab_elem` without key and value.
const BUCKET_BYTES: u64 = 16;
const ELEMENT_BYTES: u64 = 48;
const POINTER_BYTES: u64 = 8;

impl MapShape {
    /// How many values one key has: one for each CPU, or just one.
    pub(super) fn copies(&self) -> usize {
        if self.is_per_cpu() { libbpf_rs::num_possible_cpus().unwrap_or(libc::CPU_SETSIZE as usize) } else { 1 }
    }

    /// The bytes from one copy of a value to the next, which the kernel pads to whole 64-bit words.
    pub(super) fn stride(&self) -> usize {
        (self.value_size as usize).next_multiple_of(size_of::<u64>())
    }

    /// Whether it takes memory as entries are added.
    pub fn grows(&self) -> bool {
        self.flags & bpf::BPF_F_NO_PREALLOC != 0
    }

    fn value_memory(&self) -> u64 {
        (self.stride() * self.copies()) as u64 + if self.is_per_cpu() { POINTER_BYTES } else { 0 }
    }

    fn element_memory(&self) -> u64 {
        ELEMENT_BYTES + u64::from(self.key_size).next_multiple_of(8) + self.value_memory()
    }

    /// An estimate of what this many entries add to the empty map.
    pub fn growth(&self, entries: usize) -> Memory {
        Memory(if self.grows() { self.element_memory().saturating_mul(entries as u64) } else { 0 })
    }

    /// An estimate of what the kernel allocates when it makes such a map.
    pub fn memory(&self) -> Memory {
        let entries = u64::from(self.max_entries);
        let buckets = Memory(entries.next_power_of_two() * BUCKET_BYTES);
        match self.map_type {
            bpf::BPF_MAP_TYPE_HASH
            | bpf::BPF_MAP_TYPE_PERCPU_HASH
            | bpf::BPF_MAP_TYPE_LRU_HASH
            | bpf::BPF_MAP_TYPE_LRU_PERCPU_HASH
            | bpf::BPF_MAP_TYPE_HASH_OF_MAPS => {
                buckets.plus(Memory(if self.grows() { 0 } else { entries.saturating_mul(self.element_memory()) }))
            }
            bpf::BPF_MAP_TYPE_RINGBUF | bpf::BPF_MAP_TYPE_USER_RINGBUF | bpf::BPF_MAP_TYPE_BLOOM_FILTER => {
                Memory(entries)
            }
            _ if self.grows() => Memory(0),
            _ => Memory(entries.saturating_mul(self.value_memory())),
        }
    }
}
