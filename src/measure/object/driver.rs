//! Taking batches of a user's chain, and of its logging copy.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::counts::remove_ticks;
use super::cpu_time::Stopwatch;
use super::pace::{Pace, SinglesCause};
use crate::kernel::core_probe::CoreProbe;
use crate::kernel::program::Program;
use crate::kernel::test_run::TestInput;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::measure::engine::{Conditions, Cost};
use crate::model::Percent;
use crate::target::exploration::Exploration;
use crate::target::feed::Feed;
use crate::target::path_counts::PathIndex;

/// A slice of singles has this many, and so takes about as long as any other batch.
pub const SINGLES: usize = 48;
/// A single's system call takes about this long.
pub const SINGLE_NS: f64 = 1500.0;
/// Where a chain's cost is the difference of two whole system calls, this share of one is in doubt: the chain's code and
/// data change what the rest of the call finds in the caches. It moves all loads of a run alike, so only reruns show it, as
/// those of `bench/agent.py` do.
pub const SYSTEM_CALL_ERROR: Percent = Percent(2.0);
/// This many repeats of an idle program take a few microseconds, which is enough to time them.
pub const IDLE_REPEATS: u32 = 512;
/// This many singles warm a load's code up.
const WARM_UP_SINGLES: usize = 4;
/// A long batch has up to this many times its fewest runs, at random, so that it falls in step with no period.
const LONG_BATCH_JITTER: f64 = 1.5;
/// In a long batch, a slice of repeats is this many times as long as usual, which makes the system call's part nothing.
const LONG_SLICE_FACTOR: usize = 4;
/// The timed runs' verdicts are kept up to this many. A chain that returns more returns numbers.
pub(super) const MOST_VERDICTS: usize = 16;

/// One single run.
pub struct Single {
    /// The kernel's own figure, which includes a reading of the clock.
    pub duration: f64,
    returned: u32,
    packet: crate::target::packets::PacketIndex,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PathSum {
    pub runs: usize,
    pub cost: f64,
    /// The events that a logging copy logged in those runs.
    pub events: usize,
}

#[derive(Default)]
pub struct Batch {
    /// The mean of its runs.
    pub cost: f64,
    /// A long batch probes the core by itself.
    pub conditions: Option<Conditions>,
    /// Its runs by path, as far as that is known.
    pub paths: BTreeMap<PathIndex, PathSum>,
}

impl Batch {
    pub fn of(cost: f64) -> Batch {
        Batch { cost, ..Batch::default() }
    }

    fn add(&mut self, path: PathIndex, cost: f64, events: usize) {
        let sum = self.paths.entry(path).or_default();
        *sum = PathSum { runs: sum.runs + 1, cost: sum.cost + cost, events: sum.events + events };
    }
}

impl Cost for Batch {
    fn cost(&self) -> f64 {
        self.cost
    }
}

/// The durations of singles of a program that has no state.
pub fn time_idle_singles(program: &Program, input: &TestInput, count: usize) -> io::Result<Vec<f64>> {
    let durations = (0..WARM_UP_SINGLES + count).map(|_| Ok(f64::from(program.test_run(input, 1)?.duration)));
    Ok(durations.collect::<io::Result<Vec<f64>>>()?.split_off(WARM_UP_SINGLES))
}

pub struct Driver<'a> {
    pub exploration: Exploration<'a>,
    pub pace: Pace,
    /// Whether it must take singles because another build does.
    pub follows_other_build: bool,
    /// Whether one packet has taken several paths, or the cost has had phases, since the state settled. A later survey
    /// might miss what is rare.
    pub(super) has_varied: bool,
    /// Whether another build has had the caches since this one ran.
    pub is_cold: bool,
    pub probe: Option<CoreProbe>,
    rng: ChaCha8Rng,
    /// What the timed runs returned, and what each timed batch cost, in order.
    pub(super) verdicts: BTreeSet<u32>,
    pub(super) costs: Vec<f64>,
    /// Whether the tracer's counts are still those of the survey.
    has_survey_counts: bool,
}

