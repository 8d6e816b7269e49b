//! Measures what eBPF tail calls cost, with proof of what ran and an interval on every figure.
//!
//! The library offers the main benchmark, [`chain`], and the [`results`] that every benchmark writes. The other
//! benchmarks are reached through the `tailcost` command and its `--json` output.
//!
//! ```no_run
//! use tailcost::chain::{self, Kind, Options};
//!
//! let mut options = Options::default();
//! options.kinds = vec![Kind::Direct];
//! for figure in chain::run(&options)?.headlines() {
//!     println!("{} {} a hop", figure.value, figure.unit);
//! }
//! # Ok::<(), tailcost::Error>(())
//! ```

mod analysis;
mod arch;
mod bisect;
#[doc(hidden)]
pub mod cli;
mod console;
mod doctor;
mod files;
mod fleet;
mod guest;
mod helpers;
mod jit;
mod kernel;
mod live;
mod measure;
mod object;
mod packets;
mod remote;
mod render;
pub mod results;
mod stats;
mod text;
mod units;
mod workload;

/// Every failure, with its cause and remedy as text. Print it with `{:#}` to see the whole chain of causes.
pub use anyhow::Error;

/// Chains of tail calls, and their alternatives, under `BPF_PROG_TEST_RUN`.
pub mod chain {
    pub use crate::measure::chain::{Options, run};
    pub use crate::units::Hops;
    pub use crate::workload::kind::{Kind, ProgType};
}

/// Property tests take the same cases on every run.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(33);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

/// Whether a test can use the kernel. If not it says why, and under `CI=true` it fails.
#[cfg(test)]
fn can_load_programs() -> bool {
    let Err(reason) = kernel::privilege::prepare(workload::kind::KernelType::TC) else { return true };
    assert!(std::env::var("CI").as_deref() != Ok("true"), "CI must run every test: {reason}");
    console::warning(&format!("test skipped: {reason}"));
    false
}
