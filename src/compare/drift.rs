//! Telling a change in the machine's own speed from a change in what was measured, where no probes of the core do.
//!
//! Each result holds the time of a reference loop in user space, which no BPF program or JIT can affect.

use super::change::Verdict;
use super::row::{Row, withdraw_within};
use crate::model::{BenchmarkName, Percent, WarningCode};
use crate::results::{Reference, ResultFile};

/// A `net` result may hold a reference, but its loop shared a CPU with the traffic, and says nothing of the machine.
fn reference(result: &ResultFile) -> Option<&Reference> {
    let is_under_traffic =
        result.measurements.iter().any(|figure| figure.known_benchmark() == Some(BenchmarkName::Net));
    result.reference.as_ref().filter(|_| !is_under_traffic)
}

/// Says so if the machine changed speed from one run to the other.
pub fn drift(old: &ResultFile, new: &ResultFile) -> Option<String> {
    let old = reference(old)?;
    let new = reference(new)?;
    if old.name != new.name {
        return None;
    }
    let change = Percent::of(new.value - old.value, old.value);
    let size = Percent(change.0.abs());
    if size > Reference::DRIFT_LIMIT {
        let direction = if change.0 > 0.0 { "slower" } else { "faster" };
        return Some(format!(
            "the machine itself changed speed (a reference loop ran {size} {direction}); \
             measure both again on one quiet machine"
        ));
    }
    None
}

/// How far the machine's speed moved within a run that warned of it. It is none for pooled runs, whose confidence
/// intervals include that movement already.
fn drift_within(result: &ResultFile) -> Option<Percent> {
    let warned = result.warnings.iter().any(|warning| warning.is(WarningCode::MachineDrift));
    let pooled = result.method.as_ref().is_some_and(|method| method.boots > 1);
    if !warned || pooled {
        return None;
    }
    reference(result).map(Reference::range)
}

/// Makes each verdict that the machine could have caused inconclusive. It gives the reason if one of them gates.
pub fn withdraw_doubtful_verdicts(old: &ResultFile, new: &ResultFile, rows: &mut [Row]) -> Option<String> {
    if let Some(reason) = drift(old, new) {
        for row in rows {
            row.verdict = Verdict::Inconclusive;
        }
        return Some(reason);
    }

    let largest_drift = [old, new].into_iter().filter_map(drift_within).max_by(|a, b| a.0.total_cmp(&b.0))?;
    if !withdraw_within(largest_drift, &[Verdict::Slower, Verdict::Faster], rows) {
        return None;
    }
    Some(format!(
        "the machine changed speed within a run by more than the figure did (a reference loop moved by \
         {largest_drift}); measure both again on a quiet machine"
    ))
}
