//! The order in which the gate's slots get a command's events.
//!
//! Long turns keep each copy's code as warm as the only copy's would be, and their lengths and order are random, so that
//! they fall in step with no rhythm of the command's. The first are short, for commands that make few events.

use std::ops::RangeInclusive;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::model::Slot;
use crate::workload::gate::{TURN_COUNT, Turn};

/// The events of a turn, and how many of them are not timed, by the number of the round.
fn lengths(round: usize) -> (RangeInclusive<u32>, u32) {
    match round {
        0 => (2..=2, 1),
        1..=4 => (6..=14, 2),
        _ => (150..=350, 8),
    }
}

/// Every round gives each of the `slots` one turn.
pub fn in_rounds(slots: &[Slot], seed: u64) -> Vec<Turn> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut turns = Vec::new();
    for round in 0..TURN_COUNT.div_ceil(slots.len()) {
        let (events, warm_up) = lengths(round);
        let mut order = slots.to_vec();
        order.shuffle(&mut rng);
        turns.extend(order.into_iter().map(|slot| Turn { slot, events: rng.random_range(events.clone()), warm_up }));
    }
    turns.truncate(TURN_COUNT);
    turns
}

/// The first `events` of each CPU go to one slot, and all later ones to another.
pub fn first_then(first: Slot, events: u32, later: Slot) -> Vec<Turn> {
    let mut turns = vec![Turn { slot: later, events: u32::MAX, warm_up: 0 }; TURN_COUNT];
    turns[0] = Turn { slot: first, events, warm_up: 0 };
    turns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_slot_gets_its_part_of_few_events_and_of_many() {
        let slots: Vec<Slot> = (0..11).map(Slot).collect();
        let turns = in_rounds(&slots, 7);
        assert_eq!(turns.len(), TURN_COUNT);
        assert!(turns.iter().all(|turn| turn.warm_up < turn.events));
        for (turns, tolerance) in [(&turns[..11], 0.0), (&turns[..], 0.1)] {
            let events = |slot: Slot| {
                turns.iter().filter(|turn| turn.slot == slot).map(|turn| f64::from(turn.events)).sum::<f64>()
            };
            assert!(slots.iter().all(|slot| (events(*slot) / events(Slot(0)) - 1.0).abs() <= tolerance));
        }
    }
}
