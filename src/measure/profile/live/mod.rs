//! A running chain under its real traffic. It is only read and sampled.

mod figures;
mod watch;

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::time::ClockId;

use self::watch::{DRAIN_PERIOD, Slice, Watch};
use crate::kernel::perf::Scope;
use crate::kernel::sampler::Sampler;
use crate::kernel::statistics::Statistics;
use crate::kernel::{privilege, reference_loop};
use crate::measure::driver::command::UsersCommand;
use crate::measure::engine::SamplingLog;
use crate::model::{BenchmarkName, Clock, Param, Percent, WarningCode};
use crate::results::{MeasurementBuilder, Params, Proof, ResultFile};
use crate::stats;
use crate::target::live::{Chain, Selector};
use crate::util::monitor::{Activity, Monitor};
use crate::util::text::counted;

/// The replicates are this many equal stretches of time.
const SLICES: usize = 10;
/// Fewer samples than this give shares that are out by several points.
const FEW_SAMPLES: f64 = 500.0;
/// The cost of sampling is the median of this many trials. Each times this many reference loops, a few ms in all, with
/// sampling and without.
const OVERHEAD_TRIALS: usize = 15;
const LOOPS_PER_TRIAL: usize = 100;

/// How long a chain is sampled.
pub enum Length {
    Time(Duration),
    /// As long as this runs. The samples are of all the chain's work meanwhile, whoever causes it.
    Command(UsersCommand),
}

pub struct Options {
    pub length: Length,
    pub hertz: u64,
    /// Whether to switch on the kernel's run-time statistics.
    pub statistics: bool,
}

/// How much sampling at this rate slows a busy CPU, tried on a loop of our own.
fn sampling_overhead(hertz: u64) -> io::Result<Percent> {
    let time_loops = || (0..LOOPS_PER_TRIAL).map(|_| reference_loop::time()).sum::<f64>();
    let mut overheads = Vec::new();
    for _ in 0..OVERHEAD_TRIALS {
        let plain = time_loops();
        let _sampler = Sampler::open(Scope::ThisThread, hertz)?;
        overheads.push(Percent::of(time_loops() - plain, plain).0);
    }
    Ok(Percent(stats::median(&overheads).max(0.0)))
}

fn own_cpu_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}

fn watch_for(duration: Duration, watch: &mut Watch, monitor: &dyn Monitor) -> Result<Vec<Slice>> {
    let mut progress = monitor.progress_bar();
    let mut slices = Vec::new();
    while slices.len() < SLICES && !monitor.is_cancelled() {
        slices.push(watch.slice(duration / SLICES as u32, monitor)?);
        progress.set(Activity::Measuring, slices.len() as f64 / SLICES as f64);
    }
    Ok(slices)
}

/// The command's time is not known beforehand, so short stretches are taken, and joined at the end.
fn watch_while(
    command: &UsersCommand,
    watch: &mut Watch,
    monitor: &dyn Monitor,
) -> Result<(Vec<Slice>, Option<ExitStatus>)> {
    let mut child = command.start(|| Ok(()))?;
    let (mut short, mut status) = (Vec::new(), None);
    while status.is_none() && !monitor.is_cancelled() {
        short.push(watch.slice(DRAIN_PERIOD, monitor)?);
        status = child.try_wait()?;
    }
    let count = short.len();
    let mut short = short.into_iter();
    let joined =
        |nth: usize| short.by_ref().take((nth + 1) * count / SLICES - nth * count / SLICES).reduce(Slice::followed_by);
    Ok(((0..SLICES).filter_map(joined).collect(), status))
}

pub fn run(selector: &Selector, options: &Options, monitor: &dyn Monitor) -> Result<ResultFile> {
    let mut watch = Watch::new(Chain::of(selector.open()?)?)?;
    let programs_at_start = watch.chain.programs.len();
    let overhead =
        sampling_overhead(options.hertz).map_err(|_| privilege::lacking("sampling the kernel", "CAP_PERFMON"))?;
    let _statistics = if options.statistics { Some(Statistics::enable()?) } else { None };
    watch.start_sampling(options.hertz)?;

    let started = Instant::now();
    let cpu_time_before = own_cpu_time()?;
    let (slices, status) = match &options.length {
        Length::Time(duration) => (watch_for(*duration, &mut watch, monitor)?, None),
        Length::Command(command) => watch_while(command, &mut watch, monitor)?,
    };
    let elapsed = started.elapsed();
    let own_share = Percent::of((own_cpu_time()? - cpu_time_before).as_secs_f64(), elapsed.as_secs_f64());

    let log = SamplingLog::of_watching(elapsed, monitor.is_cancelled());
    let mut result = log.start_result(&format!("mean over {} equal stretches of time", slices.len()), None);
    let Sampler { event_name, hertz, .. } = watch.samplers[0];
    let samples: f64 = slices.iter().map(|slice| slice.tally.in_chain()).sum();
    let lost: u64 = watch.samplers.iter().map(|sampler| sampler.lost).sum();
    result.proofs.push(Proof::of_object(vec![
        format!("{} {event_name} samples at {hertz} Hz fell in the chain, and {lost} were lost", samples as u64),
        format!("sampling slows a busy CPU by about {overhead}, and reading the samples took {own_share} of one CPU"),
    ]));
    let names = watch.chain.names()?;
    let params = Params::default()
        .with(Param::Kind, Param::OBJECT_KIND)
        .with(Param::Source, Param::LIVE_SOURCE)
        .with(Param::Entry, names[0].as_str())
        .with(Param::ProgType, watch.entry_info()?.prog_type.to_string());
    let builder = MeasurementBuilder::new(BenchmarkName::Profile, params, Clock::Hardware);
    result.measurements = figures::of(&slices, &names, &builder, hertz);

    if let Length::Command(command) = &options.length {
        command.warn_of_failure(status, &mut result);
    }
    if samples == 0.0 {
        let message = "no sample fell inside the chain, so it had little or no traffic; send some, or raise --duration";
        result.warn(WarningCode::NoTraffic, message);
    } else if samples < FEW_SAMPLES {
        let message = format!("only {samples} samples fell inside the chain; raise --duration or --frequency");
        result.warn(WarningCode::FewSamples, message);
    }
    if lost > 0 {
        result.warn(WarningCode::SamplesLost, format!("{lost} samples were lost; lower --frequency"));
    }
    let new_programs = watch.chain.programs.len() - programs_at_start;
    if new_programs > 0 {
        let programs = counted(new_programs, "program");
        let message = format!("{programs} came into the chain's slots meanwhile; old and new are listed apart");
        result.warn(WarningCode::SlotsChanged, message);
    }
    if options.statistics {
        result.warn(WarningCode::StatsEnabled, Statistics::WARNING);
    }
    Ok(result)
}
