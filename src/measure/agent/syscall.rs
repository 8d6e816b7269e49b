//! `syscall --object`: what a tracing chain adds to a system call, timed from outside.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::build::{Build, reader_period};
use super::gate::Gate;
use super::turns;
use crate::kernel::core_probe::CoreProbe;
use crate::kernel::host;
use crate::measure::driver::producers::time_calls;
use crate::measure::driver::readers::while_reading;
use crate::measure::driver::test_run::warn_of_slow_runs;
use crate::measure::engine::{self, Benchmark, Conditions, Core, Goal, ONE_EXACT_BATCH, Schedule, Summary, Wait};
use crate::measure::object::SYSTEM_CALL_ERROR;
use crate::measure::syscall::Options;
use crate::measure::syscall::slices::{Slice, count_mean_slice, time_mean_slice};
use crate::model::{BenchmarkName, Clock, LoadIndex, Metric, Param, Percent, Slot};
use crate::results::{MeasurementBuilder, Proof, ResultFile};
use crate::target::agent::Agent;
use crate::target::exploration::Venue;
use crate::target::path_counts::PathCounts;
use crate::util::error::NoFigure;
use crate::workload::gate::{Control, FIRST_LOGGING_SLOT};

const LOADS: usize = 12;
const SLICE: Duration = Duration::from_millis(3);
/// The logging copy gets this many calls before each slice of the chain.
const TRACED_CALLS: u64 = 64;
/// All loads share their maps and the gate, so their spread does not show what those add to a rerun's.
const SHARED_ERROR: Percent = Percent(6.0);
const LOGGING: Slot = Slot(FIRST_LOGGING_SLOT);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    Chain,
    Empty,
}

struct AgentSlices<'a, 'b> {
    build: &'b mut Build<'a>,
    gate: &'b Gate,
    options: &'b Options,
    probe: Option<CoreProbe>,
}

impl AgentSlices<'_, '_> {
    /// Does `work`, which gives the calls that it made, and proves that each ran through a slot.
    fn through<T>(&self, slot: Slot, work: impl FnOnce() -> Result<(u64, T)>) -> Result<T> {
        self.gate.control(Control { only_slot: Some(slot), ..Control::default() })?;
        let before = self.gate.events()?;
        let (calls, outcome) = self.gate.tree.with_this_thread(work)?;
        let events = self.gate.events()? - before;
        let point = &self.build.agent.point;
        ensure!(
            events >= calls,
            "{calls} calls of getpgid made {events} events at {point}; attach to one that they pass with --attach-to, or give \
             your own work to `tailcost profile FILE -- COMMAND`"
        );
        Ok(outcome)
    }

    fn trace(&mut self) -> Result<()> {
        self.through(LOGGING, || Ok((TRACED_CALLS, time_calls(TRACED_CALLS))))?;
        self.build.tracer.start_stretch();
        self.build.tracer.follow_traffic()
    }

    fn slice(&self, slot: Slot, length: Duration) -> Result<Slice> {
        self.through(slot, || {
            let is_counting = host::clock() == Clock::Instructions;
            let calls = if is_counting {
                count_mean_slice()
            } else {
                time_mean_slice(&self.options.producers, self.probe, length)?
            };
            Ok((calls.count, calls.outcome))
        })
    }
}

impl Benchmark for AgentSlices<'_, '_> {
    type Cell = Cell;
    type Reading = Slice;

    fn visits(&self) -> Vec<Vec<Cell>> {
        vec![vec![Cell::Chain, Cell::Empty]]
    }

    fn has_room(&self, _load: LoadIndex) -> bool {
        self.build.has_room()
    }

    fn add_load(&mut self, load: LoadIndex) -> Result<()> {
        if load.0 >= self.build.loads.len() {
            self.build.add_load()?;
        }
        self.gate.put_timed(Slot(load.0 as u32), self.build.loads[load.0].entry())
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<Slice>> {
        let slot = Slot(load.0 as u32);
        if cell == Cell::Chain {
            self.trace()?;
        }
        self.slice(if cell == Cell::Chain { slot } else { Gate::empty_twin(slot) }, SLICE).map(Some)
    }

    fn conditions(slice: &Slice) -> Option<Conditions> {
        slice.conditions
    }
}

pub fn run<'a>(agent: &'a Agent, options: &Options, venue: Venue<'a>) -> Result<ResultFile> {
    let clock = host::clock();
    options.check_producers()?;
    let mut build = Build::new(agent, venue)?;
    let mut gate = Gate::new(agent, build.loads[0].hook, false)?;
    gate.put_timed(Slot(0), build.loads[0].entry())?;
    gate.put(LOGGING, build.tracer.logging.chain.entry())?;
    gate.set_turns(&turns::first_then(Slot(0), 1, Slot(0)))?;
    gate.attach(agent)?;

    let cpu = options.producers.typical_cpu();
    let mut core = cpu.map_or_else(|| Ok(Core::unprobed(None)), Core::of)?;
    let schedule = Schedule {
        loads_per_wave: LOADS,
        rounds: options.duration.div_duration_f64(2 * LOADS as u32 * SLICE).ceil() as usize,
        batches_per_visit: 1,
        goal: Goal::Waves(1),
        wait: if options.producers.count == 1 { Wait::within(options.max_time) } else { Wait::NEVER },
        seed: options.seed,
    };
    let readers = build.readers()?;
    // The producers do the probing, since this thread is on another core.
    let mut slices = AgentSlices { build: &mut build, gate: &gate, options, probe: core.probe.take() };
    let (readings, log) = while_reading(readers, reader_period(), cpu, || {
        slices.trace()?;
        slices.slice(Slot(0), options.warm_up)?;
        slices.build.tracer.forget();
        engine::sample(&mut slices, schedule.for_clock(clock, ONE_EXACT_BATCH), core, venue.monitor)
    })?;
    build.check_room()?;
    if PathCounts::drift_under_traffic(&build.tracer.stretches) {
        bail!(NoFigure("the chain's path was still changing with its state; give it a longer --warmup".to_owned()));
    }

    let mut result =
        log.start_result("20% trimmed mean over loads of the median slice's mean call, less an empty program's", None);
    result.proofs.push(Proof::of_object(vec![
        format!(
            "the kernel counted an event at {} for every call, and no other process reached the chain",
            agent.point
        ),
        "a call's cost includes the hook and the program that keeps other processes out; the chain's own does not"
            .to_owned(),
    ]));
    build.record(&mut result);
    warn_of_slow_runs(&mut result, gate.program())?;
    let params = agent.params().with(Param::Producers, options.producers.count);
    let builder = MeasurementBuilder::new(BenchmarkName::Syscall, params, clock);
    let Some(per_call) = builder.of_samples(Metric::PerSyscall, &readings.costs(Cell::Chain, Summary::Median)) else {
        return Ok(result);
    };
    let per_run = builder.of_samples(Metric::PerRun, &readings.differences(Cell::Chain, Cell::Empty, Summary::Median));
    let call_error = SYSTEM_CALL_ERROR.fraction() * per_call.value;
    for figure in per_run.into_iter().chain([per_call]) {
        let error = call_error.hypot(SHARED_ERROR.fraction() * figure.value);
        result.measurements.push(if clock == Clock::Hardware { figure.with_shared_error(error) } else { figure });
    }
    result.measurements.push(builder.of_value(Metric::HopsPerRun, build.hops_per_run()));
    Ok(result.add_cycles())
}
