//! Quantities and ids that must not be mixed up.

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

/// A share or a relative size, where 100 is the whole.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Percent(pub f64);

impl Percent {
    /// How large `part` is beside the size of `whole`.
    pub fn of(part: f64, whole: f64) -> Percent {
        Percent(if part == 0.0 { 0.0 } else { 100.0 * part / whole.abs() })
    }

    pub fn fraction(self) -> f64 {
        self.0 / 100.0
    }
}

impl FromStr for Percent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Percent> {
        let number = text.trim().trim_end_matches('%').parse::<f64>().ok();
        let number = number.filter(|number| *number > 0.0 && *number <= 100.0);
        number.map(Percent).context("expected a percentage above 0 and at most 100, such as 2 or 0.5%")
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.*}%", f.precision().unwrap_or(1), self.0)
    }
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub(crate) struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.trim().parse().map($name)
            }
        }
    };
}

id! {
    /// A logical CPU, as the kernel numbers them.
    CpuId
}
id! {
    /// The kernel's id of a loaded program.
    ProgramId
}
id! {
    /// The kernel's id of a map.
    MapId
}
id! {
    /// An index into a program array.
    Slot
}
id! {
    /// The index of a network interface within its namespace.
    InterfaceIndex
}

impl CpuId {
    /// Reads a list such as `0,2-5`.
    pub fn list(text: &str) -> Result<Vec<CpuId>> {
        let range = |part: &str| {
            let (from, to) = part.split_once('-').unwrap_or((part, part));
            let (from, to): (u16, u16) =
                from.trim().parse().ok().zip(to.trim().parse().ok()).filter(|(from, to)| from <= to)?;
            Some((from..=to).map(|cpu| CpuId(cpu.into())))
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        Ok(ranges.context("expected a list of CPUs, such as 0,2-5")?.into_iter().flatten().collect())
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
