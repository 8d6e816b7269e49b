//! Sampling every CPU, and following a running chain's slots meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::kernel::program_info::ProgramInfo;
use crate::measure::stacks::{Collector, Reach, Tally, sampling_error};
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::live::Chain;
use crate::util::monitor::Monitor;

/// At the highest `--frequency`, a CPU's ring fills in several times this long.
pub const DRAIN_PERIOD: Duration = Duration::from_millis(20);
/// Reading the slots again may take one part in this many of the time.
const REFRESH_TIME_DIVISOR: u32 = 20;

/// One stretch of time.
pub struct Slice {
    pub tally: Tally,
    pub seconds: f64,
    /// The entry's runs and their time. Both are zero unless run-time statistics are on.
    pub runs: u64,
    pub run_time: Duration,
}

impl Slice {
    /// The stretch that this one and the next make together.
    pub fn followed_by(mut self, next: Slice) -> Slice {
        self.tally.absorb(next.tally);
        Slice {
            seconds: self.seconds + next.seconds,
            runs: self.runs + next.runs,
            run_time: self.run_time + next.run_time,
            ..self
        }
    }
}

pub struct Watch {
    pub chain: Chain,
    pub collector: Collector,
    /// How many of the chain's programs the collector knows.
    programs_known: usize,
    next_refresh: Instant,
}

impl Watch {
    pub fn start(chain: Chain, hertz: u64) -> Result<Watch> {
        let reach = if chain.entry().info()?.prog_type.takes_packets() { Reach::Packets } else { Reach::AnyCode };
        let collector = Collector::on_every_cpu(hertz, reach).map_err(sampling_error)?;
        let mut watch = Watch { chain, collector, programs_known: 0, next_refresh: Instant::now() };
        watch.refresh()?;
        watch.collector.discard();
        Ok(watch)
    }

    pub fn entry_info(&self) -> Result<ProgramInfo> {
        Ok(self.chain.entry().info()?)
    }

    /// Looks for programs that have been put in slots.
    fn refresh(&mut self) -> Result<()> {
        let started = Instant::now();
        if started >= self.next_refresh {
            self.chain.refresh()?;
            self.next_refresh = started + REFRESH_TIME_DIVISOR * started.elapsed();
        }
        for member in &self.chain.programs[self.programs_known..] {
            let code = member.program.code_ranges()?;
            ensure!(!code.is_empty(), "samples cannot be matched to programs: the JIT is off, or {HIDDEN_IMAGE}");
            self.collector.addresses.add(member.id, &code);
        }
        self.programs_known = self.chain.programs.len();
        Ok(())
    }

    pub fn slice(&mut self, length: Duration, monitor: &dyn Monitor) -> Result<Slice> {
        let started = Instant::now();
        let before = self.entry_info()?;
        let mut tally = Tally::default();
        while started.elapsed() < length && !monitor.is_cancelled() {
            std::thread::sleep(DRAIN_PERIOD.min(length.saturating_sub(started.elapsed())));
            self.refresh()?;
            self.collector.drain(&mut tally);
        }
        let after = self.entry_info()?;
        Ok(Slice {
            tally,
            seconds: started.elapsed().as_secs_f64(),
            runs: after.runs - before.runs,
            run_time: after.run_time - before.run_time,
        })
    }
}
