//! A running chain under its real traffic. It is only read and sampled.

mod figures;
mod structure;
mod watch;

use std::collections::BTreeMap;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::watch::{DRAIN_PERIOD, Slice, Watch};
use crate::kernel::statistics::Statistics;
use crate::measure::driver::command::UsersCommand;
use crate::measure::engine::SamplingLog;
use crate::measure::stacks::{REPLICATES, Tally, own_cpu_time, record_hop_share};
use crate::model::{BenchmarkName, Clock, Param, Percent, ProgramId, Unit, WarningCode};
use crate::results::{MeasurementBuilder, Params, Proof, ResultFile};
use crate::stats;
use crate::target::live::{Chain, Selector};
use crate::util::monitor::{Activity, Monitor};
use crate::util::text::counted;

/// The replicates are this many equal stretches of time.
const SLICES: usize = REPLICATES;
/// Fewer samples than this give shares that are out by several points.
const FEW_SAMPLES: f64 = 500.0;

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
    let chain = Chain::of(selector.open()?)?;
    let programs_at_start = chain.programs.len();
    let _statistics = if options.statistics { Some(Statistics::enable()?) } else { None };
    let mut watch = Watch::start(chain, options.hertz)?;
    let overhead = watch.collector.slowdown();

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
    watch.collector.switch(false)?;
    let (event_name, hertz) = (watch.collector.counter.name(), watch.collector.hertz);
    let samples: f64 = slices.iter().map(|slice| slice.tally.in_chain()).sum();
    let lost = watch.collector.lost();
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
    let programs = || watch.chain.programs.iter().map(|member| member.id).zip(&names);
    result.measurements = figures::of(&slices, programs(), &builder, &watch.collector);
    let names: BTreeMap<ProgramId, &str> = programs().map(|(id, name)| (id, name.as_str())).collect();
    let tallies: Vec<Tally> = slices.iter().map(|slice| slice.tally.clone()).collect();
    let total = || stats::plain_mean(&figures::cpu_times(&slices, &watch.collector, |_| true));
    let (stacks, hops) = structure::stacks(&watch, &names, &tallies)?;
    result.stacks = stacks.map(|stacks| stacks.with_total(total(), Unit::Percent));
    result.hops = hops;
    record_hop_share(&builder, &mut result);
    structure::record(&watch, &names, &mut result)?;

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
        result.warn(
            WarningCode::SamplesLost,
            format!("the kernel dropped {lost} of the samples; if that is many, lower --frequency"),
        );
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
