//! `profile AGENT -- COMMAND`: what a tracing chain costs for each event of a command. The command runs once.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::build::{Build, reader_period};
use super::gate::Gate;
use super::sums::Sums;
use super::turns;
use crate::compare::behaviour::warn_of_changes;
use crate::kernel::host;
use crate::kernel::perf::Scope;
use crate::kernel::sampler::Sampler;
use crate::measure::driver::command::UsersCommand;
use crate::measure::driver::readers::while_reading;
use crate::measure::driver::test_run::warn_of_slow_runs;
use crate::measure::engine::{FEWEST_LOADS, SamplingLog};
use crate::measure::profile::tally::{self, Tally};
use crate::model::{BenchmarkName, Clock, Metric, Percent, Slot, WarningCode};
use crate::object::FunctionIndex;
use crate::results::{Measurement, MeasurementBuilder, OtherBuild, Proof, ResultFile};
use crate::stats;
use crate::target::agent::Agent;
use crate::target::exploration::Venue;
use crate::target::no_figure::NoFigure;
use crate::target::symbols::Symbols;
use crate::util::text::{counted, distinct};
use crate::workload::gate::{Control, Counter, FIRST_LOGGING_SLOT, SLOW_NS, Sum};

/// Each build has this many timed slots. They have a load each, as far as this time for loading allows.
const REPLICATES: usize = 10;
const LOADING_TIME: Duration = Duration::from_secs(3);
/// The log is read this often. Sampling slows the chain, so timing and sampling take turns of this many periods.
const PERIOD: Duration = Duration::from_millis(2);
const PERIODS_PER_PHASE: usize = 5;
const HERTZ: u64 = 9973;
/// With fewer samples in the chain, there are no shares. With fewer events, the code of most was still cold.
const FEWEST_SAMPLES: f64 = 100.0;
const FEW_EVENTS: u64 = 5000;
/// All loads see one state of the machine, and no probe tells which. `bench/agent.py` shows what that adds to a rerun.
const SHARED_ERROR: Percent = Percent(15.0);

/// Samples of the first build's programs, phase by phase.
struct Shares {
    samplers: Vec<Sampler>,
    symbols: Symbols<FunctionIndex>,
    tallies: Vec<Tally<FunctionIndex>>,
}

impl Shares {
    /// There are none in a guest that counts, or if the kernel refuses a sampler or hides its addresses.
    fn of(build: &Build) -> Option<Shares> {
        let mut symbols = Symbols::new();
        let mut programs = build.loads.iter().flat_map(|load| &load.programs);
        if host::clock() != Clock::Hardware
            || !programs.all(|(index, program)| symbols.add(program, *index).unwrap_or(false))
        {
            return None;
        }
        let samplers = host::online_cpus().ok()?.into_iter().map(|cpu| Sampler::open(Scope::Cpu(cpu), HERTZ).ok());
        let tallies = (0..REPLICATES).map(|_| Tally::new()).collect();
        Some(Shares { samplers: samplers.collect::<Option<_>>()?, symbols, tallies })
    }

    fn enter_phase(&mut self, phase: usize, gate: &Gate) -> Result<()> {
        let is_sampling = phase % 2 == 1;
        if is_sampling {
            gate.control(Control { is_paused: true, ..Control::default() })?;
        }
        let tally = &mut self.tallies[phase / 2 % REPLICATES];
        for sampler in &mut self.samplers {
            sampler.switch(is_sampling)?;
            sampler.drain(|call_chain| tally.add(self.symbols.innermost(call_chain), 1.0));
        }
        if is_sampling { Ok(()) } else { gate.control(Control::default()) }
    }

