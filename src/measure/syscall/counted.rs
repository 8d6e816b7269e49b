//! Built-in chains that count their runs, so that each system call is proven to have gone through one.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, ensure};

use super::options::Options;
use crate::kernel::map::Map;
use crate::kernel::{host, privilege};
use crate::measure::driver::sys_enter::SysEnter;
use crate::model::{BenchmarkName, Hops, Kind, LoadIndex, Param};
use crate::results::{MeasurementBuilder, Params, ResultFile};
use crate::target::built_in::{BuiltInChains, ChainId};
use crate::target::loadable::Loadable;
use crate::workload::chain::Chain;
use crate::workload::harness::{PidNamespace, Process, SyscallCounter};

const PROOF: &str =
    "the runs that started and those that ended, counted in the kernel by path, equal the system calls made";
/// The inode of the first PID namespace, which is the kernel's `PROC_PID_INIT_INO`.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

fn this_process() -> Process {
    let namespace = match std::fs::metadata("/proc/self/ns/pid") {
        Ok(file) if file.ino() != FIRST_PID_NAMESPACE => Some(PidNamespace { device: file.dev(), inode: file.ino() }),
        _ => None,
    };
    Process { id: std::process::id(), namespace }
}

/// What some work with a chain attached came to.
pub struct Calls<T> {
    /// The system calls that it made.
    pub count: u64,
    pub outcome: T,
}

pub struct CountedChains<'a> {
    options: &'a Options,
    pub chains: BuiltInChains,
    pub sys_enter: SysEnter,
}

impl<'a> CountedChains<'a> {
    pub fn new(options: &'a Options, lengths: &[Hops]) -> Result<CountedChains<'a>> {
        let prog_type = options.attach.prog_type();
        privilege::prepare(prog_type)?;
        let sys_enter = SysEnter::new(options.attach)?;
        let process = this_process();
        let chains = BuiltInChains::probe(&options.kinds, options.frame, |kind| {
            let counter = SyscallCounter { process, prog_type, alternates: kind == Kind::Mixed };
            Chain { harness: Some(&counter), ..Chain::new(kind, prog_type, options.frame) }.spec(lengths)
        })?;
        Ok(CountedChains { options, chains, sys_enter })
    }

    pub fn builder(&self, chain: ChainId) -> MeasurementBuilder {
        let params = Params::of_chain(chain.kind, self.options.attach.prog_type(), self.options.frame)
            .with(Param::Producers, self.options.producers.count);
        MeasurementBuilder::new(BenchmarkName::Syscall, params, host::clock()).at_length(chain.hops)
    }

    /// Does `work` with a chain attached, and proves that each of its calls ran through the chain. It gets the map of
    /// the chain's counters.
    pub fn while_attached<T>(
        &mut self,
        load: LoadIndex,
        chain: ChainId,
        work: impl FnOnce(&Map) -> Result<Calls<T>>,
    ) -> Result<T> {
        let program = self.chains.enter(load, chain)?;
        let counters = self.chains.harness_map(load, chain.kind);
        counters.reset()?;
        let attached = self.sys_enter.attach(program)?;
        let calls = work(counters)?;
        Hits::read(counters)?
            .check(calls.count, chain.kind)
            .with_context(|| format!("no figure for {} at {} hops", chain.kind, chain.hops))?;
        self.sys_enter.detach(attached, counters)?;
        Ok(calls.outcome)
    }

    pub fn record(&self, result: &mut ResultFile) {
        self.chains.record(result, PROOF);
    }
}

/// The runs that a chain has counted, on each of its two paths. Only `mixed` takes the second.
#[derive(Debug)]
pub struct Hits {
    entered: [u64; 2],
    ended: [u64; 2],
}

impl Hits {
    pub fn read(counters: &Map) -> Result<Hits> {
        let counts = counters.counters()?;
        let by_path = |first: usize| [counts[first], counts[first + 1]];
        Ok(Hits { entered: by_path(SyscallCounter::ENTERED), ended: by_path(SyscallCounter::ENDED) })
    }

    pub fn complete_runs(&self) -> u64 {
        self.ended.iter().sum()
    }

    fn check(&self, calls: u64, kind: Kind) -> Result<()> {
        let Hits { entered, ended } = self;
        let started: u64 = entered.iter().sum();
        ensure!(
            started == calls,
            "{calls} system calls were made and the kernel counted {started}; if producers share a CPU, pin them with -a"
        );
        ensure!(entered == ended, "by path, {entered:?} runs started and {ended:?} reached the end");
        let [first_path, second_path] = *entered;
        let as_planned = if kind == Kind::Mixed {
            // Each CPU alternates by itself, so each may be one call ahead.
            first_path.abs_diff(second_path) <= host::online_cpus()?.len() as u64
        } else {
            second_path == 0
        };
        ensure!(as_planned, "its paths were taken {entered:?} times");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hits_must_match_the_calls_path_by_path() {
        let passes = |entered, ended, calls, kind| Hits { entered, ended }.check(calls, kind).is_ok();
        assert!(passes([50, 50], [50, 50], 100, Kind::Mixed));
        assert!(!passes([100, 100], [100, 100], 100, Kind::Mixed));
        assert!(!passes([50, 50], [50, 0], 100, Kind::Mixed));
        assert!(!passes([50, 50], [50, 50], 100, Kind::Direct));
        assert!(!passes([100_000, 0], [100_000, 0], 100_000, Kind::Mixed));
    }
}
