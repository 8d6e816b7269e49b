//! Built-in chains under `BPF_PROG_TEST_RUN`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Sampling;
use super::engine::{self, Cell, Goal, Readings, Schedule, Subject};
use super::grid::{ESTIMATOR, Grid};
use super::stopwatch::{TestRunner, default_input, unless_signalled};
use crate::bpf::prog_type::{BpfProgType, ProgType};
use crate::kernel::cpu::Pinned;
use crate::kernel::program::TestInput;
use crate::model::{Clock, CpuId, Frame, Hops, Kind, LoadIndex, Param, Percent};
use crate::results::{Measurement, Params, ResultFile};
use crate::stats;
use crate::target::built_in::{BuiltInChain, BuiltInChains};
use crate::workload::alternatives;
use crate::workload::chain::Chain;

/// What to measure, and for how long. Start from [`Options::default`], which is what `tailcost chain` runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The kinds to measure. Those that the kernel refuses are listed as skipped.
    pub kinds: Vec<Kind>,
    /// The lengths to measure. The baseline of no hops is always added.
    pub hops: Vec<Hops>,
    /// The type of the programs.
    pub prog_type: ProgType,
    /// The bytes of stack that each program uses, up to 512.
    pub stack_bytes: u32,
    /// The callee-saved registers that each program keeps live, up to 4.
    pub saved_regs: u32,
    /// The ALU instructions that each program runs, up to 4,000.
    pub work: u32,
    /// The CPU to run on. The default is the last one allowed.
    pub cpu: Option<u32>,
    /// The seed for the order of batches. The default is random.
    pub seed: Option<u64>,
    /// Sampling ends once every `per_hop` has this half-width, in percent of its value.
    pub precision_percent: f64,
    /// Or once this time is up. The default grows with the number of kinds.
    pub max_time: Option<Duration>,
    pub(crate) protocol: Option<Protocol>,
}

/// A fixed protocol: `rounds` fresh loads, each with one batch of `repeat` runs at each length.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Protocol {
    pub repeat: u32,
    pub rounds: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            kinds: vec![Kind::Direct, Kind::Indirect, Kind::Subprog],
            hops: Hops::all().collect(),
            prog_type: ProgType::Tc,
            stack_bytes: 0,
            saved_regs: 0,
            work: 0,
            cpu: None,
            seed: None,
            precision_percent: 1.5,
            max_time: None,
            protocol: None,
        }
    }
}

/// Built-in chains as a subject for the engine. Other benchmarks embed it for their test-run figures.
pub(crate) struct Chains {
    pub variants: BuiltInChains,
    pub grid: Grid,
    input: TestInput,
    /// The runs in a batch of each cell; 0 until its cost is known.
    repeats: Vec<u32>,
}

impl Chains {
    pub fn probe(
        kinds: &[Kind],
        lengths: &[Hops],
        prog_type: BpfProgType,
        frame: Frame,
        stopwatch: &TestRunner,
    ) -> Result<Chains> {
        let lengths = Hops::with_baseline(lengths);
        let variants = BuiltInChains::probe(kinds, frame, |kind| {
            if kind.takes_tail_calls() {
                Chain { one_entry: stopwatch.is_slow_to_switch(), ..Chain::new(kind, prog_type, frame) }.spec(&lengths)
            } else {
                alternatives::spec(kind, prog_type, frame, &lengths)
            }
        })?;
        let grid = Grid { rows: variants.runnable.len(), lengths };
        Ok(Chains { variants, input: default_input(), repeats: vec![0; grid.len()], grid })
    }

    pub fn batch(&mut self, stopwatch: &mut TestRunner, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        let (row, hops) = self.grid.locate(cell);
        let variant = &self.variants.runnable[row];
        if stopwatch.clock == Clock::Instructions {
            return count(variant, stopwatch, &self.input, load, hops);
        }
        let (program, _) = variant.enter(load, hops)?;
        stopwatch.hold(program)?;
        let calibrated = self.repeats[cell.0] > 0;
        let Some(lap) = unless_signalled(stopwatch.batch(
            program,
            &self.input,
            if calibrated { self.repeats[cell.0] } else { 64 },
        ))?
        else {
            return Ok(None);
        };
        variant.check_return(hops, lap.returned)?;
        if !calibrated {
            see_every_path(variant, &self.input, load, hops)?;
            self.repeats[cell.0] = stopwatch.repeats_for(lap.cost);
        }
        Ok(calibrated.then_some(lap.cost))
    }

    pub fn visits(&self, stopwatch: &TestRunner) -> Vec<Vec<Cell>> {
        if !stopwatch.is_slow_to_switch() {
            return self.grid.each_cell();
        }
        let entry_program = |cell: &Cell| {
            let (row, hops) = self.grid.locate(*cell);
            (row, self.variants.runnable[row].spec.entries[&hops].program)
        };
        self.grid
            .each_cell()
            .concat()
            .chunk_by(|a, b| entry_program(a) == entry_program(b))
            .map(<[_]>::to_vec)
            .collect()
    }
}

