//! The spread of single runs: the length of each by an instrument, less what that instrument adds.

mod built_in;
mod figures;
mod histogram;
mod object;
mod reading;
mod rounds;

use std::time::Duration;

use anyhow::Result;

pub use self::built_in::BuiltInOptions;
use self::built_in::BuiltInWorkloads;
use self::figures::Instrument;
use self::object::ObjectRounds;
use self::reading::Row;
use self::rounds::Rounds;
use super::driver::test_run::TestRunner;
use super::engine::{self, Core, LOADS_PER_SLOW_WAVE, ONE_EXACT_BATCH, SamplingLog, Schedule};
use super::object::{Driver, Pace, until_beyond_doubt};
use super::sampling::Sampling;
use crate::kernel::cpu::Pinned;
use crate::model::{BenchmarkName, LoadIndex, WarningCode};
use crate::results::{MeasurementBuilder, ResultFile};
use crate::target::exploration::{Exploration, Venue};
use crate::target::user_chain::UserChain;
use crate::util::monitor::Monitor;

const ESTIMATOR: &str = "20% trimmed mean over loads of the median over rounds, less an empty baseline";
const OBJECT_ESTIMATOR: &str = "20% trimmed mean over loads of their single runs, less an empty baseline";
/// With the set-up and the analysis, a default run then takes about as long as one of `chain`.
const DEFAULT_TIME: Duration = Duration::from_millis(1800);
/// Where an object's rounds are long, it is enough for this many of them.
const FEWEST_ROUNDS_BY_DEFAULT: u32 = 24;
/// A load's figure is the median of its rounds, and seven outvote three disturbed ones. Where rounds are dear, or
/// counted, five must do.
const ROUNDS: usize = 7;
const FEWEST_ROUNDS: usize = 5;

fn schedule(sampling: &Sampling, default_time: Duration, is_slow_to_switch: bool) -> Schedule {
    let (rounds, batches_per_visit) = if is_slow_to_switch { (1, FEWEST_ROUNDS) } else { (ROUNDS, 1) };
    let (goal, wait, seed) = (sampling.goal(default_time), sampling.wait(), sampling.seed());
    Schedule { loads_per_wave: LOADS_PER_SLOW_WAVE, rounds, batches_per_visit, goal, wait, seed }
}

pub fn of_chains(options: &BuiltInOptions, sampling: &Sampling, monitor: &dyn Monitor) -> Result<ResultFile> {
    let pinned = Pinned::to(sampling.cpu)?;
    let runner = TestRunner::new(options.prog_type)?;
    let schedule = schedule(sampling, DEFAULT_TIME, runner.is_slow_to_switch()).for_clock(runner.clock, FEWEST_ROUNDS);
    let mut rounds = Rounds::new(BuiltInWorkloads::new(options)?, runner);
    let (readings, log) = engine::sample(&mut rounds, schedule, Core::of(pinned.cpu)?, monitor)?;

    let Rounds { workloads, runner, .. } = &rounds;
    let mut result = log.start_result(ESTIMATOR, Some(pinned.cpu));
    workloads.record(&mut result);
    if let Some(instrument) = Instrument::of(&readings) {
        for (id, builder) in workloads.describe(runner.clock) {
            instrument.record(&readings, Row::Workload(id), &builder, &mut result);
        }
        runner.warn(&mut result, workloads.plain(LoadIndex(0), Row::Baseline)?)?;
    }
    Ok(result.add_cycles())
}

fn schedule_for_object(rounds: &mut ObjectRounds, sampling: &Sampling) -> Schedule {
    let runs = rounds.round_runs();
    let pace = rounds.driver.pace;
    let round = Duration::from_nanos(rounds.round_ns(runs) as u64) + 2 * pace.long_batch_time();
    let default_time = (FEWEST_ROUNDS_BY_DEFAULT * round).clamp(DEFAULT_TIME, Pace::LONGEST_DEFAULT_TIME);
    let mut schedule = schedule(sampling, default_time, rounds.runner.is_slow_to_switch() && pace.singles.is_none());
    if pace.long_batch.is_some() {
        schedule = Pace::fit_long_batches(schedule, round, sampling.max_time.unwrap_or(default_time));
    }
    schedule.for_clock(rounds.runner.clock, ONE_EXACT_BATCH)
}

pub fn of_object<'a>(chain: &'a UserChain, sampling: &Sampling, venue: Venue<'a>) -> Result<ResultFile> {
    let pinned = Pinned::to(sampling.cpu)?;
    let driver = Driver::new(Exploration::of(chain, venue)?, Core::of(pinned.cpu)?.probe, sampling.seed());
    let mut rounds = ObjectRounds { driver, runner: TestRunner::new(chain.prog_type())?, loads: Vec::new() };
    let (readings, log) = until_beyond_doubt(|| {
        rounds.driver.survey(&mut rounds.runner)?;
        let schedule = schedule_for_object(&mut rounds, sampling);
        let sampled = engine::sample(&mut rounds, schedule, Core::of(pinned.cpu)?, venue.monitor)?;
        let doubt = rounds.driver.doubt(&[]);
        Ok((sampled, if venue.monitor.is_cancelled() { None } else { doubt? }))
    })?;

    let mut result = log.start_result(OBJECT_ESTIMATOR, Some(pinned.cpu));
    if venue.monitor.is_cancelled() {
        SamplingLog::mark_interrupted(&mut result);
    }
    rounds.driver.exploration.record(&mut result);
    // Showing the paths apart is what this benchmark is for.
    result.warnings.retain(|warning| !warning.is(WarningCode::PathVaries));
    if let Some(mut instrument) = Instrument::of(&readings) {
        if rounds.runner.times_system_calls() {
            instrument = instrument.with_error_of_system_call();
        }
        let builder = MeasurementBuilder::new(BenchmarkName::Spread, chain.params(), rounds.runner.clock);
        instrument.record(&readings, Row::Workload(()), &builder, &mut result);
        rounds.runner.warn(&mut result, rounds.loads[0].0.entry())?;
    }
    Ok(result.add_cycles())
}
