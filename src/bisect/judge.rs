//! The decisions of a search: whether the ends differ, which side a point is on, and whether a culprit holds.

use anyhow::Result;

use super::history::{Pair, Point, Side};
use super::sequential::{PooledVariance, SequentialTest};
use crate::compare::change::Threshold;
use crate::stats::{self, Estimate};

/// Positions are shares of the way from the old end's level to the new end's.
const OLD_END: f64 = 0.0;
const MIDDLE: f64 = 0.5;
const NEW_END: f64 = 1.0;
/// A timed figure is at an end if it is nearer to that than to the middle.
const TIMED_TOLERANCE: f64 = 0.25;
/// A count is at an end if only rounding parts them.
const EXACT_TOLERANCE: f64 = 1e-9;
/// A point's standard error is multiplied by this to correct for the repeated looks. It is less than the sequential
/// test's factor, since the point is half a step from the middle and the culprit is confirmed afterwards.
const PLACEMENT_LOOKS_FACTOR: f64 = 1.25;
/// One timed boot may be an outlier, so a point is placed by at least this many.
const FEWEST_PLACEMENT_BOOTS: usize = 2;

pub trait Sampler {
    /// Boots a point once more, and says whether that gave a figure.
    fn sample(&mut self, point: &Point) -> Result<bool>;

    /// The figures that a point has given so far.
    fn samples(&self, point: &Point) -> Vec<f64>;
}

/// Where a point's figure lies between those of the ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub side: Side,
    /// Whether its confidence interval lies wholly on that side of the middle.
    pub is_clear: bool,
    /// Whether it is clearly at neither end's level, which means that there is more than one change.
    pub is_at_neither_end: bool,
}

impl Placement {
    pub fn of_end(side: Side) -> Placement {
        Placement { side, is_clear: true, is_at_neither_end: false }
    }

    fn of(level: Estimate, old_level: f64, new_level: f64) -> Placement {
        let step = new_level - old_level;
        let position = (level.value - old_level) / step;
        let half_width = level.half_width().unwrap_or(0.0) / step.abs();
        let is_exact = half_width == 0.0;
        let tolerance = if is_exact { EXACT_TOLERANCE } else { TIMED_TOLERANCE };
        let is_apart_from = |end: f64| (position - end).abs() - half_width > tolerance;
        Placement {
            side: if position < MIDDLE { Side::Old } else { Side::New },
            is_clear: is_exact || (position - MIDDLE).abs() > half_width,
            is_at_neither_end: is_apart_from(OLD_END) && is_apart_from(NEW_END),
        }
    }
}

pub struct Judge<'a> {
    pub sampler: &'a mut dyn Sampler,
    pub ends: Pair,
    pub test: SequentialTest,
}

/// Samples a point until it has this many figures, and says whether it got them.
fn sample_up_to(sampler: &mut dyn Sampler, point: &Point, count: usize) -> Result<bool> {
    while sampler.samples(point).len() < count {
        if !sampler.sample(point)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Judge<'_> {
    fn level(&self, point: &Point) -> f64 {
        stats::mean(&self.sampler.samples(point))
    }

    /// Boots two points in turn until the sequential test stops, and says whether their difference is then decisive.
    /// It is none if either gives no figure.
    fn differ(&mut self, pair: &Pair, is_decisive: impl Fn(Estimate) -> bool) -> Result<Option<bool>> {
        let mut boots = 0;
        loop {
            boots += 1;
            if !sample_up_to(self.sampler, &pair.old, boots)? || !sample_up_to(self.sampler, &pair.new, boots)? {
                return Ok(None);
            }
            let change = self.test.difference(&self.sampler.samples(&pair.old), &self.sampler.samples(&pair.new));
            let decisive = is_decisive(change);
            if self.test.stops(boots, decisive) {
                return Ok(Some(decisive));
            }
        }
    }

    /// Whether the ends differ by more than the noise and the threshold. It is none if either gives no figure.
    pub fn ends_differ(&mut self, threshold: &Threshold) -> Result<Option<bool>> {
        let ends = self.ends.clone();
        if !sample_up_to(self.sampler, &ends.old, 1)? {
            return Ok(None);
        }
        let limit = threshold.size(self.level(&ends.old));
        self.differ(&ends, |change| !change.spans_zero() && change.value.abs() > limit)
    }

    /// Whether a culprit differs from its parent in the direction that the ends differ in.
    pub fn confirms(&mut self, parent_and_culprit: &Pair) -> Result<bool> {
        let direction = (self.level(&self.ends.new) - self.level(&self.ends.old)).signum();
        let differ =
            self.differ(parent_and_culprit, |change| !change.spans_zero() && change.value * direction > 0.0)?;
        Ok(differ == Some(true))
    }

    /// Samples a point until it is clearly nearer one end. It is none if the point gives no figure.
    pub fn place(&mut self, point: &Point) -> Result<Option<Placement>> {
        let mut boots = 0;
        loop {
            boots += 1;
            if self.sampler.samples(point).len() < boots {
                if !self.sampler.sample(point)? {
                    return Ok(None);
                }
                if !self.test.is_exact {
                    // The ends are booted again in turn, so that a machine that drifts moves all three levels.
                    let end = if boots % 2 == 0 { &self.ends.old } else { &self.ends.new };
                    self.sampler.sample(end)?;
                }
            }
            let placement = Placement::of(self.estimate(point), self.level(&self.ends.old), self.level(&self.ends.new));
            if self.test.is_spent(boots) || (placement.is_clear && boots >= FEWEST_PLACEMENT_BOOTS) {
                return Ok(Some(placement));
            }
        }
    }

    /// A point's level. The interval is that of its distance from the middle, so it has the ends' errors in it too.
    fn estimate(&self, point: &Point) -> Estimate {
        let own = self.sampler.samples(point);
        if self.test.is_exact {
            return Estimate::bare(stats::mean(&own));
        }
        let old = self.sampler.samples(&self.ends.old);
        let new = self.sampler.samples(&self.ends.new);
        let pooled = PooledVariance::of(&[&old, &new, &own]);
        let variance_of_mean = |samples: &[f64]| pooled.variance / samples.len() as f64;
        // The middle is half the sum of the ends' levels, so it has a quarter of the sum of their variances.
        let variance_of_middle = (variance_of_mean(&old) + variance_of_mean(&new)) / 4.0;
        let standard_error = (variance_of_mean(&own) + variance_of_middle).sqrt();
        Estimate::with_error(stats::mean(&own), PLACEMENT_LOOKS_FACTOR * standard_error, pooled.degrees_of_freedom)
    }
}
