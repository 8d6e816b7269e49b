//! Running a user's chain until its state has settled, and finding its pace.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::cpu_time::Stopwatch;
use super::driver::{Driver, SINGLES};
use super::pace::{Pace, SinglesCause};
use super::unevenness::{Unevenness, fair_batch};
use crate::bpf::prog_type::BpfProgType;
use crate::measure::driver::test_run::{TestRunner, unless_signalled};
use crate::model::Clock;
use crate::stats;
use crate::target::idle::{default_input, idle_program};

/// The chain runs for this long to settle, this long to show its slow runs, and this long to show its paths.
const SETTLING: Duration = Duration::from_millis(60);
const WATCHING: Duration = Duration::from_millis(150);
const TRACING: Duration = Duration::from_millis(40);
/// However slow its runs are, this many slices are watched.
const FEWEST_SLICES: usize = 8;
/// Where the clock counts instructions, each of those steps takes this many runs, and so does a batch.
const COUNTED_RUNS: usize = 4096;
/// After this many slices of the chain comes one of a program that does nothing, to show the machine's noise.
const SLICES_PER_CONTROL: usize = 4;
const CONTROL_REPEATS: u32 = 1000;
/// A long batch has this many slices for each unit of their relative variance. That makes about as many slow runs.
const SLICES_PER_VARIANCE: f64 = 2.0;
const SHORTEST_LONG_BATCH_NS: f64 = 2e6;
const LONGEST_LONG_BATCH_NS: f64 = 1e9;
const LONGEST_BATCH_FOR_BURSTS_NS: f64 = 3e7;
/// Where paths follow the clock, packets come this far apart, or a power of ten times that.
const SHORTEST_ROUND_GAP: Duration = Duration::from_micros(10);

struct Watched {
    /// The cost of a run in each slice.
    slices: Vec<f64>,
    period: f64,
    running_period: f64,
    own: Unevenness,
    is_uneven: bool,
}

