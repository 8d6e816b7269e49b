//! Numbers that name things, each with a type of its own so that they cannot be mixed up.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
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
        const USAGE: &str = "expected a list of CPUs, such as 0,2-5";
        // No kernel has more CPUs than 16 bits can number, and so no range is long.
        let number = |text: &str| text.trim().parse::<u16>().ok().context(USAGE);
        let mut cpus = Vec::new();
        for part in text.split(',') {
            let (from, to) = part.split_once('-').unwrap_or((part, part));
            let range = number(from)?..=number(to)?;
            ensure!(!range.is_empty(), USAGE);
            cpus.extend(range.map(|cpu| CpuId(cpu.into())));
        }
        Ok(cpus)
    }
}

/// A load, which is one fresh copy of a chain in the kernel, by the order in which it was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadIndex(pub usize);
