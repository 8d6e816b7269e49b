//! The loop that follows a schedule.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::benchmark::Benchmark;
use super::core::{Conditions, Core};
use super::log::{SamplingLog, Stop};
use super::quiet;
use super::readings::{Batch, Readings};
use super::schedule::{FEWEST_LOADS, Goal, Schedule, Wait};
use crate::kernel::core_probe::ProbeReading;
use crate::kernel::host;
use crate::model::{Clock, CoreState, LoadIndex};
use crate::results::CoreRecord;
use crate::util::monitor::{Activity, Monitor, ProgressBar};

/// Each load holds kernel memory and descriptors until the end.
const MOST_LOADS: usize = 400;
/// The first wave stops making loads once this share of the time is gone, and leaves the rest for batches.
const MOST_TIME_LOADING: f64 = 0.5;
/// The last wave is sized to fill this share of the time that is left, since it may run slower than the one before.
const LAST_WAVE_FILL: f64 = 0.95;
/// A wave under 1/4 of the usual size would add too little to be worth starting.
const SMALLEST_WAVE_DIVISOR: usize = 4;
/// A floor that may be no quiet core's is waited for only this share of the usual time.
const PATIENCE_WITH_A_GUESS: f64 = 0.25;
/// The reference loop takes tens of microseconds, so at this period it costs a few percent of the time.
const REFERENCE_PERIOD: Duration = Duration::from_millis(1);

type ReadingsOf<B> = Readings<<B as Benchmark>::Cell, <B as Benchmark>::Reading>;

struct Visit<C> {
    load: LoadIndex,
    cells: Vec<C>,
}

struct SamplingLoop<'a, B: Benchmark> {
    benchmark: &'a mut B,
    schedule: Schedule,
    core: Core,
    monitor: &'a dyn Monitor,
    progress: Box<dyn ProgressBar>,
    rng: ChaCha8Rng,
    clock: Clock,
    started: Instant,
    /// The time that has gone to retakes.
    waited: Duration,
    readings: ReadingsOf<B>,
    /// The loads after these only refine the headlines.
    loads_with_every_cell: usize,
    is_out_of_room: bool,
    state: CoreState,
    /// The probe after one batch is also the probe before the next, if nothing came between them.
    latest_probe: Option<ProbeReading>,
    batches_done: usize,
    batches_per_wave: usize,
    reference_times: Vec<f64>,
    last_chores: Option<Instant>,
}

/// Samples a benchmark until the schedule's goal is met, or the monitor cancels.
pub fn sample<B: Benchmark>(
    benchmark: &mut B,
    schedule: Schedule,
    core: Core,
    monitor: &dyn Monitor,
) -> Result<(ReadingsOf<B>, SamplingLog)> {
    let cell_count = benchmark.visits().concat().len();
    let mut sampler = SamplingLoop {
        benchmark,
        schedule,
        core,
        monitor,
        progress: monitor.progress_bar(),
        rng: ChaCha8Rng::seed_from_u64(schedule.seed),
        clock: host::clock(),
        started: Instant::now(),
        waited: Duration::ZERO,
        readings: Readings::new(),
        loads_with_every_cell: 0,
        is_out_of_room: false,
        state: CoreState::Unknown,
        latest_probe: None,
        batches_done: 0,
        batches_per_wave: schedule.loads_per_wave * schedule.rounds * schedule.batches_per_visit * cell_count,
        reference_times: Vec::new(),
        last_chores: None,
    };
    let stop = sampler.run()?;
    let log = SamplingLog {
        stop,
        loads: sampler.readings.loads_selected(),
        seed: schedule.seed,
        elapsed: sampler.started.elapsed(),
        state: sampler.state,
        core_type: sampler.core.core_type,
        core: sampler.core_record(),
        reference_times: sampler.reference_times,
    };
    if let Some(record) = &log.core {
        sampler.core.remember(record.ghz);
    }
    Ok((sampler.readings, log))
}

