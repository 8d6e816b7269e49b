//! Built-in chains under `BPF_PROG_TEST_RUN`.

pub(super) mod batches;
mod options;

use std::time::Duration;

use anyhow::{Result, ensure};

use self::batches::ChainBatches;
pub(crate) use self::options::FixedProtocol;
pub use self::options::Options;
use super::driver::test_run;
use super::engine::{
    self, Core, Goal, LOADS_PER_SLOW_WAVE, LOADS_PER_WAVE, ONE_EXACT_BATCH, Readings, Schedule, Summary,
};
use super::per_hop::per_hop;
use crate::kernel::cpu::Pinned;
use crate::model::{BenchmarkName, Hops, Kind, Metric};
use crate::results::{Measurement, MeasurementBuilder, Params, ResultFile};
use crate::stats;
use crate::target::built_in::{COMPLETE_RUNS, ChainId};
use crate::target::loadable::Loadable;
use crate::util::monitor::Monitor;

/// The default time for each kind. It is enough for about eight waves.
const TIME_PER_KIND: Duration = Duration::from_millis(1200);
const TIME_PER_KIND_IF_SLOW_TO_SWITCH: Duration = Duration::from_millis(2000);
/// A run of fewer kinds than the default run's still gets that run's time.
const DEFAULT_KIND_COUNT: usize = 3;
/// A load of a kind gets this many batches: six at each of 34 lengths. With few lengths, each is watched for longer.
const BATCHES_PER_LOAD: usize = 204;
/// Beyond this many batches of a length, the time goes to more loads, since loads are the replicates.
const MOST_ROUNDS: usize = 100;
/// Under XDP, each visit waits for the dispatcher. So there are two, with several batches in each.
const ROUNDS_IF_SLOW_TO_SWITCH: usize = 2;
const BATCHES_IF_SLOW_TO_SWITCH: usize = 6;

fn schedule(options: &Options, batches: &ChainBatches) -> Schedule {
    let sampling = options.sampling();
    let seed = sampling.seed();
    let wait = sampling.wait();
    let kinds = batches.chains.runnable.len().max(DEFAULT_KIND_COUNT) as u32;
    let schedule = if let Some(protocol) = options.protocol {
        Schedule { loads_per_wave: 1, rounds: 1, batches_per_visit: 1, goal: Goal::Waves(protocol.rounds), wait, seed }
    } else if batches.runner.is_slow_to_switch() {
        Schedule {
            loads_per_wave: LOADS_PER_SLOW_WAVE,
            rounds: ROUNDS_IF_SLOW_TO_SWITCH,
            batches_per_visit: BATCHES_IF_SLOW_TO_SWITCH,
            goal: sampling.goal(TIME_PER_KIND_IF_SLOW_TO_SWITCH * kinds),
            wait,
            seed,
        }
    } else {
        Schedule {
            loads_per_wave: LOADS_PER_WAVE,
            rounds: (BATCHES_PER_LOAD / batches.lengths.len()).min(MOST_ROUNDS),
            batches_per_visit: 1,
            goal: sampling.goal(TIME_PER_KIND * kinds),
            wait,
            seed,
        }
    };
    schedule.for_clock(batches.runner.clock, ONE_EXACT_BATCH)
}

pub(crate) fn run(options: &Options, monitor: &dyn Monitor) -> Result<ResultFile> {
    ensure!(!options.kinds.is_empty(), "no kind was asked for");
    options.frame().check()?;
    let pinned = Pinned::to(options.sampling().cpu)?;
    let prog_type = options.prog_type.into();
    let mut batches = ChainBatches::new(&options.kinds, &options.hops, prog_type, options.frame())?;
    let core = match options.protocol {
        Some(FixedProtocol { repeat, .. }) => {
            batches.fix_repeats(repeat);
            Core::unprobed(Some(pinned.cpu))
        }
        None => Core::of(pinned.cpu)?,
    };
    let schedule = schedule(options, &batches);
    let (readings, log) = engine::sample(&mut batches, schedule, core, monitor)?;

    let estimator = match options.protocol {
        Some(FixedProtocol { repeat, .. }) => format!("20% trimmed mean over loads of one batch of {repeat} runs"),
        None => test_run::estimator(&log),
    };
    let mut result = log.start_result(&estimator, Some(pinned.cpu));
    let ChainBatches { chains, lengths, runner, .. } = &batches;
    chains.record(&mut result, COMPLETE_RUNS);
    for chain in &chains.runnable {
        let params = Params::of_chain(chain.kind, prog_type, options.frame());
        let builder = MeasurementBuilder::new(BenchmarkName::Chain, params, runner.clock).with_form(chain.proof.form);
        result.measurements.extend(figures(&readings, chain.kind, lengths, &builder));
        for load in readings.loads() {
            runner.warn(&mut result, chains.enter(load, ChainId { kind: chain.kind, hops: Hops::ZERO })?)?;
        }
    }
    Ok(result.add_cycles())
}

fn figures(
    readings: &Readings<ChainId, f64>,
    kind: Kind,
    lengths: &[Hops],
    builder: &MeasurementBuilder,
) -> Vec<Measurement> {
    // Each figure is of the quiet batches, and carries beside it that of the busy ones and the plain mean of all.
    let figure = |metric: Metric, hops: Hops| {
        let chain = ChainId { kind, hops };
        let replicates = |summary| match metric {
            Metric::PerRun => readings.costs(chain, summary),
            _ => per_hop(readings, chain, summary),
        };
        let figure = builder.at_length(hops).of_samples(metric, &replicates(Summary::Typical))?;
        Some(
            figure
                .with_mean(stats::mean(&replicates(Summary::MeanWithNoise)))
                .with_busy(&replicates(Summary::WhileBusy)),
        )
    };
    let mut figures = Vec::new();
    let headline = Hops::headline(lengths);
    if let Some(hops) = headline {
        figures.extend(figure(Metric::PerHop, hops));
    }
    figures.extend(figure(Metric::FirstHop, Hops::ONE));
    if let Some(hops) = Hops::short(lengths) {
        figures.extend(figure(Metric::ShortChainHop, hops));
    }
    let longest = headline.unwrap_or(Hops::ZERO);
    let means = readings.costs(ChainId { kind, hops: longest }, Summary::Mean);
    if means.len() > 1 {
        figures.push(builder.at_length(longest).of_estimate(Metric::ReplicateSd, stats::deviation(&means)));
    }
    for &hops in lengths {
        figures.extend(figure(Metric::PerRun, hops));
    }
    figures
}
