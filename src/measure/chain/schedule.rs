//! How long `chain` samples, and in what waves.

use std::time::Duration;

use super::batches::ChainBatches;
use super::options::Options;
use crate::measure::engine::{Goal, LOADS_PER_SLOW_WAVE, LOADS_PER_WAVE, ONE_EXACT_BATCH, Schedule};
use crate::measure::sampling::Sampling;
use crate::model::Kind;

/// The default time for each kind. It is enough for about eight waves.
const TIME_PER_KIND: Duration = Duration::from_millis(1200);
/// A placement costs next to nothing to make, so replay needs less.
const TIME_PER_REPLAYED_KIND: Duration = Duration::from_millis(450);
const TIME_PER_KIND_IF_SLOW_TO_SWITCH: Duration = Duration::from_millis(2000);
/// A load of a kind gets this many batches: six at each of 34 lengths. With few lengths, each is watched for longer.
const BATCHES_PER_LOAD: usize = 204;
/// Beyond this many batches of a length, the time goes to more loads, since loads are the replicates.
const MOST_ROUNDS: usize = 100;
/// Under XDP, each visit waits for the dispatcher. So there are two, with several batches in each.
const ROUNDS_IF_SLOW_TO_SWITCH: usize = 2;
const BATCHES_IF_SLOW_TO_SWITCH: usize = 6;

/// `time` is for each of `kinds`. A run of fewer kinds than the default run's still gets that run's time.
fn usual(sampling: &Sampling, time: Duration, kinds: usize, lengths: usize) -> Schedule {
    Schedule {
        loads_per_wave: LOADS_PER_WAVE,
        rounds: (BATCHES_PER_LOAD / lengths).min(MOST_ROUNDS),
        batches_per_visit: 1,
        goal: sampling.goal(time * kinds.max(Kind::DEFAULT.len()) as u32),
        wait: sampling.wait(),
        seed: sampling.seed(),
    }
}

pub fn in_kernel(options: &Options, batches: &ChainBatches) -> Schedule {
    let with_time = |time| usual(&options.sampling(), time, batches.chains.runnable.len(), batches.lengths.len());
    let schedule = if let Some(protocol) = options.protocol {
        Schedule { loads_per_wave: 1, rounds: 1, goal: Goal::Waves(protocol.rounds), ..with_time(TIME_PER_KIND) }
    } else if batches.runner.is_slow_to_switch() {
        Schedule {
            loads_per_wave: LOADS_PER_SLOW_WAVE,
            rounds: ROUNDS_IF_SLOW_TO_SWITCH,
            batches_per_visit: BATCHES_IF_SLOW_TO_SWITCH,
            ..with_time(TIME_PER_KIND_IF_SLOW_TO_SWITCH)
        }
    } else {
        with_time(TIME_PER_KIND)
    };
    schedule.for_clock(batches.runner.clock, ONE_EXACT_BATCH)
}

pub fn replayed(options: &Options, kinds: usize, lengths: usize) -> Schedule {
    usual(&options.sampling(), TIME_PER_REPLAYED_KIND, kinds, lengths)
}
