//! A running chain under its real traffic. It is only read and sampled.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::time::ClockId;

use super::shares::{Ranges, Tally, additive};
use crate::cli::console;
use crate::kernel::link::Statistics;
use crate::kernel::perf::{Sampler, Scope};
use crate::kernel::{cpu, host, privilege};
use crate::measure::engine::{Readings, Stop};
use crate::model::{Param, Unit, WarningCode};
use crate::results::{Measurement, Params, Proof, ResultFile};
use crate::stats::{self, Estimate};
use crate::target::built_in::HIDDEN_IMAGE;
use crate::target::live::{Chain, Member, Selector};
use crate::util::text;

/// The replicates are this many equal stretches of time.
const SLICES: u32 = 10;
const DRAIN_EVERY: Duration = Duration::from_millis(20);
/// Fewer samples than this give shares that are out by several points.
const FEW_SAMPLES: f64 = 500.0;

pub struct Options {
    pub duration: Duration,
    pub hertz: u64,
    pub statistics: bool,
}

struct Slice {
    tally: Tally,
    seconds: f64,
    runs: u64,
    run_time: Duration,
}

/// By how many percent sampling at this rate slows a busy CPU, tried on a loop of our own.
fn sampling_overhead(hertz: u64) -> Result<f64> {
    let spin = || (0..100).map(|_| cpu::time_reference()).sum::<f64>();
    let ratio = |_| {
        let plain = spin();
        Sampler::open(Scope::ThisThread, hertz).map(|_sampler| spin() / plain)
    };
    Ok(100.0 * (stats::median(&(0..15).map(ratio).collect::<Result<Vec<f64>, _>>()?) - 1.0).max(0.0))
}

struct Watch {
    chain: Chain,
    ranges: Ranges,
    /// How many of the chain's programs are in `ranges`.
    known: usize,
    samplers: Vec<Sampler>,
    next_refresh: Instant,
}

impl Watch {
    /// Looks for programs that have been put in slots, spending at most a twentieth of the time on that.
    fn refresh(&mut self) -> Result<()> {
        let started = Instant::now();
        if started >= self.next_refresh {
            self.chain.refresh()?;
            self.next_refresh = started + 20 * started.elapsed();
        }
        for (number, Member { program, .. }) in self.chain.programs.iter().enumerate().skip(self.known) {
            ensure!(
                self.ranges.add(program, number)?,
                "samples cannot be matched to programs: the JIT is off, or {HIDDEN_IMAGE}"
            );
        }
        self.known = self.chain.programs.len();
        Ok(())
    }

    fn slice(&mut self, length: Duration) -> Result<Slice> {
        let (started, before, mut tally) = (Instant::now(), self.chain.entry().info()?, Tally::default());
        while started.elapsed() < length && !console::interrupted() {
            std::thread::sleep(DRAIN_EVERY.min(length.saturating_sub(started.elapsed())));
            self.refresh()?;
            self.samplers
                .iter_mut()
                .for_each(|sampler| sampler.drain(|chain| tally.add(self.ranges.owner(chain), 1.0)));
        }
        let after = self.chain.entry().info()?;
        Ok(Slice {
            tally,
            seconds: started.elapsed().as_secs_f64(),
            runs: after.runs - before.runs,
            run_time: after.run_time - before.run_time,
        })
    }
}

