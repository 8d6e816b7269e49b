//! Replay's check of itself: the running kernel's code is replayed, interleaved with the same chains in the kernel.

use anyhow::{Result, ensure};

use super::batches::ChainBatches;
use super::options::Options;
use super::{replayed, schedule};
use crate::kernel::cpu::Pinned;
use crate::kernel::host;
use crate::measure::capture;
use crate::measure::driver::replay::{ChainIndex, Replayed};
use crate::measure::engine::{self, Benchmark, Core, Readings, Summary};
use crate::measure::per_hop::{headline_half_width, per_hop_in};
use crate::measure::replay::{self, Checks, ReplayBatches};
use crate::model::{Clock, Frame, Hops, Kind, LoadIndex, Metric, Percent, WarningCode};
use crate::results::{Measurement, MeasurementBuilder, ResultFile};
use crate::stats;
use crate::target::built_in::ChainId;
use crate::target::loadable::Loadable;
use crate::util::monitor::Monitor;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    InKernel(ChainId),
    Replayed(Replayed),
}

impl From<Replayed> for Cell {
    fn from(replayed: Replayed) -> Cell {
        Cell::Replayed(replayed)
    }
}

/// The same kinds on both sides.
struct BothWays {
    kernel: ChainBatches,
    replay: ReplayBatches,
}

/// The cells of one kind in the kernel and replayed, at each length.
fn cells(index: usize, kind: Kind) -> (impl Fn(Hops) -> Cell, impl Fn(Hops) -> Cell) {
    (move |hops| Cell::InKernel(ChainId { kind, hops }), move |hops| Replayed { chain: ChainIndex(index), hops }.into())
}

impl Benchmark for BothWays {
    type Cell = Cell;
    type Reading = f64;

    fn visits(&self) -> Vec<Vec<Cell>> {
        let in_kernel = self.kernel.visits().into_iter().map(|cells| cells.into_iter().map(Cell::InKernel).collect());
        let replayed = self.replay.visits().into_iter().map(|cells| cells.into_iter().map(Cell::Replayed).collect());
        in_kernel.chain(replayed).collect()
    }

    fn is_refined(&self, cell: Cell) -> bool {
        match cell {
            Cell::InKernel(cell) => self.kernel.is_refined(cell),
            Cell::Replayed(cell) => self.replay.is_refined(cell),
        }
    }

    fn add_load(&mut self, load: LoadIndex) -> Result<()> {
        self.kernel.add_load(load)?;
        self.replay.add_load(load)
    }

    fn has_room(&self, load: LoadIndex) -> bool {
        self.replay.has_room(load)
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        match cell {
            Cell::InKernel(cell) => self.kernel.batch(load, cell),
            Cell::Replayed(cell) => self.replay.batch(load, cell),
        }
    }

    fn widest_half_width(&self, readings: &Readings<Cell, f64>) -> Percent {
        let mut widest = Percent(0.0);
        for (index, chain) in self.replay.replayer.chains.iter().enumerate() {
            let (in_kernel, replayed) = cells(index, chain.kind);
            widest = widest.max(headline_half_width(readings, &self.replay.lengths, in_kernel));
            widest = widest.max(headline_half_width(readings, &self.replay.lengths, replayed));
        }
        widest
    }
}

/// The kernel's own figure for a hop, and how far replay is from it. Of a hop that costs nothing there is no percentage.
fn kernel_figures(in_kernel: &[f64], replayed: &[f64], builder: &MeasurementBuilder) -> Vec<Measurement> {
    let Some(figure) = builder.of_samples(Metric::TestRunPerHop, in_kernel) else { return Vec::new() };
    let has_error = figure.low.is_some_and(|low| low > 0.0) && !replayed.is_empty();
    let error = has_error.then(|| stats::difference(in_kernel, replayed).scaled(100.0 / figure.value));
    [figure].into_iter().chain(error.map(|error| builder.of_estimate(Metric::ReplayError, error))).collect()
}

/// Marks the result by its own outcome, and keeps that if it holds for the usual run of those kinds.
fn conclude(result: &mut ResultFile, options: &Options, monitor: &dyn Monitor) {
    let headline = Hops::headline(&Hops::with_baseline(&options.hops));
    let mut checks = Checks::recall();
    for error in result.figures(Metric::ReplayError) {
        if let Some(kind) = error.params.kind()
            && error.params.hops() == headline.map(|hops| hops.get().into())
        {
            checks.add(kind.as_str(), Percent(error.value), result.date.as_deref().unwrap_or_default());
        }
    }
    let slows_kernel = result.warnings.iter().any(|warning| warning.is(WarningCode::StatsEnabled));
    let is_sound = !result.partial && !result.is_of_busy_core() && !slows_kernel && !host::emulated();
    if !is_sound || headline != Some(Hops::LONG) || options.frame() != Frame::default() {
        monitor.note(
            "this outcome is not remembered: that takes a whole run on a quiet core, of plain programs at 32 hops",
        );
    } else if let Err(error) = checks.keep() {
        monitor.warning(&format!("the outcome cannot be remembered: {error:#}"));
    }
    checks.mark(result);
}

pub fn run(options: &Options, monitor: &dyn Monitor) -> Result<ResultFile> {
    ensure!(host::clock() == Clock::Hardware, "an emulated guest cannot time code; put --clock replay before the --");
    let pinned = Pinned::to(options.sampling().cpu)?;
    let request = options.request();
    let capture = capture::run(&request, monitor)?;
    let replay = replayed::batches(options, &request, &capture)?;
    let kinds: Vec<Kind> = replay.replayer.chains.iter().map(|chain| chain.kind).collect();
    let reasons: Vec<String> =
        capture.origin.skipped.iter().map(|skip| format!("{}: {}", skip.kind, skip.reason)).collect();
    ensure!(!kinds.is_empty(), "nothing that was asked for can be replayed:\n{}", reasons.join("\n"));

    let kernel = ChainBatches::new(&kinds, &options.hops, options.prog_type.into(), options.frame())?;
    let schedule = schedule::in_kernel(options, &kernel);
    let mut both = BothWays { kernel, replay };
    let (readings, log) = engine::sample(&mut both, schedule, Core::of(pinned.cpu)?, monitor)?;
    let BothWays { kernel, mut replay } = both;

    let mut result = replay::start_result(&log, pinned.cpu, &mut replay, &capture, &request.kinds)?;
    replayed::add_figures(&mut result, options, &replay, &readings);
    for (index, chain) in replay.replayer.chains.iter().enumerate() {
        let builder = replayed::builder(options, chain, &result);
        let (in_kernel, replayed) = cells(index, chain.kind);
        for hops in [Hops::headline(&replay.lengths), Hops::short(&replay.lengths)].into_iter().flatten() {
            let in_kernel = per_hop_in(&readings, &in_kernel, hops, Summary::Typical);
            let replayed = per_hop_in(&readings, &replayed, hops, Summary::Typical);
            result.measurements.extend(kernel_figures(&in_kernel, &replayed, &builder.at_length(hops)));
        }
        for load in readings.loads() {
            kernel
                .runner
                .warn(&mut result, kernel.chains.enter(load, ChainId { kind: chain.kind, hops: Hops::ZERO })?)?;
        }
    }
    conclude(&mut result, options, monitor);
    Ok(result.add_cycles())
}
