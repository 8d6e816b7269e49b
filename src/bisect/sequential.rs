//! The sequential test by which `bisect` and `bisect step` tell whether two kernels differ.
//!
//! The boot is the replicate. The test looks at the difference after each boot, and stops as soon as that is decisive.
//! Each look is another chance of a false alarm, so the confidence interval is wider than that of a single look.

use crate::model::Clock;
use crate::stats::{self, Estimate};

/// This many boots of each kernel find a step of 10% in noise of 5%.
pub const DEFAULT_MAX_BOOTS: u16 = 30;
/// The first look comes after this many boots, since fewer tell too little of the noise.
const FIRST_LOOK: usize = 6;
/// The standard error is multiplied by this to correct for the repeated looks. Over all the looks of the default
/// budget, about 1% of equal kernels then seem to differ.
const REPEATED_LOOKS_FACTOR: f64 = 1.75;

/// The variance from boot to boot, pooled over several kernels.
pub struct PooledVariance {
    pub variance: f64,
    pub degrees_of_freedom: f64,
}

impl PooledVariance {
    /// Each group has the figures of one kernel, and at least one.
    pub fn of(groups: &[&[f64]]) -> PooledVariance {
        let mut sum_of_squares = 0.0;
        let mut degrees_of_freedom = 0.0;
        for group in groups {
            let own_degrees = group.len() as f64 - 1.0;
            sum_of_squares += stats::variance(group) * own_degrees;
            degrees_of_freedom += own_degrees;
        }
        PooledVariance { variance: sum_of_squares / f64::max(degrees_of_freedom, 1.0), degrees_of_freedom }
    }
}

#[derive(Clone, Copy)]
pub struct SequentialTest {
    /// Whether the figures are instruction counts, of which one boot tells all.
    pub is_exact: bool,
    /// The most boots of one kernel for one decision.
    pub max_boots: usize,
}

impl SequentialTest {
    pub fn new(clock: Clock, max_boots: usize) -> SequentialTest {
        SequentialTest { is_exact: clock == Clock::Instructions, max_boots }
    }

    /// The mean of `new` less that of `old`, with an interval that holds over all looks.
    pub fn difference(&self, old: &[f64], new: &[f64]) -> Estimate {
        let change = stats::mean(new) - stats::mean(old);
        if self.is_exact {
            return Estimate::bare(change);
        }
        let pooled = PooledVariance::of(&[old, new]);
        let standard_error = (pooled.variance * (1.0 / old.len() as f64 + 1.0 / new.len() as f64)).sqrt();
        Estimate::with_error(change, REPEATED_LOOKS_FACTOR * standard_error, pooled.degrees_of_freedom)
    }

    /// Whether no boot may follow this many.
    pub fn is_spent(&self, boots: usize) -> bool {
        self.is_exact || boots >= self.max_boots
    }

    /// Whether the test ends after this many boots. A budget under [`FIRST_LOOK`] gets one look, at its end.
    pub fn stops(&self, boots: usize, is_decisive: bool) -> bool {
        self.is_spent(boots) || (boots >= FIRST_LOOK && is_decisive)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::seeded::Noise;

    #[test]
    fn all_the_looks_together_find_a_difference_in_under_2_percent_of_equal_kernels() {
        let test = SequentialTest::new(Clock::Hardware, DEFAULT_MAX_BOOTS.into());
        let mut noise = Noise::new(1);
        let mut false_alarms = 0;
        for _ in 0..1000 {
            let old = noise.normals(test.max_boots, 100.0, 5.0);
            let new = noise.normals(test.max_boots, 100.0, 5.0);
            for boots in 1.. {
                let differs = !test.difference(&old[..boots], &new[..boots]).spans_zero();
                if test.stops(boots, differs) {
                    false_alarms += usize::from(differs);
                    break;
                }
            }
        }
        assert!(false_alarms < 20, "{false_alarms} of 1000");
    }
}
