//! Whether two runs stand on the same footing: like cores, and like estimators.

use super::change::Verdict;
use super::drift;
use super::row::Row;
use crate::model::{Clock, CoreState, Percent};
use crate::results::{CoreRecord, ResultFile, Setting};

/// Cores that are not known to be quiet are alike only if their probes' levels are this close.
const LIKE_LEVELS: Percent = Percent(15.0);
/// Two estimators can read this far apart on one unchanged chain.
const ESTIMATOR_BIAS: Percent = Percent(15.0);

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
                 {busy_side} side again, with a longer --max-time"
            ));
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
                 measure both again, with a longer --max-time"
            )),
            None if !are_known => Footing::Unproven,
            _ => Footing::LikeCores { clock_ratio: records.map_or(1.0, |(old, new)| new.ghz.0 / old.ghz.0) },
        }
    }

    /// Makes each verdict inconclusive that the machine or the method could have caused. It gives the reason if one of
    /// them gates.
    pub fn withdraw_doubtful_verdicts(&self, old: &ResultFile, new: &ResultFile, rows: &mut [Row]) -> Option<String> {
        let reason = match self {
            Footing::LikeCores { .. } => None,
            Footing::UnlikeCores(reason) => {
                rows.iter_mut().for_each(|row| row.verdict = Verdict::Inconclusive);
                Some(reason.clone())
            }
            Footing::Unproven => drift::withdraw_doubtful_verdicts(old, new, rows),
        };
        reason.or(withdraw_small_slowdowns(old, new, rows))
    }
}

fn model(result: &ResultFile) -> (&str, Option<String>) {
    (&result.environment.cpu, result.environment.setting(Setting::CoreType))
}

/// How much higher one run's level is than the other's. Levels of different probes do not compare.
fn level_gap(old: &CoreRecord, new: &CoreRecord) -> Option<Percent> {
    let lower = old.level.min(new.level);
    (old.probe == new.probe && lower.0 > 0.0).then(|| Percent::of((old.level.0 - new.level.0).abs(), lower.0))
}

/// How each load's figure was taken. Sampling only a quiet core is part of that, and pooling runs is not.
fn estimator(result: &ResultFile) -> Option<String> {
    let method = result.method.as_ref().filter(|method| !method.estimator.is_empty())?;
    let probes = if method.core.is_some() { ", with the core probed" } else { "" };
    Some(format!("{}{probes}", method.estimator_of_one_run()))
}

fn withdraw_small_slowdowns(old: &ResultFile, new: &ResultFile, rows: &mut [Row]) -> Option<String> {
    let (old_estimator, new_estimator) = estimator(old).zip(estimator(new))?;
    if old_estimator == new_estimator || new.environment.clock == Clock::Instructions {
        return None;
    }
    let mut withdrew_gating_verdict = false;
    for row in rows.iter_mut().filter(|row| row.verdict == Verdict::Slower) {
        if row.change_percent.is_some_and(|change| change.value.abs() <= ESTIMATOR_BIAS.0) {
            row.verdict = Verdict::Inconclusive;
            withdrew_gating_verdict |= row.gates;
        }
    }
    withdrew_gating_verdict.then(|| {
        format!(
            "the estimators differ, which can alone move a figure by up to {ESTIMATOR_BIAS} (old: {old_estimator}; new: \
             {new_estimator}); measure the old side again, with this release and the same options"
        )
    })
}
