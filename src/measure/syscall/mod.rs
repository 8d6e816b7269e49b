//! Chains on the `sys_enter` tracepoint, under real system calls.

pub mod bench;
mod hook;
pub mod producers;

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use strum::IntoStaticStr;

use self::hook::SysEnter;
use self::producers::{Producers, time_calls};
use super::engine::{self, Cell, Goal, Readings, Schedule, Subject};
use super::grid::Grid;
use super::stopwatch;
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::{host, privilege};
use crate::model::{Clock, Frame, Hops, Kind, LoadIndex, Param, Unit};
use crate::results::{Measurement, Params, ResultFile};
use crate::stats;
use crate::target::built_in::{BuiltInChain, BuiltInChains};
use crate::workload::chain::{Chain, HARNESS};
use crate::workload::harness::{PidNamespace, Process, SyscallCounter};

const PROOF: &str =
    "the runs that started and those that ended, counted in the kernel by path, equal the system calls made";
const LOADS: usize = 12;
/// The inode that the kernel gives its first PID namespace.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Attach {
    /// raw_syscalls/sys_enter, through perf
    Tracepoint,
    /// sys_enter, with no perf event and no tracefs
    RawTracepoint,
}

pub struct Options {
    pub kinds: Vec<Kind>,
    pub hops: Vec<Hops>,
    pub frame: Frame,
    pub attach: Attach,
    pub producers: Producers,
    pub warm_up: Duration,
    pub duration: Duration,
    pub seed: u64,
}

/// The chains, and the place to attach them.
struct Rig<'a> {
    options: &'a Options,
    variants: BuiltInChains,
    prog_type: BpfProgType,
    hook: RefCell<SysEnter>,
}

impl<'a> Rig<'a> {
    fn new(options: &'a Options, lengths: &[Hops]) -> Result<Rig<'a>> {
        let perf = options.attach == Attach::Tracepoint;
        let prog_type = if perf { BpfProgType::TRACEPOINT } else { BpfProgType::RAW_TRACEPOINT };
        privilege::prepare(prog_type)?;
        let hook = RefCell::new(SysEnter::new(perf)?);
        let namespace = std::fs::metadata("/proc/self/ns/pid")
            .ok()
            .map(|file| PidNamespace { device: file.dev(), inode: file.ino() });
        let process = Process {
            id: std::process::id(),
            namespace: namespace.filter(|namespace| namespace.inode != FIRST_PID_NAMESPACE),
        };
        let variants = BuiltInChains::probe(&options.kinds, options.frame, |kind| {
            let counter = SyscallCounter { process, prog_type, alternates: kind == Kind::Mixed };
            Chain { harness: Some(&counter), ..Chain::new(kind, prog_type, options.frame) }.spec(lengths)
        })?;
        Ok(Rig { options, variants, prog_type, hook })
    }

    fn params(&self, kind: Kind, hops: Hops) -> Params {
        Params::of_chain(kind, self.prog_type, self.options.frame)
            .with(Param::Producers, self.options.producers.count)
            .with(Param::Hops, hops.get())
    }

    /// Runs `work`, which says how many calls it made, with a chain attached, and proves that each ran through it.
    fn attached<T>(
        &self,
        variant: &BuiltInChain,
        load: LoadIndex,
        hops: Hops,
        work: impl FnOnce() -> Result<(T, u64)>,
    ) -> Result<T> {
        let (program, counters) = (variant.enter(load, hops)?.0, variant.load(load).map(HARNESS));
        counters.reset()?;
        let attached = self.hook.borrow_mut().attach(program)?;
        let (outcome, calls) = work()?;
        check_hits(&counters.counters()?, calls, variant.kind)
            .with_context(|| format!("no figure for {} at {hops} hops", variant.kind))?;
        self.hook.borrow_mut().detach(attached, counters)?;
        Ok(outcome)
    }
}

fn check_hits(counters: &[u64], calls: u64, kind: Kind) -> Result<()> {
    let [entered, ended] =
        [SyscallCounter::ENTERED, SyscallCounter::ENDED].map(|place| [counters[place], counters[place + 1]]);
    ensure!(
        entered[0] + entered[1] == calls,
        "{calls} system calls were made and the kernel counted {}; if producers share a CPU, pin them with -a",
        entered[0] + entered[1]
    );
    ensure!(entered == ended, "by path, {entered:?} runs started and {ended:?} reached the end");
    // Each CPU alternates by itself, so each may be one call ahead.
    let balanced = if kind == Kind::Mixed {
        entered[0].abs_diff(entered[1]) <= host::online_cpus()?.len() as u64
    } else {
        entered[1] == 0
    };
    ensure!(balanced, "its paths were taken {entered:?} times");
    Ok(())
}

/// The grid's cells, then one with nothing attached.
struct Bench<'a> {
    rig: Rig<'a>,
    grid: Grid,
    clock: Clock,
    slice: Duration,
    /// Calls a second, by cell and load.
    rates: Vec<Vec<Vec<f64>>>,
}

impl Bench<'_> {
    /// Gives the cost of a call and the rate of all producers, and the number of calls.
    fn produce(&self) -> Result<((f64, f64), u64)> {
        if self.clock == Clock::Instructions {
            // The difference of two lengths leaves out the clock's own reading. They are short, so that some tries
            // escape the kernel's occasional work: arm64 refills a pool of random numbers every 48 calls.
            const TRIES: u64 = 4;
            const CALLS: u64 = 4;
            let least = |calls| (0..TRIES).map(|_| time_calls(calls)).fold(f64::INFINITY, f64::min);
            return Ok((((least(2 * CALLS) - least(CALLS)) / CALLS as f64, 0.0), TRIES * 3 * CALLS));
        }
        let ((), done) = self.rig.options.producers.run(|| std::thread::sleep(self.slice))?;
        let quiet: Vec<f64> = done.iter().map(|one| stats::quantile(&one.batches, 0.1)).collect();
        let (calls, longest) = done
            .iter()
            .fold((0, Duration::ZERO), |(calls, longest), one| (calls + one.calls, longest.max(one.elapsed)));
        Ok(((stats::mean(&quiet), calls as f64 / longest.as_secs_f64()), calls))
    }
}

