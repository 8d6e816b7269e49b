//! How far the clock of a rerun may be from this run's. One run is too short to show it.

use super::memory::ENOUGH_RUNS;
use crate::model::{Gigahertz, Percent};
use crate::stats;

/// Until earlier runs say otherwise, the clock is taken to wander as it does on the cloud machines that we measured.
const USUAL_WANDER: Percent = Percent(3.0);
/// A host's other guests can move its clock at any time, however steady it has been.
const LEAST_WANDER_IN_A_GUEST: Percent = Percent(2.0);
/// A run whose clock was further from this one's had other settings, such as another governor.
const MOST_WANDER: Percent = Percent(15.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClockRange {
    pub low: Gigahertz,
    pub high: Gigahertz,
}

impl ClockRange {
    /// It holds this run's clock, and the middle half of earlier runs', where the machine's usual clock lies.
    pub(super) fn round(clock: Gigahertz, earlier: &[Gigahertz], is_guest: bool) -> ClockRange {
        let is_alike = |other: &f64| Percent::of((other - clock.0).abs(), clock.0) <= MOST_WANDER;
        let earlier: Vec<f64> = earlier.iter().map(|other| other.0).filter(is_alike).collect();
        if earlier.len() < ENOUGH_RUNS {
            return ClockRange::within(USUAL_WANDER, clock);
        }
        let least = ClockRange::within(if is_guest { LEAST_WANDER_IN_A_GUEST } else { Percent(0.0) }, clock);
        ClockRange {
            low: Gigahertz(stats::quantile(&earlier, 0.25).min(least.low.0)),
            high: Gigahertz(stats::quantile(&earlier, 0.75).max(least.high.0)),
        }
    }

    fn within(wander: Percent, clock: Gigahertz) -> ClockRange {
        let reach = clock.0 * wander.fraction();
        ClockRange { low: Gigahertz(clock.0 - reach), high: Gigahertz(clock.0 + reach) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(clock: f64, earlier: &[f64]) -> (f64, f64) {
        let earlier: Vec<Gigahertz> = earlier.iter().copied().map(Gigahertz).collect();
        let range = ClockRange::round(Gigahertz(clock), &earlier, false);
        (range.low.0, range.high.0)
    }

    #[test]
    fn the_range_reaches_from_this_run_to_the_usual_ones() {
        assert_eq!(range(3.7, &[3.3, 3.4, 3.5, 3.5, 3.6]), (3.4, 3.7));
        assert_eq!(range(3.0, &[3.0; 9]), (3.0, 3.0));
    }

    #[test]
    fn a_guest_is_never_sure_of_its_clock() {
        let range = ClockRange::round(Gigahertz(2.0), &[Gigahertz(2.0); 9], true);
        assert_eq!((range.low.0, range.high.0), (1.96, 2.04));
    }

    #[test]
    fn few_runs_or_runs_under_other_settings_leave_the_usual_wander() {
        assert_eq!(range(2.0, &[2.0]), (1.94, 2.06));
        assert_eq!(range(2.0, &[3.5; 9]), (1.94, 2.06));
    }
}
