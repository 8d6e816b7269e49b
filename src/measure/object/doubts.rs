//! Holding the timed runs against the traced ones.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::driver::{Driver, MOST_VERDICTS, SINGLES};
use crate::bpf::verdict::verdict_name;
use crate::object::FunctionIndex;
use crate::stats;
use crate::target::no_figure::NoFigure;
use crate::target::path_counts::PathCounts;

/// A chain that is still changing after this many measurements has no steady state within reach.
const MOST_ATTEMPTS: usize = 3;
/// A path that the timed runs took and the traced ones missed is looked for this long.
const LONGEST_SEARCH: Duration = Duration::from_secs(2);
/// A busy core does not slow a chain by this factor, so early and late batches that differ by it are of two states.
const DISTINCT_COSTS: f64 = 2.2;
const FEWEST_BATCHES_PER_THIRD: usize = 3;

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
        "{reason}, in each of {MOST_ATTEMPTS} measurements; set its state with --map or --set, or use --state fresh"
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
            return Some(format!("{} took time, but is on no path that was traced", setup.name(*program)));
        }
        let verdict = self.verdicts.iter().find(|returned| !paths().any(|path| path.returned == **returned))?;
        let name = verdict_name(setup.prog_type, *verdict);
        (self.verdicts.len() < MOST_VERDICTS).then(|| format!("a timed run returned {name}, which no traced run did"))
    }

    fn costs_drift(&self) -> bool {
        let third = self.costs.len() / 3;
        third >= FEWEST_BATCHES_PER_THIRD && {
            let ratio = stats::median(&self.costs[..third]) / stats::median(&self.costs[self.costs.len() - third..]);
            ratio.max(1.0 / ratio) > DISTINCT_COSTS
        }
    }

    /// Says whether the figures hold. It fails if the timed runs contradict the traced ones for good.
    pub fn doubt(&mut self, sampled: &[FunctionIndex]) -> Result<Option<Doubt>> {
        // The state may have moved on since the last batch of the logging copy.
        self.trace()?;
        let started = Instant::now();
        while let Some(contradiction) = self.unexplained(sampled) {
            if self.has_drifted() {
                break;
            }
            if started.elapsed() > LONGEST_SEARCH {
                bail!(NoFigure(format!(
                    "{contradiction}; that path is too rare to prove, so set the chain up to take it more often"
                )));
            }
            let (feed, tracer) = (&mut self.exploration.feed, &mut self.exploration.tracer);
            tracer.follow(feed, feed.whole_passes(16 * SINGLES))?;
        }
        self.exploration.charge_growth()?;
        if !self.exploration.feed.keep_fresh(self.exploration.unchanged.entry())? {
            return Ok(Some(Doubt("the chain changed a map that was not being put back")));
        }
        if self.has_drifted() {
            return Ok(Some(Doubt("the chain's path or cost was still changing with its state")));
        }
        self.has_varied |= self.exploration.tracer.path_varies;
        if self.has_varied && self.pace.long_batch.is_none() {
            return Ok(Some(Doubt("a rare path turned up after the survey")));
        }
        self.exploration.check_expected_return()?;
        Ok(None)
    }

    fn has_drifted(&self) -> bool {
        PathCounts::drift(&self.exploration.tracer.stretches) || self.costs_drift()
    }
}