impl Driver<'_> {
    fn singles_cause(&self, runner: &TestRunner) -> Option<SinglesCause> {
        let exploration = &self.exploration;
        let effects = &exploration.chain.effects;
        let causes = [
            (runner.clock == Clock::Instructions, SinglesCause::Counted),
            (!runner.has_loop, SinglesCause::NoLoop),
            (exploration.feed.snapshot.is_some(), SinglesCause::FreshState),
            (exploration.feed.pass() > 1, SinglesCause::SeveralPackets),
            (exploration.changes.packet, SinglesCause::ChangesPacket),
            (exploration.changes.context || effects.changes_context_unseen, SinglesCause::ChangesContext),
            (!exploration.feed.readers.is_empty(), SinglesCause::FillsBuffers),
            (effects.reads_clock, SinglesCause::FollowsClock),
            (self.follows_other_build, SinglesCause::OtherBuild),
        ];
        causes.into_iter().find(|(holds, _)| *holds).map(|(_, cause)| cause)
    }

    /// The cost of a run in one slice. Repeats also show whether any of them changed the packet or the context.
    pub(super) fn surveyed_slice(&mut self) -> Result<Option<f64>> {
        let Driver { exploration, pace, .. } = self;
        let entry = exploration.unchanged.entry();
        exploration.venue.monitor.check_cancelled()?;
        if pace.singles.is_some() {
            let runs = Driver::singles(&mut exploration.feed, entry, pace.slice)?;
            return Ok(Some(runs.iter().map(|run| run.duration).sum::<f64>() / runs.len() as f64));
        }
        let stopwatch = Stopwatch::start();
        let outcome =
            entry.outcome(exploration.feed.input(), pace.slice as u32, exploration.chain.hands_context_back());
        let cost = stopwatch.running_ns() / pace.slice as f64;
        let Some(outcome) = unless_signalled(outcome)? else { return Ok(None) };
        exploration.changes.add(&outcome, &exploration.feed.untouched()?);
        Ok(Some(cost))
    }

    fn watch(&mut self, time: Duration) -> Result<Watched> {
        let (control, control_input) = (idle_program(BpfProgType::SOCKET)?, default_input());
        let (mut slices, mut controls) = (Vec::new(), Vec::new());
        let (started, throughout) = (Instant::now(), Stopwatch::start());
        while started.elapsed() < time || slices.len() < FEWEST_SLICES {
            if slices.len() % SLICES_PER_CONTROL == 0 {
                let stopwatch = Stopwatch::start();
                unless_signalled(control.test_run(&control_input, CONTROL_REPEATS))?;
                controls.push(stopwatch.running_ns());
            }
            slices.extend(self.surveyed_slice()?);
        }
        self.exploration.charge_growth()?;
        let runs = (slices.len() * self.pace.slice) as f64;
        let (period, running_period) = (started.elapsed().as_nanos() as f64 / runs, throughout.running_ns() / runs);
        let own = Unevenness::of(&slices);
        Ok(Watched { period, running_period, own, is_uneven: own.is_beyond(&Unevenness::of(&controls)), slices })
    }

    /// Follows whole passes for a while, in place of all that was counted before. It gives the CPU time of a run.
    fn trace_anew(&mut self, runner: &TestRunner) -> Result<Duration> {
        let (feed, tracer) = (&mut self.exploration.feed, &mut self.exploration.tracer);
        tracer.forget();
        tracer.start_stretch();
        let (started, stopwatch) = (Instant::now(), Stopwatch::start());
        if runner.clock == Clock::Instructions {
            tracer.follow(feed, feed.whole_passes(COUNTED_RUNS))?;
        }
        while runner.clock == Clock::Hardware && started.elapsed() < TRACING {
            tracer.follow(feed, feed.whole_passes(SINGLES))?;
        }
        Ok(Duration::from_nanos(stopwatch.running_ns() as u64 / tracer.counts().runs().max(1)))
    }

    /// Holds timed and traced runs to one rate, or a rate limiter would treat them differently. Where the rate may
    /// matter, it is a round one that both keep up with, so that it is the same when the command is run again.
    fn set_rate(&mut self, traced_period: Duration) {
        let mut round_gaps = std::iter::successors(Some(SHORTEST_ROUND_GAP), |gap| Some(*gap * 10));
        self.exploration.feed.gap = match self.has_varied {
            true => round_gaps.find(|gap| *gap >= 2 * traced_period),
            false => Some(traced_period),
        };
    }

    /// Chooses between repeats and singles, and sizes a slice. It says whether the choice has changed.
    fn choose_runs(&mut self, runner: &mut TestRunner, typical_cost: Option<f64>) -> Result<bool> {
        let was_single = self.pace.singles.is_some();
        self.pace.singles = self.singles_cause(runner);
        let feed = &self.exploration.feed;
        self.pace.slice = match typical_cost {
            Some(cost) if self.pace.singles.is_none() => runner.repeats_for(cost) as usize,
            _ if feed.pass() <= SINGLES => feed.whole_passes(SINGLES),
            _ => SINGLES,
        };
        if self.pace.singles.is_none() {
            runner.hold(self.exploration.unchanged.entry())?;
        }
        Ok(was_single != self.pace.singles.is_some())
    }

    pub fn survey(&mut self, runner: &mut TestRunner) -> Result<()> {
        self.exploration.feed.gap = None;
        self.choose_runs(runner, None)?;
        if runner.clock == Clock::Instructions {
            self.trace_anew(runner)?;
            self.trace_anew(runner)?;
            let runs = self.exploration.feed.whole_passes(COUNTED_RUNS);
            self.pace = Pace { long_batch: Some(runs), surveyed: runs, ..self.pace };
        } else {
            let settling = self.watch(SETTLING)?.slices;
            let traced_period = self.trace_anew(runner)?;
            self.has_varied |= self.exploration.tracer.path_varies;
            if self.exploration.chain.effects.reads_clock {
                self.set_rate(traced_period);
            }
            // The chain may have become cheaper or dearer as it settled.
            let typical_cost = Some(stats::median(&settling[settling.len() * 3 / 4..]));
            self.choose_runs(runner, typical_cost)?;
            let mut watched = self.watch(WATCHING)?;
            // One burst of the machine's can pass for the chain's own, so that takes a second look.
            if self.choose_runs(runner, typical_cost)? || watched.is_uneven {
                watched = self.watch(WATCHING)?;
            }
            self.set_pace(&watched);
        }
        self.start_timing();
        self.exploration.check_expected_return()
    }

    fn set_pace(&mut self, Watched { slices, period, running_period, own, is_uneven }: &Watched) {
        let feed = &self.exploration.feed;
        let slice = self.pace.slice;
        let needs_long_batches = *is_uneven || self.has_varied || feed.pass() > SINGLES;
        let for_slow_runs = (SLICES_PER_VARIANCE * own.variance * slice as f64).min(LONGEST_LONG_BATCH_NS / period);
        // Bursts are no shorter on a crowded CPU, so the time in which others have it does not count here.
        let for_bursts = (fair_batch(slices) * slice).min((LONGEST_BATCH_FOR_BURSTS_NS / running_period) as usize);
        let fair_runs = if *is_uneven { for_bursts } else { 0 };
        let runs = (for_slow_runs.max(SHORTEST_LONG_BATCH_NS / period) as usize).max(slice).max(fair_runs);
        self.pace = Pace {
            long_batch: needs_long_batches.then(|| feed.whole_passes(runs)),
            fair_runs,
            cost: stats::mean(slices),
            period: *period,
            running_period: *running_period,
            excess: if *is_uneven { own.excess } else { 0.0 },
            surveyed: slices.len() * slice,
            ..self.pace
        };
    }
}
