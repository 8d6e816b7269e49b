//! Taking samples, and keeping those that fall in known programs.

use std::io;
use std::time::{Duration, Instant};

use nix::time::ClockId;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::rate::{bearable_hertz, cost_of_a_sample};
use super::tally::Tally;
use crate::kernel::kallsyms::KernelSymbols;
use crate::kernel::perf::{Counter, Scope};
use crate::kernel::sampler::Sampler;
use crate::kernel::{host, privilege};
use crate::measure::sampling::fresh_seed;
use crate::model::{Clock, Percent};
use crate::target::symbols::Addresses;

/// A counter's pace is read over this long.
const TRIAL: Duration = Duration::from_millis(2);
/// With fewer samples of tasks than this, a counter's pace is taken to be that of the trial.
const FEWEST_FOR_A_PACE: u64 = 100;
/// Work that is paced by a clock falls in step with any fixed period, since each sample delays it. So after this many
/// periods comes another one, which is off by up to this share. That shifts the samples, and hardly changes their weight.
const PERIODS_ALIKE: f64 = 250.0;
const JITTER: f64 = 0.01;
/// A counting guest has no noise, and its timer ticks coarsely. A sample that had to wait for interrupts to be switched on
/// puts the next a whole number of ticks further, on one of a few instructions, unless the periods differ by many ticks.
const COUNTED_JITTER: f64 = 0.25;
const NS_PER_SECOND: u64 = 1_000_000_000;

/// What the samples must be able to interrupt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Packets are handled with interrupts on. A timer reaches all of that, and each of its samples is of a known time.
    Packets,
    /// A tracing program may run with interrupts off, where only a cycle counter reaches.
    AnyCode,
}

/// Samplers of one counter, and how many of their samples were of tasks.
#[derive(Default)]
struct Samplers {
    each: Vec<Sampler>,
    period: u64,
    of_tasks: u64,
}

impl Samplers {
    fn open(counter: Counter, period: u64, scopes: &[Scope]) -> io::Result<Samplers> {
        let each = scopes.iter().map(|scope| Sampler::open(counter, period, *scope)).collect::<io::Result<_>>()?;
        Ok(Samplers { each, period, of_tasks: 0 })
    }
}

pub struct Collector {
    pub addresses: Addresses,
    pub counter: Counter,
    /// The samples in a second of a busy CPU.
    pub hertz: u64,
    /// The time that a CPU loses for each of them.
    cost: Duration,
    samplers: Samplers,
    /// A core's clock changes, so timers run beside a cycle counter, to show what time its samples stand for.
    timers: Samplers,
    rng: ChaCha8Rng,
    restarted: Instant,
}

/// What `counter` counts in a second, unless it counts nothing in one of the scopes. On a hybrid CPU, an event can open
/// for a core that does not have it.
fn pace(counter: Counter, scopes: &[Scope]) -> Option<f64> {
    let started = Instant::now();
    let count = counter.count(Scope::ThisThread, || while started.elapsed() < TRIAL {}).ok()?;
    let pace = count as f64 / started.elapsed().as_secs_f64();
    let counts = |scope: &Scope| counter.count(*scope, || ()).is_ok_and(|count| count > 0);
    (count > 0 && scopes.iter().all(counts)).then_some(pace)
}

/// The seconds that a counter's sample stands for, from the samples that it and a timer took of the same work.
fn seconds_per_sample(hertz: u64, of_counter: u64, of_timer: u64) -> f64 {
    let ratio = if of_counter.min(of_timer) < FEWEST_FOR_A_PACE { 1.0 } else { of_timer as f64 / of_counter as f64 };
    ratio / hertz as f64
}

impl Collector {
    pub fn on_this_thread(hertz: u64) -> io::Result<Collector> {
        Collector::open(&[Scope::ThisThread], hertz, None)
    }

    pub fn on_every_cpu(hertz: u64, reach: Reach) -> io::Result<Collector> {
        let cpus = host::online_cpus().map_err(io::Error::other)?;
        let scopes: Vec<Scope> = cpus.into_iter().map(Scope::Cpu).collect();
        Collector::open(&scopes, hertz, (reach == Reach::AnyCode).then_some(Counter::Cycles))
    }

