//! Users' own chains, program by program: an object under test run, or a chain that is running.

mod batches;
mod build;
mod cell;
mod counts;
mod hop_cost;
pub mod live;
mod shared_errors;
mod shares;
mod versus;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::batches::Profile;
use self::build::Build;
use self::cell::ProfileReadings;
use self::counts::ProgramCounts;
use self::shared_errors::SharedErrors;
use self::shares::{Effort, QuietCore, SharesPass};
use super::engine::{self, Core, SamplingLog, Summary};
use super::object::{Driver, until_beyond_doubt};
use super::sampling::Sampling;
use crate::kernel::cpu::Pinned;
use crate::model::{BenchmarkName, Clock, CoreState, CpuId, Dimension, Metric, WarningCode};
use crate::object::FunctionIndex;
use crate::results::{Measurement, MeasurementBuilder, ResultFile};
use crate::stats;
use crate::target::exploration::{Exploration, Venue};
use crate::target::rewrite::Rivals;
use crate::target::user_chain::UserChain;

/// The time for making a chain ready and timing it. With the pass that takes the shares, a default run then stays
/// within 5 s.
pub(super) const DEFAULT_TIME: Duration = Duration::from_millis(3300);
/// A chain that is slow to load is still timed for this long.
const SHORTEST_DEFAULT_TIME: Duration = Duration::from_millis(1200);
/// It is the same for every pace, since each finds a load's mean.
const ESTIMATOR: &str = "20% trimmed mean over loads of each load's mean run";

/// `other_build` is interleaved with the first, for their difference.
pub fn run<'a>(
    chain: &'a UserChain,
    other_build: Option<&'a UserChain>,
    by: &[Dimension],
    sampling: &Sampling,
    venue: Venue<'a>,
) -> Result<ResultFile> {
    let pinned = Pinned::to(sampling.cpu)?;
    let due = Instant::now() + DEFAULT_TIME;
    ensure!(
        other_build.is_none_or(|other| other.prog_type() == chain.prog_type()),
        "the two builds are of different program types; choose with --vs-entry or --prog-type"
    );
    let this = Exploration::of(chain, venue)?;
    let other = other_build.map(|other| Exploration::of(other, venue)).transpose();
    let other = other.map_err(batches::in_other_build)?;
    let rivals = other.map_or(Rivals::NONE, Rivals::OtherBuild);
    Ok(of_explored(this, rivals, Some(by), sampling, pinned.cpu, due)?.0)
}

/// Times a chain that is ready, on a CPU that this thread is pinned to, and hands it back. With a `breakdown`, it
/// gives each program's share too and what the hops cost, and samples finely enough for those dimensions. Unless the user
/// has set a time, the timing is `due` to end at that moment, or as much later as it waits for a quiet core.
pub(super) fn of_explored<'a>(
    this: Exploration<'a>,
    rivals: Rivals<Exploration<'a>>,
    breakdown: Option<&[Dimension]>,
    sampling: &Sampling,
    cpu: CpuId,
    due: Instant,
) -> Result<(ResultFile, Driver<'a>)> {
    let monitor = this.venue.monitor;
    let seed = sampling.seed();
    let mut profile = Profile::new(this, rivals, Core::of(cpu)?.probe, seed)?;
    let result = until_beyond_doubt(|| {
        profile.survey(breakdown.is_some())?;
        let default_time = due.saturating_duration_since(Instant::now()).max(SHORTEST_DEFAULT_TIME);
        let schedule = profile.schedule(sampling, default_time, seed);
        let (readings, log) = engine::sample(&mut profile, schedule, Core::of(cpu)?, monitor)?;
        let mut result = log.start_result(ESTIMATOR, Some(cpu));
        let (counts, shares) = match breakdown {
            Some(by) => split(&mut profile, &readings, by, sampling, &mut result)?,
            None => (Vec::new(), None),
        };
        let sampled: Vec<FunctionIndex> = shares.iter().flat_map(SharesPass::programs).collect();
        let doubt = match profile.doubt(&sampled) {
            // What was timed before Ctrl-C is kept, as partial.
            _ if monitor.is_cancelled() => {
                SamplingLog::mark_interrupted(&mut result);
                None
            }
            doubt => doubt?,
        };
        let builder = MeasurementBuilder::new(
            BenchmarkName::Profile,
            profile.this.driver.exploration.chain.params(),
            profile.runner.clock,
        );
        record(&profile, &readings, &builder, &mut result)?;
        let mut result = result.add_cycles();
        let builds: Vec<&Build> = profile.builds().collect();
        for ((build, counts), metric) in builds.iter().zip(&counts).zip([Metric::SelfTime, Metric::VsSelfTime]) {
            result.measurements.extend(counts.figures(build, metric, &builder));
        }
        if let Some(shares) = shares.filter(|_| doubt.is_none()) {
            shares.record(&builds, &readings, &builder, &mut result)?;
        }
        Ok((result, doubt))
    })?;
    Ok((result, profile.this.driver))
}

