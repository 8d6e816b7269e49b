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

// These are in the order of their rows: each imports only from the rows above it, as docs/architecture.md explains.

mod util;

mod model;

mod bpf;
mod stats;

mod jit;
mod object;
pub mod results;
mod workload;

mod compare;
mod inspect;
mod replay;

mod kernel;

mod target;

mod measure;

mod remote;

mod bisect;

mod output;

#[doc(hidden)]
pub mod cli;

#[cfg(test)]
mod fuzz;

/// Every failure, with its cause and remedy as text. Print it with `{:#}` to see the whole chain of causes.
pub use anyhow::Error;

/// Chains of tail calls, and their alternatives, under `BPF_PROG_TEST_RUN`.
pub mod chain {
    pub use crate::bpf::prog_type::ProgType;
    pub use crate::measure::chain::Options;
    pub use crate::model::{Hops, Kind};
    use crate::results::ResultFile;
    use crate::util::monitor::Silent;

    /// Measures chains on the running kernel. It needs root, and pins the calling thread while it runs.
    pub fn run(options: &Options) -> Result<ResultFile, crate::Error> {
        crate::measure::chain::run(options, &Silent)
    }
}
