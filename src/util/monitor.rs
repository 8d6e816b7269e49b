//! How long work reports its progress, and learns that it is to stop.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// A sleep notices a cancellation at least this often, which is soon enough for someone who pressed Ctrl-C.
const CANCELLATION_POLL: Duration = Duration::from_millis(100);

/// Whoever waits for a piece of work. The command line passes its console, and the library passes [`Silent`].
pub trait Monitor: Sync {
    /// Shows a line of progress.
    fn note(&self, text: &str);

    /// Shows a problem that does not stop the work, and that belongs to no result file.
    fn warning(&self, text: &str);

    /// Starts a progress bar, which goes away when it is dropped.
    fn progress_bar(&self) -> Box<dyn ProgressBar>;

    /// Whether the work is to stop as soon as it can, keeping what is complete.
    fn is_cancelled(&self) -> bool;

    /// Fails if the work is cancelled. It is for work that has nothing to keep.
    fn check_cancelled(&self) -> Result<()> {
        ensure!(!self.is_cancelled(), "interrupted");
        Ok(())
    }

    /// Sleeps for `time`, or until the work is cancelled.
    fn sleep(&self, time: Duration) {
        let started = Instant::now();
        while !self.is_cancelled() && started.elapsed() < time {
            std::thread::sleep(time.saturating_sub(started.elapsed()).min(CANCELLATION_POLL));
        }
    }
}

/// What a progress bar says is going on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Measuring,
    WaitingForQuietCore,
}

pub trait ProgressBar {
    /// Shows the share of an activity's time that is gone, from 0 to 1.
    fn set(&mut self, activity: Activity, fraction: f64);
}

/// A monitor that shows nothing and never cancels.
pub struct Silent;

impl Monitor for Silent {
    fn note(&self, _text: &str) {}

    fn warning(&self, _text: &str) {}

    fn progress_bar(&self) -> Box<dyn ProgressBar> {
        Box::new(Silent)
    }

    fn is_cancelled(&self) -> bool {
        false
    }
}

impl ProgressBar for Silent {
    fn set(&mut self, _activity: Activity, _fraction: f64) {}
}