pub fn run(selector: &Selector, options: &Options) -> Result<ResultFile> {
    let chain = Chain::of(selector.open()?)?;
    let mut watch =
        Watch { chain, ranges: Ranges::default(), known: 0, samplers: Vec::new(), next_refresh: Instant::now() };
    watch.refresh()?;
    let at_start = watch.known;
    let slowdown =
        sampling_overhead(options.hertz).map_err(|_| privilege::lacking("sampling the kernel", "CAP_PERFMON"))?;
    let _statistics = options.statistics.then(Statistics::enable).transpose()?;
    for cpu in host::online_cpus()? {
        watch
            .samplers
            .push(Sampler::open(Scope::Cpu(cpu), options.hertz).with_context(|| format!("cannot sample CPU {cpu}"))?);
    }
    let own_time = || ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from);
    let (started, own_time_before, mut progress, mut slices) =
        (Instant::now(), own_time()?, console::Progress::start(), Vec::new());
    for nth in (1..=SLICES).take_while(|_| !console::interrupted()) {
        slices.push(watch.slice(options.duration / SLICES)?);
        progress.set(f64::from(nth) / f64::from(SLICES));
    }
    let own_share = 100.0 * (own_time()? - own_time_before).div_duration_f64(started.elapsed());

    let stop = if console::interrupted() { Stop::Interrupted } else { Stop::Complete };
    let mut result = Readings::unsampled(stop, started.elapsed()).result("mean over 10 equal stretches of time", None);
    let (names, hertz) = (watch.chain.names()?, watch.samplers[0].hertz);
    let (samples, lost): (f64, u64) = (
        slices.iter().map(|slice| slice.tally.inside()).sum(),
        watch.samplers.iter().map(|sampler| sampler.lost).sum(),
    );
    let checks = vec![
        format!(
            "{samples} {} samples at {hertz} Hz fell in the chain, and {lost} were lost",
            watch.samplers[0].event_name
        ),
        format!(
            "sampling slows a busy CPU by about {slowdown:.1}%, and reading the samples took {own_share:.1}% of one CPU"
        ),
    ];
    result.proofs.push(Proof { kind: "object".to_owned(), checks, ..Proof::default() });
    let prog_type = watch.chain.entry().info()?.prog_type.to_string();
    let params = Params::default()
        .with(Param::Kind, "object")
        .with(Param::Source, "live")
        .with(Param::Entry, names[0].as_str())
        .with(Param::ProgType, prog_type);
    result.measurements = figures(&slices, &names, params, hertz as f64);

    if samples == 0.0 {
        result.warn(
            WarningCode::NoTraffic,
            "no sample fell inside the chain, so it had little or no traffic; send some, or raise --duration",
        );
    } else if samples < FEW_SAMPLES {
        result.warn(
            WarningCode::FewSamples,
            format!("only {samples} samples fell inside the chain; raise --duration or --frequency"),
        );
    }
    if lost > 0 {
        result.warn(WarningCode::SamplesLost, format!("{lost} samples were lost; lower --frequency"));
    }
    if watch.known > at_start {
        result.warn(
            WarningCode::SlotsChanged,
            format!(
                "{} came into the chain's slots meanwhile; old and new are listed apart",
                text::counted(watch.known - at_start, "program")
            ),
        );
    }
    if options.statistics {
        result.warn(WarningCode::StatsEnabled, Statistics::WARNING);
    }
    Ok(result)
}

fn figures(slices: &[Slice], names: &[String], params: Params, hertz: f64) -> Vec<Measurement> {
    let template = Measurement::new("profile", "share", params, Unit::Percent, Estimate::bare(0.0));
    let counted = || slices.iter().filter(|slice| slice.runs > 0);
    let whole = |metric, unit, samples: Vec<f64>| {
        Measurement::of_samples("profile", metric, template.params.clone(), unit, &samples)
    };
    let per_run = whole(
        "per_run",
        Unit::Nanoseconds,
        counted().map(|slice| slice.run_time.as_nanos() as f64 / slice.runs as f64).collect(),
    );
    let throughput =
        whole("throughput", Unit::OpsPerSecond, slices.iter().map(|slice| slice.runs as f64 / slice.seconds).collect());
    let mut figures: Vec<Measurement> =
        per_run.into_iter().flat_map(|per_run| [Some(per_run), throughput.clone()]).flatten().collect();
    let busy: Vec<&Slice> = slices.iter().filter(|slice| slice.tally.inside() > 0.0).collect();
    // Dividing by the mean count, not by each stretch's own, weights the stretches by their traffic.
    let usual = stats::mean(&busy.iter().map(|slice| slice.tally.inside()).collect::<Vec<f64>>());
    for (number, name) in
        names.iter().enumerate().filter(|(number, _)| busy.iter().any(|slice| slice.tally.of(*number) > 0.0))
    {
        let share = busy.iter().map(|slice| slice.tally.of(number)).sum::<f64>() / (usual * busy.len() as f64);
        let shares =
            busy.iter().map(|slice| 100.0 * (share + (slice.tally.of(number) - share * slice.tally.inside()) / usual));
        figures.push(additive(&template, "share", Unit::Percent, name, shares.collect()));
        figures.push(additive(
            &template,
            "cpu_time",
            Unit::Percent,
            name,
            slices.iter().map(|slice| 100.0 * slice.tally.of(number) / hertz / slice.seconds).collect(),
        ));
    }
    figures
}
