//! How many loads and batches the engine takes, and when it stops.

use std::time::Duration;

use crate::model::{Clock, Percent};

/// However slow loading is, this many loads are made. With fewer, Student's t makes an interval too wide to be of use.
pub const FEWEST_LOADS: usize = 5;
/// Loads differ by several percent, so this many give an interval of a percent or two after one wave.
pub const LOADS_PER_WAVE: usize = 20;
/// Where each visit takes milliseconds, a wave has fewer loads, so that it still fits the default time.
pub const LOADS_PER_SLOW_WAVE: usize = 16;
/// A benchmark whose batches set timer ticks aside by themselves needs only one count of each cell.
pub const ONE_EXACT_BATCH: usize = 1;

#[derive(Clone, Copy, Debug)]
pub enum Goal {
    /// The engine adds waves of loads until the headlines are this tight, or time is up.
    Precision { half_width: Percent, max_time: Duration },
    /// The engine takes this many waves, however long that is.
    Waves(usize),
}

/// How long the engine may take batches again while it waits for a quiet core.
#[derive(Clone, Copy, Debug)]
pub enum Wait {
    /// This long in all, which does not count towards the goal's time.
    Extra(Duration),
    /// Until this long after the start.
    Within(Duration),
}

impl Wait {
    pub const NEVER: Wait = Wait::Extra(Duration::ZERO);
    /// A busy spell seldom lasts longer than this, and a default run that waits it out still ends within 15 s or so.
    pub const DEFAULT: Wait = Wait::Extra(Duration::from_secs(12));

    /// A user's limit on time holds for waiting too.
    pub fn within(max_time: Option<Duration>) -> Wait {
        max_time.map_or(Wait::DEFAULT, Wait::Within)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub loads_per_wave: usize,
    pub rounds: usize,
    /// The batches of each cell in one visit.
    pub batches_per_visit: usize,
    pub goal: Goal,
    pub wait: Wait,
    /// The seed for the order of visits and batches.
    pub seed: u64,
}

impl Schedule {
    /// Shortens the schedule if the clock counts instructions. Counts have no noise, so one load will do, with a few
    /// batches in case a timer tick lands in one.
    pub fn for_clock(self, clock: Clock, counted_batches: usize) -> Schedule {
        if clock != Clock::Instructions {
            return self;
        }
        Schedule { loads_per_wave: 1, rounds: 1, batches_per_visit: counted_batches, goal: Goal::Waves(1), ..self }
    }
}
