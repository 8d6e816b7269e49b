//! The level of a quiet core. A run that is busy throughout cannot learn it from its own probes.

use super::memory::ENOUGH_RUNS;
use crate::kernel::core_design::CoreDesign;
use crate::model::Level;
use crate::stats;

/// A level is steady if the middle half of this many batches in a row lie within this factor of one another.
const STEADY_BATCHES: usize = 32;
const STEADY_SPREAD: f64 = 1.04;
/// The probe's own loop may cost this much more than the design alone says, on a model that it was not tried on.
const DESIGN_SLACK: f64 = 1.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Floor {
    /// The core has no sibling, so every batch is quiet.
    NoSibling,
    /// The design or enough earlier runs vouch for this level.
    Known(Level),
    /// The lowest level seen so far, which may be a busy core's.
    Guessed(Level),
    Unseen,
}

impl Floor {
    /// `remembered` has the lowest levels of earlier runs, from the lowest up.
    pub(super) fn of(design: &CoreDesign, remembered: &[Level], this_run: Option<Level>) -> Floor {
        if !design.may_have_sibling {
            return Floor::NoSibling;
        }
        // One run's freak reading must not make all later runs busy, so the very lowest is passed over.
        let seen = remembered.get(1).copied().into_iter().chain(this_run).reduce(Level::min);
        match (design.floor, seen) {
            (Some(designed), Some(seen)) if seen <= designed.times(DESIGN_SLACK) => Floor::Known(seen),
            (Some(designed), _) => Floor::Known(designed),
            (None, Some(seen)) if remembered.len() >= ENOUGH_RUNS => Floor::Known(seen),
            (None, Some(seen)) => Floor::Guessed(seen),
            (None, None) => Floor::Unseen,
        }
    }

    /// The level by which batches are told apart, if they are.
    pub fn level(self) -> Option<Level> {
        match self {
            Floor::Known(level) | Floor::Guessed(level) => Some(level),
            Floor::NoSibling | Floor::Unseen => None,
        }
    }

    pub fn known(self) -> Option<Level> {
        if let Floor::Known(level) = self { Some(level) } else { None }
    }
}

/// Finds the lowest level that a run holds steadily.
#[derive(Default)]
pub(super) struct LowestLevel {
    latest: Vec<f64>,
    steady: Option<Level>,
}

impl LowestLevel {
    pub fn observe(&mut self, level: Level) {
        self.latest.push(level.0);
        if self.latest.len() < STEADY_BATCHES {
            return;
        }
        let [low, middle, high] = [0.25, 0.5, 0.75].map(|share| Level(stats::quantile(&self.latest, share)));
        if high <= low.times(STEADY_SPREAD) {
            self.steady = Some(self.steady.map_or(middle, |lowest| lowest.min(middle)));
        }
        self.latest.clear();
    }

    pub fn steady(&self) -> Option<Level> {
        self.steady
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::probe_loops::ProbeLoop;

    fn floor(designed: Option<f64>, remembered: &[f64], this_run: Option<f64>) -> Floor {
        let design = CoreDesign { state_loop: ProbeLoop::Jumps, floor: designed.map(Level), may_have_sibling: true };
        Floor::of(&design, &remembered.iter().copied().map(Level).collect::<Vec<_>>(), this_run.map(Level))
    }

    #[test]
    fn a_run_that_is_busy_throughout_does_not_move_a_known_floor() {
        assert_eq!(floor(Some(1.0), &[], Some(1.9)), Floor::Known(Level(1.0)));
        assert_eq!(floor(Some(1.0), &[1.8, 1.9], Some(1.9)), Floor::Known(Level(1.0)));
        assert_eq!(floor(None, &[0.4, 1.0, 1.0, 1.9, 1.9], Some(1.9)), Floor::Known(Level(1.0)));
    }

    #[test]
    fn what_was_measured_refines_the_design() {
        assert_eq!(floor(Some(1.0), &[], Some(1.1)), Floor::Known(Level(1.1)));
        assert_eq!(floor(Some(1.0), &[], Some(0.5)), Floor::Known(Level(0.5)));
    }

    #[test]
    fn without_a_design_it_takes_several_runs() {
        assert_eq!(floor(None, &[], None), Floor::Unseen);
        assert_eq!(floor(None, &[], Some(1.0)), Floor::Guessed(Level(1.0)));
        assert_eq!(floor(None, &[1.0; ENOUGH_RUNS - 1], Some(1.9)), Floor::Guessed(Level(1.0)));
    }

    #[test]
    fn only_a_level_that_lasts_is_steady() {
        let steady = |level: fn(usize) -> f64| {
            let mut lowest = LowestLevel::default();
            (0..200).for_each(|batch| lowest.observe(Level(level(batch))));
            lowest.steady()
        };
        assert_eq!(steady(|batch| if batch % 20 == 0 { 0.5 } else { 2.0 }), Some(Level(2.0)));
        assert_eq!(steady(|batch| if (60..130).contains(&batch) { 1.0 } else { 2.0 }), Some(Level(1.0)));
        assert_eq!(steady(|batch| 1.0 + (batch % 7) as f64 / 7.0), None);
    }
}
