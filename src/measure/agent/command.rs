//! `profile AGENT -- COMMAND`: what a tracing chain costs for each event of a command. The command runs once.

use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::build::{Build, reader_period};
use super::gate::Gate;
use super::shares::Shares;
use super::sums::Sums;
use super::{stretches, turns};
use crate::compare::behaviour::warn_of_changes;
use crate::kernel::{cpu, host};
use crate::measure::driver::command::UsersCommand;
use crate::measure::driver::readers::while_reading;
use crate::measure::driver::test_run::warn_of_slow_runs;
use crate::measure::engine::{Core, FEWEST_LOADS, WatchedCore};
use crate::model::{BenchmarkName, Clock, Metric, Percent, Slot, WarningCode};
use crate::results::{Measurement, MeasurementBuilder, OtherBuild, Proof, ResultFile};
use crate::stats;
use crate::target::agent::Agent;
use crate::target::exploration::Venue;
use crate::target::loader::LoadedObject;
use crate::target::rewrite::Rivals;
use crate::util::error::NoFigure;
use crate::util::text::counted;
use crate::workload::gate::{Counter, FIRST_LOGGING_SLOT, SLOW_NS, Sum, TIMED_SLOTS};

/// Each build and rewrite has this many timed slots, if the gate has room. They have a load each, as far as this time for loading allows.
const REPLICATES: usize = 10;
/// With so many rewrites, the gate still has the slots for an interval of each.
pub const MOST_REWRITES: usize = TIMED_SLOTS as usize / FEWEST_LOADS - 1;
const LOADING_TIME: Duration = Duration::from_secs(3);
/// The log is read this often. Sampling slows the chain, so timing and sampling take turns of this many periods.
const PERIOD: Duration = Duration::from_millis(2);
const PERIODS_PER_PHASE: usize = 5;
/// With fewer events, the code of most was still cold.
const FEW_EVENTS: f64 = 5000.0;
/// All loads see one state of the machine, so their spread does not show what that adds to a rerun's. On a quiet core it
/// is little. `bench/agent.py` shows whether these hold.
const QUIET_ERROR: Percent = Percent(8.0);
const UNQUIET_ERROR: Percent = Percent(25.0);
/// The gate's two windows are alike, but for this share of what it reads for an empty program.
const WINDOW_ERROR: Percent = Percent(10.0);

/// The loads of all that is timed: each build, and then each rewrite.
fn timed<'a>(builds: &'a [Build]) -> Vec<&'a [LoadedObject]> {
    let rewritten = builds.iter().flat_map(|build| &build.rewrites).map(|(_, loads)| &loads[..]);
    builds.iter().map(|build| &build.loads[..]).chain(rewritten).collect()
}

fn replicates(builds: &[Build]) -> usize {
    REPLICATES.min(TIMED_SLOTS as usize / timed(builds).len())
}

/// The slots of one of those that are [`timed`].
fn timed_slots(nth: usize, builds: &[Build]) -> Vec<Slot> {
    let count = timed(builds).len();
    (0..replicates(builds)).map(|replicate| Slot((replicate * count + nth) as u32)).collect()
}

/// Makes the loads, and puts them behind a gate that is not yet attached.
fn prepare(builds: &mut [Build], seed: u64) -> Result<Gate> {
    let (started, replicates) = (Instant::now(), replicates(builds));
    let wants_more = |build: &Build| {
        let loads = build.loads.len();
        host::clock() == Clock::Hardware
            && loads < replicates
            && (loads < FEWEST_LOADS || started.elapsed() < LOADING_TIME)
    };
    while builds.iter().all(|build| wants_more(build) && build.has_room()) {
        builds.iter_mut().try_for_each(Build::add_load)?;
    }
    let gate = Gate::new(builds[0].agent, builds[0].loads[0].hook, true)?;
    let mut slots = Vec::new();
    for (nth, loads) in timed(builds).into_iter().enumerate() {
        for (slot, load) in timed_slots(nth, builds).into_iter().zip(loads.iter().cycle()) {
            gate.put_timed(slot, load.entry())?;
            slots.push(slot);
        }
    }
    for (slot, build) in (FIRST_LOGGING_SLOT..).map(Slot).zip(&*builds) {
        gate.put(slot, build.tracer.logging.chain.entry())?;
        slots.push(slot);
    }
    gate.set_turns(&turns::in_rounds(&slots, seed))?;
    Ok(gate)
}

