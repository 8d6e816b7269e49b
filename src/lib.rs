//! Measures what eBPF tail calls cost, with proof of what ran and an interval on every figure.
//!
//! | Function | Does | Needs root |
//! |---|---|---|
//! | [`inspect()`] | Finds a chain's sites, their forms, and what is wrong with them | no |
//! | [`profile()`] | Proves the paths that packets take through it, and times it | yes |
//! | [`compare()`] | Says whether a new result is slower than an old one, or behaves differently | no |
//! | [`chain::run`] | Times built-in chains on this kernel | yes |
//!
//! They print nothing. [`results`] has what every benchmark writes, and [`error`] the kinds of error. The other benchmarks
//! are reached through the `tailcost` command and its `--json` output. `examples/assert_chain.rs` has tests to copy.
//!
//! ```no_run
//! use tailcost::error::PermissionDenied;
//! use tailcost::{ProfileOptions, Setup};
//!
//! match tailcost::profile(&Setup::of_object("pipeline.o"), &ProfileOptions::default()) {
//!     Ok(result) => assert_eq!(result.paths[0].programs, ["ingress", "ipv4", "udp", "reflect"]),
//!     Err(error) if error.is::<PermissionDenied>() => eprintln!("not run: {error}"),
//!     Err(error) => return Err(error),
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

mod api;

#[doc(hidden)]
pub mod cli;

#[cfg(test)]
mod fuzz;

/// Every failure, with its cause and remedy as text. Print it with `{:#}` to see the whole chain of causes.
pub use anyhow::Error;

pub use self::api::{CompareOptions, Comparison, Finding, Inspection, ProfileOptions, Setup, Site};
pub use self::api::{compare, inspect, profile};
pub use self::compare::change::Verdict;
pub use self::inspect::finding::Severity;
pub use self::util::error;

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
