//! Threads that call `getpgid` in a loop.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::kernel::cpu::{self, Pinned};
use crate::model::CpuId;

/// Calls between two readings of the clock. It is even, so that alternating paths get equal shares.
const BATCH: u64 = 50;

pub struct Producers {
    pub count: usize,
    /// One for each producer, or none if they may move.
    cpus: Vec<CpuId>,
    isolate: bool,
}

/// What one producer did.
pub struct Production {
    /// The time per call in each batch.
    pub batches: Vec<f64>,
    pub calls: u64,
    pub elapsed: Duration,
}

/// Gives the time of `calls` calls, in the clock's units.
pub fn time_calls(calls: u64) -> f64 {
    let started = Instant::now();
    for _ in 0..calls {
        // The kernel's count of hits shows that each call was made.
        let _ = nix::unistd::getpgid(None);
    }
    started.elapsed().as_nanos() as f64
}

impl Producers {
    pub fn new(count: usize, pin: bool, cpus: Option<&[CpuId]>, isolate: bool) -> Result<Producers> {
        let mut chosen =
            cpus.map_or_else(cpu::allowed, |cpus| Ok(crate::util::text::distinct(cpus.iter().copied())))?;
        let pinned = pin || isolate || cpus.is_some();
        let room = crate::util::text::counted(chosen.len(), "CPU");
        ensure!(
            !pinned || count <= chosen.len(),
            "{count} producers cannot each be pinned to a CPU of their own among {room}; lower --producers, or do not pin"
        );
        // The first CPU takes most interrupts, so isolation takes the last ones.
        if isolate && cpus.is_none() {
            chosen.reverse();
        }
        chosen.truncate(if pinned { count } else { 0 });
        chosen.iter().try_for_each(|cpu| Pinned::to(Some(*cpu)).map(drop))?;
        Ok(Producers { count, cpus: chosen, isolate })
    }

    /// Pins them if they are not pinned and there is room: a move between CPUs is more than a hop costs.
    pub fn steadied(self) -> Result<Producers> {
        let cpus: Vec<CpuId> = cpu::allowed()?.into_iter().rev().take(self.count).collect();
        Ok(if self.cpus.is_empty() && cpus.len() == self.count { Producers { cpus, ..self } } else { self })
    }

    /// Runs them all at once for as long as `meanwhile` takes, and for at least one batch.
    pub fn run<T>(&self, meanwhile: impl FnOnce() -> T) -> Result<(T, Vec<Production>)> {
        let (ready, stop) = (Barrier::new(self.count + 1), AtomicBool::new(false));
        let produce = |nth: usize| {
            let pinned = self.cpus.get(nth).map(|cpu| Pinned::to(Some(*cpu))).transpose();
            let placed =
                pinned.and_then(|pinned| if self.isolate { cpu::isolate().map(|()| pinned) } else { Ok(pinned) });
            ready.wait();
            let (_pinned, started, mut batches, mut calls) = (placed?, Instant::now(), Vec::new(), 0);
            while calls == 0 || !stop.load(Ordering::Relaxed) {
                let per_call = time_calls(BATCH) / BATCH as f64;
                calls += BATCH;
                batches.extend((batches.len() < 10_000).then_some(per_call));
            }
            Ok(Production { batches, calls, elapsed: started.elapsed() })
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..self.count).map(|nth| scope.spawn(move || produce(nth))).collect();
            ready.wait();
            let outcome = meanwhile();
            stop.store(true, Ordering::Relaxed);
            Ok((
                outcome,
                threads
                    .into_iter()
                    .map(|thread| thread.join().expect("a producer does not panic"))
                    .collect::<Result<_>>()?,
            ))
        })
    }
}
