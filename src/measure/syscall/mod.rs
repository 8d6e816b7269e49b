//! Chains on the `sys_enter` tracepoint, under real system calls.

mod counted;
mod options;
pub mod seconds;
pub mod slices;

use std::time::Duration;

use anyhow::Result;

use self::counted::CountedChains;
pub use self::options::Options;
use self::slices::{Cell, Slice, Slices};
use super::driver::sys_enter::Attach;
use super::driver::test_run::warn_of_slow_runs;
use super::engine::{self, Core, Goal, ONE_EXACT_BATCH, Readings, Schedule, Summary, Wait};
use super::per_hop::per_hop;
use crate::kernel::host;
use crate::model::{BenchmarkName, Clock, Hops, LoadIndex, Metric, Param};
use crate::results::{Measurement, MeasurementBuilder, Params, ResultFile};
use crate::target::built_in::ChainId;
use crate::target::loadable::Loadable;
use crate::util::monitor::Monitor;

/// Each load waits for the kernel to clear the tracepoint once, so there are fewer than under test runs.
const LOADS: usize = 12;

/// A short slice keeps the cells that are compared close in time. The raw tracepoint makes each change of program wait
/// for a grace period, so its slices are longer.
fn longest_slice(attach: Attach) -> Duration {
    match attach {
        Attach::Tracepoint => Duration::from_millis(3),
        Attach::RawTracepoint => Duration::from_millis(20),
    }
}

pub fn run(options: &Options, monitor: &dyn Monitor) -> Result<ResultFile> {
    let clock = host::clock();
    options.check_producers()?;
    let lengths = Hops::with_baseline(&options.hops);
    let counted = CountedChains::new(options, &lengths)?;
    // One more cell has nothing attached.
    let cells = counted.chains.at_lengths(&lengths).len() + 1;
    let time_per_cell = options.duration / (LOADS * cells) as u32;
    let slices_per_cell = time_per_cell.div_duration_f64(longest_slice(options.attach)).ceil().max(1.0) as u32;
    if clock == Clock::Hardware {
        options.producers.run(None, || monitor.sleep(options.warm_up))?;
    }
    let slice_length = time_per_cell / slices_per_cell;
    let mut core = options.producers.typical_cpu().map_or_else(|| Ok(Core::unprobed(None)), Core::of)?;
    // The producers do the probing, since this thread is on another core.
    let probe = core.probe.take();
    let mut slices = Slices { counted, lengths, producers: &options.producers, probe, clock, slice_length };
    let schedule = Schedule {
        loads_per_wave: LOADS,
        rounds: 1,
        batches_per_visit: slices_per_cell as usize,
        goal: Goal::Waves(1),
        // Several producers may be one another's siblings, and then no wait would help.
        wait: if options.producers.count == 1 { Wait::within(options.max_time) } else { Wait::NEVER },
        seed: options.seed,
    };
    let (readings, log) = engine::sample(&mut slices, schedule.for_clock(clock, ONE_EXACT_BATCH), core, monitor)?;

    let estimator =
        format!("20% trimmed mean over loads of the median slice; a slice's cost is its {} batch", log.typical());
    let mut result = log.start_result(&estimator, None);
    slices.counted.record(&mut result);
    result.measurements = figures(&slices, &readings);
    if readings.loads().len() > 0 {
        let chains = &slices.counted.chains;
        for chain in chains.at_lengths(&[Hops::ZERO]) {
            warn_of_slow_runs(&mut result, chains.enter(LoadIndex(0), chain)?)?;
        }
    }
    Ok(result.add_cycles())
}

fn figures(slices: &Slices, readings: &Readings<Cell, Slice>) -> Vec<Measurement> {
    let Slices { counted, lengths, producers, clock, .. } = slices;
    let of_cell = |cell: Cell, builder: MeasurementBuilder| {
        let mut figures = Vec::new();
        figures.extend(builder.of_samples(Metric::PerSyscall, &readings.costs(cell, Summary::Median)));
        if *clock == Clock::Hardware {
            let rates = readings.rates(cell, |slice| slice.throughput);
            figures.extend(builder.of_samples(Metric::Throughput, &rates));
        }
        figures
    };
    let no_chain = Params::default().with(Param::Kind, Param::NO_KIND).with(Param::Producers, producers.count);
    let mut figures = of_cell(Cell::NothingAttached, MeasurementBuilder::new(BenchmarkName::Syscall, no_chain, *clock));
    for built_in in &counted.chains.runnable {
        let at = |hops| ChainId { kind: built_in.kind, hops };
        let builder = |hops| counted.builder(at(hops)).with_form(built_in.proof.form);
        let of_hop = |metric, hops| {
            let figure = builder(hops).of_samples(metric, &per_hop(readings, at(hops), Summary::Median))?;
            Some(figure.with_busy(&per_hop(readings, at(hops), Summary::WhileBusy)))
        };
        if let Some(hops) = Hops::headline(lengths) {
            figures.extend(of_hop(Metric::PerHop, hops));
        }
        figures.extend(of_hop(Metric::FirstHop, Hops::ONE));
        for &hops in lengths {
            figures.extend(of_cell(Cell::Chain(at(hops)), builder(hops)));
        }
    }
    figures
}
