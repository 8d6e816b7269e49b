//! What `syscall` is asked to measure.

use std::time::Duration;

use crate::measure::driver::producers::Producers;
use crate::measure::driver::sys_enter::Attach;
use crate::model::{Frame, Hops, Kind};

pub struct Options {
    pub kinds: Vec<Kind>,
    pub hops: Vec<Hops>,
    pub frame: Frame,
    pub attach: Attach,
    pub producers: Producers,
    pub warm_up: Duration,
    pub duration: Duration,
    /// The limit on measuring and waiting for a quiet core together.
    pub max_time: Option<Duration>,
    pub seed: u64,
}
