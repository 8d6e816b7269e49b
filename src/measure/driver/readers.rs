//! A reader at a chain's buffers while real events fill them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::kernel::buffers::Reader;
use crate::kernel::cpu::{self, Pinned};
use crate::model::CpuId;

/// The reader looks at the buffers this often. At some 200,000 packets a second, that is every few dozen.
pub const READER_PERIOD: Duration = Duration::from_micros(50);

/// Does `work` while another thread drains the buffers, once in each `period`. That keeps off the `busy` CPU, if one is
/// named and there is another.
pub fn while_reading<T>(
    mut readers: Vec<Reader>,
    period: Duration,
    busy: Option<CpuId>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let elsewhere = cpu::allowed()?.into_iter().find(|cpu| busy.is_some_and(|busy| *cpu != busy));
    let is_done = AtomicBool::new(readers.is_empty());
    thread::scope(|scope| {
        scope.spawn(|| {
            let _pinned = elsewhere.map(|cpu| Pinned::to(Some(cpu)));
            while !is_done.load(Ordering::Relaxed) {
                readers.iter_mut().for_each(Reader::drain);
                thread::sleep(period);
            }
        });
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        outcome
    })
}
