//! Withdrawing the verdicts that the machine or the method could have caused.

use super::change::Verdict;
use super::drift;
use super::footing::Footing;
use super::row::{Row, withdraw_within};
use crate::model::{Clock, Percent};
use crate::results::ResultFile;

/// Two estimators can read this far apart on one unchanged chain.
const ESTIMATOR_BIAS: Percent = Percent(15.0);
/// A sibling can slow a chain this much, and two busy runs can differ this much by what their siblings did.
const BUSY_SLOWDOWN: Percent = Percent(60.0);
const BUSY_VARIATION: Percent = Percent(15.0);

/// Makes each such verdict inconclusive. It gives the reason if one of them gates.
pub fn withdraw_verdicts(footing: &Footing, old: &ResultFile, new: &ResultFile, rows: &mut [Row]) -> Option<String> {
    let reason = match footing {
        Footing::LikeCores { .. } => None,
        Footing::UnlikeCores(reason) => {
            rows.iter_mut().for_each(|row| row.verdict = Verdict::Inconclusive);
            Some(reason.clone())
        }
        Footing::Unproven => drift::withdraw_doubtful_verdicts(old, new, rows),
    };
    reason.or(allow_for_busy_core(old, new, rows)).or(allow_for_estimators(old, new, rows))
}

/// How each load's figure was taken. Sampling only a quiet core is part of that, and pooling runs is not.
fn estimator(result: &ResultFile) -> Option<String> {
    let method = result.method.as_ref().filter(|method| !method.estimator.is_empty())?;
    let probes = if method.core.is_some() { ", with the core probed" } else { "" };
    Some(format!("{}{probes}", method.estimator_of_one_run()))
}

fn allow_for_busy_core(old: &ResultFile, new: &ResultFile, rows: &mut [Row]) -> Option<String> {
    let size = if old.is_of_busy_core() { BUSY_VARIATION } else { BUSY_SLOWDOWN };
    (new.is_of_busy_core() && withdraw_within(size, &[Verdict::Slower], rows)).then(|| {
        format!(
            "the new figures are of a busy core, which can alone make them up to {size} slower than the old ones; \
             measure again, and allow more time"
        )
    })
}

fn allow_for_estimators(old: &ResultFile, new: &ResultFile, rows: &mut [Row]) -> Option<String> {
    let (old_estimator, new_estimator) = estimator(old).zip(estimator(new))?;
    if old_estimator == new_estimator || new.environment.clock == Clock::Instructions {
        return None;
    }
    withdraw_within(ESTIMATOR_BIAS, &[Verdict::Slower], rows).then(|| {
        format!(
            "the estimators differ, which can alone move a figure by up to {ESTIMATOR_BIAS} (old: {old_estimator}; new: \
             {new_estimator}); measure the old side again, with this release and the same options"
        )
    })
}
