//! Adding up the histograms of several runs, each of which chose its own bins.

use crate::results::{Histogram, ResultFile};

/// Runs that lie far apart get wider bins rather than more than this many. One run has about 48.
const MOST_BINS: f64 = 64.0;

/// One histogram for each workload, in order of first appearance.
pub fn pool(runs: &[ResultFile]) -> Vec<Histogram> {
    let has_bins = |histogram: &&Histogram| histogram.width > 0.0 && end(histogram).is_finite();
    let all: Vec<&Histogram> = runs.iter().flat_map(|run| &run.histograms).filter(has_bins).collect();
    let mut pooled: Vec<Histogram> = Vec::new();
    for first in &all {
        if !pooled.iter().any(|known| known.params == first.params) {
            let parts: Vec<&Histogram> = all.iter().copied().filter(|part| part.params == first.params).collect();
            pooled.push(sum(&parts));
        }
    }
    pooled
}

fn end(histogram: &Histogram) -> f64 {
    histogram.start + histogram.width * histogram.counts.len() as f64
}

/// How many runs lie below `edge`, if those of each bin are spread evenly over it.
fn runs_below(histogram: &Histogram, edge: f64) -> u64 {
    let bins_below = (edge - histogram.start) / histogram.width;
    let mut runs = 0.0;
    for (bin, &count) in histogram.counts.iter().enumerate() {
        runs += count as f64 * (bins_below - bin as f64).clamp(0.0, 1.0);
    }
    runs.round() as u64
}

/// The bins cover those of all parts, and are no finer than any of theirs. No run is lost or counted twice.
fn sum(parts: &[&Histogram]) -> Histogram {
    let start = parts.iter().map(|part| part.start).fold(f64::INFINITY, f64::min);
    let span = parts.iter().map(|part| end(part)).fold(start, f64::max) - start;
    let widest = parts.iter().map(|part| part.width).fold(0.0, f64::max);
    let width = widest * (span / widest / MOST_BINS).ceil().max(1.0);
    // Rounding must not add an empty bin.
    let bins = (span / width - 1e-9).ceil() as usize;
    let mut sum =
        Histogram { params: parts[0].params.clone(), start, width, counts: vec![0; bins], ..Histogram::default() };
    for part in parts {
        let mut counted = 0;
        for (bin, count) in sum.counts.iter_mut().enumerate() {
            let upper_edge = if bin + 1 == bins { f64::INFINITY } else { start + width * (bin + 1) as f64 };
            let below = runs_below(part, upper_edge);
            *count = count.saturating_add(below - counted);
            counted = below;
        }
        sum.beyond = sum.beyond.saturating_add(part.beyond);
        sum.interrupted = sum.interrupted.saturating_add(part.interrupted);
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Param;
    use crate::results::Params;

    fn histogram(start: f64, width: f64, counts: &[u64]) -> Histogram {
        Histogram { start, width, counts: counts.to_vec(), beyond: 1, interrupted: 2, ..Histogram::default() }
    }

    #[test]
    fn equal_bins_add_up() {
        let sum = sum(&[&histogram(0.3, 0.1, &[1, 2, 3]), &histogram(0.3, 0.1, &[10, 20, 30])]);
        assert_eq!(sum, Histogram { beyond: 2, interrupted: 4, ..histogram(0.3, 0.1, &[11, 22, 33]) });
    }

    #[test]
    fn pooled_boots_have_one_histogram_of_each_workload() {
        let other = Histogram { params: Params::default().with(Param::Hops, 1), ..histogram(0.0, 1.0, &[7]) };
        let boot = |histograms| ResultFile { histograms, ..ResultFile::default() };
        let boots = [boot(vec![histogram(0.0, 1.0, &[1])]), boot(vec![other, histogram(1.0, 1.0, &[2])])];
        let pooled = pool(&boots);
        let counts: Vec<&[u64]> = pooled.iter().map(|histogram| histogram.counts.as_slice()).collect();
        assert_eq!(counts, [&[1, 2][..], &[7]]);
    }

    #[test]
    fn a_bin_that_straddles_an_edge_is_split() {
        let sum = sum(&[&histogram(10.0, 4.0, &[100, 200]), &histogram(13.0, 2.0, &[10, 20, 40])]);
        assert_eq!((sum.start, sum.width), (10.0, 4.0));
        assert_eq!(sum.counts, [105, 245, 20]);
    }

    #[test]
    fn runs_that_lie_far_apart_get_wider_bins_and_are_all_kept() {
        let sum = sum(&[&histogram(0.0, 1.0, &[3, 4]), &histogram(1e6, 0.7, &[5, 6])]);
        assert_eq!(sum.counts.len(), 64);
        assert_eq!((sum.counts[0], sum.counts[63], sum.counts.iter().sum::<u64>()), (7, 11, 18));
    }
}