/// Runs singly until each path has ended `times` times, and gives each path's readings.
fn by_path(
    variant: &BuiltInChain,
    hops: Hops,
    times: usize,
    mut run: impl FnMut() -> Result<Option<(u32, f64)>>,
) -> Result<Vec<Vec<f64>>> {
    let mut paths: BTreeMap<u32, Vec<f64>> =
        variant.spec.entries[&hops].returns.iter().map(|value| (*value, Vec::new())).collect();
    for _ in 0..1000 {
        let Some((returned, cost)) = run()? else { continue };
        variant.check_return(hops, returned)?;
        paths.entry(returned).or_default().push(cost);
        if paths.values().all(|costs| costs.len() >= times) {
            break;
        }
    }
    ensure!(
        paths.values().all(|costs| costs.len() >= times),
        "no figure for {}: one of its paths is never taken",
        variant.kind
    );
    Ok(paths.into_values().collect())
}

fn see_every_path(variant: &BuiltInChain, input: &TestInput, load: LoadIndex, hops: Hops) -> Result<()> {
    let (program, _) = variant.enter(load, hops)?;
    by_path(variant, hops, 1, || Ok(unless_signalled(program.test_run(input, 1))?.map(|run| (run.returned, 0.0))))
        .map(drop)
}

/// The mean over paths of each one's exact count. A timer tick lands in at most one of two readings.
fn count(
    variant: &BuiltInChain,
    stopwatch: &TestRunner,
    input: &TestInput,
    load: LoadIndex,
    hops: Hops,
) -> Result<Option<f64>> {
    let (program, _) = variant.enter(load, hops)?;
    let paths = by_path(variant, hops, 3, || {
        Ok(unless_signalled(stopwatch.count(program, input))?.map(|lap| (lap.returned, lap.cost)))
    })?;
    Ok(Some(stats::mean(&paths.iter().map(|costs| stats::median(costs)).collect::<Vec<_>>())))
}

struct Bench {
    chains: Chains,
    stopwatch: TestRunner,
}

impl Subject for Bench {
    fn visits(&self) -> Vec<Vec<Cell>> {
        self.chains.visits(&self.stopwatch)
    }

    fn add_load(&mut self) -> Result<()> {
        self.chains.variants.add_load()
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        self.chains.batch(&mut self.stopwatch, load, cell)
    }

    fn looseness(&self, readings: &Readings) -> Percent {
        self.chains.grid.looseness(readings)
    }
}

impl Options {
    pub(crate) fn of(frame: Frame, sampling: &Sampling) -> Options {
        Options {
            stack_bytes: frame.stack_bytes,
            saved_regs: frame.saved_regs,
            work: frame.work,
            cpu: sampling.cpu.map(|cpu| cpu.0),
            seed: sampling.seed,
            precision_percent: sampling.precision.0,
            max_time: sampling.max_time,
            ..Options::default()
        }
    }

    fn sampling(&self) -> Sampling {
        let Options { cpu, seed, precision_percent, max_time, .. } = *self;
        Sampling { cpu: cpu.map(CpuId), seed, precision: Percent(precision_percent), max_time }
    }

    fn frame(&self) -> Frame {
        Frame { stack_bytes: self.stack_bytes, saved_regs: self.saved_regs, work: self.work }
    }

    fn schedule(&self, bench: &Bench) -> Schedule {
        let seed = self.sampling().seed();
        let slow = bench.stopwatch.is_slow_to_switch();
        let per_kind = Duration::from_millis(if slow { 2000 } else { 800 });
        let goal = self.sampling().goal(per_kind * bench.chains.grid.rows.max(3) as u32);
        match self.protocol {
            Some(Protocol { rounds, .. }) => {
                Schedule { loads: 1, rounds: 1, burst: 1, goal: Goal::Waves(rounds), seed }
            }
            None if slow => Schedule { loads: 16, rounds: 2, burst: 6, goal, seed },
            // With few lengths there is time to look for each load's quiet moments for longer.
            None => {
                Schedule { loads: 20, rounds: (340 / bench.chains.grid.lengths.len()).min(100), burst: 1, goal, seed }
            }
        }
        .for_clock(bench.stopwatch.clock, 1)
    }
}

