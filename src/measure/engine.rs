//! The one sampling engine: make fresh loads, keep them alive, and visit them in shuffled order.
//!
//! Where the JIT's code lands moves its cost by several percent, and a freed load's place is given to the next.
//! So the replicate is a load, and none is freed before the end. Short shuffled batches spread the machine's
//! slow periods evenly over everything that is compared.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::cli::console::{self, Progress};
use crate::kernel::{cpu, host};
use crate::model::{Clock, CpuId, LoadIndex, Percent, WarningCode};
use crate::results::{Method, Reference, ResultFile, Setting};
use crate::stats;

const FEWEST_LOADS: usize = 5;
/// Each load holds kernel memory and descriptors until the end.
const MOST_LOADS: usize = 400;

/// One thing to time in every load, such as a kind at a length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell(pub usize);

pub trait Subject {
    /// All cells, in groups that run back to back because getting ready for one is slow.
    fn visits(&self) -> Vec<Vec<Cell>>;

    fn add_load(&mut self) -> Result<()>;

    /// Times one batch. None means that it was lost, to a signal for one, and is to be tried again.
    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>>;

    /// The widest relative half-width among the headline figures.
    fn looseness(&self, _readings: &Readings) -> Percent {
        Percent(0.0)
    }

    fn reference(&mut self) -> f64 {
        cpu::time_reference()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Goal {
    /// Add waves of loads until the headlines are this tight, or time is up.
    Precision { half_width: Percent, max_time: Duration },
    /// This many waves, however long they take.
    Waves(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// Loads in a wave.
    pub loads: usize,
    /// Visits to each load.
    pub rounds: usize,
    /// Batches of each cell in a visit.
    pub burst: usize,
    pub goal: Goal,
    pub seed: u64,
}

impl Schedule {
    /// Counts have no noise: one load will do, and a few batches in case a timer tick lands in one.
    pub fn for_clock(self, clock: Clock, batches: usize) -> Schedule {
        match clock {
            Clock::Hardware | Clock::Unknown => self,
            Clock::Instructions => Schedule { loads: 1, rounds: 1, burst: batches, goal: Goal::Waves(1), ..self },
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    Complete,
    Precise,
    OutOfTime,
    OutOfLoads,
    Interrupted,
}

#[derive(Default)]
pub struct Readings {
    /// By load, then cell, then batch.
    batches: Vec<Vec<Vec<f64>>>,
    reference: Vec<f64>,
    pub stop: Stop,
    seed: u64,
    elapsed: Duration,
}

impl Readings {
    /// For a result whose figures come from watching, not from batches.
    pub fn unsampled(stop: Stop, elapsed: Duration) -> Readings {
        Readings { stop, elapsed, ..Readings::default() }
    }

    pub fn loads(&self) -> impl Iterator<Item = LoadIndex> + use<> {
        (0..self.batches.len()).map(LoadIndex)
    }

    pub fn batches(&self, load: LoadIndex, cell: Cell) -> Option<&[f64]> {
        Some(self.batches[load.0][cell.0].as_slice()).filter(|batches| !batches.is_empty())
    }

    /// A load's cost on a quiet machine: the 10th percentile of its batches.
    pub fn quiet(&self, load: LoadIndex, cell: Cell) -> Option<f64> {
        self.batches(load, cell).map(|batches| stats::quantile(batches, 0.1))
    }

    pub fn median(&self, load: LoadIndex, cell: Cell) -> Option<f64> {
        self.batches(load, cell).map(stats::median)
    }

    pub fn mean(&self, load: LoadIndex, cell: Cell) -> Option<f64> {
        self.batches(load, cell).map(stats::mean)
    }

    /// One value for each load that has one.
    pub fn replicates(&self, value: impl FnMut(LoadIndex) -> Option<f64>) -> Vec<f64> {
        self.loads().filter_map(value).collect()
    }

    /// Starts a result with the machine, the method and the doubts that sampling raised.
    pub fn result(&self, estimator: &str, cpu: Option<CpuId>) -> ResultFile {
        let mut result = ResultFile::new(host::environment());
        let exact = result.environment.clock == Clock::Instructions;
        cpu.and_then(host::governor)
            .into_iter()
            .for_each(|governor| result.environment.set(Setting::Governor, governor));
        result.date = (!exact).then(|| humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
        result.partial = self.stop == Stop::Interrupted;
        let stopped = match self.stop {
            Stop::Complete => "the schedule was complete",
            Stop::Precise => "the precision was reached",
            Stop::OutOfTime => "time was up before the precision was reached",
            Stop::OutOfLoads => "the limit on loads came before the precision was reached",
            Stop::Interrupted => "it was interrupted",
        };
        result.method = Some(Method {
            estimator: if exact { "exact count of instructions" } else { estimator }.to_owned(),
            loads: self.batches.iter().filter(|cells| cells.iter().any(|batches| !batches.is_empty())).count(),
            boots: 1,
            stopped: stopped.to_owned(),
            seconds: self.elapsed.as_millis() as f64 / 1000.0,
            seed: self.seed.to_string(),
            cpu: cpu.map(|cpu| cpu.0),
        });
        if result.partial {
            result.warn(
                WarningCode::Partial,
                "the run was interrupted, so it holds only what was complete; run it again for the rest",
            );
        }
        if !exact && host::emulated() {
            result.warn(WarningCode::Emulated, format!("{} {}", host::EMULATED, host::EMULATED_REMEDY));
        }
        result.reference = self.reference();
        if let Some(drift) =
            result.reference.as_ref().map(Reference::range).filter(|drift| *drift > Reference::DRIFT_LIMIT)
        {
            let remedy = "stop other work, choose an idle core with --cpu, or run it again";
            result.warn(
                WarningCode::MachineDrift,
                format!("the machine changed speed during the run (a reference loop moved by {drift}); {remedy}"),
            );
        }
        result
    }

    fn reference(&self) -> Option<Reference> {
        let quiet = |readings: &[f64]| stats::quantile(readings, 0.1);
        let stretch = self.reference.len().div_ceil(4).max(10);
        let samples = self.reference.chunks_exact(stretch.min(self.reference.len()).max(1)).map(quiet).collect();
        (!self.reference.is_empty()).then(|| Reference {
            name: cpu::REFERENCE_NAME.to_owned(),
            value: quiet(&self.reference),
            samples,
        })
    }
}

struct Sampler<'a, S> {
    subject: &'a mut S,
    schedule: Schedule,
    readings: Readings,
    rng: ChaCha8Rng,
    started: Instant,
    progress: Progress,
    timed: bool,
    batches_done: usize,
    last_reference: Instant,
}

pub fn sample(subject: &mut impl Subject, schedule: Schedule) -> Result<Readings> {
    let (started, seed) = (Instant::now(), schedule.seed);
    let mut sampler = Sampler {
        subject,
        schedule,
        readings: Readings { seed, ..Readings::default() },
        rng: ChaCha8Rng::seed_from_u64(seed),
        started,
        progress: Progress::start(),
        timed: host::clock() == Clock::Hardware,
        batches_done: 0,
        last_reference: started,
    };
    let stop = sampler.run()?;
    Ok(Readings { stop, elapsed: started.elapsed(), ..sampler.readings })
}

impl<S: Subject> Sampler<'_, S> {
    fn run(&mut self) -> Result<Stop> {
        let mut loads = self.schedule.loads;
        for wave in 1.. {
            let wave_started = Instant::now();
            let made = self.wave(loads)?;
            if console::interrupted() {
                break;
            }
            match self.schedule.goal {
                Goal::Waves(waves) if wave >= waves => return Ok(Stop::Complete),
                Goal::Waves(_) => {}
                Goal::Precision { half_width, max_time } => {
                    if self.subject.looseness(&self.readings) <= half_width {
                        return Ok(Stop::Precise);
                    }
                    // A wave cut short would give its loads fewer batches than the others, so it is sized to fit.
                    let left = max_time.saturating_sub(self.started.elapsed());
                    loads = loads.min((0.95 * left.div_duration_f64(wave_started.elapsed()) * made as f64) as usize);
                    if loads < self.schedule.loads.div_ceil(4) {
                        return Ok(Stop::OutOfTime);
                    }
                    if self.readings.batches.len() + loads > MOST_LOADS {
                        return Ok(Stop::OutOfLoads);
                    }
                }
            }
        }
        Ok(Stop::Interrupted)
    }

    /// The share of the allowed time that is gone.
    fn time_used(&self) -> f64 {
        match self.schedule.goal {
            Goal::Precision { max_time, .. } => self.started.elapsed().div_duration_f64(max_time),
            Goal::Waves(_) => 0.0,
        }
    }

    /// Makes up to `loads` loads, samples them, and says how many there were.
    fn wave(&mut self, loads: usize) -> Result<usize> {
        let groups = self.subject.visits();
        let cells = groups.iter().map(Vec::len).sum();
        let first = self.readings.batches.len();
        let mut visits = Vec::new();
        for load in first..first + loads {
            let slow_to_load = first == 0 && load >= FEWEST_LOADS && self.time_used() > 0.5;
            if slow_to_load || console::interrupted() {
                break;
            }
            self.subject.add_load()?;
            self.readings.batches.push(vec![Vec::new(); cells]);
            visits.extend(groups.iter().map(|group| (LoadIndex(load), group.clone())));
        }
        for round in 0..self.schedule.rounds {
            if round > 0 && self.time_used() >= 1.0 {
                break;
            }
            visits.shuffle(&mut self.rng);
            for (load, group) in &mut visits {
                for _ in 0..self.schedule.burst {
                    group.shuffle(&mut self.rng);
                    group.iter().try_for_each(|cell| self.batch(*load, *cell, cells))?;
                }
            }
        }
        Ok(self.readings.batches.len() - first)
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell, cells: usize) -> Result<()> {
        let Schedule { loads, rounds, burst, goal, .. } = self.schedule;
        let wanted = self.batches_done + 1;
        while self.batches_done < wanted && !console::interrupted() {
            let Some(reading) = self.subject.batch(load, cell)? else { continue };
            self.readings.batches[load.0][cell.0].push(reading);
            self.batches_done += 1;
            // Emulated, the loop would take long and show nothing.
            if self.timed
                && (self.readings.reference.is_empty() || self.last_reference.elapsed() > Duration::from_millis(1))
            {
                self.readings.reference.push(self.subject.reference());
                self.last_reference = Instant::now();
                self.progress.set(match goal {
                    Goal::Waves(waves) => self.batches_done as f64 / (waves * loads * rounds * burst * cells) as f64,
                    Goal::Precision { .. } => self.time_used(),
                });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::seeded::Noise;

    /// Loads that cost 100 give or take 5, on a machine with slow periods, where some batches are lost.
    struct Synthetic {
        noise: Noise,
        costs: Vec<f64>,
        slow: bool,
        order: Vec<(usize, usize)>,
    }

    impl Synthetic {
        fn new(seed: u64) -> Synthetic {
            Synthetic { noise: Noise::new(seed), costs: Vec::new(), slow: false, order: Vec::new() }
        }
    }

    fn estimate(readings: &Readings) -> stats::Estimate {
        stats::trimmed_mean(&readings.replicates(|load| readings.quiet(load, Cell(0))))
    }

    impl Subject for Synthetic {
        fn visits(&self) -> Vec<Vec<Cell>> {
            vec![vec![Cell(0)], vec![Cell(1)]]
        }

        fn add_load(&mut self) -> Result<()> {
            self.costs.push(self.noise.normal(100.0, 5.0));
            Ok(())
        }

        fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
            self.order.push((load.0, cell.0));
            self.slow ^= self.noise.chance(if self.slow { 0.05 } else { 0.02 });
            Ok((!self.noise.chance(0.05)).then(|| self.costs[load.0] * if self.slow { 1.5 } else { 1.0 }))
        }

        fn looseness(&self, readings: &Readings) -> Percent {
            crate::measure::grid::looseness(&readings.replicates(|load| readings.quiet(load, Cell(0))))
        }

        fn reference(&mut self) -> f64 {
            1.0
        }
    }

    fn schedule(goal: Goal, seed: u64) -> Schedule {
        Schedule { loads: 20, rounds: 20, burst: 1, goal, seed }
    }

    fn precision(percent: f64) -> Goal {
        Goal::Precision { half_width: Percent(percent), max_time: Duration::from_secs(3600) }
    }

    #[test]
    fn intervals_cover_the_truth_through_slow_periods_and_early_stopping() {
        let covers = |seed: &u64| {
            let readings = sample(&mut Synthetic::new(*seed), schedule(precision(2.0), *seed)).unwrap();
            let (low, high) = estimate(&readings).interval.unwrap();
            low <= 100.0 && 100.0 <= high
        };
        let covered = (0..300).filter(covers).count();
        assert!((273..=297).contains(&covered), "{covered} of 300");
    }

    #[test]
    fn loads_are_added_until_the_precision_or_the_limit() {
        let tight = sample(&mut Synthetic::new(1), schedule(precision(1.0), 1)).unwrap();
        assert!(tight.stop == Stop::Precise && tight.loads().count() > 40);
        let hopeless = sample(&mut Synthetic::new(1), schedule(precision(0.001), 1)).unwrap();
        assert_eq!((hopeless.stop, hopeless.loads().count()), (Stop::OutOfLoads, MOST_LOADS));
    }

    #[test]
    fn with_no_time_it_takes_the_fewest_loads_and_says_so() {
        let goal = Goal::Precision { half_width: Percent(0.001), max_time: Duration::from_nanos(1) };
        let readings = sample(&mut Synthetic::new(1), schedule(goal, 1)).unwrap();
        assert_eq!((readings.stop, readings.loads().count()), (Stop::OutOfTime, FEWEST_LOADS));
    }

    #[test]
    fn a_lost_batch_is_taken_again_and_the_seed_sets_the_order() {
        let run = |seed| {
            let mut subject = Synthetic::new(1);
            let readings = sample(&mut subject, schedule(Goal::Waves(1), seed)).unwrap();
            assert!(readings.loads().all(|load| readings.batches(load, Cell(1)).unwrap().len() == 20));
            subject.order
        };
        assert!(run(7).len() > 800);
        assert_eq!(run(7), run(7));
        assert_ne!(run(7), run(8));
    }

    #[test]
    fn a_machine_that_changes_speed_is_reported() {
        let warned = |late: f64| {
            let readings = Readings { reference: [[100.0; 40], [late; 40]].concat(), ..Readings::default() };
            readings.result("", None).warnings.iter().any(|warning| warning.code == "machine-drift")
        };
        assert!(warned(105.0) && !warned(101.0));
    }
}
