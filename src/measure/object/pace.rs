//! How a user's chain must be run for its figure to be right.

use std::time::Duration;

use crate::measure::engine::{FEWEST_LOADS, Schedule, Summary};
use crate::model::{Percent, WarningCode};
use crate::results::ResultFile;

/// A load gets this many long batches, or just one if they take longer than this.
const LONG_ROUNDS: usize = 3;
const LONGEST_REPEATED_BATCH: Duration = Duration::from_millis(120);
/// Slow runs are pointed out if they make this share of the mean.
const NOTABLE_EXCESS: f64 = 0.1;

/// Why every run must be a single.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinglesCause {
    ChangesPacket,
    ChangesContext,
    SeveralPackets,
    FreshState,
    FillsBuffers,
    /// It reads the clock, so it must run at the rate of its logging copy.
    FollowsClock,
    /// The kernel cannot repeat its type.
    NoLoop,
    /// The clock counts instructions.
    Counted,
    /// Two builds are timed one way, or their difference would include that of the methods.
    OtherBuild,
}

impl SinglesCause {
    fn text(self) -> Option<&'static str> {
        Some(match self {
            SinglesCause::ChangesPacket => "the chain changes its packet",
            SinglesCause::ChangesContext => "the chain may change its context",
            SinglesCause::SeveralPackets => "the packets ran in their order",
            SinglesCause::FreshState => "the maps were put back between runs",
            SinglesCause::FillsBuffers => "the chain's buffers were read between runs",
            SinglesCause::FollowsClock => "the chain's path may follow the clock",
            SinglesCause::OtherBuild => "the other build needs fresh packets",
            SinglesCause::Counted | SinglesCause::NoLoop => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// Without one, runs are repeats.
    pub singles: Option<SinglesCause>,
    /// The fewest runs of a long batch. There are none where short batches will do.
    pub long_batch: Option<usize>,
    /// The fewest runs that hold a fair share of slow ones which come in bursts.
    pub fair_runs: usize,
    /// The runs of a slice.
    pub slice: usize,
    /// The mean ns of a run in the survey, and the same with all that goes on between runs. Both are 0 in a counting
    /// guest, whose survey times nothing.
    pub cost: f64,
    pub period: f64,
    /// The part of the period in which this thread had its CPU. On a crowded CPU it is far less, and is the measure of
    /// work, where the period is that of waiting.
    pub running_period: f64,
    /// The share of the mean that a few slow runs make.
    pub excess: f64,
    /// How many runs the survey saw of the settled chain.
    pub surveyed: usize,
}

impl Pace {
    /// Long batches lengthen a benchmark's default time, up to this.
    pub const LONGEST_DEFAULT_TIME: Duration = Duration::from_secs(8);

    /// How a load's batches make its figure.
    pub fn summary(&self) -> Summary {
        if self.long_batch.is_some() { Summary::Mean } else { Summary::Typical }
    }

    pub fn long_batch_time(&self) -> Duration {
        Duration::from_nanos((self.long_batch.unwrap_or(0) as f64 * self.period) as u64)
    }

    /// Fits a schedule's first wave into `time`, where one round takes `round` for each load.
    pub fn fit_long_batches(schedule: Schedule, round: Duration, time: Duration) -> Schedule {
        let rounds = if round > 3 * LONGEST_REPEATED_BATCH { 1 } else { LONG_ROUNDS };
        let loads = time.div_duration_f64(round * rounds as u32) as usize;
        let loads_per_wave = loads.clamp(FEWEST_LOADS, schedule.loads_per_wave);
        Schedule { loads_per_wave, rounds, batches_per_visit: 1, ..schedule }
    }

    pub fn record(&self, result: &mut ResultFile) {
        result
            .add_check(&format!("a survey of {} runs looked for slow ones; a rarer one may be missed", self.surveyed));
        if self.singles == Some(SinglesCause::NoLoop) {
            result
                .add_check("every run was a system call, and the cost of one that runs an empty program was taken off");
        }
        if let Some(cause) = self.singles.and_then(SinglesCause::text) {
            let message = format!(
                "{cause}, so every run got a fresh packet and the cost of that was taken off; such runs read a little \
                 higher than repeats do"
            );
            // The other causes are the user's own choice, or no surprise.
            match self.singles {
                Some(SinglesCause::ChangesPacket | SinglesCause::ChangesContext | SinglesCause::OtherBuild) => {
                    result.warn(WarningCode::FreshPackets, message);
                }
                _ => result.add_check(&message),
            }
        }
    }

    pub fn warn_of_slow_runs(&self, result: &mut ResultFile) {
        if self.long_batch.is_some() && self.excess > NOTABLE_EXCESS {
            let share = Percent::of(self.excess, 1.0).0;
            let message = format!("the figure is the mean, and a few slow runs make about {share:.0}% of it");
            result.warn(WarningCode::SlowRuns, message);
        }
    }
}
