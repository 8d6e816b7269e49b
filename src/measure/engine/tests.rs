//! The engine on a made-up benchmark, whose machine is seeded.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;

use super::log::Stop;
use super::schedule::FEWEST_LOADS;
use super::*;
use crate::model::{BenchmarkName, Clock, CoreState, Gigahertz, Level, LoadIndex, Metric, Percent, WarningCode};
use crate::results::{Measurement, MeasurementBuilder, Params, ResultFile};
use crate::stats::{self, seeded::Noise};
use crate::util::monitor::{Activity, Monitor, ProgressBar, Silent};

const FLOOR: Level = Level(1.0);
const TRUE_CYCLES: f64 = 300.0;
const BUSY_SLOWDOWN: f64 = 1.5;
const AMPLE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    Headline,
    Other,
}

struct Reading {
    ns: f64,
    conditions: Option<Conditions>,
}

impl Cost for Reading {
    fn cost(&self) -> f64 {
        self.ns
    }
}

/// Loads that cost [`TRUE_CYCLES`] give or take 5%, on a core that has busy spells and two clocks, and loses batches.
struct Synthetic {
    noise: Noise,
    cycles: Vec<f64>,
    is_probed: bool,
    /// The core is busy for this many batches at the start, and in spells after that.
    busy_batches: usize,
    in_busy_spell: bool,
    order: Vec<(LoadIndex, Cell)>,
}

impl Synthetic {
    fn new(seed: u64, busy_batches: usize) -> Synthetic {
        let noise = Noise::new(seed);
        Synthetic { noise, cycles: Vec::new(), is_probed: true, busy_batches, in_busy_spell: false, order: Vec::new() }
    }

    fn unprobed(seed: u64) -> Synthetic {
        Synthetic { is_probed: false, ..Synthetic::new(seed, 0) }
    }
}

impl Benchmark for Synthetic {
    type Cell = Cell;
    type Reading = Reading;

    fn visits(&self) -> Vec<Vec<Cell>> {
        vec![vec![Cell::Headline], vec![Cell::Other]]
    }

    fn is_refined(&self, cell: Cell) -> bool {
        cell == Cell::Headline
    }

    fn add_load(&mut self, _load: LoadIndex) -> Result<()> {
        self.cycles.push(self.noise.normal(TRUE_CYCLES, 0.05 * TRUE_CYCLES));
        Ok(())
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<Reading>> {
        self.order.push((load, cell));
        if self.noise.chance(if self.in_busy_spell { 0.05 } else { 0.02 }) {
            self.in_busy_spell = !self.in_busy_spell;
        }
        if self.noise.chance(0.05) {
            return Ok(None);
        }
        let is_busy = self.in_busy_spell || self.order.len() <= self.busy_batches;
        let (slowdown, level) = if is_busy { (BUSY_SLOWDOWN, FLOOR.times(2.0)) } else { (1.0, FLOOR) };
        let clock = Gigahertz(if self.is_probed && self.noise.chance(0.5) { 3.5 } else { 3.0 });
        let conditions = self.is_probed.then_some(Conditions { clock, lowest: level, highest: level });
        Ok(Some(Reading { ns: self.cycles[load.0] * slowdown / clock.0, conditions }))
    }

    fn conditions(reading: &Reading) -> Option<Conditions> {
        reading.conditions
    }

    fn widest_half_width(&self, readings: &Readings<Cell, Reading>) -> Percent {
        relative_half_width(&readings.costs(Cell::Headline, Summary::Typical))
    }

    fn time_reference(&mut self) -> Option<f64> {
        Some(1.0)
    }
}

fn schedule(goal: Goal, seed: u64) -> Schedule {
    Schedule { loads_per_wave: 20, rounds: 20, batches_per_visit: 1, goal, wait: Wait::Extra(AMPLE), seed }
}

fn to_precision(percent: f64, max_time: Duration, seed: u64) -> Schedule {
    schedule(Goal::Precision { half_width: Percent(percent), max_time }, seed)
}

struct Run {
    readings: Readings<Cell, Reading>,
    log: SamplingLog,
}

impl Run {
    fn of(benchmark: &mut Synthetic, schedule: Schedule, floor: Option<Level>, monitor: &dyn Monitor) -> Run {
        let (readings, log) = sample(benchmark, schedule, Core::with_floor(floor), monitor).unwrap();
        Run { readings, log }
    }

