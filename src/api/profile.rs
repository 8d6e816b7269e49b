//! `profile`, for the library.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;

use super::setup::Setup;
use crate::measure::profile;
use crate::measure::sampling::Sampling;
use crate::model::WarningCode;
use crate::results::ResultFile;
use crate::target::budget::Budget;
use crate::target::exploration::Venue;
use crate::target::settings::request::Request;
use crate::target::surroundings::Surroundings;
use crate::target::user_chain::UserChain;
use crate::util::error::InvalidInput;
use crate::util::monitor::Silent;

/// `cargo test` runs tests side by side, and two timings on one CPU would slow each other.
static TURN: Mutex<()> = Mutex::new(());

/// How long [`profile()`] measures.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProfileOptions {
    /// The most time for each scenario's timing. The default is a few seconds, and up to 12 s of waiting for a quiet core.
    pub max_time: Option<Duration>,
}

fn measure(setup: &Setup, options: &ProfileOptions) -> Result<ResultFile> {
    let plan = setup.plan().map_err(InvalidInput::of)?;
    let sampling = Sampling { max_time: options.max_time, ..Sampling::default() };
    let read = |scenario: &Request| UserChain::read(&plan.request(scenario), None).map_err(InvalidInput::of);
    plan.measure(&Silent, read, |chain| {
        let budget = Budget::for_chains(&[&chain.setup], None)?;
        let venue = Venue { surroundings: &Surroundings::enter(&[&chain], None)?, budget: &budget, monitor: &Silent };
        let mut result = profile::run(&chain, None, &[], &sampling, venue)?;
        if cfg!(unoptimised) {
            let message = "tailcost was built with no optimisation, so times can read a quarter high; add \
                           `[profile.dev.package.tailcost]` with `opt-level = 1` to Cargo.toml";
            result.warn(WarningCode::Unoptimised, message);
        }
        Ok(result)
    })
}

/// Loads a chain with fresh maps, proves its paths, and times it on its packets, as `tailcost profile` does. It needs root.
///
/// Calls from several threads take turns. Each works on a thread of its own, so the caller's CPU and network namespace
/// stay as they are. It raises the process's limits on descriptors and locked memory, and takes over libbpf's logging.
///
/// # Errors
///
/// [`error`](crate::error) has the kinds.
pub fn profile(setup: &Setup, options: &ProfileOptions) -> Result<ResultFile> {
    /// That of a main thread, which the command has.
    const STACK_BYTES: usize = 8 << 20;
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    std::thread::scope(|scope| {
        let worker =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || measure(setup, options))?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
