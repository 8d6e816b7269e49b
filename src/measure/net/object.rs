//! Proof of the paths that traffic takes through a user's chain.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::measure::driver::receive_hook::ReceiveHook;
use crate::target::tracer::Tracer;

/// The logging copy gets the traffic for this long, and its log is read this often.
const TRACING: Duration = Duration::from_millis(300);
const LOG_PERIOD: Duration = Duration::from_millis(1);

/// Counts one stretch of the paths that the traffic takes.
pub fn trace_traffic(tracer: &mut Tracer, hook: &ReceiveHook) -> Result<()> {
    tracer.logging.read()?;
    tracer.start_stretch();
    hook.set(tracer.logging.chain.entry())?;
    let started = Instant::now();
    while started.elapsed() < TRACING {
        thread::sleep(LOG_PERIOD);
        tracer.follow_traffic()?;
    }
    Ok(())
}