/// Measures chains on the running kernel. It needs root, and pins the calling thread while it runs.
pub fn run(options: &Options) -> Result<ResultFile> {
    ensure!(!options.kinds.is_empty(), "no kind was asked for");
    options.frame().check()?;
    let pinned = Pinned::to(options.sampling().cpu)?;
    let prog_type = options.prog_type.into();
    let stopwatch = TestRunner::new(prog_type)?;
    let mut chains = Chains::probe(&options.kinds, &options.hops, prog_type, options.frame(), &stopwatch)?;
    if let Some(protocol) = options.protocol {
        chains.repeats.fill(protocol.repeat);
    }
    let mut bench = Bench { chains, stopwatch };
    let schedule = options.schedule(&bench);
    let readings = engine::sample(&mut bench, schedule)?;

    let fixed = options
        .protocol
        .map(|protocol| format!("20% trimmed mean over loads of one batch of {} runs", protocol.repeat));
    let mut result = readings.result(fixed.as_deref().unwrap_or(ESTIMATOR), Some(pinned.cpu));
    let Bench { chains, stopwatch } = bench;
    chains.variants.record(&mut result, "every batch returned the value that only a complete run returns");
    for (row, variant) in chains.variants.runnable.iter().enumerate() {
        let params = Params::of_chain(variant.kind, prog_type, options.frame());
        let figures = figures(&chains.grid, &readings, row, &params, stopwatch.clock);
        result
            .measurements
            .extend(figures.into_iter().map(|figure| Measurement { form: variant.proof.form, ..figure }));
        for load in readings.loads() {
            stopwatch.warn(&mut result, variant.enter(load, Hops::ZERO)?.0)?;
        }
    }
    Ok(result)
}

fn figures(grid: &Grid, readings: &Readings, row: usize, params: &Params, clock: Clock) -> Vec<Measurement> {
    let at = |hops: Hops| params.clone().with(Param::Hops, hops.get());
    let figure = |metric, hops, series: fn(&Grid, &Readings, usize, Hops, super::grid::Summary) -> Vec<f64>| {
        let figure = Measurement::of_samples(
            "chain",
            metric,
            at(hops),
            clock.unit(),
            &series(grid, readings, row, hops, Readings::quiet),
        )?;
        Some(figure.with_mean(stats::mean(&series(grid, readings, row, hops, Readings::mean))))
    };
    let headline = Hops::headline(&grid.lengths);
    let mut figures: Vec<Measurement> =
        headline.and_then(|hops| figure("per_hop", hops, Grid::slopes)).into_iter().collect();
    figures.extend(figure("first_hop", Hops::ONE, Grid::slopes));
    let longest = headline.unwrap_or(Hops::ZERO);
    let means = grid.totals(readings, row, longest, Readings::mean);
    if means.len() > 1 {
        figures.push(Measurement::new("chain", "replicate_sd", at(longest), clock.unit(), stats::deviation(&means)));
    }
    figures.extend(grid.lengths.iter().filter_map(|hops| figure("per_run", *hops, Grid::totals)));
    figures
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Slot;
    use crate::workload::spec::{ChainSpec, JUMPS};

    fn broken(kind: Kind, damage: impl Fn(&mut ChainSpec), after_load: impl Fn(&BuiltInChain)) -> String {
        let mut stopwatch = TestRunner::new(BpfProgType::TC).unwrap();
        let lengths = vec![Hops::ZERO, Hops::LONG];
        let mut attempt = || {
            let mut variants = BuiltInChains::probe(&[kind], Frame::default(), |_| {
                let mut spec = Chain::new(Kind::Direct, BpfProgType::TC, Frame::default()).spec(&lengths);
                damage(&mut spec);
                spec
            })?;
            variants.add_load()?;
            after_load(&variants.runnable[0]);
            variants.runnable[0].load(LoadIndex(0)).check_slots(&variants.runnable[0].spec)?;
            let grid = Grid { rows: 1, lengths: lengths.clone() };
            Chains { variants, grid, input: default_input(), repeats: vec![8; 2] }.batch(
                &mut stopwatch,
                LoadIndex(0),
                Cell(1),
            )
        };
        attempt().map_or_else(|error| format!("{error:#}"), |_| "measured".to_owned())
    }

    #[test]
    #[ignore = "needs root"]
    fn a_chain_is_refused_unless_it_is_whole_and_of_the_claimed_form() {
        assert_eq!(broken(Kind::Direct, |_| {}, |_| {}), "measured");

        let gap = broken(Kind::Direct, |spec| assert!(spec.slots.remove(&Slot(17)).is_some()), |_| {});
        assert!(gap.contains("stopped short. It returned 1016"), "{gap}");

        let short_cut = |variant: &BuiltInChain| {
            let load = variant.load(LoadIndex(0));
            load.map(JUMPS).set_slot(Slot(5), variant.enter(LoadIndex(0), Hops::ZERO).unwrap().0).unwrap();
        };
        let skipping = broken(Kind::Direct, |_| {}, short_cut);
        assert!(skipping.contains("slot 5 does not hold"), "{skipping}");

        if crate::model::Arch::host().has_direct_form() {
            let mislabelled = broken(Kind::Indirect, |_| {}, |_| {});
            assert!(mislabelled.contains("compiled to a direct jump"), "{mislabelled}");
        }
    }
}