impl Subject for Bench<'_> {
    fn visits(&self) -> Vec<Vec<Cell>> {
        // A kind's lengths are subtracted from one another, so they run close together.
        let cells: Vec<Cell> = (0..=self.grid.len()).map(Cell).collect();
        cells.chunks(self.grid.lengths.len()).map(<[_]>::to_vec).collect()
    }

    fn add_load(&mut self) -> Result<()> {
        self.rates.iter_mut().for_each(|loads| loads.push(Vec::new()));
        self.rig.variants.add_load()
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        let (row, hops) = self.grid.locate(cell);
        if self.clock == Clock::Instructions {
            // The guest has one CPU, so the last program's detaching would be counted too. Waiting is free there.
            self.rig.hook.borrow_mut().clear();
        }
        let (cost, rate) = match self.rig.variants.runnable.get(row) {
            Some(variant) => self.rig.attached(variant, load, hops, || self.produce())?,
            None => {
                self.rig.hook.borrow_mut().clear();
                self.produce()?.0
            }
        };
        self.rates[cell.0][load.0].push(rate);
        Ok(Some(cost))
    }
}

pub fn run(options: &Options) -> Result<ResultFile> {
    let (lengths, clock) = (Hops::with_baseline(&options.hops), host::clock());
    ensure!(
        clock == Clock::Hardware || options.producers.count == 1,
        "a guest that counts instructions has one CPU; use one producer"
    );
    let rig = Rig::new(options, &lengths)?;
    let grid = Grid { rows: rig.variants.runnable.len(), lengths };
    // The raw tracepoint makes each change of program wait for a grace period, so its slices are longer.
    let slice = Duration::from_millis(if options.attach == Attach::Tracepoint { 3 } else { 20 });
    let visits = (LOADS * (grid.len() + 1)) as u32;
    let burst = (options.duration / visits).div_duration_f64(slice).ceil().max(1.0) as u32;
    if clock == Clock::Hardware {
        options.producers.run(|| crate::cli::console::sleep(options.warm_up))?;
    }
    let mut bench =
        Bench { rates: vec![Vec::new(); grid.len() + 1], rig, grid, clock, slice: options.duration / visits / burst };
    let schedule =
        Schedule { loads: LOADS, rounds: 1, burst: burst as usize, goal: Goal::Waves(1), seed: options.seed };
    let readings = engine::sample(&mut bench, schedule.for_clock(clock, 1))?;

    let mut result = readings
        .result("20% trimmed mean over loads of the median slice; a slice's cost is its 10th-percentile batch", None);
    bench.rig.variants.record(&mut result, PROOF);
    result.measurements = figures(&bench, &readings);
    for variant in bench.rig.variants.runnable.iter().filter(|_| readings.loads().next().is_some()) {
        stopwatch::warn_of_slow_runs(&mut result, variant.enter(LoadIndex(0), Hops::ZERO)?.0)?;
    }
    Ok(result)
}

fn figures(bench: &Bench, readings: &Readings) -> Vec<Measurement> {
    let Bench { rig, grid, clock, rates, .. } = bench;
    let of_cell = |cell: Cell, params: Params| {
        let rates: Vec<f64> = rates[cell.0]
            .iter()
            .filter(|rounds| !rounds.is_empty() && *clock == Clock::Hardware)
            .map(|rounds| stats::mean(rounds))
            .collect();
        let costs = readings.replicates(|load| readings.median(load, cell));
        [
            Measurement::of_samples("syscall", "per_syscall", params.clone(), clock.unit(), &costs),
            Measurement::of_samples("syscall", "throughput", params, Unit::OpsPerSecond, &rates),
        ]
    };
    let nothing = Params::default().with(Param::Kind, "none").with(Param::Producers, rig.options.producers.count);
    let mut figures: Vec<Measurement> = of_cell(Cell(grid.len()), nothing).into_iter().flatten().collect();
    for (row, variant) in rig.variants.runnable.iter().enumerate() {
        let slope = |metric, hops| {
            Measurement::of_samples(
                "syscall",
                metric,
                rig.params(variant.kind, hops),
                clock.unit(),
                &grid.slopes(readings, row, hops, Readings::median),
            )
        };
        let slopes =
            [Hops::headline(&grid.lengths).and_then(|hops| slope("per_hop", hops)), slope("first_hop", Hops::ONE)];
        let cells = grid
            .lengths
            .iter()
            .filter_map(|hops| Some(of_cell(grid.cell(row, *hops)?, rig.params(variant.kind, *hops))))
            .flatten();
        figures.extend(
            slopes.into_iter().chain(cells).flatten().map(|figure| Measurement { form: variant.proof.form, ..figure }),
        );
    }
    figures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hits_must_match_the_calls_path_by_path() {
        assert!(check_hits(&[50, 50, 50, 50], 100, Kind::Mixed).is_ok());
        for (counters, kind) in
            [([100, 100, 100, 100], Kind::Mixed), ([50, 50, 50, 0], Kind::Mixed), ([50, 50, 50, 50], Kind::Direct)]
        {
            assert!(check_hits(&counters, 100, kind).is_err(), "{counters:?}");
        }
        assert!(check_hits(&[100_000, 0, 100_000, 0], 100_000, Kind::Mixed).is_err());
    }
}
