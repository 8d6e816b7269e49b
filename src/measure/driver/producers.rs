//! Threads that call `getpgid` in a loop, as the producers of the kernel's own `bench` do.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::kernel::core_probe::{CoreProbe, ProbeReading};
use crate::kernel::cpu::{self, Pinned};
use crate::kernel::hybrid::Topology;
use crate::model::CpuId;
use crate::util::text::{counted, distinct};

/// The calls between two readings of the clock. The number is even, so that alternating paths get equal shares.
const CALLS_PER_BATCH: u64 = 50;
/// A slice has far fewer batches than this. A warm-up may have millions, whose times nobody reads.
const MOST_BATCHES_KEPT: usize = 10_000;
/// A probe takes about as long as a batch, so at this period it takes a few percent of the time.
const BATCHES_PER_PROBE: usize = 32;

/// Where the producers run.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// Whether each gets a CPU of its own. The next two imply it.
    pub pin: bool,
    pub cpus: Option<Vec<CpuId>>,
    /// Whether they get local memory and the highest priority.
    pub isolate: bool,
}

pub struct Producers {
    pub count: usize,
    /// There is one for each producer, or none if they may move.
    cpus: Vec<CpuId>,
    isolate: bool,
}

/// What one producer did.
pub struct Production {
    /// The time per call in each batch.
    pub batches: Vec<f64>,
    /// Readings of the producer's own core, from all through those batches.
    pub probes: Vec<ProbeReading>,
    pub calls: u64,
    /// The time that went to calls, and not to probes.
    pub elapsed: Duration,
}

/// Gives the time of `calls` calls, in the clock's unit.
pub fn time_calls(calls: u64) -> f64 {
    let started = Instant::now();
    for _ in 0..calls {
        // The result is not needed: the kernel's count of hits shows that each call was made.
        let _ = nix::unistd::getpgid(None);
    }
    started.elapsed().as_nanos() as f64
}

fn call_until(stop: &AtomicBool, probe: Option<CoreProbe>) -> Production {
    let started = Instant::now();
    let mut batches = Vec::new();
    let mut probes = Vec::new();
    let mut probing = Duration::ZERO;
    let mut calls = 0;
    while calls == 0 || !stop.load(Ordering::Relaxed) {
        let per_call = time_calls(CALLS_PER_BATCH) / CALLS_PER_BATCH as f64;
        calls += CALLS_PER_BATCH;
        if batches.len() < MOST_BATCHES_KEPT {
            if let Some(probe) = probe
                && batches.len() % BATCHES_PER_PROBE == 0
            {
                let began = Instant::now();
                probes.push(probe.read());
                probing += began.elapsed();
            }
            batches.push(per_call);
        }
    }
    Production { batches, probes, calls, elapsed: started.elapsed() - probing }
}

impl Producers {
    pub fn new(count: usize, placement: &Placement) -> Result<Producers> {
        let mut cpus = match &placement.cpus {
            Some(cpus) => distinct(cpus.iter().copied()),
            None if placement.isolate => cpu::best_first()?,
            None if placement.pin => cpu::allowed()?,
            None => return Ok(Producers { count, cpus: Vec::new(), isolate: false }),
        };
        ensure!(
            count <= cpus.len(),
            "{count} producers cannot each be pinned to a CPU of their own among {}; lower --producers, or do not pin",
            counted(cpus.len(), "CPU")
        );
        cpus.truncate(count);
        // Trying each CPU now refuses a bad one before anything is loaded.
        for &cpu in &cpus {
            Pinned::to(Some(cpu))?;
        }
        Ok(Producers { count, cpus, isolate: placement.isolate })
    }

    /// Pins them if they are not pinned and there is room: a move between CPUs costs more than a hop.
    pub fn pin_if_possible(&mut self) -> Result<()> {
        let best_cpus: Vec<CpuId> = cpu::best_first()?.into_iter().take(self.count).collect();
        if self.cpus.is_empty() && best_cpus.len() == self.count {
            self.cpus = best_cpus;
        }
        Ok(())
    }

    /// A CPU that stands for them all. There is none unless they are pinned, and to cores of one type.
    pub fn typical_cpu(&self) -> Option<CpuId> {
        let topology = Topology::here();
        let first = *self.cpus.first()?;
        self.cpus.iter().all(|cpu| topology.core_type(*cpu) == topology.core_type(first)).then_some(first)
    }

    /// Moves the calling thread to where a producer belongs, until the answer is dropped.
    fn place(&self, producer: usize) -> Result<Option<Pinned>> {
        let Some(&cpu) = self.cpus.get(producer) else { return Ok(None) };
        let pinned = Pinned::to(Some(cpu))?;
        if self.isolate {
            cpu::isolate()?;
        }
        Ok(Some(pinned))
    }

    /// Runs them all at once for as long as `meanwhile` takes, and for at least one batch. Each probes its own core.
    pub fn run<T>(&self, probe: Option<CoreProbe>, meanwhile: impl FnOnce() -> T) -> Result<(T, Vec<Production>)> {
        let ready = Barrier::new(self.count + 1);
        let stop = AtomicBool::new(false);
        let produce = |producer: usize| -> Result<Production> {
            let placed = self.place(producer);
            // A producer that failed still comes to the barrier, or the others would wait for ever.
            ready.wait();
            let _pinned = placed?;
            Ok(call_until(&stop, probe))
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..self.count).map(|producer| scope.spawn(move || produce(producer))).collect();
            ready.wait();
            let outcome = meanwhile();
            stop.store(true, Ordering::Relaxed);
            let mut productions = Vec::new();
            for thread in threads {
                productions.push(thread.join().expect("a producer does not panic")?);
            }
            Ok((outcome, productions))
        })
    }
}
