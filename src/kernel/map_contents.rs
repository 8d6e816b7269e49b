//! All that a map holds, to be read and put back.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::null;

use libbpf_sys as bpf;

use super::map::Map;
use super::map_rows::was_found;
use crate::bpf::map::is_zero;

pub type Key = Vec<u8>;
/// Values by key, each with all CPUs' copies. An array's values that are all zeros are left out.
pub type Contents = BTreeMap<Key, Vec<u8>>;

impl Map {
    /// A queue or a stack has no keys, and is emptied by reading it.
    pub fn is_queue(&self) -> bool {
        [bpf::BPF_MAP_TYPE_QUEUE, bpf::BPF_MAP_TYPE_STACK].contains(&self.shape.map_type)
    }

    pub fn contents(&self) -> io::Result<Contents> {
        if self.is_queue() {
            return self.pop_all();
        }
        let mut contents = Contents::new();
        let mut keep = |key: &[u8], value: &[u8]| {
            if self.is_kept(value) {
                contents.insert(key.to_vec(), value.to_vec());
            }
        };
        // A hash map has few entries here, and a batch would only add to the time between runs.
        if self.shape.is_array() {
            self.visit(&mut keep)?
        } else {
            self.visit_keys(&mut keep)?
        }
        Ok(contents)
    }

    fn is_kept(&self, value: &[u8]) -> bool {
        !(self.shape.is_array() && is_zero(value))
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

    /// Makes the map hold what it held when `wanted` was read from it, and gives the keys under which it did not.
    pub fn restore(&self, wanted: &Contents) -> io::Result<BTreeSet<Key>> {
        let found = self.contents()?;
        let keys = found.keys().chain(wanted.keys());
        let changed: BTreeSet<Key> = keys.filter(|key| found.get(*key) != wanted.get(*key)).cloned().collect();
        if !self.is_queue() {
            // A full map has room for the entries that were removed only once the new ones are gone.
            let (removed, others): (Vec<&Key>, Vec<&Key>) = changed.iter().partition(|key| !found.contains_key(*key));
            others.into_iter().chain(removed).try_for_each(|key| self.restore_key(key, wanted))?;
        }
        Ok(changed)
    }

    /// Whether the map holds under `key` what `wanted` does.
    pub fn holds(&self, key: &Key, wanted: &Contents) -> io::Result<bool> {
        Ok(self.value_of(key)?.filter(|value| self.is_kept(value)).as_ref() == wanted.get(key))
    }

    pub fn restore_key(&self, key: &Key, wanted: &Contents) -> io::Result<()> {
        assert_eq!(key.len(), self.shape.key_size as usize);
        let fd = self.as_fd().as_raw_fd();
        let zeros = self.shape.is_array().then(|| vec![0; self.value_bytes()]);
        let outcome = match wanted.get(key).or(zeros.as_ref()) {
            Some(value) => {
                assert_eq!(value.len(), self.value_bytes());
                // SAFETY: both sizes were checked.
                unsafe { bpf::bpf_map_update_elem(fd, key.as_ptr().cast(), value.as_ptr().cast(), 0) }
            }
            // SAFETY: the key's size was checked.
            None => unsafe { bpf::bpf_map_delete_elem(fd, key.as_ptr().cast()) },
        };
        was_found(outcome).map(drop)
    }
}
