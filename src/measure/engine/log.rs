//! How sampling went, and what a result file says of that.

use std::time::{Duration, SystemTime};

use crate::kernel::{environment, host, reference_loop};
use crate::model::{Clock, CoreState, CoreType, CpuId, WarningCode};
use crate::results::{CoreRecord, Method, Reference, ResultFile, Setting};
use crate::stats;

/// The reference loop's times are split into this many stretches of the run, which are held against each other.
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
    StillBusy,
    Interrupted,
}

impl Stop {
    fn reason(self) -> &'static str {
        match self {
            Stop::Complete => "the schedule was complete",
            Stop::Precise => "the precision was reached",
            Stop::OutOfTime => "time was up before the precision was reached",
            Stop::OutOfLoads => "the limit on loads came before the precision was reached",
            Stop::StillBusy => "time was up before the core was quiet",
            Stop::Interrupted => "it was interrupted",
        }
    }
}

#[derive(Default)]
pub struct SamplingLog {
    pub(super) stop: Stop,
    /// The loads that stand behind the figures.
    pub(super) loads: usize,
    pub(super) seed: u64,
    pub(super) elapsed: Duration,
    pub(super) state: CoreState,
    pub(super) core_type: Option<CoreType>,
    /// There is none if the core was not probed.
    pub(super) core: Option<CoreRecord>,
    /// The times of the reference loop, in order.
    pub(super) reference_times: Vec<f64>,
}

impl SamplingLog {
    /// The log of a benchmark that watches a chain for a fixed time, and takes no batches.
    pub fn of_watching(elapsed: Duration, cancelled: bool) -> SamplingLog {
        let stop = if cancelled { Stop::Interrupted } else { Stop::Complete };
        SamplingLog { stop, elapsed, ..SamplingLog::default() }
    }

    /// What [`super::Summary::Typical`] stood for in this run, for the name of an estimator.
    pub fn typical(&self) -> &'static str {
        if self.core.is_some() { "median" } else { "10th-percentile" }
    }

    /// Starts a result with the machine, the method and the warnings that sampling raised. Once it has its figures,
    /// [`ResultFile::add_cycles`] finishes it.
    pub fn start_result(&self, estimator: &str, cpu: Option<CpuId>) -> ResultFile {
        let mut result = ResultFile::new(environment::describe());
        if let Some(governor) = cpu.and_then(host::governor) {
            result.environment.set(Setting::Governor, governor);
        }
        // A count is the same whenever it is taken, so it gets no date.
        let counted = result.environment.clock == Clock::Instructions;
        if !counted {
            result.date = Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
            result.environment.set(Setting::CoreState, self.state.to_string());
        }
        if let Some(core_type) = self.core_type {
            result.environment.set(Setting::CoreType, core_type.to_string());
        }
        result.method = Some(Method {
            estimator: if counted { "exact count of instructions" } else { estimator }.to_owned(),
            loads: self.loads,
            boots: 1,
            stopped: self.stop.reason().to_owned(),
            seconds: self.elapsed.as_millis() as f64 / 1000.0,
            seed: self.seed.to_string(),
            cpu: cpu.map(|cpu| cpu.0),
            core: self.core.clone().map(CoreRecord::tidied),
        });
        if self.stop == Stop::Interrupted {
            SamplingLog::mark_interrupted(&mut result);
        }
        if !counted && host::emulated() {
            result.warn(WarningCode::Emulated, format!("{} {}", host::EMULATED, host::EMULATED_REMEDY));
        }
        if self.state == CoreState::Busy {
            // Work that is only watched has no loads, and cannot wait.
            let wait = if self.loads > 0 { "allow more time with --max-time, " } else { "" };
            result.warn(
                WarningCode::BusyCore,
                format!(
                    "the figures are of a busy core, and higher than a quiet one's: other work ran on its sibling thread \
                     for most of the run; {wait}choose another CPU, or run it again"
                ),
            );
        }
        result.reference = self.reference();
        // Where the core was probed, each batch is already held against its speed at that moment.
        if self.core.is_none()
            && let Some(drift) = result.reference.as_ref().map(Reference::range)
            && drift > Reference::DRIFT_LIMIT
        {
            let remedy = "stop other work, choose an idle core, or run it again";
            result.warn(
                WarningCode::MachineDrift,
                format!("the machine changed speed during the run (a reference loop moved by {drift}); {remedy}"),
            );
        }
        result
    }

    pub fn mark_interrupted(result: &mut ResultFile) {
        result.partial = true;
        result.warn(
            WarningCode::Partial,
            "the run was interrupted, so it holds only what was complete; run it again for the rest",
        );
    }

    fn reference(&self) -> Option<Reference> {
        let times = &self.reference_times;
        if times.is_empty() {
            return None;
        }
        let stretches = (times.len() / SHORTEST_STRETCH).clamp(1, STRETCHES);
        let stretch = |nth: usize| &times[nth * times.len() / stretches..(nth + 1) * times.len() / stretches];
        let tenth_percentile = |times| stats::quantile(times, 0.1);
        Some(Reference {
            name: reference_loop::NAME.to_owned(),
            value: tenth_percentile(times),
            samples: (0..stretches).map(stretch).map(tenth_percentile).collect(),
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

    #[test]
    fn the_last_quarter_counts_whatever_the_number_of_times() {
        for count in 40_usize..200 {
            let slow = count.div_ceil(4);
            let reference_times = [vec![100.0; count - slow], vec![130.0; slow]].concat();
            let reference = SamplingLog { reference_times, ..SamplingLog::default() }.reference().unwrap();
            assert_eq!(reference.samples, [100.0, 100.0, 100.0, 130.0], "{count}");
        }
    }
}
