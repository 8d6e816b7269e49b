//! How sampling went, and what a result file says of that.

use std::time::{Duration, SystemTime};

use super::readings::Summary;
use crate::kernel::{environment, host, reference_loop};
use crate::model::{Clock, CpuId, WarningCode};
use crate::results::{Method, Reference, ResultFile, Setting};

/// The reference loop's times are split into about this many stretches of the run, which are held against each other.
const STRETCHES: usize = 4;
/// The 10th percentile of a shorter stretch would be little more than its one luckiest time.
const SHORTEST_STRETCH: usize = 10;

/// Why sampling ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    Complete,
    Precise,
    OutOfTime,
    OutOfLoads,
    Interrupted,
}

impl Stop {
    fn reason(self) -> &'static str {
        match self {
            Stop::Complete => "the schedule was complete",
            Stop::Precise => "the precision was reached",
            Stop::OutOfTime => "time was up before the precision was reached",
            Stop::OutOfLoads => "the limit on loads came before the precision was reached",
            Stop::Interrupted => "it was interrupted",
        }
    }
}

#[derive(Default)]
pub struct SamplingLog {
    pub(super) stop: Stop,
    /// The loads that gave a reading.
    pub(super) loads: usize,
    pub(super) seed: u64,
    pub(super) elapsed: Duration,
    /// The times of the reference loop, in order.
    pub(super) reference_times: Vec<f64>,
}

impl SamplingLog {
    /// The log of a benchmark that watches a chain for a fixed time, and takes no batches.
    pub fn of_watching(elapsed: Duration, cancelled: bool) -> SamplingLog {
        let stop = if cancelled { Stop::Interrupted } else { Stop::Complete };
        SamplingLog { stop, elapsed, ..SamplingLog::default() }
    }

    /// Starts a result with the machine, the method and the warnings that sampling raised.
    pub fn start_result(&self, estimator: &str, cpu: Option<CpuId>) -> ResultFile {
        let mut result = ResultFile::new(environment::describe());
        if let Some(governor) = cpu.and_then(host::governor) {
            result.environment.set(Setting::Governor, governor);
        }
        // A count is the same whenever it is taken, so it gets no date.
        let counted = result.environment.clock == Clock::Instructions;
        if !counted {
            result.date = Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
        }
        result.method = Some(Method {
            estimator: if counted { "exact count of instructions" } else { estimator }.to_owned(),
            loads: self.loads,
            boots: 1,
            stopped: self.stop.reason().to_owned(),
            seconds: self.elapsed.as_millis() as f64 / 1000.0,
            seed: self.seed.to_string(),
            cpu: cpu.map(|cpu| cpu.0),
        });
        if self.stop == Stop::Interrupted {
            result.partial = true;
            result.warn(
                WarningCode::Partial,
                "the run was interrupted, so it holds only what was complete; run it again for the rest",
            );
        }
        if !counted && host::emulated() {
            result.warn(WarningCode::Emulated, format!("{} {}", host::EMULATED, host::EMULATED_REMEDY));
        }
        result.reference = self.reference();
        if let Some(drift) = result.reference.as_ref().map(Reference::range)
            && drift > Reference::DRIFT_LIMIT
        {
            let remedy = "stop other work, choose an idle core with --cpu, or run it again";
            result.warn(
                WarningCode::MachineDrift,
                format!("the machine changed speed during the run (a reference loop moved by {drift}); {remedy}"),
            );
        }
        result
    }

    fn reference(&self) -> Option<Reference> {
        let times = &self.reference_times;
        if times.is_empty() {
            return None;
        }
        let stretch = times.len().div_ceil(STRETCHES).max(SHORTEST_STRETCH).min(times.len());
        Some(Reference {
            name: reference_loop::NAME.to_owned(),
            value: Summary::TenthPercentile.of(times),
            samples: times.chunks_exact(stretch).map(|times| Summary::TenthPercentile.of(times)).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_that_changes_speed_is_reported() {
        let warned = |late: f64| {
            let log = SamplingLog { reference_times: [[100.0; 40], [late; 40]].concat(), ..SamplingLog::default() };
            log.start_result("", None).warnings.iter().any(|warning| warning.is(WarningCode::MachineDrift))
        };
        assert!(warned(105.0));
        assert!(!warned(101.0));
    }
}
