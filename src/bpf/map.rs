//! The shapes of maps.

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
        self.map_type == libbpf_sys::BPF_MAP_TYPE_PROG_ARRAY
    }

    /// Whether `index` is known to be past the end of the array. A size of 0 is left for the loader to fill in.
    pub fn is_out_of_range(&self, index: u64) -> bool {
        self.max_entries > 0 && index >= u64::from(self.max_entries)
    }
}
