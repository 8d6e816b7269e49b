//! The gate's sums, stretch by stretch, with a probe of the command's core between each two.
//!
//! A command cannot wait for a quiet core, and its work may change as it goes. So its time is cut into a few parts, and
//! within each the quiet stretches stand for all. If some part has too few, the figures are of every stretch.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;

use super::gate::Gate;
use crate::kernel::core_probe::ProbeReading;
use crate::kernel::cpu::Pinned;
use crate::measure::engine::{Conditions, WatchedCore};
use crate::model::CpuId;
use crate::workload::gate::Counter;

/// The probe takes the command's CPU for some microseconds, once in this time.
const STRETCH: Duration = Duration::from_millis(3);
/// A probe speaks for a stretch if this share of its events were on that CPU.
const ON_ONE_CPU: f64 = 0.9;
/// Once there are this many parts, each two become one.
const MOST_PARTS: usize = 6;
/// Each part needs this share of its events to be quiet, and the whole this many.
const LEAST_QUIET_SHARE: f64 = 0.03;
const FEWEST_QUIET_EVENTS: f64 = 5000.0;
const EVENTS: usize = Counter::Events as usize;

#[derive(Clone, Default)]
struct Part {
    all: Vec<f64>,
    quiet: Vec<f64>,
    stretches: usize,
}

fn add_to(sums: &mut Vec<f64>, more: &[f64], weight: f64) {
    sums.resize(sums.len().max(more.len()), 0.0);
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += weight * more);
}

fn events_in(sums: &[f64]) -> f64 {
    sums.get(EVENTS).copied().unwrap_or(0.0)
}

impl Part {
    fn absorb(&mut self, other: &Part) {
        add_to(&mut self.all, &other.all, 1.0);
        add_to(&mut self.quiet, &other.quiet, 1.0);
        self.stretches += other.stretches;
    }
}

#[derive(Default)]
pub struct Parts(Vec<Part>);

impl Parts {
    fn add(&mut self, sums: Vec<f64>, is_quiet: bool) {
        let stretch = Part { quiet: if is_quiet { sums.clone() } else { Vec::new() }, all: sums, stretches: 1 };
        if self.0.len() == MOST_PARTS && self.0[MOST_PARTS - 1].stretches == self.0[0].stretches {
            self.0 = self.0.chunks(2).map(Parts::joined).collect();
        }
        let full = self.0.first().map_or(0, |first| first.stretches);
        match self.0.last_mut() {
            Some(last) if last.stretches < full => last.absorb(&stretch),
            _ => self.0.push(stretch),
        }
    }

    fn joined(parts: &[Part]) -> Part {
        let mut whole = Part::default();
        parts.iter().for_each(|part| whole.absorb(part));
        whole
    }

    /// What the counters would be had every stretch been like the quiet ones near it, if there are enough of those.
    pub fn as_if_quiet(&self) -> Option<Vec<f64>> {
        // The last part may be short, so it goes with the one before.
        let (early, late) = self.0.split_at(self.0.len().saturating_sub(2));
        let mut sums = Vec::new();
        for Part { all, quiet, .. } in early.iter().chain([&Parts::joined(late)]) {
            let share = events_in(quiet) / events_in(all);
            add_to(&mut sums, quiet, 1.0 / Some(share).filter(|share| *share >= LEAST_QUIET_SHARE)?);
        }
        (events_in(&Parts::joined(&self.0).quiet) >= FEWEST_QUIET_EVENTS).then_some(sums)
    }
}

/// Follows the CPU that has the most events, until it `is_done`. It moves the calling thread there.
pub fn follow(gate: &Gate, core: &mut WatchedCore, is_done: &AtomicBool) -> Result<Parts> {
    let mut parts = Parts::default();
    let Some(probe) = core.probe() else { return Ok(parts) };
    let mut before = gate.counters_by_cpu()?;
    let mut here: Option<(usize, Pinned, ProbeReading)> = None;
    while !is_done.load(Ordering::Relaxed) {
        std::thread::sleep(STRETCH);
        let reading = probe.read();
        let now = gate.counters_by_cpu()?;
        let gains = |(now, before): (&Vec<u64>, &Vec<u64>)| {
            now.iter().zip(before).map(|(now, before)| now.wrapping_sub(*before) as f64).collect()
        };
        let by_cpu: Vec<Vec<f64>> = now.iter().zip(&before).map(gains).collect();
        before = now;
        let mut sums = Vec::new();
        by_cpu.iter().for_each(|gains| add_to(&mut sums, gains, 1.0));
        if events_in(&sums) == 0.0 {
            here.iter_mut().for_each(|(.., earlier)| *earlier = reading);
            continue;
        }
        let busiest =
            (0..by_cpu.len()).max_by(|a, b| events_in(&by_cpu[*a]).total_cmp(&events_in(&by_cpu[*b]))).unwrap_or(0);
        let is_quiet = match &mut here {
            Some((cpu, _, earlier)) if *cpu == busiest => {
                let conditions = Conditions::between(std::mem::replace(earlier, reading), reading);
                events_in(&by_cpu[busiest]) >= ON_ONE_CPU * events_in(&sums) && core.add(conditions)
            }
            _ => {
                drop(here.take());
                here = Pinned::to(Some(CpuId(busiest as u32))).ok().map(|pinned| (busiest, pinned, probe.read()));
                false
            }
        };
        parts.add(sums, is_quiet);
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A command whose events cost 10 in its first half and 30 in its second, and twice that on a busy core.
    fn mean_cost(is_quiet: impl Fn(usize) -> bool) -> Option<f64> {
        let mut parts = Parts::default();
        for stretch in 0..1024 {
            let cost = if stretch < 512 { 10.0 } else { 30.0 } * if is_quiet(stretch) { 1.0 } else { 2.0 };
            parts.add(vec![100.0, 100.0 * cost], is_quiet(stretch));
        }
        parts.as_if_quiet().map(|sums| sums[1] / sums[EVENTS])
    }

    #[test]
    fn a_half_that_was_seldom_quiet_keeps_its_weight_and_one_that_never_was_has_no_stand_in() {
        assert!((mean_cost(|stretch| stretch < 512 || stretch % 8 == 0).unwrap() - 20.0).abs() < 1e-9);
        assert_eq!(mean_cost(|stretch| stretch < 512), None);
    }
}
