//! The benchmarks, and what they can run.

use strum::{Display, EnumString, IntoStaticStr, VariantArray};

/// A benchmark, as its subcommand and the result file name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum BenchmarkName {
    Chain,
    Spread,
    Syscall,
    Net,
    Profile,
    Explain,
    Tune,
}

/// What a figure was measured on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A chain that tailcost generates.
    BuiltIn,
    /// A user's object, which tailcost loaded.
    Object,
    /// A user's chain that was running already.
    Live,
}
