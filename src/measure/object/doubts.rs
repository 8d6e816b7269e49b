//! Holding the timed runs against the traced ones.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::cpu_time::Stopwatch;
use super::driver::{Driver, MOST_VERDICTS, SINGLES};
use super::unevenness::{are_distinct, costs_drift};
use crate::bpf::verdict::verdict_name;
use crate::object::FunctionIndex;
use crate::stats;
use crate::target::path_counts::PathCounts;
use crate::util::error::NoFigure;

/// A chain that is still changing after this many measurements has no steady state within reach.
const MOST_ATTEMPTS: usize = 3;
/// A path that the timed runs took and the traced ones missed is looked for this long.
const LONGEST_SEARCH: Duration = Duration::from_secs(2);
/// Interrupts do not make this share of short batches distinct from the others.
const MOST_DISTINCT_BATCHES: f64 = 0.1;
/// Fewer traced batches than this may all miss a path's bursts, or give it a wrong share.
const FEWEST_TRACED_BATCHES: usize = 100;
/// The trace then goes on for this long at least, and this long at most, of the thread's own time.
const SHORTEST_SEQUEL_NS: f64 = 2e8;
const LONGEST_SEQUEL_NS: f64 = 1.6e9;
const TOO_RARE: &str = "that path is too rare to prove, so set the chain up to take it more often";

/// A reason to measure again.
pub struct Doubt(&'static str);

/// Measures until nothing is in doubt. The chain's state lasts, so each attempt starts where the last one ended.
pub fn until_beyond_doubt<T>(mut attempt: impl FnMut() -> Result<(T, Option<Doubt>)>) -> Result<T> {
    let mut reason = "";
    for _ in 0..MOST_ATTEMPTS {
        match attempt()? {
            (outcome, None) => return Ok(outcome),
            (_, Some(Doubt(doubt))) => reason = doubt,
        }
    }
    bail!(NoFigure(format!(
        "{reason}, in each of {MOST_ATTEMPTS} measurements; set its state with --map or --set, or time it in the fresh state"
    )))
}

impl Driver<'_> {
    /// What the timed runs did that no traced run has done. `sampled` are the programs that samples fell in.
    fn unexplained(&self, sampled: &[FunctionIndex]) -> Option<String> {
        let setup = &self.exploration.chain.setup;
        let tracer = &self.exploration.tracer;
        let counts = tracer.counts().shares();
        let paths = || counts.iter().map(|(path, _)| tracer.path(*path));
        if let Some(program) =
            sampled.iter().find(|program| !paths().any(|path| path.programs().any(|on| on == **program)))
        {
            return Some(format!("{} took time, but is on no path that was traced; {TOO_RARE}", setup.name(*program)));
        }
        if self.exploration.feed.snapshot.is_some() {
            let first = tracer.path(self.exploration.first_path);
            if !paths().any(|path| path.hops == first.hops) {
                return Some(format!(
                    "the very first run took the path {}, and no run has since the maps were put back; so the chain \
                     has state that cannot be put back, such as a timer, and it can be timed only in the steady state",
                    first.taken(setup, 0.0).route()
                ));
            }
        }
        let verdict = self.verdicts.iter().find(|returned| !paths().any(|path| path.returned == **returned))?;
        let name = verdict_name(setup.prog_type, *verdict);
        (self.verdicts.len() < MOST_VERDICTS)
            .then(|| format!("a timed run returned {name}, which no traced run did; {TOO_RARE}"))
    }

    /// Whether the chain has phases of its own that outlast the survey. The median of short batches would miss them.
    fn has_phases(&self) -> bool {
        self.pace.long_batch.is_none() && !self.costs.is_empty() && {
            let typical = stats::median(&self.costs);
            let distinct = self.costs.iter().filter(|cost| are_distinct(**cost, typical)).count();
            distinct as f64 > MOST_DISTINCT_BATCHES * self.costs.len() as f64
        }
    }

    /// Whether bursts could have misled the traced batches so far, in a way that more of them would show.
    fn needs_sequel(&self) -> bool {
        let tracer = &self.exploration.tracer;
        let may_burst = self.has_varied || tracer.path_varies || self.pace.fair_runs > 0;
        let is_unclear = tracer.stretches.len() < FEWEST_TRACED_BATCHES || PathCounts::thirds_differ(&tracer.stretches);
        // With no timed batches between them, those of a chain that follows the clock would have another rhythm.
        may_burst && is_unclear && !self.is_counted() && self.exploration.feed.gap.is_none()
    }

    /// Traces more batches, and twice as many again, until they are enough to agree with each other.
    fn trace_sequel(&mut self) -> Result<()> {
        let (stopwatch, start) = (Stopwatch::start(), self.exploration.tracer.stretches.len());
        let mut due = SHORTEST_SEQUEL_NS;
        loop {
            while stopwatch.running_ns() < due {
                self.trace()?;
            }
            if due >= LONGEST_SEQUEL_NS || !PathCounts::thirds_differ(&self.exploration.tracer.stretches[start..]) {
                return Ok(());
            }
            due *= 2.0;
        }
    }

    /// Traces until all that the timed runs did is explained, and says whether the state has changed since they began.
    fn has_drifted(&mut self, sampled: &[FunctionIndex]) -> Result<bool> {
        // The state may have moved on since the last batch of the logging copy.
        self.trace()?;
        let (timed, mut searched) = (self.exploration.tracer.stretches.len(), Duration::ZERO);
        loop {
            if self.exploration.tracer.stretches.len() == timed && self.needs_sequel() {
                self.trace_sequel()?;
            }
            let (timed, after) = self.exploration.tracer.stretches.split_at(timed);
            if PathCounts::drift(timed, after) || costs_drift(&self.costs) {
                return Ok(true);
            }
            let Some(contradiction) = self.unexplained(sampled) else { return Ok(false) };
            if searched > LONGEST_SEARCH {
                bail!(NoFigure(contradiction));
            }
            let (feed, tracer, started) = (&mut self.exploration.feed, &mut self.exploration.tracer, Instant::now());
            tracer.follow(feed, feed.whole_passes(16 * SINGLES))?;
            searched += started.elapsed();
        }
    }

    /// Says whether the figures hold. It fails if the timed runs contradict the traced ones for good.
    pub fn doubt(&mut self, sampled: &[FunctionIndex]) -> Result<Option<Doubt>> {
        let has_drifted = self.has_drifted(sampled)?;
        self.exploration.charge_growth()?;
        if !self.exploration.feed.keep_fresh(self.exploration.unchanged.entry())? {
            return Ok(Some(Doubt("the chain changed a map that was not being put back")));
        }
        if has_drifted {
            return Ok(Some(Doubt("the chain's path or cost was still changing with its state")));
        }
        let has_varied = self.exploration.tracer.path_varies || self.has_phases();
        let is_rate_kept = self.has_varied || self.exploration.feed.gap.is_none();
        self.has_varied |= has_varied;
        if has_varied && (self.pace.long_batch.is_none() || !is_rate_kept) {
            return Ok(Some(Doubt("another path or cost turned up after the survey")));
        }
        if self.pace.singles.is_none() {
            self.surveyed_slice()?;
            if self.exploration.changes.packet || self.exploration.changes.context {
                return Ok(Some(Doubt("the chain began to change its input after the survey")));
            }
        }
        self.exploration.check_expected_return()?;
        Ok(None)
    }
}
