//! Sampling every CPU, and following a running chain's slots meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::kernel::host;
use crate::kernel::perf::Scope;
use crate::kernel::program_info::ProgramInfo;
use crate::kernel::sampler::Sampler;
use crate::measure::profile::tally::Tally;
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::live::Chain;
use crate::target::symbols::Symbols;
use crate::util::monitor::Monitor;

/// At the highest `--frequency`, a CPU's ring fills in several times this long.
pub const DRAIN_PERIOD: Duration = Duration::from_millis(20);
/// Reading the slots again may take one part in this many of the time.
const REFRESH_TIME_DIVISOR: u32 = 20;

/// One stretch of time. Programs go by their places in the chain's list.
pub struct Slice {
    pub tally: Tally<usize>,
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
    pub samplers: Vec<Sampler>,
    symbols: Symbols<usize>,
    /// How many of the chain's programs are in `symbols`.
    programs_known: usize,
    next_refresh: Instant,
}

impl Watch {
    pub fn new(chain: Chain) -> Result<Watch> {
        let symbols = Symbols::new();
        let mut watch = Watch { chain, samplers: Vec::new(), symbols, programs_known: 0, next_refresh: Instant::now() };
        watch.refresh()?;
        Ok(watch)
    }

    pub fn start_sampling(&mut self, hertz: u64) -> Result<()> {
        for cpu in host::online_cpus()? {
            let sampler = Sampler::open(Scope::Cpu(cpu), hertz).with_context(|| format!("cannot sample CPU {cpu}"))?;
            self.samplers.push(sampler);
        }
        Ok(())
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
        for (place, member) in self.chain.programs.iter().enumerate().skip(self.programs_known) {
            ensure!(
                self.symbols.add(&member.program, place)?,
                "samples cannot be matched to programs: the JIT is off, or {HIDDEN_IMAGE}"
            );
        }
        self.programs_known = self.chain.programs.len();
        Ok(())
    }

    pub fn slice(&mut self, length: Duration, monitor: &dyn Monitor) -> Result<Slice> {
        let started = Instant::now();
        let before = self.entry_info()?;
        let mut tally = Tally::new();
        while started.elapsed() < length && !monitor.is_cancelled() {
            std::thread::sleep(DRAIN_PERIOD.min(length.saturating_sub(started.elapsed())));
            self.refresh()?;
            for sampler in &mut self.samplers {
                sampler.drain(|call_chain| tally.add(self.symbols.innermost(call_chain), 1.0));
            }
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
