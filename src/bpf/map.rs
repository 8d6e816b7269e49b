//! The shapes of maps.

use libbpf_sys as bpf;

/// The size of a ring buffer whose file gives none. The kernel wants a power of two, and whole pages of up to 64 KB.
const DEFAULT_RING_BYTES: u32 = 1 << 18;
/// The entries of any other map whose file gives no number.
const DEFAULT_ENTRIES: u32 = 1024;
/// These maps hold a value for each socket, cgroup, inode or task, and the kernel wants a size of 0 for them.
const LOCAL_STORAGE: [u32; 6] = [
    bpf::BPF_MAP_TYPE_CGROUP_STORAGE,
    bpf::BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE,
    bpf::BPF_MAP_TYPE_SK_STORAGE,
    bpf::BPF_MAP_TYPE_INODE_STORAGE,
    bpf::BPF_MAP_TYPE_TASK_STORAGE,
    bpf::BPF_MAP_TYPE_CGRP_STORAGE,
];

/// Whether a value is as a fresh array has it.
pub fn is_zero(value: &[u8]) -> bool {
    value.iter().all(|byte| *byte == 0)
}

/// What the kernel needs to make a map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MapShape {
    pub map_type: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub max_entries: u32,
    pub flags: u32,
}

impl MapShape {
    pub fn is_prog_array(&self) -> bool {
        self.map_type == bpf::BPF_MAP_TYPE_PROG_ARRAY
    }

    pub fn holds_sockets(&self) -> bool {
        [bpf::BPF_MAP_TYPE_SOCKMAP, bpf::BPF_MAP_TYPE_SOCKHASH].contains(&self.map_type)
    }

    pub fn is_cgroup_storage(&self) -> bool {
        [bpf::BPF_MAP_TYPE_CGROUP_STORAGE, bpf::BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE].contains(&self.map_type)
    }

    pub fn is_map_of_maps(&self) -> bool {
        [bpf::BPF_MAP_TYPE_ARRAY_OF_MAPS, bpf::BPF_MAP_TYPE_HASH_OF_MAPS].contains(&self.map_type)
    }

    /// Whether every key is there from the start, with zeros for its value.
    pub fn is_array(&self) -> bool {
        [bpf::BPF_MAP_TYPE_ARRAY, bpf::BPF_MAP_TYPE_PERCPU_ARRAY].contains(&self.map_type)
    }

    /// Whether its keys are the numbers below its size.
    pub fn is_indexed(&self) -> bool {
        self.is_array() || self.map_type == bpf::BPF_MAP_TYPE_ARRAY_OF_MAPS
    }

    pub fn is_lru(&self) -> bool {
        [bpf::BPF_MAP_TYPE_LRU_HASH, bpf::BPF_MAP_TYPE_LRU_PERCPU_HASH].contains(&self.map_type)
    }

    /// Whether its entries are plain data under keys, which reading leaves as they are.
    pub fn holds_plain_data(&self) -> bool {
        let others = [bpf::BPF_MAP_TYPE_HASH, bpf::BPF_MAP_TYPE_PERCPU_HASH, bpf::BPF_MAP_TYPE_LPM_TRIE];
        self.is_array() || self.is_lru() || others.contains(&self.map_type)
    }

    pub fn is_per_cpu(&self) -> bool {
        [
            bpf::BPF_MAP_TYPE_PERCPU_ARRAY,
            bpf::BPF_MAP_TYPE_PERCPU_HASH,
            bpf::BPF_MAP_TYPE_LRU_PERCPU_HASH,
            bpf::BPF_MAP_TYPE_PERCPU_CGROUP_STORAGE,
        ]
        .contains(&self.map_type)
    }

    /// The same shape, with a size where its file leaves that to the loader.
    pub fn with_default_size(self) -> MapShape {
        match self.map_type {
            _ if self.max_entries > 0 || LOCAL_STORAGE.contains(&self.map_type) => self,
            bpf::BPF_MAP_TYPE_RINGBUF => self.with_entries(DEFAULT_RING_BYTES),
            _ => self.with_entries(DEFAULT_ENTRIES),
        }
    }

    pub fn with_entries(self, max_entries: u32) -> MapShape {
        MapShape { max_entries, ..self }
    }

    /// Whether `index` is known to be past the end of the array. A size of 0 is left for the loader to fill in.
    pub fn is_out_of_range(&self, index: u64) -> bool {
        self.max_entries > 0 && index >= u64::from(self.max_entries)
    }
}
