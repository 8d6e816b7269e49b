//! The length of a chain.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

/// A number of tail calls taken in one run: 0 to 33.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hops(u8);

impl Hops {
    /// The baseline: a run that takes no tail call.
    pub const ZERO: Hops = Hops(0);
    /// The kernel's limit.
    pub const MAX: Hops = Hops(33);
    pub(crate) const ONE: Hops = Hops(1);
    /// Most real chains take from one hop to this many.
    pub(crate) const LONGEST_USUAL: Hops = Hops(6);
    /// It stands for those chains.
    pub(crate) const SHORT: Hops = Hops(4);
    /// The longest chain that ends as the shorter ones do; at 33 the limit stops it instead.
    pub(crate) const LONG: Hops = Hops(32);

    /// Fails above [`Hops::MAX`].
    pub fn new(count: u32) -> Result<Hops> {
        ensure!(
            count <= Hops::MAX.get(),
            "{count} hops are more than the 33 that the kernel allows in one run; ask for 0 to 33"
        );
        Ok(Hops(count as u8))
    }

    /// The number.
    pub fn get(self) -> u32 {
        self.0.into()
    }

    pub(crate) fn all() -> impl Iterator<Item = Hops> {
        (0..=Hops::MAX.0).map(Hops)
    }

    /// The length among `lengths` that `per_hop` is taken at.
    pub(crate) fn headline(lengths: &[Hops]) -> Option<Hops> {
        let longest = lengths.iter().copied().max().filter(|hops| *hops > Hops::ZERO)?;
        Some(if longest == Hops::MAX && lengths.contains(&Hops::LONG) { Hops::LONG } else { longest })
    }

    /// The length among `lengths` that `short_chain_hop` is taken at. There is none if `per_hop` is of a short chain.
    pub(crate) fn short(lengths: &[Hops]) -> Option<Hops> {
        Hops::headline(lengths).filter(|headline| *headline > Hops::LONGEST_USUAL)?;
        let usual = lengths.iter().copied().filter(|hops| *hops > Hops::ONE && *hops <= Hops::LONGEST_USUAL);
        usual.min_by_key(|hops| hops.0.abs_diff(Hops::SHORT.0))
    }

    /// Whether a figure for a hop is taken at this length. The other `lengths` only draw the curve.
    pub(crate) fn is_behind_a_hop_figure(self, lengths: &[Hops]) -> bool {
        [Some(Hops::ZERO), Some(Hops::ONE), Hops::short(lengths), Hops::headline(lengths)].contains(&Some(self))
    }

    /// `lengths` in order, without repeats, and with the baseline.
    pub(crate) fn with_baseline(lengths: &[Hops]) -> Vec<Hops> {
        Hops::all().filter(|hops| *hops == Hops::ZERO || lengths.contains(hops)).collect()
    }
}

impl fmt::Display for Hops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Hops {
    type Err = Error;

    fn from_str(text: &str) -> Result<Hops> {
        let count = text.trim().parse().ok();
        Hops::new(count.with_context(|| format!("{text:?} is not a number of hops; write 8, 0,1,32 or 0..33"))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn per_hop_prefers_32_to_33() {
        let lengths = |list: &[u32]| list.iter().map(|n| Hops::new(*n).unwrap()).collect::<Vec<_>>();
        assert_eq!(Hops::headline(&lengths(&[0, 32, 33])), Some(Hops::LONG));
        assert_eq!(Hops::headline(&lengths(&[0, 8, 33])), Some(Hops::MAX));
        assert_eq!(Hops::headline(&lengths(&[0])), None);
    }
}
