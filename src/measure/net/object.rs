//! What a user's chain needs under traffic: a reader at its buffers, and proof of the paths that this traffic takes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::kernel::buffers::Reader;
use crate::kernel::cpu::{self, Pinned};
use crate::measure::driver::receive_hook::ReceiveHook;
use crate::model::CpuId;
use crate::target::tracer::Tracer;

/// The logging copy gets the traffic for this long, and its log is read this often.
const TRACING: Duration = Duration::from_millis(300);
const LOG_PERIOD: Duration = Duration::from_millis(1);
/// The reader looks at the buffers this often. At some 200,000 packets a second, that is every few dozen.
const READER_PERIOD: Duration = Duration::from_micros(50);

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

/// Does `work` while another thread drains the buffers. That keeps off the sender's CPU, if there is another.
pub fn while_reading<T>(mut readers: Vec<Reader>, sender: CpuId, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let elsewhere = cpu::allowed()?.into_iter().find(|cpu| *cpu != sender);
    let is_done = AtomicBool::new(readers.is_empty());
    thread::scope(|scope| {
        scope.spawn(|| {
            let _pinned = Pinned::to(elsewhere);
            while !is_done.load(Ordering::Relaxed) {
                readers.iter_mut().for_each(Reader::drain);
                thread::sleep(READER_PERIOD);
            }
        });
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        outcome
    })
}
