//! All that a map holds, to be read and put back.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::{null, null_mut};

use libbpf_sys as bpf;

use super::map::Map;
use super::sys::check;

/// An array is read this many bytes at a time.
const BATCH_BYTES: usize = 1 << 16;

/// Values by key, each with all CPUs' copies. An array's values that are all zeros are left out.
pub type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

fn is_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

impl Map {
    fn is_array(&self) -> bool {
        [bpf::BPF_MAP_TYPE_ARRAY, bpf::BPF_MAP_TYPE_PERCPU_ARRAY].contains(&self.shape.map_type)
    }

    /// A queue or a stack has no keys, and is emptied by reading it.
    fn is_queue(&self) -> bool {
        [bpf::BPF_MAP_TYPE_QUEUE, bpf::BPF_MAP_TYPE_STACK].contains(&self.shape.map_type)
    }

    /// The bytes of a value as the kernel's calls pass it.
    fn value_bytes(&self) -> usize {
        if self.shape.is_per_cpu() { self.shape.stride() * self.shape.copies() } else { self.shape.value_size as usize }
    }

    pub fn contents(&self) -> io::Result<Contents> {
        match () {
            () if self.is_array() => self.array_contents(),
            () if self.is_queue() => self.pop_all(),
            () => self.keyed_contents(),
        }
    }

    /// It takes Linux 5.6.
    fn array_contents(&self) -> io::Result<Contents> {
        let size = self.value_bytes();
        let room = (BATCH_BYTES / size).clamp(1, self.shape.max_entries as usize);
        let (mut keys, mut values) = (vec![0u32; room], vec![0u8; room * size]);
        let mut contents = Contents::new();
        let mut last_key: Option<u32> = None;
        while last_key != Some(self.shape.max_entries - 1) {
            let (mut count, mut next) = (room as u32, 0u32);
            // SAFETY: both buffers have room for `count` entries, and an array's place in a batch is a key.
            let read = check(unsafe {
                bpf::bpf_map_lookup_batch(
                    self.as_fd().as_raw_fd(),
                    last_key.as_mut().map_or(null_mut(), |key| (&raw mut *key).cast()),
                    (&raw mut next).cast(),
                    keys.as_mut_ptr().cast(),
                    values.as_mut_ptr().cast(),
                    &mut count,
                    null(),
                )
            });
            // The last batch comes with an error.
            read.map(drop).or_else(|error| if is_missing(&error) && count > 0 { Ok(()) } else { Err(error) })?;
            for (key, value) in keys.iter().zip(values.chunks(size)).take(count as usize) {
                if value.iter().any(|byte| *byte != 0) {
                    contents.insert(key.to_ne_bytes().to_vec(), value.to_vec());
                }
                last_key = Some(*key);
            }
        }
        Ok(contents)
    }

    fn pop_all(&self) -> io::Result<Contents> {
        let mut value = vec![0u8; self.value_bytes()];
        let mut contents = Contents::new();
        // SAFETY: the buffer holds a value, and such a map takes no key.
        while unsafe {
            bpf::bpf_map_lookup_and_delete_elem(self.as_fd().as_raw_fd(), null(), value.as_mut_ptr().cast()) == 0
        } {
            contents.insert(contents.len().to_be_bytes().to_vec(), value.clone());
        }
        Ok(contents)
    }

    fn keyed_contents(&self) -> io::Result<Contents> {
        let fd = self.as_fd().as_raw_fd();
        let mut contents = Contents::new();
        let mut previous: Option<Vec<u8>> = None;
        loop {
            let (mut key, mut value) = (vec![0u8; self.shape.key_size as usize], vec![0u8; self.value_bytes()]);
            let after = previous.as_ref().map_or(null(), |key| key.as_ptr().cast());
            // SAFETY: each buffer has the size that this map reads or writes.
            match check(unsafe { bpf::bpf_map_get_next_key(fd, after, key.as_mut_ptr().cast()) }) {
                Err(error) if is_missing(&error) => return Ok(contents),
                other => other?,
            };
            // SAFETY: as above.
            check(unsafe { bpf::bpf_map_lookup_elem(fd, key.as_ptr().cast(), value.as_mut_ptr().cast()) })?;
            contents.insert(key.clone(), value);
            previous = Some(key);
        }
    }

    /// Makes the map hold what it held when `wanted` was read from it, and says whether it held anything else.
    pub fn restore(&self, wanted: &Contents) -> io::Result<bool> {
        let fd = self.as_fd().as_raw_fd();
        let found = self.contents()?;
        if self.is_queue() {
            return Ok(!found.is_empty());
        }
        // SAFETY: keys and values were read from this map, or have the size of those.
        let write = |key: &[u8], value: &[u8]| unsafe {
            check(bpf::bpf_map_update_elem(fd, key.as_ptr().cast(), value.as_ptr().cast(), 0))
        };
        for key in found.keys().filter(|key| !wanted.contains_key(*key)) {
            if self.is_array() {
                write(key, &vec![0; self.value_bytes()])?;
            } else {
                // SAFETY: the key was read from this map.
                check(unsafe { bpf::bpf_map_delete_elem(fd, key.as_ptr().cast()) })?;
            }
        }
        for (key, value) in wanted.iter().filter(|(key, value)| found.get(*key) != Some(value)) {
            write(key, value)?;
        }
        Ok(found != *wanted)
    }
}