/// Runs the command to its end, or to an interrupt.
fn watch(
    command: &UsersCommand,
    gate: &Gate,
    builds: &mut [Build],
    shares: &mut Option<Shares>,
    venue: Venue,
) -> Result<Option<ExitStatus>> {
    shares.iter_mut().try_for_each(|shares| shares.enter_phase(0, gate))?;
    let mut child = command.start(gate.tree.joiner())?;
    let (mut periods, mut may_sample) = (0, false);
    loop {
        std::thread::sleep(PERIOD);
        periods += 1;
        let status = child.try_wait()?;
        if status.is_some() || venue.monitor.is_cancelled() {
            shares.iter_mut().try_for_each(|shares| shares.enter_phase(0, gate))?;
            return Ok(status);
        }
        builds.iter_mut().try_for_each(|build| build.tracer.follow_events(false))?;
        if periods % PERIODS_PER_PHASE != 0 {
            continue;
        }
        // A command may make all its events within one phase, so timing goes on until it has had some.
        may_sample = may_sample || has_figures(builds, &counters_of(gate)?);
        if may_sample {
            shares.iter_mut().try_for_each(|shares| shares.enter_phase(periods / PERIODS_PER_PHASE, gate))?;
        }
    }
}

/// A counting guest samples only if `is_detailed`.
pub fn run<'a>(
    agent: &'a Agent,
    rivals: Rivals<&'a Agent>,
    command: &UsersCommand,
    seed: u64,
    is_detailed: bool,
    venue: Venue<'a>,
) -> Result<ResultFile> {
    let mut builds = vec![Build::new(agent, venue)?];
    match rivals {
        Rivals::OtherBuild(other) => {
            let (point, other_point) = (&agent.point, &other.point);
            ensure!(
                point == other_point,
                "one build is for {point} and the other for {other_point}; choose with --attach-to"
            );
            builds.push(Build::new(other, venue).map_err(|error| error.context("in the other build"))?);
        }
        Rivals::Rewrites(rewrites) => rewrites.iter().try_for_each(|rewrite| builds[0].add_rewrite(rewrite))?,
    }
    let mut gate = prepare(&mut builds, seed)?;
    let wants_shares = is_detailed || host::clock() == Clock::Hardware;
    let mut shares = wants_shares.then(|| Shares::of(&builds)).flatten();
    let readers = builds.iter().map(Build::readers).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    let mut core = WatchedCore::new(Core::of(command.cpu.map_or_else(cpu::default, Ok)?)?);
    gate.attach(agent)?;
    let (started, is_done) = (Instant::now(), AtomicBool::new(false));
    let (status, parts) = std::thread::scope(|scope| {
        let following = scope.spawn(|| stretches::follow(&gate, &mut core, &is_done));
        let status = while_reading(readers, reader_period(), command.cpu, || {
            watch(command, &gate, &mut builds, &mut shares, venue)
        });
        is_done.store(true, Ordering::Relaxed);
        anyhow::Ok((status?, following.join().expect("probing does not panic")?))
    })?;
    let quiet = parts.as_if_quiet();
    let log = core.log(quiet.is_some(), started.elapsed(), venue.monitor.is_cancelled());
    gate.detach();
    for build in &mut builds {
        build.tracer.follow_events(true)?;
        build.check_room()?;
    }

    let estimator = format!("mean event, with {} interleaved parts of the events as replicates", replicates(&builds));
    let mut result = log.start_result(&estimator, command.cpu);
    if let Some(method) = &mut result.method {
        (method.estimator, method.loads, method.seed) = (estimator, builds[0].loads.len(), seed.to_string());
    }
    command.warn_of_failure(status, &mut result);
    warn_of_slow_runs(&mut result, gate.program())?;
    let builder = MeasurementBuilder::new(BenchmarkName::Profile, command.identify(agent.params()), host::clock());
    let all = counters_of(&gate)?;
    record_proof(&builds, &all, &command.name(), &mut result)?;
    let error = if quiet.is_some() { QUIET_ERROR } else { UNQUIET_ERROR };
    let quiet = quiet.filter(|quiet| sums_of(&builds, quiet).iter().all(|sums| !sums.replicates().is_empty()));
    record_figures(&builds, quiet.as_ref().unwrap_or(&all), error, &builder, &mut result);
    let mut result = result.add_cycles();
    match &shares {
        Some(shares) => shares.record(&builds, &builder, &mut result)?,
        None if wants_shares => result.warn(
            WarningCode::NoShares,
            "time is not split by program: the kernel refused a perf event, or hides its addresses",
        ),
        None => {}
    }
    Ok(result)
}