impl<'a> Driver<'a> {
    /// It needs a [`Driver::survey`] before any batch.
    pub fn new(exploration: Exploration<'a>, probe: Option<CoreProbe>, seed: u64) -> Driver<'a> {
        Driver {
            exploration,
            pace: Pace::default(),
            follows_other_build: false,
            has_varied: false,
            is_cold: false,
            probe,
            rng: ChaCha8Rng::seed_from_u64(seed),
            verdicts: BTreeSet::new(),
            costs: Vec::new(),
            has_survey_counts: true,
        }
    }

    pub(super) fn start_timing(&mut self) {
        self.verdicts.clear();
        self.costs.clear();
        self.has_survey_counts = true;
    }

    pub(super) fn singles(feed: &mut Feed, program: &Program, count: usize) -> Result<Vec<Single>> {
        let stopwatch = Stopwatch::start();
        let mut singles = Vec::with_capacity(count);
        for _ in 0..count {
            let run = feed.run(program)?;
            singles.push(Single {
                duration: run.output.duration.into(),
                returned: run.output.returned,
                packet: run.packet,
            });
        }
        stopwatch.remove_absence(singles.iter_mut().map(|single| &mut single.duration));
        Ok(singles)
    }

    pub(super) fn is_counted(&self) -> bool {
        self.pace.singles == Some(SinglesCause::Counted)
    }

    /// The runs of the next batch.
    pub fn batch_runs(&mut self) -> usize {
        match self.pace.long_batch {
            Some(runs) if self.is_counted() => runs,
            Some(runs) => {
                let extra = self.rng.random_range(0..=(runs as f64 * (LONG_BATCH_JITTER - 1.0)) as usize);
                let feed = &self.exploration.feed;
                runs + if extra >= feed.pass() { feed.whole_passes(extra) } else { 0 }
            }
            None => self.pace.slice,
        }
    }

    /// Takes `runs` in slices of `slice`, and probes the core between them if the batch is a long one.
    fn in_slices(
        &mut self,
        runs: usize,
        slice: usize,
        mut take: impl FnMut(&mut Exploration<'a>, usize) -> Result<()>,
    ) -> Result<Option<Conditions>> {
        let probe = self.probe.filter(|_| runs > slice);
        let mut probes = Vec::from_iter(probe.map(|probe| probe.read()));
        for start in (0..runs).step_by(slice) {
            take(&mut self.exploration, slice.min(runs - start))?;
            probes.extend(probe.map(|probe| probe.read()));
        }
        if runs > slice {
            self.exploration.charge_growth()?;
        }
        Ok(Conditions::throughout(&probes))
    }

    fn warm_up_runs(&mut self) -> usize {
        let pass = self.exploration.feed.pass();
        if std::mem::take(&mut self.is_cold) || pass <= SINGLES { pass.max(WARM_UP_SINGLES) } else { WARM_UP_SINGLES }
    }

    fn note_verdict(&mut self, returned: u32) {
        if self.verdicts.len() < MOST_VERDICTS {
            self.verdicts.insert(returned);
        }
    }

    /// Times `runs` singles of a load of the unchanged programs, and gives the duration of each too.
    pub fn time_singles(&mut self, entry: &Program, runs: usize) -> Result<(Batch, Vec<f64>)> {
        let warm_up = self.warm_up_runs();
        Driver::singles(&mut self.exploration.feed, entry, warm_up)?;
        let mut singles = Vec::new();
        let slice = if self.pace.singles.is_some() { self.pace.slice } else { SINGLES };
        let conditions = self.in_slices(runs, slice, |exploration, count| {
            singles.extend(Driver::singles(&mut exploration.feed, entry, count)?);
            Ok(())
        })?;
        if self.is_counted() {
            remove_ticks(&mut singles.iter_mut().map(|single| &mut single.duration).collect::<Vec<_>>());
        }
        let durations: Vec<f64> = singles.iter().map(|single| single.duration).collect();
        let mut batch = Batch { conditions, ..Batch::of(crate::stats::mean(&durations)) };
        for single in &singles {
            self.note_verdict(single.returned);
            let tracer = &self.exploration.tracer;
            if let Some(path) = tracer.path_of.get(&single.packet).filter(|_| !tracer.path_varies) {
                batch.add(*path, single.duration, 0);
            }
        }
        self.costs.push(batch.cost);
        Ok((batch, durations))
    }

    /// Times an empty program just as the chain is timed, so that its batch holds as much of the machine's noise.
    pub fn time_like_chain(&mut self, empty: &Program) -> Result<Batch> {
        Driver::singles(&mut self.exploration.feed, empty, WARM_UP_SINGLES)?;
        let (runs, mut durations) = (self.batch_runs(), Vec::new());
        let conditions = self.in_slices(runs, self.pace.slice, |exploration, count| {
            durations
                .extend(Driver::singles(&mut exploration.feed, empty, count)?.iter().map(|single| single.duration));
            Ok(())
        })?;
        Ok(Batch { conditions, ..Batch::of(crate::stats::mean(&durations)) })
    }

    /// There is no batch if a signal cut it short.
    pub fn time_repeats(&mut self, runner: &mut TestRunner, entry: &Program) -> Result<Option<Batch>> {
        runner.hold(entry)?;
        let runs = self.batch_runs();
        if self.pace.long_batch.is_none() {
            let timing = runner.batch(entry, self.exploration.feed.input(), runs as u32);
            let Some(timing) = unless_signalled(timing)? else { return Ok(None) };
            self.note_verdict(timing.returned);
            return Ok(Some(Batch::of(timing.cost)));
        }
        let (mut total, mut timed, mut verdicts) = (0.0, 0.0, BTreeSet::new());
        let conditions = self.in_slices(runs, LONG_SLICE_FACTOR * self.pace.slice, |exploration, count| {
            exploration.venue.monitor.check_cancelled()?;
            let stopwatch = Stopwatch::start();
            if let Some(output) = unless_signalled(entry.test_run(exploration.feed.input(), count as u32))? {
                // The kernel rounds down, so the middle of its nanosecond is the best guess.
                total += ((f64::from(output.duration) + 0.5) * count as f64).min(stopwatch.running_ns());
                timed += count as f64;
                verdicts.insert(output.returned);
            }
            Ok(())
        })?;
        verdicts.into_iter().for_each(|returned| self.note_verdict(returned));
        Ok((timed > 0.0).then(|| Batch { conditions, ..Batch::of(total / timed) }))
    }

    /// Times a batch of a load of the unchanged programs, at their pace.
    pub fn time(&mut self, runner: &mut TestRunner, entry: &Program) -> Result<Option<Batch>> {
        if self.pace.singles.is_some() {
            let runs = self.batch_runs();
            return Ok(Some(self.time_singles(entry, runs)?.0));
        }
        let batch = self.time_repeats(runner, entry)?;
        self.costs.extend(batch.as_ref().map(Batch::cost));
        Ok(batch)
    }

    /// The same for a rewrite of them, whose other cost is no sign of another state.
    pub fn time_rewritten(&mut self, runner: &mut TestRunner, entry: &Program) -> Result<Option<Batch>> {
        let of_unchanged = self.costs.len();
        let batch = self.time(runner, entry);
        self.costs.truncate(of_unchanged);
        batch
    }

    /// Follows a batch of the logging copy. It is like a timed one, but of singles, and no longer than that.
    pub fn trace(&mut self) -> Result<Batch> {
        let mut runs = self.batch_runs();
        if self.pace.singles.is_none() {
            runs = ((runs as f64 * self.pace.cost / (self.pace.cost + SINGLE_NS)) as usize).max(SINGLES);
        }
        let warm_up = self.warm_up_runs();
        let Exploration { feed, tracer, .. } = &mut self.exploration;
        tracer.start_stretch();
        tracer.follow(feed, warm_up)?;
        // No timed batch counts its warm-up either. The survey's runs were made at another rhythm.
        tracer.stretches.pop();
        if std::mem::take(&mut self.has_survey_counts) {
            tracer.stretches.clear();
        }
        tracer.start_stretch();
        let mut traced = Vec::new();
        let conditions =
            self.in_slices(runs, SINGLES.max(self.pace.slice.min(2 * SINGLES)), |exploration, count| {
                let (stopwatch, start) = (Stopwatch::start(), traced.len());
                let followed = exploration.tracer.follow(&mut exploration.feed, count)?;
                traced
                    .extend(followed.into_iter().map(|run| (run.path, f64::from(run.run.output.duration), run.events)));
                stopwatch.remove_absence(traced[start..].iter_mut().map(|(_, duration, _)| duration));
                Ok(())
            })?;
        if self.is_counted() {
            remove_ticks(&mut traced.iter_mut().map(|(_, duration, _)| duration).collect::<Vec<_>>());
        }
        let mut batch = Batch { conditions, ..Batch::default() };
        traced.into_iter().for_each(|(path, duration, events)| batch.add(path, duration, events));
        Ok(batch)
    }
}
