//! An amount of memory.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

const UNITS: [(char, u64); 4] = [('T', 1 << 40), ('G', 1 << 30), ('M', 1 << 20), ('K', 1 << 10)];

/// In bytes. The suffixes are powers of 1,024.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Memory(pub u64);

impl Memory {
    pub fn plus(self, other: Memory) -> Memory {
        Memory(self.0.saturating_add(other.0))
    }

    pub fn less(self, other: Memory) -> Memory {
        Memory(self.0.saturating_sub(other.0))
    }
}

impl std::iter::Sum for Memory {
    fn sum<I: Iterator<Item = Memory>>(parts: I) -> Memory {
        parts.fold(Memory(0), Memory::plus)
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (letter, size) = UNITS.into_iter().find(|(_, size)| self.0 >= *size).unwrap_or(UNITS[UNITS.len() - 1]);
        let count = self.0 as f64 / size as f64;
        write!(f, "{count:.*} {letter}B", usize::from(count < 10.0))
    }
}

impl FromStr for Memory {
    type Err = Error;

    /// A bare number is refused, since one user would mean bytes by it and another megabytes.
    fn from_str(text: &str) -> Result<Memory> {
        let text = text.trim().to_uppercase();
        let text = text.trim_end_matches('B').trim_end_matches('I');
        let amount = UNITS.into_iter().find_map(|(letter, size)| {
            let count: f64 = text.strip_suffix(letter)?.trim().parse().ok()?;
            (count > 0.0 && count.is_finite()).then_some(Memory((count * size as f64) as u64))
        });
        amount.context("expected a size with its unit, such as 500M or 2G")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_its_unit() {
        for text in ["1536M", "1.5g", "1.5 GB", "1.5GiB"] {
            assert_eq!(text.parse::<Memory>().unwrap().to_string(), "1.5 GB");
        }
        assert!(["512", "0G", "-1M", "NaNG", ""].iter().all(|text| text.parse::<Memory>().is_err()));
    }
}