    fn result(&self) -> ResultFile {
        let costs = |summary| self.readings.costs(Cell::Headline, summary);
        let builder = MeasurementBuilder::new(BenchmarkName::Chain, Params::default(), Clock::Hardware);
        let figure = builder.of_samples(Metric::PerHop, &costs(Summary::Typical)).unwrap();
        let measurements = vec![figure.with_busy(&costs(Summary::WhileBusy))];
        ResultFile { measurements, ..self.log.start_result("", None) }.add_cycles()
    }

    fn figure(&self) -> Measurement {
        self.result().measurements.remove(0)
    }
}

fn assert_near(found: f64, truth: f64) {
    assert!((found / truth - 1.0).abs() < 1e-4, "{found} is not {truth}");
}

fn covers((low, high): (f64, f64), truth: f64) -> bool {
    (low..=high).contains(&truth)
}

#[test]
fn intervals_in_cycles_cover_the_truth_through_long_busy_spells_and_early_stopping() {
    let is_covered = |&seed: &u64| {
        // Every other run is busy for longer than its first wave.
        let mut benchmark = Synthetic::new(seed, 1500 * (seed as usize % 2));
        let run = Run::of(&mut benchmark, to_precision(2.0, AMPLE, seed), Some(FLOOR), &Silent);
        covers(run.figure().cycles.unwrap().estimate().bounds(), TRUE_CYCLES)
    };
    let covered = (0..200).filter(is_covered).count();
    assert!((180..=198).contains(&covered), "{covered} of 200");
}

#[test]
fn without_probes_a_low_percentile_covers_the_truth_through_short_spells() {
    let is_covered = |&seed: &u64| {
        let run = Run::of(&mut Synthetic::unprobed(seed), to_precision(2.0, AMPLE, seed), Some(FLOOR), &Silent);
        let result = run.result();
        assert_eq!(result.environment.core_state(), Some(CoreState::Unknown));
        assert_eq!(result.measurements[0].cycles, None);
        covers(result.measurements[0].estimate().bounds(), TRUE_CYCLES / 3.0)
    };
    let covered = (0..200).filter(is_covered).count();
    assert!((180..=198).contains(&covered), "{covered} of 200");
}

#[derive(Clone, Default)]
struct Watcher {
    /// It cancels once it has been asked this many times.
    patience: Option<usize>,
    asked: Arc<AtomicUsize>,
    activities: Arc<Mutex<Vec<Activity>>>,
}

impl Monitor for Watcher {
    fn note(&self, _text: &str) {}

    fn warning(&self, _text: &str) {}

    fn progress_bar(&self) -> Box<dyn ProgressBar> {
        Box::new(self.clone())
    }

