//! Users' own chains, program by program: an object under test run, or a chain that is running.

mod build;
mod hop_cost;
pub mod live;
mod shares;

use std::time::Duration;

use anyhow::{Result, ensure};

use self::build::Build;
use self::hop_cost::HopCosts;
use super::Sampling;
use super::engine::{self, Cell, Readings, Schedule, Subject};
use super::grid::{self, ESTIMATOR};
use super::stopwatch::TestRunner;
use crate::kernel::cpu::Pinned;
use crate::model::{Clock, LoadIndex, Percent, Unit, WarningCode};
use crate::results::{Measurement, ResultFile};
use crate::stats::{self, Estimate};
use crate::target::user_chain::UserChain;

struct Bench<'a> {
    stopwatch: TestRunner,
    /// Each build's cells come in turn, then those of the built-in chains.
    builds: Vec<Build<'a>>,
    hop_costs: HopCosts,
}

impl Subject for Bench<'_> {
    fn visits(&self) -> Vec<Vec<Cell>> {
        self.builds.iter().flat_map(Build::visits).chain(self.hop_costs.visits()).collect()
    }

    fn add_load(&mut self) -> Result<()> {
        self.builds.iter_mut().try_for_each(Build::add_load)?;
        self.hop_costs.add_load()
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        match self.builds.iter_mut().find(|build| cell.0 < build.end()) {
            Some(build) => build.batch(&mut self.stopwatch, load, cell),
            None => self.hop_costs.batch(load, cell),
        }
    }

    fn looseness(&self, readings: &Readings) -> Percent {
        let costs: Vec<Vec<f64>> =
            self.builds.iter().map(|build| build.costs(readings, None, Readings::quiet)).collect();
        let each = costs.iter().map(|costs| grid::looseness(costs).0).fold(0.0, f64::max);
        // A difference is small beside either build, so it gets four times the precision.
        Percent(if self.builds.len() > 1 { 4.0 * each } else { each })
    }
}

/// With `breakdown`, also each program's share and what the hops cost. With `other`, also that build's difference.
pub fn run(
    pipeline: &UserChain,
    other: Option<&UserChain>,
    breakdown: bool,
    sampling: &Sampling,
) -> Result<ResultFile> {
    let same_type = other.is_none_or(|other| other.prog_type() == pipeline.prog_type());
    ensure!(same_type, "the two builds are of different program types; choose with --vs-entry or --prog-type");
    let pinned = Pinned::to(sampling.cpu)?;
    let stopwatch = TestRunner::new(pipeline.prog_type())?;
    let clock = stopwatch.clock;
    let explorations =
        [pipeline].into_iter().chain(other).map(|each| Ok((each, each.explore()?))).collect::<Result<Vec<_>>>()?;
    // Both builds are timed one way, or the difference would include that of the methods.
    let fresh = explorations.iter().any(|(_, found)| found.changes_packet || found.strays);
    let mut builds: Vec<Build> = Vec::new();
    for (pipeline, found) in explorations {
        builds.push(Build::new(pipeline, found, fresh, builds.last().map_or(0, Build::end)));
    }
    let hop_costs = HopCosts::new(Some(&builds[0]).filter(|_| breakdown), builds.last().map_or(0, Build::end))?;
    let (rounds, burst) =
        if stopwatch.is_slow_to_switch() && !fresh { (2, 10) } else { ((400 / builds[0].end()).clamp(5, 60), 1) };
    let schedule =
        Schedule { loads: 20, rounds, burst, goal: sampling.goal(Duration::from_millis(2200)), seed: sampling.seed() };
    let mut bench = Bench { stopwatch, builds, hop_costs };
    let readings = engine::sample(&mut bench, schedule.for_clock(clock, 1))?;

    let mut result = readings.result(ESTIMATOR, Some(pinned.cpu));
    let Bench { mut stopwatch, builds, hop_costs } = bench;
    let (build, params) = (&builds[0], pipeline.params());
    let figure = |metric: &str, samples: &[f64]| {
        Measurement::of_samples("profile", metric, params.clone(), clock.unit(), samples)
    };
    let costs = build.costs(&readings, None, Readings::quiet);
    let Some(per_run) = figure("per_run", &costs) else { return Ok(result) };
    result.measurements.push(per_run.with_mean(stats::mean(&build.costs(&readings, None, Readings::mean))));
    result.measurements.push(Measurement::new(
        "profile",
        "hops_per_run",
        params.clone(),
        Unit::Count,
        Estimate::bare(build.hops_per_run()),
    ));
    result.measurements.extend(
        figure("tail_call_time", &hop_costs.per_run(&readings)).map(|figure| Measurement { estimated: true, ..figure }),
    );
    build.record(&readings, &stopwatch, &mut result)?;
    if let Some(other) = builds.get(1) {
        let other_costs = other.costs(&readings, None, Readings::quiet);
        // What fresh packets add is the same for both, so leaving it in spares the difference its noise.
        let differences: Vec<f64> = readings.replicates(|load| {
            Some(
                other.reading(&readings, load, None, Readings::quiet)?
                    - build.reading(&readings, load, None, Readings::quiet)?,
            )
        });
        result
            .measurements
            .extend([figure("vs_per_run", &other_costs), figure("vs_difference", &differences)].into_iter().flatten());
        result.measurements.push(Measurement::new(
            "profile",
            "vs_hops_per_run",
            params.clone(),
            Unit::Count,
            Estimate::bare(other.hops_per_run()),
        ));
        build.warn_if_unlike(other, &mut result);
    }
    // Sampling by a timer would fall in step with a run whose length never varies.
    if breakdown
        && clock == Clock::Hardware
        && !result.partial
        && let Some(reason) = shares::of_test_runs(build, &readings, &mut stopwatch, &mut result)?
    {
        result.warn(WarningCode::NoShares, format!("time is not split by program: {reason}"));
    }
    Ok(result)
}