fn counters_of(gate: &Gate) -> Result<Vec<f64>> {
    Ok(gate.counters()?.into_iter().map(|count| count as f64).collect())
}

fn sums_of<'a>(builds: &[Build], counters: &'a [f64]) -> Vec<Sums<'a>> {
    (0..timed(builds).len()).map(|nth| Sums::new(counters, timed_slots(nth, builds))).collect()
}

/// Whether every slot has had an event that counts.
fn has_figures(builds: &[Build], counters: &[f64]) -> bool {
    sums_of(builds, counters).iter().all(|sums| !sums.replicates().is_empty())
        && builds.iter().all(|build| !build.paths().is_empty())
}

/// Adds the proof, the paths and their warnings. It fails if there were too few events for a figure.
fn record_proof(builds: &[Build], counters: &[f64], command: &str, result: &mut ResultFile) -> Result<()> {
    let (events, this, sums) = (counters[Counter::Events as usize], &builds[0], sums_of(builds, counters));
    let point = &this.agent.point;
    if !has_figures(builds, counters) {
        let failure = result.warnings.iter().find(|warning| warning.is(WarningCode::CommandFailed));
        let remedy = failure
            .map_or("give a command that makes thousands, or another hook with --attach-to", |warning| {
                &warning.message
            });
        bail!(NoFigure(format!(
            "{command} made {} at {point}, which is too few; {remedy}",
            counted(events as u64, "event")
        )));
    }
    result.proofs.push(Proof::of_object(vec![
        format!("{command} and its children made {events} events at {point}, and no other process reached the chain"),
        format!("{} of them were timed in the kernel, less a hop to an empty program; the hook's own cost is not in the figure", sums[0].timed_events()),
        format!("a copy that logs each program and site took {} in turn, on the same maps", this.tracer.counts().runs()),
    ]));
    let (slow, clock) = (sums[0].total(Sum::SlowEvents), host::clock());
    if slow > 0.0 && !sums[0].are_slow_events_own() {
        result.add_check(&format!(
            "{} over {SLOW_NS} {} counted as interrupted",
            counted(slow as u64, "event"),
            clock.unit()
        ));
    }
    this.record(result);
    if events < FEW_EVENTS && clock == Clock::Hardware {
        let message =
            format!("there were only {events} events, so many found the chain's code cold; give a longer command");
        result.warn(WarningCode::FewSamples, message);
    }
    Ok(())
}

/// The first figure is the cost of an event. `shared_error` is what the state of the machine leaves in doubt.
fn record_figures(
    builds: &[Build],
    counters: &[f64],
    shared_error: Percent,
    builder: &MeasurementBuilder,
    result: &mut ResultFile,
) {
    let sums = sums_of(builds, counters);
    let replicates: Vec<Vec<f64>> = sums.iter().map(Sums::replicates).collect();
    let figure = |metric, samples: Vec<f64>| {
        let figure =
            Measurement { samples: samples.clone(), ..builder.of_estimate(metric, stats::plain_mean(&samples)) };
        // Both builds have the same windows, and a count of instructions does not move with the machine.
        let of_windows = if matches!(metric, Metric::VsDifference | Metric::Saving) {
            0.0
        } else {
            WINDOW_ERROR.fraction() * sums[0].empty_ns()
        };
        let error = of_windows.hypot(shared_error.fraction() * figure.value);
        if builder.clock() == Clock::Hardware { figure.with_shared_error(error) } else { figure }
    };
    result.measurements = vec![
        figure(Metric::PerRun, replicates[0].clone()),
        builder.of_value(Metric::HopsPerRun, builds[0].hops_per_run()),
    ];
    let difference =
        |from: usize, less: usize| replicates[from].iter().zip(&replicates[less]).map(|(a, b)| a - b).collect();
    for ((rewrite, _), nth) in builds[0].rewrites.iter().zip(builds.len()..) {
        let params = rewrite.builder(builder).params().clone();
        result.measurements.push(Measurement { params, ..figure(Metric::Saving, difference(0, nth)) });
    }
    let Some(other) = builds.get(1) else { return };
    result.measurements.extend([
        figure(Metric::VsPerRun, replicates[1].clone()),
        figure(Metric::VsDifference, difference(1, 0)),
        builder.of_value(Metric::VsHopsPerRun, other.hops_per_run()),
    ]);
    result.vs = Some(OtherBuild { paths: other.paths_taken(), path_varies: true, ..OtherBuild::default() });
    result.add_check("the builds took turns, so each saw about half of the events");
    warn_of_changes(result);
}
