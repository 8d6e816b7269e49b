//! Reading and writing many entries of a map: in batches, or one by one where the kernel has none for its type.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::{null, null_mut};

use libbpf_sys as bpf;

use super::map::Map;
use super::sys::{ENOTSUPP, check};
use crate::bpf::rows::Rows;

/// A batch has about this many bytes of values.
const BATCH_BYTES: usize = 1 << 16;
/// A hash map is read in whole buckets, and none has this many entries.
const SMALLEST_BATCH: usize = 32;

/// Checks what a call returned, and says whether it found its key.
pub(super) fn was_found(returned: i32) -> io::Result<bool> {
    match check(returned) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        other => other.map(|_| true),
    }
}

/// Batches came in Linux 5.6, and later for some types.
fn lacks_batches(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EOPNOTSUPP | ENOTSUPP))
}

impl Map {
    /// The bytes of a value as the kernel's calls pass it.
    pub(super) fn value_bytes(&self) -> usize {
        if self.shape.is_per_cpu() { self.shape.stride() * self.shape.copies() } else { self.shape.value_size as usize }
    }

    fn batch_length(&self) -> usize {
        (BATCH_BYTES / self.value_bytes().max(1)).max(SMALLEST_BATCH).min(self.shape.max_entries.max(1) as usize)
    }

    /// The value under a key, with all CPUs' copies.
    pub fn value_of(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Map::check_size(key, self.shape.key_size)?;
        let (fd, mut value) = (self.as_fd().as_raw_fd(), vec![0u8; self.value_bytes()]);
        // SAFETY: each buffer has the size that this map reads or writes.
        let is_there =
            was_found(unsafe { bpf::bpf_map_lookup_elem(fd, key.as_ptr().cast(), value.as_mut_ptr().cast()) })?;
        Ok(is_there.then_some(value))
    }

    /// Hands over each key with all its copies of the value. It changes nothing, not even an LRU map's order.
    pub(super) fn visit(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> io::Result<()> {
        match self.visit_batches(visit) {
            Err(error) if lacks_batches(&error) => self.visit_keys(visit),
            outcome => outcome,
        }
    }

    fn visit_batches(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> io::Result<()> {
        let (key_size, value_size, room) = (self.shape.key_size as usize, self.value_bytes(), self.batch_length());
        let (mut keys, mut values) = (vec![0u8; room * key_size], vec![0u8; room * value_size]);
        // The place in a map is a key, or the number of a bucket.
        let mut next = vec![0u8; key_size.max(size_of::<u64>())];
        let mut place: Option<Vec<u8>> = None;
        loop {
            let mut count = room as u32;
            // SAFETY: both buffers have room for `count` entries, and both places are large enough for either kind.
            let has_more = was_found(unsafe {
                bpf::bpf_map_lookup_batch(
                    self.as_fd().as_raw_fd(),
                    place.as_mut().map_or(null_mut(), |place| place.as_mut_ptr().cast()),
                    next.as_mut_ptr().cast(),
                    keys.as_mut_ptr().cast(),
                    values.as_mut_ptr().cast(),
                    &mut count,
                    null(),
                )
            })?;
            (0..count as usize)
                .for_each(|nth| visit(&keys[nth * key_size..][..key_size], &values[nth * value_size..][..value_size]));
            if !has_more {
                return Ok(());
            }
            place = Some(next.clone());
        }
    }

    pub(super) fn visit_keys(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> io::Result<()> {
        let mut previous: Option<Vec<u8>> = None;
        // The walk starts again whenever a running program deletes the key that it stands on.
        for _ in 0..=2 * u64::from(self.shape.max_entries) {
            let mut key = vec![0u8; self.shape.key_size as usize];
            let after = previous.as_ref().map_or(null(), |key| key.as_ptr().cast());
            // SAFETY: both buffers have the size of a key.
            if !was_found(unsafe {
                bpf::bpf_map_get_next_key(self.as_fd().as_raw_fd(), after, key.as_mut_ptr().cast())
            })? {
                return Ok(());
            }
            if let Some(value) = self.value_of(&key)? {
                visit(&key, &value);
            }
            previous = Some(key);
        }
        Err(io::Error::other("it changes faster than it can be read"))
    }

    /// The entries whose values pass a test. There are none if they would be over the limit on size.
    pub fn rows(&self, is_wanted: impl Fn(&[u8]) -> bool) -> io::Result<Option<Rows>> {
        let (copies, size, stride) = (self.shape.copies(), self.shape.value_size as usize, self.shape.stride());
        let mut rows = Some(Rows::new(self.shape, copies));
        self.visit(&mut |key, value| {
            rows.take_if(|rows| Rows::check_size(self.shape, rows.count() * copies).is_err());
            match &mut rows {
                Some(rows) if is_wanted(value) && copies == 1 => rows.push(key, &value[..size]),
                Some(rows) if is_wanted(value) => {
                    rows.push(key, &value.chunks(stride).flat_map(|copy| &copy[..size]).copied().collect::<Vec<u8>>());
                }
                _ => {}
            }
        })?;
        Ok(rows)
    }

    pub fn update_rows(&self, rows: &Rows) -> io::Result<()> {
        if !rows.fits(self.shape) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let (fd, copies, value_size) = (self.as_fd().as_raw_fd(), self.shape.copies(), self.value_bytes());
        let mut has_batches = self.shape.key_size > 0;
        let (mut keys, mut values) = (Vec::<u8>::new(), Vec::<u8>::new());
        for start in (0..rows.count()).step_by(self.batch_length()) {
            let batch = start..rows.count().min(start + self.batch_length());
            keys.clear();
            values.clear();
            for row in batch.clone() {
                keys.extend(rows.key(row));
                for cpu in 0..copies {
                    let end = values.len() + value_size / copies;
                    values.extend(rows.value(row, cpu));
                    values.resize(end, 0);
                }
            }
            if has_batches {
                let mut count = batch.len() as u32;
                // SAFETY: both buffers hold `count` entries of this map's sizes.
                match check(unsafe {
                    bpf::bpf_map_update_batch(fd, keys.as_ptr().cast(), values.as_ptr().cast(), &mut count, null())
                }) {
                    Ok(_) => continue,
                    Err(error) if lacks_batches(&error) => has_batches = false,
                    Err(error) => return Err(error),
                }
            }
            for (nth, row) in batch.enumerate() {
                let key = if self.shape.key_size == 0 { null() } else { rows.key(row).as_ptr().cast() };
                // SAFETY: the key and the value have this map's sizes.
                check(unsafe { bpf::bpf_map_update_elem(fd, key, values[nth * value_size..].as_ptr().cast(), 0) })?;
            }
        }
        Ok(())
    }
}
