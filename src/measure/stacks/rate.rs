//! What a sample costs, and so how often a CPU can bear one.

use std::io;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::time::ClockId;

use crate::kernel::host;
use crate::kernel::perf::{Counter, Scope};
use crate::kernel::sampler::Sampler;

/// The kernel stops an event that goes past its highest rate, so this much room is left.
const SHARE_OF_HIGHEST_RATE: f64 = 0.8;
/// Samples take at most this share of a CPU. The kernel holds a hardware counter to the same by default, but not a timer.
/// In a guest a sample can cost 40 µs, and a timer with that period leaves the CPU no time for anything else.
const MOST_OF_A_CPU: f64 = 0.25;
/// A sample's cost is tried on this many, at a period that even an emulated CPU can bear.
const TRIAL_SAMPLES: u32 = 24;
const TRIAL_PERIOD: Duration = Duration::from_micros(500);

/// The time that one sample takes from the CPU that it interrupts, tried on system calls of our own.
pub fn cost_of_a_sample() -> io::Result<Duration> {
    let _sampler = Sampler::open(Counter::Timer, TRIAL_PERIOD.as_nanos() as u64, Scope::ThisThread)?;
    let started = ClockId::CLOCK_THREAD_CPUTIME_ID.now()?;
    let mut calls = Vec::new();
    let switches = || getrusage(UsageWho::RUSAGE_THREAD).map(|usage| usage.involuntary_context_switches());
    let (mut switched, mut before) = (switches()?, Instant::now());
    while Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now()? - started) < TRIAL_SAMPLES * TRIAL_PERIOD {
        let after = Instant::now();
        // Another thread's turn on this CPU is no part of a sample's cost.
        if switches()? == switched {
            calls.push(after - std::mem::replace(&mut before, after));
        } else {
            (switched, before) = (switches()?, Instant::now());
        }
    }
    Ok(typical_delay(calls))
}

/// The longest calls are those that a sample fell in. Their median leaves out the few that something else held up.
fn typical_delay(mut calls: Vec<Duration>) -> Duration {
    calls.sort_unstable_by(|one, other| other.cmp(one));
    let nth = |place: usize| calls.get(place).copied().unwrap_or_default();
    nth(TRIAL_SAMPLES as usize / 2).saturating_sub(nth(calls.len() / 2))
}

/// The `wanted` samples a second, or as many as the kernel allows and a CPU can bear at this `cost` of each.
pub fn bearable_hertz(wanted: u64, cost: Duration) -> u64 {
    let allowed =
        host::sysctl("kernel.perf_event_max_sample_rate").map(|highest| highest as f64 * SHARE_OF_HIGHEST_RATE);
    (wanted as f64).min(MOST_OF_A_CPU / cost.as_secs_f64()).min(allowed.unwrap_or(f64::INFINITY)).ceil() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_s_cost_leaves_out_the_call_and_other_delays() {
        let calls = [(5000, 200), (24, 19_200), (5, 4_000_000)];
        let calls = calls.into_iter().flat_map(|(count, ns)| vec![Duration::from_nanos(ns); count]);
        assert_eq!(typical_delay(calls.collect()), Duration::from_micros(19));
    }

    #[test]
    fn samples_leave_a_cpu_most_of_its_time() {
        assert_eq!(bearable_hertz(49_999, Duration::from_millis(1)), 250);
        assert_eq!(bearable_hertz(499, Duration::from_micros(20)), 499);
        assert_eq!(bearable_hertz(499, Duration::ZERO), 499);
    }
}
