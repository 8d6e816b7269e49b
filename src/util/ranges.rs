//! Sets of numbers, held as ranges.

use std::ops::Range;

/// The same numbers in as few ranges as can be, in order.
pub fn merged(ranges: impl IntoIterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
    ranges.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_that_touch_or_overlap_become_one() {
        assert_eq!(super::merged([8..9, 0..2, 2..6, 3..4, 7..7]), [0..6, 8..9]);
    }
}