    fn is_cancelled(&self) -> bool {
        self.patience.is_some_and(|patience| self.asked.fetch_add(1, Ordering::Relaxed) >= patience)
    }
}

impl ProgressBar for Watcher {
    fn set(&mut self, activity: Activity, _fraction: f64) {
        self.activities.lock().unwrap().push(activity);
    }
}

#[test]
fn a_run_waits_out_a_busy_spell_and_gives_both_figures() {
    let mut benchmark = Synthetic::new(1, 100_000);
    let watcher = Watcher::default();
    let run = Run::of(&mut benchmark, schedule(Goal::Waves(1), 1), Some(FLOOR), &watcher);
    let (figure, truth) = (run.figure(), stats::trimmed_mean(&benchmark.cycles).value);
    assert_eq!((run.log.state, run.log.loads), (CoreState::Quiet, 20));
    assert_near(figure.cycles.as_ref().unwrap().value, truth);
    assert_near(figure.busy.unwrap() / figure.value, BUSY_SLOWDOWN);
    assert!(watcher.activities.lock().unwrap().contains(&Activity::WaitingForQuietCore));
    assert!(run.readings.all_taken().count() < 2000, "the busy retakes were kept");

    let in_ns = figure.estimate().half_width().unwrap() / figure.value;
    let in_cycles = figure.cycles.unwrap().estimate().half_width().unwrap() / truth;
    assert!(in_ns > in_cycles + 0.005, "{in_ns} does not allow for the clock, beside {in_cycles}");
}

#[test]
fn a_run_that_is_busy_throughout_says_so_only_if_it_has_a_floor() {
    let briefly = Schedule { wait: Wait::Extra(Duration::from_millis(5)), ..to_precision(50.0, AMPLE, 1) };
    for (floor, state) in [(Some(FLOOR), CoreState::Busy), (None, CoreState::Unknown)] {
        let mut benchmark = Synthetic::new(1, usize::MAX);
        let result = Run::of(&mut benchmark, briefly, floor, &Silent).result();
        assert_eq!(result.environment.core_state(), Some(state));
        let is_warned = result.warnings.iter().any(|warning| warning.is(WarningCode::BusyCore));
        assert_eq!(is_warned, state == CoreState::Busy);
        let figure = &result.measurements[0];
        assert_near(
            figure.cycles.as_ref().unwrap().value,
            BUSY_SLOWDOWN * stats::trimmed_mean(&benchmark.cycles).value,
        );
        assert_eq!(figure.busy, None);
    }
}

#[test]
fn with_no_floor_a_run_takes_the_lowest_level_that_it_sees() {
    let mut benchmark = Synthetic::new(1, 600);
    let run = Run::of(&mut benchmark, schedule(Goal::Waves(1), 1), None, &Silent);
    assert_eq!(run.log.state, CoreState::Unknown);
    assert_near(run.figure().cycles.unwrap().value, stats::trimmed_mean(&benchmark.cycles).value);
}

#[test]
fn loads_are_added_until_the_precision_or_the_limit() {
    let log = |percent| Run::of(&mut Synthetic::new(1, 0), to_precision(percent, AMPLE, 1), Some(FLOOR), &Silent).log;
    let (tight, hopeless) = (log(1.0), log(0.001));
    assert_eq!(tight.stop, Stop::Precise);
    assert!(tight.loads > 40);
    assert_eq!((hopeless.stop, hopeless.loads), (Stop::OutOfLoads, 400));
}

#[test]
fn with_no_time_it_takes_the_fewest_loads_and_does_not_wait() {
    let no_time = Duration::from_nanos(1);
    let schedule = Schedule { wait: Wait::Within(no_time), ..to_precision(0.001, no_time, 1) };
    let log = Run::of(&mut Synthetic::unprobed(1), schedule, None, &Silent).log;
    assert_eq!((log.stop, log.loads), (Stop::OutOfTime, FEWEST_LOADS));
    let log = Run::of(&mut Synthetic::new(1, usize::MAX), schedule, Some(FLOOR), &Silent).log;
    assert_eq!((log.stop, log.loads), (Stop::StillBusy, FEWEST_LOADS));
}

#[test]
fn a_lost_batch_is_taken_again_and_the_seed_sets_the_order() {
    let order = |seed| {
        let mut benchmark = Synthetic::unprobed(1);
        let Run { readings, .. } = Run::of(&mut benchmark, schedule(Goal::Waves(1), seed), None, &Silent);
        assert!(readings.loads().all(|load| readings.batches(load, Cell::Other).count() == 20));
        benchmark.order
    };
    assert!(order(7).len() > 800);
    assert_eq!(order(7), order(7));
    assert_ne!(order(7), order(8));
}

#[test]
fn a_cancelled_run_keeps_its_readings_and_is_partial() {
    let mut benchmark = Synthetic::unprobed(1);
    let watcher = Watcher { patience: Some(100), ..Watcher::default() };
    let run = Run::of(&mut benchmark, schedule(Goal::Waves(9), 1), None, &watcher);
    // Each of the 20 loads asked once before it was made.
    assert_eq!(benchmark.order.len(), 80);
    assert!(run.figure().samples.len() > 10);
    assert!(run.result().partial);
}

#[test]
fn a_wait_can_be_cancelled() {
    let watcher = Watcher { patience: Some(5000), ..Watcher::default() };
    let run = Run::of(&mut Synthetic::new(1, usize::MAX), schedule(Goal::Waves(1), 1), Some(FLOOR), &watcher);
    assert_eq!((run.log.stop, run.log.state), (Stop::Interrupted, CoreState::Busy));
}

#[test]
fn waves_after_the_first_time_only_the_cells_that_are_refined() {
    let loads = |schedule| {
        let run = Run::of(&mut Synthetic::new(1, 0), schedule, Some(FLOOR), &Silent);
        assert_eq!(run.log.state, CoreState::Quiet);
        [Cell::Headline, Cell::Other].map(|cell| run.readings.costs(cell, Summary::Typical).len())
    };
    let [headline, other] = loads(to_precision(1.0, AMPLE, 1));
    assert!(headline > 40 && other == 20, "{headline} {other}");
    assert_eq!(loads(schedule(Goal::Waves(2), 1)), [40, 40]);
}
