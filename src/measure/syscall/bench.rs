//! One chain, sampled once a second as the kernel's `bench` does it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Options, PROOF, Rig};
use crate::cli::console;
use crate::kernel::host;
use crate::measure::engine::{Readings, Stop};
use crate::model::{Clock, LoadIndex, Unit};
use crate::results::{Measurement, ResultFile};
use crate::workload::chain::HARNESS;
use crate::workload::harness::SyscallCounter;

const SECOND: Duration = Duration::from_secs(1);

/// The system calls of one interval alone. Each is one hit, counted where its chain ends.
pub struct Interval {
    pub number: usize,
    pub length: Duration,
    pub hits: u64,
}

/// As in `bench`, the summary covers one interval more than the duration has seconds.
pub fn run(options: &Options, mut report: impl FnMut(&Interval) -> Result<()>) -> Result<ResultFile> {
    ensure!(
        options.kinds.len() == 1 && options.hops.len() == 1,
        "--format bench measures one kind at one length; choose them with --kind and --hops"
    );
    ensure!(
        host::clock() == Clock::Hardware,
        "--format bench reports time, which an instruction-counting guest has none of"
    );
    let (mut rig, hops, started) = (Rig::new(options, &options.hops)?, options.hops[0], Instant::now());
    rig.variants.add_load()?;
    let Some(variant) = rig.variants.runnable.first() else {
        anyhow::bail!("this kernel cannot run {}", options.kinds[0])
    };
    let warm_up = options.warm_up.as_secs_f64().ceil() as usize;
    let watch = || {
        let (mut rates, mut last, first) = (Vec::new(), (Instant::now(), 0), Instant::now());
        for number in 0..warm_up + options.duration.as_secs_f64().ceil() as usize + 1 {
            console::sleep((first + SECOND * (number as u32 + 1)).saturating_duration_since(Instant::now()));
            if console::interrupted() {
                break;
            }
            let ended = &variant.load(LoadIndex(0)).map(HARNESS).counters()?[SyscallCounter::ENDED..][..2];
            let now = (Instant::now(), ended[0] + ended[1]);
            let interval = Interval { number, length: now.0 - last.0, hits: now.1 - last.1 };
            report(&interval)?;
            rates.extend((number >= warm_up).then(|| interval.hits as f64 / interval.length.as_secs_f64()));
            last = now;
        }
        Result::<_>::Ok(rates)
    };
    let rates = rig.attached(variant, LoadIndex(0), hops, || {
        let (rates, done) = options.producers.run(watch)?;
        Ok((rates?, done.iter().map(|one| one.calls).sum()))
    })?;

    let stop = if console::interrupted() { Stop::Interrupted } else { Stop::Complete };
    let mut result =
        Readings::unsampled(stop, started.elapsed()).result("20% trimmed mean over the seconds of one load", None);
    rig.variants.record(&mut result, PROOF);
    let costs: Vec<f64> = rates.iter().map(|rate| 1e9 * options.producers.count as f64 / rate).collect();
    for (metric, unit, samples) in
        [("throughput", Unit::OpsPerSecond, rates), ("per_syscall", Unit::Nanoseconds, costs)]
    {
        result.measurements.extend(Measurement::of_samples(
            "syscall",
            metric,
            rig.params(variant.kind, hops),
            unit,
            &samples,
        ));
    }
    Ok(result)
}