    fn record(&self, build: &Build, per_event: f64, builder: &MeasurementBuilder, result: &mut ResultFile) {
        let tallies: Vec<&Tally<FunctionIndex>> = self.tallies.iter().filter(|tally| tally.in_chain() > 0.0).collect();
        let samples: f64 = tallies.iter().map(|tally| tally.in_chain()).sum();
        if samples < FEWEST_SAMPLES || tallies.len() < FEWEST_LOADS {
            let message = "time is not split by program: too few samples fell in the chain; give a command that keeps it \
                           busy for longer. Without a cycle counter, none can fall where interrupts are off";
            return result.warn(WarningCode::NoShares, message);
        }
        let on_paths = build.paths().into_iter().flat_map(|(path, _)| path.programs());
        for program in distinct(on_paths.chain(tallies.iter().flat_map(|tally| tally.programs()))) {
            let (name, shares) = (build.agent.setup.name(program), tally::shares(&tallies, program));
            let times = shares.iter().map(|share| Percent(*share).fraction() * per_event).collect();
            result.measurements.push(tally::part(builder, Metric::Share, name, shares));
            let time = tally::part(builder, Metric::SelfTime, name, times);
            let error = SHARED_ERROR.fraction() * time.value;
            result.measurements.push(time.with_shared_error(error));
        }
        let Sampler { event_name, hertz, .. } = self.samplers[0];
        result.add_check(&format!(
            "shares come from {samples} {event_name} samples at {hertz} Hz, taken while no event was timed"
        ));
    }
}

fn timed_slots(build: usize, builds: usize) -> Vec<Slot> {
    (0..REPLICATES).map(|replicate| Slot((replicate * builds + build) as u32)).collect()
}

/// Makes the loads, and puts them behind a gate that is not yet attached.
fn prepare(builds: &mut [Build], seed: u64) -> Result<Gate> {
    let started = Instant::now();
    let wants_more = |build: &Build| {
        let loads = build.loads.len();
        host::clock() == Clock::Hardware
            && loads < REPLICATES
            && (loads < FEWEST_LOADS || started.elapsed() < LOADING_TIME)
    };
    while builds.iter().all(|build| wants_more(build) && build.has_room()) {
        builds.iter_mut().try_for_each(Build::add_load)?;
    }
    let gate = Gate::new(builds[0].agent, builds[0].loads[0].hook, true)?;
    let mut slots = Vec::new();
    for (number, build) in builds.iter().enumerate() {
        for (slot, load) in timed_slots(number, builds.len()).into_iter().zip(build.loads.iter().cycle()) {
            gate.put_timed(slot, load.entry())?;
            slots.push(slot);
        }
        slots.push(Slot(FIRST_LOGGING_SLOT + number as u32));
        gate.put(slots[slots.len() - 1], build.tracer.logging.chain.entry())?;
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
    let mut periods = 0;
    loop {
        std::thread::sleep(PERIOD);
        periods += 1;
        let status = child.try_wait()?;
        if status.is_some() || venue.monitor.is_cancelled() {
            shares.iter_mut().try_for_each(|shares| shares.enter_phase(0, gate))?;
            return Ok(status);
        }
        builds.iter_mut().try_for_each(|build| build.tracer.follow_events(false))?;
        if periods % PERIODS_PER_PHASE == 0 {
            shares.iter_mut().try_for_each(|shares| shares.enter_phase(periods / PERIODS_PER_PHASE, gate))?;
        }
    }
}

fn figure(builder: &MeasurementBuilder, metric: Metric, samples: Vec<f64>) -> Measurement {
    let figure = builder.of_estimate(metric, stats::plain_mean(&samples));
    // A count of instructions does not move with the machine.
    let error = if builder.clock() == Clock::Hardware { SHARED_ERROR.fraction() * figure.value.abs() } else { 0.0 };
    Measurement { samples, ..figure }.with_shared_error(error)
}

/// The `other` build takes turns with the first, for their difference.
pub fn run<'a>(
    agent: &'a Agent,
    other: Option<&'a Agent>,
    command: &UsersCommand,
    seed: u64,
    venue: Venue<'a>,
) -> Result<ResultFile> {
    let mut builds = vec![Build::new(agent, venue)?];
    if let Some(other) = other {
        let (point, other_point) = (&agent.point, &other.point);
        ensure!(
            point == other_point,
            "one build is for {point} and the other for {other_point}; choose with --attach-to"
        );
        builds.push(Build::new(other, venue).map_err(|error| error.context("in the other build"))?);
    }
    let mut gate = prepare(&mut builds, seed)?;
    let mut shares = Shares::of(&builds[0]);
    let readers = builds.iter().map(Build::readers).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    gate.attach(agent)?;
    let started = Instant::now();
    let status = while_reading(readers, reader_period(), command.cpu, || {
        watch(command, &gate, &mut builds, &mut shares, venue)
    })?;
    let log = SamplingLog::of_watching(started.elapsed(), venue.monitor.is_cancelled());
    gate.detach();
    for build in &mut builds {
        build.tracer.follow_events(true)?;
        build.check_room()?;
    }

    let estimator = format!("mean over all timed events, with {REPLICATES} interleaved parts of them as replicates");
    let mut result = log.start_result(&estimator, command.cpu);
    if let Some(method) = &mut result.method {
        (method.estimator, method.loads, method.seed) = (estimator, builds[0].loads.len(), seed.to_string());
    }
    command.warn_of_failure(status, &mut result);
    warn_of_slow_runs(&mut result, gate.program())?;
    let builder = MeasurementBuilder::new(BenchmarkName::Profile, command.identify(agent.params()), host::clock());
    let per_event = record(&builds, &gate.counters()?, &builder, &command.name(), &mut result)?;
    match &shares {
        Some(shares) => shares.record(&builds[0], per_event, &builder, &mut result),
        None if host::clock() == Clock::Hardware => {
            result.warn(
                WarningCode::NoShares,
                "time is not split by program: the kernel refused a perf event, or hides its addresses",
            );
        }
        None => {}
    }
    Ok(result)
}

