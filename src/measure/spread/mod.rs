//! The spread of single runs: a timestamp at the start of each, less what that instrument adds.

mod built_in;
mod figures;
mod histogram;
mod object;
mod rounds;
mod workloads;

use std::time::Duration;

use anyhow::Result;

pub use self::built_in::BuiltInOptions;
use self::built_in::BuiltInWorkloads;
use self::figures::Instrument;
use self::object::ObjectWorkload;
use self::rounds::Rounds;
use self::workloads::{Row, Workloads};
use super::driver::test_run::TestRunner;
use super::engine::{self, Core, LOADS_PER_SLOW_WAVE, Schedule};
use super::sampling::Sampling;
use crate::kernel::cpu::Pinned;
use crate::model::LoadIndex;
use crate::results::ResultFile;
use crate::target::user_chain::UserChain;
use crate::util::monitor::Monitor;

const ESTIMATOR: &str = "20% trimmed mean over loads of the median over rounds, less an empty baseline";
/// With the set-up and the analysis, a default run then takes about as long as one of `chain`.
const DEFAULT_TIME: Duration = Duration::from_millis(1800);
/// A load's figure is the median of its rounds, and seven outvote three disturbed ones. Where rounds are dear, or
/// counted, five must do.
const ROUNDS: usize = 7;
const FEWEST_ROUNDS: usize = 5;

pub fn of_chains(options: &BuiltInOptions, sampling: &Sampling, monitor: &dyn Monitor) -> Result<ResultFile> {
    let pinned = Pinned::to(sampling.cpu)?;
    let runner = TestRunner::new(options.prog_type)?;
    run(BuiltInWorkloads::new(options)?, runner, &pinned, sampling, monitor)
}

pub fn of_object(chain: &UserChain, sampling: &Sampling, monitor: &dyn Monitor) -> Result<ResultFile> {
    let pinned = Pinned::to(sampling.cpu)?;
    let runner = TestRunner::new(chain.prog_type())?;
    run(ObjectWorkload::new(chain, monitor)?, runner, &pinned, sampling, monitor)
}

fn run(
    workloads: impl Workloads,
    runner: TestRunner,
    pinned: &Pinned,
    sampling: &Sampling,
    monitor: &dyn Monitor,
) -> Result<ResultFile> {
    let seed = sampling.seed();
    let clock = runner.clock;
    let mut schedule = Schedule {
        loads_per_wave: LOADS_PER_SLOW_WAVE,
        rounds: ROUNDS,
        batches_per_visit: 1,
        goal: sampling.goal(DEFAULT_TIME),
        wait: sampling.wait(),
        seed,
    };
    if runner.is_slow_to_switch() {
        schedule = Schedule { rounds: 1, batches_per_visit: FEWEST_ROUNDS, ..schedule };
    }
    let mut rounds = Rounds::new(workloads, runner, seed);
    let schedule = schedule.for_clock(clock, FEWEST_ROUNDS);
    let (readings, log) = engine::sample(&mut rounds, schedule, Core::of(pinned.cpu)?, monitor)?;

    let Rounds { workloads, runner, .. } = &rounds;
    let mut result = log.start_result(ESTIMATOR, Some(pinned.cpu));
    workloads.record(&mut result);
    if let Some(instrument) = Instrument::of(&readings) {
        for (id, builder) in workloads.describe(clock) {
            instrument.record(&readings, Row::Workload(id), &builder, &mut result);
        }
        runner.warn(&mut result, workloads.plain(LoadIndex(0), Row::Baseline)?)?;
    }
    Ok(result.add_cycles())
}
