//! The loop that follows a schedule.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::benchmark::Benchmark;
use super::log::{SamplingLog, Stop};
use super::readings::Readings;
use super::schedule::{Goal, Schedule};
use crate::kernel::host;
use crate::model::{Clock, LoadIndex};
use crate::util::monitor::{Monitor, ProgressBar};

/// However slow loading is, this many loads are made. With fewer, Student's t makes an interval too wide to be of use.
const FEWEST_LOADS: usize = 5;
/// Each load holds kernel memory and descriptors until the end.
const MOST_LOADS: usize = 400;
/// The first wave stops making loads once this share of the time is gone, and leaves the rest for batches.
const MOST_TIME_LOADING: f64 = 0.5;
/// The last wave is sized to fill this share of the time that is left, since it may run slower than the one before.
const LAST_WAVE_FILL: f64 = 0.95;
/// A wave under 1/4 of the usual size would add too little to be worth starting.
const SMALLEST_WAVE_DIVISOR: usize = 4;
/// The reference loop takes tens of microseconds, so at this period it costs a few percent of the time.
const REFERENCE_PERIOD: Duration = Duration::from_millis(1);

type ReadingsOf<B> = Readings<<B as Benchmark>::Cell, <B as Benchmark>::Reading>;

struct SamplingLoop<'a, B: Benchmark> {
    benchmark: &'a mut B,
    schedule: Schedule,
    monitor: &'a dyn Monitor,
    progress: Box<dyn ProgressBar>,
    rng: ChaCha8Rng,
    clock: Clock,
    started: Instant,
    readings: ReadingsOf<B>,
    batches_done: usize,
    reference_times: Vec<f64>,
    last_reference: Instant,
}

/// Samples a benchmark until the schedule's goal is met, or the monitor cancels.
pub fn sample<B: Benchmark>(
    benchmark: &mut B,
    schedule: Schedule,
    monitor: &dyn Monitor,
) -> Result<(ReadingsOf<B>, SamplingLog)> {
    let started = Instant::now();
    let mut sampler = SamplingLoop {
        benchmark,
        schedule,
        monitor,
        progress: monitor.progress_bar(),
        rng: ChaCha8Rng::seed_from_u64(schedule.seed),
        clock: host::clock(),
        started,
        readings: Readings::new(),
        batches_done: 0,
        reference_times: Vec::new(),
        last_reference: started,
    };
    let stop = sampler.run()?;
    let log = SamplingLog {
        stop,
        loads: sampler.readings.loads_sampled(),
        seed: schedule.seed,
        elapsed: started.elapsed(),
        reference_times: sampler.reference_times,
    };
    Ok((sampler.readings, log))
}

