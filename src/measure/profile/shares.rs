//! Splitting time by program, from samples of the instruction pointer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::build::Build;
use crate::kernel::perf::{Sampler, Scope};
use crate::kernel::program::Program;
use crate::measure::engine::Readings;
use crate::measure::stopwatch::{TestRunner, unless_signalled};
use crate::model::{Param, Unit};
use crate::results::{Measurement, ResultFile};
use crate::stats::{self, Estimate};
use crate::target::built_in::HIDDEN_IMAGE;
use crate::util::text::distinct;

const PASS: Duration = Duration::from_millis(1200);
const HERTZ: u64 = 9973;
/// The loads that the pass is divided among.
const SLICES: usize = 10;

/// Which program each address of code belongs to. Names and tags can be shared; addresses cannot.
#[derive(Default)]
pub struct Ranges(BTreeMap<u64, (u64, usize)>);

impl Ranges {
    /// False if the kernel does not show the program's addresses.
    pub fn add(&mut self, program: &Program, number: usize) -> Result<bool> {
        let Some(functions) = program.code()?.filter(|functions| functions[0].address != 0) else { return Ok(false) };
        self.0.extend(functions.iter().map(|code| (code.address, (code.range().end, number))));
        Ok(true)
    }

    /// The innermost program in a call chain: the one that was running, or that called the helper that was.
    pub fn owner(&self, chain: &[u64]) -> Option<usize> {
        chain.iter().find_map(|address| {
            self.0.range(..=address).next_back().filter(|(_, (end, _))| address < end).map(|(_, (_, number))| *number)
        })
    }
}

/// Samples by program, in one stretch of time.
#[derive(Clone, Default)]
pub struct Tally {
    pub by_program: BTreeMap<usize, f64>,
    pub elsewhere: f64,
}

impl Tally {
    pub fn add(&mut self, owner: Option<usize>, weight: f64) {
        *owner.map_or(&mut self.elsewhere, |owner| self.by_program.entry(owner).or_default()) += weight;
    }

    pub fn inside(&self) -> f64 {
        self.by_program.values().sum()
    }

    pub fn of(&self, program: usize) -> f64 {
        self.by_program.get(&program).copied().unwrap_or(0.0)
    }
}

/// A figure that adds up over programs, so a plain mean and not a trimmed one.
pub fn additive(template: &Measurement, metric: &str, unit: Unit, program: &str, samples: Vec<f64>) -> Measurement {
    let Estimate { value, interval } = stats::plain_mean(&samples);
    let estimate = Estimate { value, interval: interval.map(|(low, high)| (low.max(0.0), high)) };
    Measurement {
        samples,
        ..Measurement::new("profile", metric, template.params.clone().with(Param::Program, program), unit, estimate)
    }
}

/// A pass of its own, since sampling slows the chain. If time cannot be split, it gives the reason.
pub fn of_test_runs(
    build: &Build,
    readings: &Readings,
    stopwatch: &mut TestRunner,
    result: &mut ResultFile,
) -> Result<Option<String>> {
    let mut sampler = match Sampler::open(Scope::ThisThread, HERTZ) {
        Ok(sampler) => sampler,
        Err(error) => {
            return Ok(Some(format!("the kernel refused a perf event ({error}); it needs CAP_PERFMON")));
        }
    };
    let (per_run, loads) = (result.measurements[0].clone(), build.loads.len().min(SLICES));
    let mut slices = Vec::new();
    for (index, load) in readings.loads().zip(&build.loads).take(loads) {
        let (mut ranges, mut tally) = (Ranges::default(), Tally::default());
        for (function, program) in &load.programs {
            if !ranges.add(program, function.0)? {
                return Ok(Some(format!("the JIT is off, or {HIDDEN_IMAGE}")));
            }
        }
        if !build.fresh {
            stopwatch.hold(load.entry())?;
        }
        sampler.drain(|_| {});
        // Every case gets the same number of runs in a turn, and its samples count by its weight.
        let runs = (1e6 / per_run.value.max(20.0) / build.found.cases.len() as f64).ceil() as u32;
        let (calls, repeat) = if build.fresh { (runs.div_ceil(8), 1) } else { (1, runs) };
        let started = Instant::now();
        while started.elapsed() < PASS / loads as u32 {
            for case in &build.found.cases {
                (0..calls).try_for_each(|_| unless_signalled(load.entry().test_run(&case.input, repeat)).map(drop))?;
                sampler.drain(|chain| tally.add(ranges.owner(chain), case.weight));
            }
        }
        // With fresh packets most samples fall in the system call round the run, so the idle run stands in for the rest.
        let idle = build.idle_cost(readings, index, Readings::quiet).unwrap_or(0.0);
        let inside = if build.fresh {
            (per_run.value - idle).max(0.0)
        } else {
            per_run.value * tally.inside() / (tally.inside() + tally.elsewhere)
        };
        slices.extend((tally.inside() > 0.0).then_some((tally, inside)));
    }
    if slices.is_empty() {
        return Ok(Some("no sample fell inside the chain".to_owned()));
    }
    let on_paths = build.found.paths.iter().flat_map(|(path, _)| &path.programs).map(|program| program.0);
    for program in distinct(on_paths.chain(slices.iter().flat_map(|(tally, _)| tally.by_program.keys().copied()))) {
        let name = &build.pipeline.recipe.object().functions[program].name;
        let scaled = |whole: fn(f64) -> f64| {
            slices.iter().map(|(tally, inside)| whole(*inside) * tally.of(program) / tally.inside()).collect()
        };
        result.measurements.push(additive(&per_run, "share", Unit::Percent, name, scaled(|_| 100.0)));
        result.measurements.push(additive(&per_run, "self_time", Unit::Nanoseconds, name, scaled(|inside| inside)));
    }
    let check = format!(
        "shares come from {} samples at {} Hz, of which {} were lost",
        sampler.event_name, sampler.hertz, sampler.lost
    );
    result.proofs.iter_mut().for_each(|proof| proof.checks.push(check.clone()));
    Ok(None)
}
