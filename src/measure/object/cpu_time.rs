//! Taking out of a reading the time in which this thread did not run. No length tells that from a slow run.

use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

/// The two clocks are read a moment apart, so a smaller difference between them means nothing.
const SHORTEST_ABSENCE_NS: f64 = 5000.0;

fn thread_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).expect("every Linux has this clock").into()
}

pub struct Stopwatch {
    wall: Instant,
    thread: Duration,
}

impl Stopwatch {
    pub fn start() -> Stopwatch {
        Stopwatch { thread: thread_time(), wall: Instant::now() }
    }

    /// The ns in which this thread has run. A guest's kernel leaves out what its host took, if it is told.
    pub fn running_ns(&self) -> f64 {
        (thread_time() - self.thread).as_nanos() as f64
    }

    /// Takes an absence out of the run that it fell in. Most fall between runs, and then no run is long enough.
    pub fn remove_absence<'a>(&self, durations: impl Iterator<Item = &'a mut f64>) {
        let absence = self.wall.elapsed().as_nanos() as f64 - self.running_ns();
        if let Some(longest) = durations.max_by(|a, b| a.total_cmp(b))
            && (SHORTEST_ABSENCE_NS..*longest).contains(&absence)
        {
            *longest -= absence;
        }
    }
}