    /// It samples on the `wanted` counter if that works, and otherwise on a timer. The rate is lowered where a CPU cannot
    /// bear it.
    fn open(scopes: &[Scope], hertz: u64, wanted: Option<Counter>) -> io::Result<Collector> {
        let addresses = Addresses::new(KernelSymbols::read());
        let wanted = wanted.and_then(|counter| Some((counter, pace(counter, scopes)?)));
        let interrupts_per_sample = if wanted.is_some() { 2 } else { 1 };
        let cost = interrupts_per_sample * cost_of_a_sample()?;
        let hertz = bearable_hertz(hertz, cost);
        let on_wanted = wanted.and_then(|(counter, pace)| {
            Some((counter, Samplers::open(counter, (pace / hertz as f64).ceil() as u64, scopes).ok()?))
        });
        let timers = Samplers::open(Counter::Timer, NS_PER_SECOND / hertz, scopes)?;
        let (counter, samplers, timers) = match on_wanted {
            Some((counter, samplers)) => (counter, samplers, timers),
            None => (Counter::Timer, timers, Samplers::default()),
        };
        let rng = ChaCha8Rng::seed_from_u64(fresh_seed());
        Ok(Collector { addresses, counter, hertz, cost, samplers, timers, rng, restarted: Instant::now() })
    }

    /// Stops sampling, or starts it again.
    pub fn switch(&self, is_on: bool) -> io::Result<()> {
        self.samplers.each.iter().chain(&self.timers.each).try_for_each(|sampler| sampler.switch(is_on))
    }

    /// Starts counting anew, with a period that is off by up to `jitter` of the usual one. It gives that period.
    pub fn restart(&mut self, jitter: f64) -> io::Result<Duration> {
        // A triangle's smooth ends leave no phase likelier than another.
        let factor = 1.0 + jitter * (self.rng.random::<f64>() - self.rng.random::<f64>());
        self.restarted = Instant::now();
        self.samplers
            .each
            .iter()
            .try_for_each(|sampler| sampler.restart((self.samplers.period as f64 * factor) as u64))?;
        Ok(Duration::from_secs_f64(factor / self.hertz as f64))
    }

    /// Adds the samples since the last drain to `tally`.
    pub fn drain(&mut self, tally: &mut Tally) {
        if self.restarted.elapsed().as_secs_f64() * self.hertz as f64 > PERIODS_ALIKE {
            // An event that refuses goes on with the period that it has.
            let _ = self.restart(if host::clock() == Clock::Instructions { COUNTED_JITTER } else { JITTER });
        }
        for sampler in &mut self.samplers.each {
            sampler.drain(|sample| {
                self.samplers.of_tasks += u64::from(!sample.is_of_idle_task);
                if let Some(stack) = self.addresses.locate(sample) {
                    tally.add(stack);
                }
            });
        }
        for timer in &mut self.timers.each {
            timer.drain(|sample| self.timers.of_tasks += u64::from(!sample.is_of_idle_task));
        }
    }

    pub fn discard(&mut self) {
        self.drain(&mut Tally::default());
    }

    pub fn lost(&self) -> u64 {
        self.samplers.each.iter().map(|sampler| sampler.lost).sum()
    }

    /// The share of one CPU that this many samples in this time stand for.
    pub fn of_a_cpu(&self, samples: f64, seconds: f64) -> Percent {
        Percent::of(samples * seconds_per_sample(self.hertz, self.samplers.of_tasks, self.timers.of_tasks), seconds)
    }

    /// How much it slows a busy CPU.
    pub fn slowdown(&self) -> Percent {
        Percent::of(self.cost.as_secs_f64() * self.hertz as f64, 1.0)
    }

    /// Goes on at a lower rate.
    pub fn slow_to(&mut self, hertz: u64) -> io::Result<()> {
        for samplers in [&mut self.samplers, &mut self.timers] {
            samplers.period = samplers.period * self.hertz / hertz;
            samplers.each.iter().try_for_each(|sampler| sampler.restart(samplers.period))?;
        }
        self.hertz = hertz;
        Ok(())
    }
}

pub fn sampling_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::PermissionDenied => privilege::lacking("sampling the kernel", "CAP_PERFMON"),
        _ => anyhow::anyhow!("cannot sample every CPU: {error}"),
    }
}

pub fn own_cpu_time() -> io::Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_of_a_slowed_core_stands_for_more_time() {
        assert_eq!(seconds_per_sample(1000, 500, 1500), 0.003);
        assert_eq!(seconds_per_sample(1000, 500, 0), 0.001);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_counter_that_opens_but_never_counts_gives_way_to_the_timer() {
        let scopes = [Scope::ThisThread];
        assert!(Sampler::open(Counter::Dummy, 1000, Scope::ThisThread).is_ok());
        let fallen_back = Collector::open(&scopes, 9973, Some(Counter::Dummy)).unwrap();
        assert_eq!((fallen_back.counter, fallen_back.timers.each.len()), (Counter::Timer, 0));

        // A timer can stand in for a counter that works.
        let mut working = Collector::open(&scopes, 9973, Some(Counter::Timer)).unwrap();
        assert_eq!(working.timers.each.len(), 1);
        let mut tally = Tally::default();
        while working.timers.of_tasks < FEWEST_FOR_A_PACE {
            ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap();
            working.drain(&mut tally);
        }
        assert!(working.samplers.of_tasks > 0 && tally.stacks.is_empty());
    }
}
