//! One chain, sampled once a second as the kernel's `bench` does it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::counted::{Calls, CountedChains, Hits};
use super::options::Options;
use crate::kernel::host;
use crate::kernel::map::Map;
use crate::measure::engine::SamplingLog;
use crate::model::{Clock, LoadIndex, Metric};
use crate::results::ResultFile;
use crate::target::built_in::ChainId;
use crate::target::loadable::Loadable;
use crate::util::monitor::Monitor;

const SECOND: Duration = Duration::from_secs(1);

/// The system calls of one interval alone. Each is one hit, counted where its chain ends.
pub struct Interval {
    pub number: usize,
    pub length: Duration,
    pub hits: u64,
}

/// Reports each interval, and gives the hits a second of those after the warm-up.
fn watch(
    counters: &Map,
    options: &Options,
    monitor: &dyn Monitor,
    mut report: impl FnMut(&Interval) -> Result<()>,
) -> Result<Vec<f64>> {
    let whole_seconds = |time: Duration| time.as_secs_f64().ceil() as usize;
    let warm_up = whole_seconds(options.warm_up);
    // As in `bench`, the summary covers one interval more than the duration has seconds.
    let intervals = warm_up + whole_seconds(options.duration) + 1;
    let mut rates = Vec::new();
    let mut last_time = Instant::now();
    let mut last_hits = 0;
    let mut deadline = last_time;
    for number in 0..intervals {
        deadline += SECOND;
        monitor.sleep(deadline.saturating_duration_since(Instant::now()));
        if monitor.is_cancelled() {
            break;
        }
        let hits = Hits::read(counters)?.complete_runs();
        let now = Instant::now();
        let interval = Interval { number, length: now - last_time, hits: hits - last_hits };
        report(&interval)?;
        if number >= warm_up {
            rates.push(interval.hits as f64 / interval.length.as_secs_f64());
        }
        last_time = now;
        last_hits = hits;
    }
    Ok(rates)
}

pub fn run(
    options: &Options,
    monitor: &dyn Monitor,
    report: impl FnMut(&Interval) -> Result<()>,
) -> Result<ResultFile> {
    ensure!(
        options.kinds.len() == 1 && options.hops.len() == 1,
        "--format bench measures one kind at one length; choose them with --kind and --hops"
    );
    ensure!(
        host::clock() == Clock::Hardware,
        "--format bench reports time, which an instruction-counting guest has none of"
    );
    let chain = ChainId { kind: options.kinds[0], hops: options.hops[0] };
    let mut counted = CountedChains::new(options, &options.hops)?;
    let started = Instant::now();
    ensure!(!counted.chains.runnable.is_empty(), "this kernel cannot run {}", chain.kind);
    counted.chains.add_load()?;
    let rates = counted.while_attached(LoadIndex(0), chain, |counters| {
        let (rates, productions) = options.producers.run(None, || watch(counters, options, monitor, report))?;
        Ok(Calls { count: productions.iter().map(|production| production.calls).sum(), outcome: rates? })
    })?;

    let log = SamplingLog::of_watching(started.elapsed(), monitor.is_cancelled());
    let mut result = log.start_result("20% trimmed mean over the seconds of one load", None);
    counted.record(&mut result);
    // Each producer has a whole second for its share of a second's calls.
    let producer_ns = SECOND.as_nanos() as f64 * options.producers.count as f64;
    let costs: Vec<f64> = rates.iter().map(|rate| producer_ns / rate).collect();
    let builder = counted.builder(chain);
    result.measurements.extend(builder.of_samples(Metric::Throughput, &rates));
    result.measurements.extend(builder.of_samples(Metric::PerSyscall, &costs));
    Ok(result)
}
