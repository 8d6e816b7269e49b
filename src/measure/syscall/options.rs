//! What `syscall` is asked to measure.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::kernel::host;
use crate::measure::driver::producers::Producers;
use crate::measure::driver::sys_enter::Attach;
use crate::model::{Clock, Frame, Hops, Kind};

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

impl Options {
    pub fn check_producers(&self) -> Result<()> {
        let has_cpus = host::clock() == Clock::Hardware || self.producers.count == 1;
        ensure!(has_cpus, "a guest that counts instructions has one CPU; use one producer");
        Ok(())
    }
}