/// Adds the figures, the paths and the proof, and gives the cost of an event.
fn record(
    builds: &[Build],
    counters: &[u64],
    builder: &MeasurementBuilder,
    command: &str,
    result: &mut ResultFile,
) -> Result<f64> {
    let (events, point) = (counters[Counter::Events as usize], &builds[0].agent.point);
    let sums: Vec<Sums> =
        (0..builds.len()).map(|build| Sums::new(counters, timed_slots(build, builds.len()))).collect();
    let replicates: Vec<Vec<f64>> = sums.iter().map(Sums::replicates).collect();
    if replicates.iter().any(Vec::is_empty) || builds.iter().any(|build| build.paths().is_empty()) {
        let failure = result.warnings.iter().find(|warning| warning.is(WarningCode::CommandFailed));
        let remedy = failure
            .map_or("give a command that makes thousands, or another hook with --attach-to", |warning| {
                &warning.message
            });
        bail!(NoFigure(format!("{command} made {} at {point}, which is too few; {remedy}", counted(events, "event"))));
    }
    let (this, timed) = (&builds[0], sums[0].timed_events());
    result.proofs.push(Proof::of_object(vec![
        format!("{command} and its children made {events} events at {point}, and no other process reached the chain"),
        format!("{timed} of them were timed in the kernel, less a hop to an empty program; the hook's own cost is not in the figure"),
        format!("a copy that logs each program and site took {} in turn, on the same maps", this.tracer.counts().runs()),
    ]));
    let slow = sums[0].total(Sum::SlowEvents);
    if slow > 0.0 && !sums[0].are_slow_events_own() {
        result.add_check(&format!(
            "{} over {SLOW_NS} {} counted as interrupted",
            counted(slow as u64, "event"),
            builder.clock().unit()
        ));
    }
    this.record(result);
    if events < FEW_EVENTS && builder.clock() == Clock::Hardware {
        let message =
            format!("there were only {events} events, so many found the chain's code cold; give a longer command");
        result.warn(WarningCode::FewSamples, message);
    }

    let per_event = figure(builder, Metric::PerRun, replicates[0].clone());
    let value = per_event.value;
    result.measurements.extend([per_event, builder.of_value(Metric::HopsPerRun, this.hops_per_run())]);
    if let Some(other) = builds.get(1) {
        let differences = replicates[1].iter().zip(&replicates[0]).map(|(other, this)| other - this).collect();
        result.measurements.extend([
            figure(builder, Metric::VsPerRun, replicates[1].clone()),
            figure(builder, Metric::VsDifference, differences),
            builder.of_value(Metric::VsHopsPerRun, other.hops_per_run()),
        ]);
        result.vs = Some(OtherBuild { paths: other.paths_taken(), path_varies: true, ..OtherBuild::default() });
        result.add_check("the builds took turns, so each saw about half of the events");
        warn_of_changes(result);
    }
    Ok(value)
}
