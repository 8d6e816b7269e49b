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
}
