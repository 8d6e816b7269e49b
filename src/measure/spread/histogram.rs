//! Binning the gaps of single runs.

use crate::results::Histogram;
use crate::stats;

/// There are at most about this many bins, which is what a terminal has room to draw.
const MOST_BINS: f64 = 48.0;
/// The bins cover this share of the runs. A few slow runs would otherwise squeeze all others into one bin.
const COVERED_SHARE: f64 = 0.995;
/// A value is common if more than one run in this many has it.
const COMMON_ONE_IN: usize = 200;
/// Common values further apart than this many ns are two paths, and not two ticks of a clock.
const LONGEST_TICK: f64 = 12.0;

/// The step in which the clock ticks, as the commonest gaps show it. A tick need not be a whole number of ns, so
/// values that are 1 ns apart count as one.
fn clock_tick(sorted: &[f64]) -> f64 {
    let mut common = Vec::new();
    for same in sorted.chunk_by(|a, b| b - a <= 1.0) {
        if same.len() > sorted.len() / COMMON_ONE_IN {
            common.push(same[same.len() / 2]);
        }
    }
    let steps = common.windows(2).map(|pair| pair[1] - pair[0]);
    steps.filter(|step| *step <= LONGEST_TICK).reduce(f64::min).unwrap_or(1.0)
}

/// Bins sorted gaps, of which there must be one. A bin is a whole number of ticks wide, or the picture would be a comb.
pub fn of_sorted(gaps: &[f64]) -> Histogram {
    let low = gaps[0];
    let high = stats::quantile_of_sorted(gaps, COVERED_SHARE);
    let tick = clock_tick(gaps);
    let width = ((high - low) / MOST_BINS / tick).ceil().max(1.0) * tick;
    // The edges lie between ticks.
    let start = low - tick / 2.0;
    let bin_of = |gap: f64| ((gap - start) / width) as usize;
    let mut histogram = Histogram { start, width, counts: vec![0; bin_of(high) + 1], ..Histogram::default() };
    for &gap in gaps {
        match histogram.counts.get_mut(bin_of(gap)) {
            Some(count) => *count += 1,
            None => histogram.beyond += 1,
        }
    }
    histogram
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coarse_clock_leaves_no_empty_bins_and_outliers_go_beyond() {
        let gaps = [vec![60.0; 300], vec![70.0; 500], vec![80.0; 198], vec![900.0; 2]].concat();
        let Histogram { start, width, counts, beyond, .. } = of_sorted(&gaps);
        assert_eq!((start, width), (55.0, 10.0));
        assert_eq!((counts, beyond), (vec![300, 500, 198], 2));
    }
}