impl<B: Benchmark> SamplingLoop<'_, B> {
    fn run(&mut self) -> Result<Stop> {
        let mut wave_size = self.schedule.loads_per_wave;
        let mut waves_done = 0;
        loop {
            let wave_started = Instant::now();
            let loads = self.add_loads(wave_size)?;
            if waves_done == 0 || matches!(self.schedule.goal, Goal::Waves(_)) {
                self.loads_with_every_cell += loads.len();
            }
            self.take_rounds(&loads)?;
            let wave_time = wave_started.elapsed();
            self.retake_until_quiet()?;
            let cells: Vec<_> = self.readings.loads().map(|load| self.groups_of(load).concat()).collect();
            let fewest_loads = if self.is_out_of_room { FEWEST_LOADS.min(cells.len()) } else { FEWEST_LOADS };
            self.state = quiet::select(&mut self.readings, &cells, self.core.floor(), fewest_loads);
            waves_done += 1;
            if self.monitor.is_cancelled() {
                return Ok(Stop::Interrupted);
            }
            let (half_width, max_time) = match self.schedule.goal {
                Goal::Waves(waves) if waves_done >= waves => return Ok(Stop::Complete),
                Goal::Waves(_) => continue,
                Goal::Precision { half_width, max_time } => (half_width, max_time),
            };
            if self.state == CoreState::Busy {
                return Ok(Stop::StillBusy);
            }
            if self.benchmark.widest_half_width(&self.readings) <= half_width {
                return Ok(Stop::Precise);
            }
            if self.is_out_of_room {
                return Ok(Stop::OutOfLoads);
            }
            // A wave cut short would give its loads fewer batches than the others, so the next one is sized to fit.
            let time_left = max_time.saturating_sub(self.time_counted());
            let loads_that_fit = time_left.div_duration_f64(wave_time) * loads.len() as f64;
            wave_size = wave_size.min((LAST_WAVE_FILL * loads_that_fit) as usize);
            if wave_size < self.schedule.loads_per_wave.div_ceil(SMALLEST_WAVE_DIVISOR) {
                return Ok(Stop::OutOfTime);
            }
            if self.readings.loads().len() + wave_size > MOST_LOADS {
                return Ok(Stop::OutOfLoads);
            }
        }
    }

    /// The time that counts towards the goal's limit.
    fn time_counted(&self) -> Duration {
        match self.schedule.wait {
            Wait::Extra(_) => self.started.elapsed().saturating_sub(self.waited),
            Wait::Within(_) => self.started.elapsed(),
        }
    }

    /// The share of the goal's time that is gone.
    fn time_used(&self) -> f64 {
        match self.schedule.goal {
            Goal::Precision { max_time, .. } => self.time_counted().div_duration_f64(max_time),
            Goal::Waves(_) => 0.0,
        }
    }

    /// The share of the time for waiting that is gone.
    fn wait_used(&self) -> f64 {
        let patience = if self.core.floor().known().is_some() { 1.0 } else { PATIENCE_WITH_A_GUESS };
        let (used, allowed) = match self.schedule.wait {
            Wait::Extra(allowed) => (self.waited, allowed.mul_f64(patience)),
            Wait::Within(allowed) => (self.started.elapsed(), allowed),
        };
        if used >= allowed { 1.0 } else { used.div_duration_f64(allowed) }
    }

    /// Makes up to `count` loads.
    fn add_loads(&mut self, count: usize) -> Result<Vec<LoadIndex>> {
        let is_first_wave = self.readings.loads().len() == 0;
        let mut loads = Vec::new();
        while loads.len() < count && !self.monitor.is_cancelled() {
            let next = LoadIndex(self.readings.loads().len());
            self.is_out_of_room = next.0 > 0 && !self.benchmark.has_room(next);
            if self.is_out_of_room {
                break;
            }
            if is_first_wave && loads.len() >= FEWEST_LOADS && self.time_used() > MOST_TIME_LOADING {
                break;
            }
            self.benchmark.add_load(next)?;
            loads.push(self.readings.add_load());
        }
        self.latest_probe = None;
        Ok(loads)
    }

    /// The cells that are timed in a load, in the benchmark's groups.
    fn groups_of(&self, load: LoadIndex) -> Vec<Vec<B::Cell>> {
        let mut groups = self.benchmark.visits();
        if load.0 >= self.loads_with_every_cell {
            groups.iter_mut().for_each(|cells| cells.retain(|cell| self.benchmark.is_refined(*cell)));
            groups.retain(|cells| !cells.is_empty());
        }
        groups
    }

    fn visits_to(&self, loads: impl Iterator<Item = LoadIndex>) -> Vec<Visit<B::Cell>> {
        loads.flat_map(|load| self.groups_of(load).into_iter().map(move |cells| Visit { load, cells })).collect()
    }

    fn take_rounds(&mut self, loads: &[LoadIndex]) -> Result<()> {
        let mut visits = self.visits_to(loads.iter().copied());
        for round in 0..self.schedule.rounds {
            if round > 0 && self.time_used() >= 1.0 {
                break;
            }
            visits.shuffle(&mut self.rng);
            for visit in &mut visits {
                self.make_visit(visit, Activity::Measuring)?;
            }
        }
        Ok(())
    }

    fn has_enough(&self, visit: &Visit<B::Cell>) -> bool {
        self.core.floor().level().is_none_or(|floor| quiet::has_enough(&self.readings, visit.load, &visit.cells, floor))
    }

    /// Makes those visits again that have too few quiet batches, until all have enough or the wait is over.
    fn retake_until_quiet(&mut self) -> Result<()> {
        let began = Instant::now();
        let waited_before = self.waited;
        let mut lacking = Vec::new();
        loop {
            lacking.retain(|visit| !self.has_enough(visit));
            // The floor may have fallen meanwhile, so all visits get another look before the end.
            if lacking.is_empty() {
                lacking = self.visits_to(self.readings.loads());
                lacking.retain(|visit| !self.has_enough(visit));
            }
            if lacking.is_empty() {
                return Ok(());
            }
            lacking.shuffle(&mut self.rng);
            for visit in &mut lacking {
                if self.wait_used() >= 1.0 || self.monitor.is_cancelled() {
                    return Ok(());
                }
                self.make_visit(visit, Activity::WaitingForQuietCore)?;
                self.waited = waited_before + began.elapsed();
            }
        }
    }

    fn make_visit(&mut self, visit: &mut Visit<B::Cell>, activity: Activity) -> Result<()> {
        let is_retake = activity == Activity::WaitingForQuietCore;
        for _ in 0..self.schedule.batches_per_visit {
            visit.cells.shuffle(&mut self.rng);
            for &cell in &visit.cells {
                let Some((reading, conditions)) = self.take_batch(visit.load, cell)? else { return Ok(()) };
                let batch = Batch { reading, conditions, is_retake };
                // A long wait would fill the memory with batches that no figure takes.
                let is_kept = !is_retake || self.core.floor().level().is_some_and(|floor| batch.is_quiet(floor));
                if is_kept {
                    self.readings.add(visit.load, cell, batch);
                }
                self.batches_done += usize::from(!is_retake);
                self.do_chores(activity, is_kept);
            }
        }
        Ok(())
    }

    /// Asks for a batch until one gives a reading, or the monitor cancels.
    fn take_batch(&mut self, load: LoadIndex, cell: B::Cell) -> Result<Option<(B::Reading, Option<Conditions>)>> {
        let probe = self.core.probe;
        while !self.monitor.is_cancelled() {
            let before = self.latest_probe.take().or_else(|| Some(probe?.read()));
            // A long batch notices a cancellation itself, and fails.
            let reading = match self.benchmark.batch(load, cell) {
                Err(_) if self.monitor.is_cancelled() => None,
                reading => reading?,
            };
            let Some(reading) = reading else { continue };
            self.latest_probe = probe.map(|probe| probe.read());
            let conditions = B::conditions(&reading).or_else(|| Some(Conditions::between(before?, self.latest_probe?)));
            if let Some(conditions) = conditions {
                self.core.observe(conditions);
            }
            return Ok(Some((reading, conditions)));
        }
        Ok(None)
    }

    /// Now and then, shows the progress and times the reference loop, which is only of use beside batches that are kept.
    fn do_chores(&mut self, activity: Activity, time_reference: bool) {
        // Under emulation the reference loop would take long and show nothing.
        if self.clock != Clock::Hardware || self.last_chores.is_some_and(|last| last.elapsed() < REFERENCE_PERIOD) {
            return;
        }
        if time_reference {
            self.reference_times.extend(self.benchmark.time_reference());
        }
        let fraction = match (activity, self.schedule.goal) {
            (Activity::WaitingForQuietCore, _) => self.wait_used(),
            (Activity::Measuring, Goal::Waves(waves)) => {
                self.batches_done as f64 / (waves * self.batches_per_wave) as f64
            }
            (Activity::Measuring, Goal::Precision { .. }) => self.time_used(),
        };
        self.progress.set(activity, fraction);
        self.latest_probe = None;
        self.last_chores = Some(Instant::now());
    }

    fn core_record(&self) -> Option<CoreRecord> {
        let conditions: Vec<Conditions> = self.readings.selected_conditions().collect();
        let quiet_share = quiet::quiet_share(&self.readings, self.core.floor());
        Some(self.core.record(self.readings.clock()?, &conditions, quiet_share, self.waited))
    }
}
