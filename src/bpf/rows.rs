//! Many entries of one map, packed as the kernel's batch calls take them.

use anyhow::{Result, ensure};

use super::map::MapShape;

/// The keys and values of one source take at most this many bytes.
const MOST_BYTES: usize = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rows {
    key_size: usize,
    value_size: usize,
    /// The values that each key has: one, or one for each CPU of the machine that they came from.
    copies: usize,
    count: usize,
    keys: Vec<u8>,
    values: Vec<u8>,
}

impl Rows {
    pub fn new(shape: MapShape, copies: usize) -> Rows {
        let (key_size, value_size) = (shape.key_size as usize, shape.value_size as usize);
        Rows { key_size, value_size, copies, count: 0, keys: Vec::new(), values: Vec::new() }
    }

    pub fn check_size(shape: MapShape, count: usize) -> Result<()> {
        let bytes = count.saturating_mul(shape.key_size as usize + shape.value_size as usize);
        ensure!(bytes <= MOST_BYTES, "{count} entries are over the limit of 1 GB");
        Ok(())
    }

    /// `values` has all the key's copies.
    pub fn push(&mut self, key: &[u8], values: &[u8]) {
        assert_eq!((key.len(), values.len()), (self.key_size, self.copies * self.value_size));
        self.keys.extend(key);
        self.values.extend(values);
        self.count += 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn fits(&self, shape: MapShape) -> bool {
        (self.key_size, self.value_size) == (shape.key_size as usize, shape.value_size as usize)
    }

    pub fn key(&self, row: usize) -> &[u8] {
        &self.keys[row * self.key_size..][..self.key_size]
    }

    /// A CPU that the rows have no copy for takes that of an earlier one.
    pub fn value(&self, row: usize, cpu: usize) -> &[u8] {
        &self.values[(row * self.copies + cpu % self.copies) * self.value_size..][..self.value_size]
    }

    /// All keys, and then all values.
    pub fn bytes(&self) -> [&[u8]; 2] {
        [&self.keys, &self.values]
    }
}
