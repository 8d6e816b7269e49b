//! Whether two runs stand on the same footing: like cores, in like states.

use crate::model::{CoreState, Percent};
use crate::results::{CoreRecord, ResultFile, Setting};

/// Cores that are not known to be quiet are alike only if their probes' levels are this close.
pub(super) const LIKE_LEVELS: Percent = Percent(15.0);
/// A busy run's figures are of all its batches. If over this share of them were quiet, they are of no one state.
const MOST_QUIET_SHARE: f64 = 0.05;

/// What the cores of two runs allow a comparison to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Footing {
    /// They are of one model and were in one state, so only their clocks differed.
    LikeCores {
        /// The new run's clock over the old one's.
        clock_ratio: f64,
    },
    /// Their states differed, for this reason, so nothing that was timed can be judged.
    UnlikeCores(String),
    /// Nothing says that they are alike or not, so the reference loop must.
    Unproven,
}

impl Footing {
    pub fn of(old: &ResultFile, new: &ResultFile) -> Footing {
        let (Some(old_state), Some(new_state)) = (old.environment.core_state(), new.environment.core_state()) else {
            return Footing::Unproven;
        };
        let are_known = old_state != CoreState::Unknown && new_state != CoreState::Unknown;
        if are_known && old_state != new_state {
            let busy_side = if old_state == CoreState::Busy { "old" } else { "new" };
            return Footing::UnlikeCores(format!(
                "the old figures are of a {old_state} core and the new ones of a {new_state} core; measure the \
                 {busy_side} side again, and allow more time"
            ));
        }
        let is_mixed = |result: &ResultFile| {
            result.is_of_busy_core() && result.core().is_some_and(|record| record.quiet_share > MOST_QUIET_SHARE)
        };
        if is_mixed(old) || is_mixed(new) {
            return Footing::UnlikeCores(
                "the core was busy for only part of a run, so its figures are of neither state; measure again, and \
                 allow more time"
                    .to_owned(),
            );
        }
        let has_cycles = |result: &ResultFile| result.measurements.iter().any(|figure| figure.cycles.is_some());
        if model(old) != model(new) || !has_cycles(old) || !has_cycles(new) {
            return Footing::Unproven;
        }
        let records = old.core().zip(new.core());
        let are_quiet = are_known && old_state == CoreState::Quiet;
        match records.and_then(|(old, new)| level_gap(old, new)) {
            Some(gap) if gap > LIKE_LEVELS && !are_quiet => Footing::UnlikeCores(format!(
                "other work slowed the core more in one run than in the other (a probe of it differed by {gap}); \
                 measure both again, and allow more time"
            )),
            None if !are_known => Footing::Unproven,
            _ => Footing::LikeCores { clock_ratio: records.map_or(1.0, |(old, new)| new.ghz.0 / old.ghz.0) },
        }
    }
}

fn model(result: &ResultFile) -> (&str, Option<String>) {
    (&result.environment.cpu, result.environment.setting(Setting::CoreType))
}

/// How much higher one run's level is than the other's. Levels of different probes do not compare.
pub(super) fn level_gap(old: &CoreRecord, new: &CoreRecord) -> Option<Percent> {
    let lower = old.level.min(new.level);
    (old.probe == new.probe && lower.0 > 0.0).then(|| Percent::of((old.level.0 - new.level.0).abs(), lower.0))
}
