//! Pooling what runs say of their cores.

use crate::compare::footing::{LIKE_LEVELS, level_gap};
use crate::model::{CoreState, Gigahertz, Level, WarningCode};
use crate::results::{CoreRecord, ResultFile, Setting};
use crate::stats;
use crate::util::text::counted;

fn is(state: CoreState, run: &ResultFile) -> bool {
    run.environment.core_state() == Some(state)
}

/// The runs whose figures are replicates. A busy core's are none of a quiet one's.
pub fn replicates(runs: &[ResultFile]) -> Vec<ResultFile> {
    let Some(quiet) = runs.iter().find(|run| is(CoreState::Quiet, run)) else { return runs.to_vec() };
    let has_other_level = |run: &ResultFile| {
        run.core().zip(quiet.core()).and_then(|(own, quiet)| level_gap(own, quiet)).is_some_and(|gap| gap > LIKE_LEVELS)
    };
    let was_busy = |run: &ResultFile| run.is_of_busy_core() || (is(CoreState::Unknown, run) && has_other_level(run));
    runs.iter().filter(|run| !was_busy(run)).cloned().collect()
}

pub(super) fn warn_of_runs_left_out(count: usize, pooled: &mut ResultFile) {
    if count > 0 {
        let message = format!(
            "the figures leave out {} that found the core busy; for more replicates, measure again, and \
             allow more time",
            counted(count, "run")
        );
        pooled.warn(WarningCode::BusyRunsLeftOut, message);
    }
}

/// Runs in several states are together in no known one.
pub(super) fn pool_states(runs: &[ResultFile], pooled: &mut ResultFile) {
    if runs.iter().any(|run| run.environment.core_state() != pooled.environment.core_state()) {
        pooled.environment.set(Setting::CoreState, CoreState::Unknown.to_string());
    }
}

/// It is none unless all runs have a record of one probe.
pub(super) fn pool_records(runs: &[ResultFile]) -> Option<CoreRecord> {
    let first = runs.first()?.core()?;
    let records: Vec<&CoreRecord> =
        runs.iter().map(|run| run.core().filter(|record| record.probe == first.probe)).collect::<Option<_>>()?;
    let values = |value: fn(&CoreRecord) -> f64| records.iter().map(|record| value(record)).collect::<Vec<f64>>();
    let clock = stats::trimmed_mean(&values(|record| record.ghz.0));
    let (low, high) = clock.interval.unwrap_or((clock.value, clock.value));
    let record = CoreRecord {
        ghz: Gigahertz(clock.value),
        ghz_low: Gigahertz(low),
        ghz_high: Gigahertz(high),
        level: Level(stats::median(&values(|record| record.level.0))),
        quiet_share: stats::mean(&values(|record| record.quiet_share)),
        waited_seconds: values(|record| record.waited_seconds).iter().sum(),
        ..first.clone()
    };
    Some(record.tidied())
}
