//! The decisions of a bisection: whether the ends differ, which side a step is on, and whether a culprit holds.

use anyhow::Result;

use crate::compare::change::Threshold;
use crate::results::Measurement;
use crate::stats::{self, Estimate};

/// Boots of each of two kernels before they are first held against each other, and at most.
const FIRST_LOOK: usize = 6;
/// A value within this share of the step from an end is at that end.
const NEAR: f64 = 0.25;

/// A place in the history, in whatever numbering the prober likes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point(pub usize);

pub trait Prober {
    /// Boots a point once more and gives its figure; none if it does not build or boot.
    fn sample(&mut self, point: Point) -> Result<Option<f64>>;
    /// The figures that it has given so far.
    fn samples(&self, point: Point) -> Vec<f64>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub side: Side,
    /// Whether it is clearly nearer that end.
    pub clear: bool,
    /// Whether it is clearly at neither end, which means that there is more than one change.
    pub between: bool,
}

/// Which side of the middle between two ends a value is on.
pub fn place(value: Estimate, old: f64, new: f64) -> Placement {
    let (fraction, half) = ((value.value - old) / (new - old), value.half_width().unwrap_or(0.0) / (new - old).abs());
    let apart = |end: f64| (fraction - end).abs() - half > if half == 0.0 { 1e-9 } else { NEAR };
    Placement {
        side: if fraction < 0.5 { Side::Old } else { Side::New },
        clear: half == 0.0 || (fraction - 0.5).abs() > half,
        between: apart(0.0) && apart(1.0),
    }
}

pub struct Judge {
    pub old: Point,
    pub new: Point,
    /// Whether one boot tells all.
    pub exact: bool,
    /// The most boots of one point for one decision.
    pub budget: usize,
}

impl Judge {
    /// Samples a point until it has this many figures; false if it gives none.
    fn fill(&self, prober: &mut impl Prober, point: Point, count: usize) -> Result<bool> {
        while prober.samples(point).len() < if self.exact { 1 } else { count } {
            if prober.sample(point)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn level(prober: &impl Prober, point: Point) -> f64 {
        stats::mean(&prober.samples(point))
    }

    /// The scatter of boots, pooled over the given points.
    fn error(prober: &impl Prober, points: &[Point]) -> (f64, f64) {
        let groups: Vec<Vec<f64>> = points.iter().map(|point| prober.samples(*point)).collect();
        let freedom: f64 = groups.iter().map(|group| group.len() as f64 - 1.0).sum();
        (
            groups.iter().map(|group| stats::variance(group) * (group.len() as f64 - 1.0)).sum::<f64>()
                / freedom.max(1.0),
            freedom,
        )
    }

    /// `b` less `a`, once that is `enough` or the budget is spent; none if either gives no figure. Looking again and
    /// again would find a difference by chance, so the interval is widened.
    fn difference(
        &self,
        prober: &mut impl Prober,
        [a, b]: [Point; 2],
        enough: impl Fn(Estimate) -> bool,
    ) -> Result<Option<Estimate>> {
        for count in 1.. {
            if !(self.fill(prober, a, count)? && self.fill(prober, b, count)?) {
                break;
            }
            let (change, (variance, freedom)) =
                (Judge::level(prober, b) - Judge::level(prober, a), Judge::error(prober, &[a, b]));
            let share: f64 = [a, b].iter().map(|point| 1.0 / prober.samples(*point).len() as f64).sum();
            let estimate = if self.exact {
                Estimate::bare(change)
            } else {
                Estimate::with_error(change, 1.75 * (variance * share).sqrt(), freedom)
            };
            if self.exact || count >= self.budget || (count >= FIRST_LOOK && enough(estimate)) {
                return Ok(Some(estimate));
            }
        }
        Ok(None)
    }

    /// Whether the ends differ by more than the noise and the threshold; none if one gives no figure.
    pub fn ends_differ(&self, prober: &mut impl Prober, threshold: &Threshold) -> Result<Option<bool>> {
        if !self.fill(prober, self.old, 1)? {
            return Ok(None);
        }
        let limit = threshold.size(Judge::level(prober, self.old));
        let differs = |change: Estimate| !change.spans_zero() && change.value.abs() > limit;
        Ok(self.difference(prober, [self.old, self.new], differs)?.map(differs))
    }

    /// Samples a point until it is clearly nearer one end; none if it gives no figure. Between its boots the ends
    /// are measured again in turn, so that a machine that drifts moves all three.
    pub fn place(&self, prober: &mut impl Prober, point: Point) -> Result<Option<Placement>> {
        for count in 1.. {
            let had = prober.samples(point).len();
            if !self.fill(prober, point, count)? {
                break;
            }
            if !self.exact && had < count {
                prober.sample([self.old, self.new][count % 2])?;
            }
            let (variance, freedom) = Judge::error(prober, &[self.old, self.new, point]);
            let share = |point, weight: f64| weight / prober.samples(point).len() as f64;
            let error = 1.25 * (variance * (share(point, 1.0) + share(self.old, 0.25) + share(self.new, 0.25))).sqrt();
            let level = Judge::level(prober, point);
            let value = if self.exact { Estimate::bare(level) } else { Estimate::with_error(level, error, freedom) };
            let placement = place(value, Judge::level(prober, self.old), Judge::level(prober, self.new));
            if self.exact || count >= self.budget || (placement.clear && count > 1) {
                return Ok(Some(placement));
            }
        }
        Ok(None)
    }

    /// Whether a culprit differs from its parent, the way that the ends do.
    pub fn confirms(&self, prober: &mut impl Prober, parent: Point, culprit: Point) -> Result<bool> {
        let direction = (Judge::level(prober, self.new) - Judge::level(prober, self.old)).signum();
        let holds = |change: Estimate| !change.spans_zero() && change.value * direction > 0.0;
        Ok(self.difference(prober, [parent, culprit], holds)?.is_some_and(holds))
    }
}

/// The one figure of a result that a bisection follows.
pub fn follow<'a>(
    figures: &'a [Measurement],
    metric: Option<&str>,
    params: &[(String, String)],
) -> Result<Option<&'a Measurement>> {
    let chosen = |figure: &&Measurement| {
        metric.map_or(figure.is_headline(), |metric| figure.metric == metric)
            && params.iter().all(|(name, value)| figure.params.text(name).as_ref() == Some(value))
    };
    match figures.iter().filter(chosen).collect::<Vec<_>>().as_slice() {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        several @ [first, second, ..] => {
            let (name, value) = first
                .params
                .iter()
                .find(|(name, value)| second.params.text(name).as_ref() != Some(value))
                .unwrap_or(("kind", "direct".to_owned()));
            let names: Vec<String> = several.iter().take(6).map(|figure| figure.name()).collect();
            anyhow::bail!(
                "the command gives {} figures to follow ({}); pick one with --param {name}={value}, or narrow the command",
                several.len(),
                names.join("; ")
            )
        }
    }
}
