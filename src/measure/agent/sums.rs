//! The cost of an event, from the sums that the gate keeps for each slot.

use crate::model::Slot;
use crate::stats;
use crate::workload::gate::{Counter, SUMS_PER_SLOT, Sum};

/// By chance a chain may be interrupted this many times as often as its empty twin lets one expect, and this much more.
const CHANCE_FACTOR: f64 = 3.0;
const CHANCE_MARGIN: f64 = 3.0;

/// The sums of one build.
pub struct Sums<'a> {
    counters: &'a [f64],
    slots: Vec<Slot>,
}

impl<'a> Sums<'a> {
    pub fn new(counters: &'a [f64], slots: Vec<Slot>) -> Sums<'a> {
        Sums { counters, slots }
    }

    fn get(&self, slot: Slot, sum: Sum) -> f64 {
        self.counters[Counter::FirstSum as usize + slot.0 as usize * SUMS_PER_SLOT + sum as usize]
    }

    pub fn total(&self, sum: Sum) -> f64 {
        self.slots.iter().map(|slot| self.get(*slot, sum)).sum()
    }

    /// Whether the slow events are the chain's own. A pause of the host's falls in either window, by its length.
    pub fn are_slow_events_own(&self) -> bool {
        let longer = (self.total(Sum::ChainNs) / self.total(Sum::EmptyNs).max(1.0)).max(1.0);
        let (slow, others) = (self.total(Sum::SlowEvents), self.total(Sum::Events));
        slow > others / 100.0 && slow > 1.0
            || slow > CHANCE_MARGIN + CHANCE_FACTOR * longer * (self.total(Sum::SlowEmpty) + 1.0)
    }

    /// What each slot's events cost beyond an empty program's, and how many they were.
    fn by_slot(&self) -> Vec<(f64, f64)> {
        let with_slow = f64::from(u8::from(self.are_slow_events_own()));
        let of_slot = |slot: &Slot| {
            let get = |sum| self.get(*slot, sum);
            (
                get(Sum::ChainNs) - get(Sum::EmptyNs) + with_slow * get(Sum::SlowNs),
                get(Sum::Events) + with_slow * get(Sum::SlowEvents),
            )
        };
        self.slots.iter().map(of_slot).collect()
    }

    /// What the gate reads for an empty program.
    pub fn empty_ns(&self) -> f64 {
        self.total(Sum::EmptyNs) / self.total(Sum::Events).max(1.0)
    }

    pub fn timed_events(&self) -> f64 {
        self.by_slot().iter().map(|(_, events)| events).sum()
    }

    /// A replicate for each slot, whose mean is the mean of all events. There are none unless every slot had an event.
    pub fn replicates(&self) -> Vec<f64> {
        let by_slot = self.by_slot();
        if by_slot.iter().any(|(_, events)| *events == 0.0) { Vec::new() } else { stats::ratio_replicates(&by_slot) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean_with(slow_events: u64, slow_empty: u64) -> f64 {
        let slot = [100_000, 100_000 * 130, 100_000 * 30, slow_events, slow_events * 200_000, slow_empty, 0, 0];
        let counters = [&[0; Counter::FirstSum as usize][..], &slot, &slot].concat();
        let counters: Vec<f64> = counters.into_iter().map(|count| count as f64).collect();
        stats::mean(&Sums::new(&counters, vec![Slot(0), Slot(1)]).replicates())
    }

    #[test]
    fn pauses_of_the_host_go_and_slow_runs_of_the_chain_stay() {
        assert_eq!(mean_with(0, 0), 100.0);
        assert_eq!(mean_with(4, 1), 100.0);
        assert!((mean_with(100, 1) - 299.7).abs() < 0.1);
    }
}