impl<B: Benchmark> SamplingLoop<'_, B> {
    fn run(&mut self) -> Result<Stop> {
        let mut wave_size = self.schedule.loads_per_wave;
        let mut waves_done = 0;
        loop {
            let wave_started = Instant::now();
            let loads = self.add_loads(wave_size)?;
            self.take_rounds(&loads)?;
            waves_done += 1;
            if self.monitor.is_cancelled() {
                return Ok(Stop::Interrupted);
            }
            let (half_width, max_time) = match self.schedule.goal {
                Goal::Waves(waves) if waves_done >= waves => return Ok(Stop::Complete),
                Goal::Waves(_) => continue,
                Goal::Precision { half_width, max_time } => (half_width, max_time),
            };
            if self.benchmark.widest_half_width(&self.readings) <= half_width {
                return Ok(Stop::Precise);
            }
            // A wave cut short would give its loads fewer batches than the others, so the next one is sized to fit.
            let time_left = max_time.saturating_sub(self.started.elapsed());
            let loads_that_fit = time_left.div_duration_f64(wave_started.elapsed()) * loads.len() as f64;
            wave_size = wave_size.min((LAST_WAVE_FILL * loads_that_fit) as usize);
            if wave_size < self.schedule.loads_per_wave.div_ceil(SMALLEST_WAVE_DIVISOR) {
                return Ok(Stop::OutOfTime);
            }
            if self.readings.loads().len() + wave_size > MOST_LOADS {
                return Ok(Stop::OutOfLoads);
            }
        }
    }

    /// The share of the allowed time that is gone.
    fn time_used(&self) -> f64 {
        match self.schedule.goal {
            Goal::Precision { max_time, .. } => self.started.elapsed().div_duration_f64(max_time),
            Goal::Waves(_) => 0.0,
        }
    }

    /// Makes up to `count` loads.
    fn add_loads(&mut self, count: usize) -> Result<Vec<LoadIndex>> {
        let is_first_wave = self.readings.loads().len() == 0;
        let mut loads = Vec::new();
        while loads.len() < count && !self.monitor.is_cancelled() {
            if is_first_wave && loads.len() >= FEWEST_LOADS && self.time_used() > MOST_TIME_LOADING {
                break;
            }
            self.benchmark.add_load()?;
            loads.push(self.readings.add_load());
        }
        Ok(loads)
    }

    fn take_rounds(&mut self, loads: &[LoadIndex]) -> Result<()> {
        let groups = self.benchmark.visits();
        let cell_count = groups.iter().map(Vec::len).sum();
        let mut visits = Vec::new();
        for &load in loads {
            visits.extend(groups.iter().map(|cells| (load, cells.clone())));
        }
        for round in 0..self.schedule.rounds {
            if round > 0 && self.time_used() >= 1.0 {
                break;
            }
            visits.shuffle(&mut self.rng);
            for (load, cells) in &mut visits {
                for _ in 0..self.schedule.batches_per_visit {
                    cells.shuffle(&mut self.rng);
                    for &cell in cells.iter() {
                        self.take_batch(*load, cell, cell_count)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Asks for a batch until one gives a reading, or the monitor cancels.
    fn take_batch(&mut self, load: LoadIndex, cell: B::Cell, cell_count: usize) -> Result<()> {
        while !self.monitor.is_cancelled() {
            let Some(reading) = self.benchmark.batch(load, cell)? else { continue };
            self.readings.add(load, cell, reading);
            self.batches_done += 1;
            // Under emulation the reference loop would take long and show nothing.
            let is_due = self.reference_times.is_empty() || self.last_reference.elapsed() > REFERENCE_PERIOD;
            if self.clock == Clock::Hardware && is_due {
                self.reference_times.push(self.benchmark.time_reference());
                self.last_reference = Instant::now();
                self.show_progress(cell_count);
            }
            break;
        }
        Ok(())
    }

    fn show_progress(&mut self, cell_count: usize) {
        let Schedule { loads_per_wave, rounds, batches_per_visit, goal, .. } = self.schedule;
        let fraction = match goal {
            Goal::Waves(waves) => {
                let all_batches = waves * loads_per_wave * rounds * batches_per_visit * cell_count;
                self.batches_done as f64 / all_batches as f64
            }
            Goal::Precision { .. } => self.time_used(),
        };
        self.progress.set(fraction);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::measure::engine::benchmark::relative_half_width;
    use crate::measure::engine::readings::Summary;
    use crate::model::Percent;
    use crate::stats::{self, seeded::Noise};
    use crate::util::monitor::Silent;

    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
    enum Cell {
        Headline,
        Other,
    }

    /// Loads that cost 100 give or take 5, on a machine with slow periods, where some batches are lost.
    struct Synthetic {
        noise: Noise,
        costs: Vec<f64>,
        in_slow_period: bool,
        order: Vec<(LoadIndex, Cell)>,
    }

    impl Synthetic {
        fn new(seed: u64) -> Synthetic {
            Synthetic { noise: Noise::new(seed), costs: Vec::new(), in_slow_period: false, order: Vec::new() }
        }
    }

    impl Benchmark for Synthetic {
        type Cell = Cell;
        type Reading = f64;

        fn visits(&self) -> Vec<Vec<Cell>> {
            vec![vec![Cell::Headline], vec![Cell::Other]]
        }

        fn add_load(&mut self) -> Result<()> {
            self.costs.push(self.noise.normal(100.0, 5.0));
            Ok(())
        }

        fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
            self.order.push((load, cell));
            if self.noise.chance(if self.in_slow_period { 0.05 } else { 0.02 }) {
                self.in_slow_period = !self.in_slow_period;
            }
            if self.noise.chance(0.05) {
                return Ok(None);
            }
            Ok(Some(self.costs[load.0] * if self.in_slow_period { 1.5 } else { 1.0 }))
        }

        fn widest_half_width(&self, readings: &Readings<Cell, f64>) -> Percent {
            relative_half_width(&readings.costs(Cell::Headline, Summary::TenthPercentile))
        }

        fn time_reference(&mut self) -> f64 {
            1.0
        }
    }

    fn schedule(goal: Goal, seed: u64) -> Schedule {
        Schedule { loads_per_wave: 20, rounds: 20, batches_per_visit: 1, goal, seed }
    }

    fn sample_to(percent: f64, max_time: Duration, seed: u64) -> (Readings<Cell, f64>, SamplingLog) {
        let goal = Goal::Precision { half_width: Percent(percent), max_time };
        sample(&mut Synthetic::new(seed), schedule(goal, seed), &Silent).unwrap()
    }

    const AMPLE: Duration = Duration::from_secs(3600);

    #[test]
    fn intervals_cover_the_truth_through_slow_periods_and_early_stopping() {
        let mut covered = 0;
        for seed in 0..300 {
            let (readings, _) = sample_to(2.0, AMPLE, seed);
            let estimate = stats::trimmed_mean(&readings.costs(Cell::Headline, Summary::TenthPercentile));
            let (low, high) = estimate.interval.unwrap();
            if (low..=high).contains(&100.0) {
                covered += 1;
            }
        }
        assert!((273..=297).contains(&covered), "{covered} of 300");
    }

    #[test]
    fn loads_are_added_until_the_precision_or_the_limit() {
        let (_, tight) = sample_to(1.0, AMPLE, 1);
        assert_eq!(tight.stop, Stop::Precise);
        assert!(tight.loads > 40);
        let (_, hopeless) = sample_to(0.001, AMPLE, 1);
        assert_eq!((hopeless.stop, hopeless.loads), (Stop::OutOfLoads, MOST_LOADS));
    }

    #[test]
    fn with_no_time_it_takes_the_fewest_loads_and_says_so() {
        let (_, log) = sample_to(0.001, Duration::from_nanos(1), 1);
        assert_eq!((log.stop, log.loads), (Stop::OutOfTime, FEWEST_LOADS));
    }

    #[test]
    fn a_lost_batch_is_taken_again_and_the_seed_sets_the_order() {
        let order = |seed| {
            let mut benchmark = Synthetic::new(1);
            let (readings, _) = sample(&mut benchmark, schedule(Goal::Waves(1), seed), &Silent).unwrap();
            assert!(readings.loads().all(|load| readings.batches(load, Cell::Other).len() == 20));
            benchmark.order
        };
        assert!(order(7).len() > 800);
        assert_eq!(order(7), order(7));
        assert_ne!(order(7), order(8));
    }

    /// Cancels once it has been asked a number of times.
    struct Impatient(AtomicUsize);

    impl Monitor for Impatient {
        fn note(&self, _text: &str) {}

        fn warning(&self, _text: &str) {}

        fn progress_bar(&self) -> Box<dyn ProgressBar> {
            Box::new(Silent)
        }

        fn is_cancelled(&self) -> bool {
            self.0.fetch_add(1, Ordering::Relaxed) >= 100
        }
    }

    #[test]
    fn a_cancelled_run_keeps_its_readings_and_is_partial() {
        let mut benchmark = Synthetic::new(1);
        let (readings, log) = sample(&mut benchmark, schedule(Goal::Waves(9), 1), &Impatient(0.into())).unwrap();
        // Each of the 20 loads asked once before it was made.
        assert_eq!(benchmark.order.len(), 80);
        assert_eq!(readings.costs(Cell::Headline, Summary::Mean).len(), 20);
        assert!(log.start_result("", None).partial);
    }
}
