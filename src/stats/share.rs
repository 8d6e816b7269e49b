//! The part of a whole, where both are counts of samples.

use super::{Estimate, plain_mean, ratio_replicates};

/// A part of a whole, in percent.
pub struct Share {
    /// Their mean is the share of all the samples.
    pub replicates: Vec<f64>,
    pub estimate: Estimate,
}

impl Share {
    /// `parts` and `wholes` have the samples of each replicate. One with no samples says nothing, and is left out.
    ///
    /// The interval is that of the replicates' spread. A few samples can agree by chance, so it is never narrower than
    /// Wilson's for their number.
    pub fn of(parts: &[f64], wholes: &[f64]) -> Share {
        let pairs = parts.iter().zip(wholes).filter(|(_, whole)| **whole > 0.0);
        let replicates = ratio_replicates(&pairs.map(|(part, whole)| (100.0 * part, *whole)).collect::<Vec<_>>());
        let mut estimate = plain_mean(&replicates);
        if let Some((low, high)) = &mut estimate.interval {
            let (least, most) = wilson_interval(parts.iter().sum(), wholes.iter().sum());
            (*low, *high) = (low.min(100.0 * least), high.max(100.0 * most));
        }
        Share { replicates, estimate: estimate.map(|share| share.clamp(0.0, 100.0)) }
    }
}

/// The 95% interval of a chance that came true `hits` times in so many independent `trials`.
fn wilson_interval(hits: f64, trials: f64) -> (f64, f64) {
    const Z: f64 = 1.96;
    let middle = hits + Z * Z / 2.0;
    let half_width = Z * (hits * (trials - hits) / trials + Z * Z / 4.0).sqrt();
    ((middle - half_width) / (trials + Z * Z), (middle + half_width) / (trials + Z * Z))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_samples_that_agree_do_not_make_a_share_certain() {
        let (low, high) = Share::of(&[2.0; 5], &[2.0; 5]).estimate.bounds();
        assert!((low - 72.2).abs() < 0.1 && high == 100.0, "{low} to {high}");
        let (low, high) = Share::of(&[0.0; 5], &[2.0; 5]).estimate.bounds();
        assert!(low == 0.0 && (high - 27.8).abs() < 0.1, "{low} to {high}");
    }

    #[test]
    fn replicates_that_disagree_widen_the_interval_of_many_samples() {
        let half_width = |parts: [f64; 4]| Share::of(&parts, &[10_000.0; 4]).estimate.half_width().unwrap();
        assert!((half_width([5000.0; 4]) - 0.49).abs() < 0.01);
        assert!(half_width([4000.0, 6000.0, 4000.0, 6000.0]) > 15.0);
    }
}