/// Counts each build's programs where the clock allows, and samples where it does not or more is asked for.
fn split(
    profile: &mut Profile,
    readings: &ProfileReadings,
    by: &[Dimension],
    sampling: &Sampling,
    result: &mut ResultFile,
) -> Result<(Vec<ProgramCounts>, Option<SharesPass>)> {
    let Profile { this, other, runner, .. } = profile;
    let monitor = this.driver.exploration.venue.monitor;
    if monitor.is_cancelled() || this.costs(readings).is_empty() {
        return Ok((Vec::new(), None));
    }
    let mut builds: Vec<&mut Build> = std::iter::once(this).chain(other).collect();
    let mut counts = Vec::new();
    if runner.clock == Clock::Instructions {
        match builds.iter_mut().map(|build| ProgramCounts::of(build, readings)).collect() {
            Ok(exact) => counts = exact,
            Err(reason) if by.is_empty() => {
                let message = format!(
                    "instructions are not counted by program: {reason}; `tailcost profile --by program` samples them"
                );
                result.warn(WarningCode::NotCounted, message);
            }
            Err(reason) => {
                result.warn(WarningCode::NotCounted, format!("programs were sampled, and not counted: {reason}"))
            }
        }
        if by.iter().all(|by| *by == Dimension::Program && !counts.is_empty()) {
            return Ok((counts, None));
        }
    }
    let effort = Effort::new(runner.clock, !by.is_empty(), sampling.max_time);
    let floor =
        result.core().and_then(|core| core.floor).filter(|_| result.environment.core_state() == Some(CoreState::Quiet));
    let quiet_core = builds[0].driver.probe.zip(floor).map(|(probe, floor)| QuietCore { probe, floor });
    Ok((counts, SharesPass::run(&mut builds, runner, effort, quiet_core)?))
}

fn record(
    profile: &Profile,
    readings: &ProfileReadings,
    builder: &MeasurementBuilder,
    result: &mut ResultFile,
) -> Result<()> {
    let Profile { runner, this, other, hop_models, .. } = profile;
    let exploration = &this.driver.exploration;
    // A run that was interrupted early has no complete load.
    let Some(per_run) = builder.of_samples(Metric::PerRun, &this.costs(readings)) else { return Ok(()) };
    let costs = |summary| readings.replicates(|load| this.cost(readings, load, summary));
    let per_run_value = per_run.value;
    let errors = SharedErrors::of(profile, readings);
    let per_run = errors.in_run(per_run);
    result
        .measurements
        .push(per_run.with_mean(stats::mean(&costs(Summary::MeanWithNoise))).with_busy(&costs(Summary::WhileBusy)));
    result.measurements.push(builder.of_value(Metric::HopsPerRun, exploration.hops_per_run()));
    // A real program's work can overlap its hops. They cannot then cost more than the run has beyond an idle one.
    let in_models = hop_models.per_run(readings, exploration);
    let in_hops = readings.replicates(|load| {
        let beyond_idle = this.cost(readings, load, this.driver.pace.summary())? - this.idle_cost(readings, load)?;
        Some(in_models(load)?.min(beyond_idle).max(0.0))
    });
    if let Some(in_hops) = builder.of_samples(Metric::TailCallTime, &in_hops) {
        result.measurements.push(Measurement { estimated: true, ..in_hops });
    }
    for (nth, (rewrite, _)) in this.rewrites.iter().enumerate() {
        let saving = rewrite.builder(builder).of_samples(Metric::Saving, &this.savings(readings, nth));
        result.measurements.extend(saving.map(|saving| errors.in_saving(saving).widened_for_difference(per_run_value)));
    }
    this.record(readings, runner, result)?;
    if let Some(other) = other {
        versus::record(this, other, readings, errors, builder, result);
    }
    Ok(())
}
