//! The time of a running chain.
//!
//! Its headlines are shares, of which one cannot fall unless the others rise. The CPU time of a single program is no
//! better: where the chain limits its own traffic, a faster program brings the others more runs. So the whole chain is
//! judged.

use std::borrow::Cow;

use crate::model::{BenchmarkName, Clock, Metric, Param, Target};
use crate::results::{Measurement, MeasurementBuilder, ResultFile};
use crate::stats::{self, Estimate};

/// This goes with a verdict on CPU time.
pub const CPU_TIME_CAVEAT: &str = "CPU time rises and falls with the traffic, so this holds only if both sides had the \
                                   same; to judge the time of one run, measure both with --stats.";

/// Whether `figure` is this metric of a whole running chain, and not of one program.
pub fn is_of_whole_chain(figure: &Measurement, metric: Metric) -> bool {
    figure.is(metric) && figure.params.target() == Target::Live && figure.params.get(Param::Program).is_none()
}

/// `result` with the CPU time of its whole chain, if that is a running one. A file has only those of the programs.
pub fn with_total_cpu_time(result: &ResultFile) -> Cow<'_, ResultFile> {
    let parts: Vec<&Measurement> =
        result.figures(Metric::CpuTime).filter(|figure| figure.params.target() == Target::Live).collect();
    if parts.is_empty() || parts.iter().any(|part| is_of_whole_chain(part, Metric::CpuTime)) {
        return Cow::Borrowed(result);
    }
    let mut completed = result.clone();
    completed.measurements.push(total(&parts));
    Cow::Owned(completed)
}

fn total(parts: &[&Measurement]) -> Measurement {
    let value = parts.iter().map(|part| part.value).sum();
    let stretches = parts[0].samples.len();
    let mut samples = Vec::new();
    let half_width = if stretches > 1 && parts.iter().all(|part| part.samples.len() == stretches) {
        samples = (0..stretches).map(|stretch| parts.iter().map(|part| part.samples[stretch]).sum()).collect();
        stats::plain_mean(&samples).half_width()
    } else {
        // The parts rise and fall together, so their half-widths add up in full.
        parts.iter().map(|part| part.estimate().half_width()).sum()
    };
    let estimate = match half_width {
        Some(half_width) => Estimate::with_half_width(value, half_width),
        None => Estimate::bare(value),
    };
    let params = parts[0].params.without(Param::Program);
    let builder = MeasurementBuilder::new(BenchmarkName::Profile, params, Clock::Hardware);
    Measurement { samples, ..builder.of_estimate(Metric::CpuTime, estimate) }
}
