//! Chains under real traffic, between two network namespaces.

mod figures;
mod rig;
pub mod timer;
pub mod traffic;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use self::rig::{Attachment, Rig};
use self::timer::{Timer, TimerKind};
use self::traffic::{Protocol, Received, Traffic};
use super::engine::{self, Cell, Goal, Schedule, Subject};
use super::grid::Grid;
use super::stopwatch::idle_program;
use crate::bpf::prog_type::{BpfProgType, ProgType};
use crate::bpf::verdict;
use crate::kernel::external::IPERF3;
use crate::kernel::map::Map;
use crate::kernel::veth::Pair;
use crate::kernel::{host, privilege};
use crate::model::{Frame, Hops, Kind, LoadIndex};
use crate::results::ResultFile;
use crate::target::built_in::BuiltInChains;
use crate::target::user_chain::UserChain;
use crate::workload::chain::Chain;
use crate::workload::harness::PacketCounter;
use crate::workload::wrapper;

/// The modules that a guest needs for this benchmark.
pub const MODULES: &[&str] = &["veth", "sch_ingress", "cls_bpf"];
const LOADS: usize = 16;
const WINDOW: Duration = Duration::from_millis(4);
const WINDOWS_A_VISIT: usize = 4;
/// Counters are read while they move, which blurs a window by about one packet.
const FEWEST_PACKETS: u64 = 200;
const STALL: Duration = Duration::from_secs(2);

pub enum Workload<'a> {
    Chains { kinds: Vec<Kind>, hops: Vec<Hops>, frame: Frame, prog_type: ProgType },
    Object(&'a UserChain),
}

pub struct Options<'a> {
    pub workload: Workload<'a>,
    pub protocol: Protocol,
    pub payload: u32,
    pub timer: Option<TimerKind>,
    pub duration: Duration,
    pub seed: u64,
}

struct Bench<'a> {
    rig: Rig<'a>,
    grid: Grid,
    counters: &'a Map,
    timer: Timer<'a>,
    attachment: Attachment<'a>,
    traffic: Traffic<'a>,
    attached: Option<(LoadIndex, Cell)>,
    /// Packets a second, by cell and load.
    rates: Vec<Vec<Vec<f64>>>,
}

impl Subject for Bench<'_> {
    fn visits(&self) -> Vec<Vec<Cell>> {
        self.grid.each_cell()
    }

    fn add_load(&mut self) -> Result<()> {
        let load = LoadIndex(self.rates.first().map_or(0, Vec::len));
        self.rates.iter_mut().for_each(|loads| loads.push(Vec::new()));
        self.rig.add_load()?;
        (0..self.grid.len())
            .map(|cell| self.grid.locate(Cell(cell)))
            .try_for_each(|(row, hops)| self.timer.watch(self.rig.entry(load, row, hops)?))
    }

    fn batch(&mut self, load: LoadIndex, cell: Cell) -> Result<Option<f64>> {
        let (row, hops) = self.grid.locate(cell);
        let entry = self.rig.entry(load, row, hops)?;
        let swapped = self.attached.replace((load, cell)) != Some((load, cell));
        if swapped {
            self.attachment.set(entry)?;
        }
        // The first window after a swap shows whether a user's chain lets its packets through.
        let on_trial = swapped && matches!(self.rig, Rig::Object { .. }) && hops == wrapper::WRAPPED;
        let received = on_trial.then(|| self.traffic.received()).transpose()?;
        let (started, before) = (Instant::now(), self.timer.read(entry)?);
        let (packets, time) = loop {
            std::thread::sleep(WINDOW);
            self.traffic.check()?;
            let now = self.timer.read(entry)?;
            if now.0 - before.0 >= FEWEST_PACKETS {
                break (now.0 - before.0, now.1 - before.1);
            }
            let cause = if on_trial {
                "the chain drops or redirects it; see its verdict with `tailcost profile`"
            } else {
                "the timer saw none of it"
            };
            ensure!(started.elapsed() < STALL, "the traffic stopped for {} s: {cause}", STALL.as_secs());
        };
        let rate = packets as f64 / started.elapsed().as_secs_f64();
        if let Some(before) = received {
            // The receiver counts a datagram only once it has read it, so what was queued before the swap proves
            // nothing. It must get more than its queue holds, and has a second to.
            let passing = |_| {
                std::thread::sleep(Duration::from_millis(1));
                self.traffic.received().is_ok_and(|now| now.delivered - before.delivered >= packets / 2 + 1000)
            };
            ensure!(
                (0..1000).any(passing),
                "the chain drops or redirects the traffic, so it is not what a receiver would see; set it up with --map or --set, and check its verdict with `tailcost profile`"
            );
        }
        self.rates[cell.0][load.0].push(rate);
        Ok(Some(time as f64 / packets as f64))
    }
}

/// The timer that was asked for, or the first that works here.
fn start_timer<'a>(options: &Options, counters: &'a Map, prog_type: BpfProgType) -> Result<Timer<'a>> {
    let built_in = matches!(options.workload, Workload::Chains { .. });
    match options.timer {
        Some(TimerKind::Clock) if !built_in => Err(anyhow!(
            "--timer clock needs a last program of ours, which an object lacks; use fexit, kprobe or stats"
        )),
        Some(choice) => Timer::start(choice, counters, prog_type).with_context(|| {
            format!(
                "--timer {} cannot be used here; leave --timer out, or try it under `tailcost matrix`",
                choice.name()
            )
        }),
        None if built_in => Timer::start(TimerKind::Clock, counters, prog_type),
        None => [TimerKind::Fexit, TimerKind::Kprobe]
            .into_iter()
            .find_map(|choice| Timer::start(choice, counters, prog_type).ok())
            .map_or_else(|| Timer::start(TimerKind::Stats, counters, prog_type), Ok),
    }
}

/// What is left of a run once the traffic and the timer have stopped.
struct Outcome<'a> {
    rig: Rig<'a>,
    grid: Grid,
    readings: engine::Readings,
    rates: Vec<Vec<Vec<f64>>>,
    received: Received,
    timer: TimerKind,
    hook: &'static str,
    entered: u64,
}

pub fn run(options: &Options) -> Result<ResultFile> {
    let prog_type = match &options.workload {
        Workload::Chains { prog_type, .. } => (*prog_type).into(),
        Workload::Object(pipeline) => pipeline.prog_type(),
    };
    ensure!(
        [BpfProgType::TC, BpfProgType::XDP].contains(&prog_type),
        "traffic can be sent through tc and xdp programs, not {prog_type} ones; use --prog-type"
    );
    IPERF3.find()?;
    privilege::prepare(prog_type)?;
    if let Workload::Object(pipeline) = options.workload {
        pipeline.explore()?.check_room_for_wrapper()?;
    }
    let pair = Pair::new().map_err(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => privilege::lacking("making network namespaces", "CAP_SYS_ADMIN and CAP_NET_ADMIN"),
        _ => anyhow!("cannot make a veth pair between two namespaces ({error}); the kernel needs CONFIG_NET_NS and the veth module"),
    })?;
    let counters = Map::from_spec(&PacketCounter::MAP)?;
    figures::result(options, prog_type, &under_traffic(options, prog_type, &pair, &counters)?)
}

fn under_traffic<'a>(
    options: &Options<'a>,
    prog_type: BpfProgType,
    pair: &'a Pair,
    counters: &'a Map,
) -> Result<Outcome<'a>> {
    let (pass, clock) = (verdict::pass(prog_type), host::clock());
    let idle = idle_program(prog_type, 0, pass)?;
    // Attaching to clsact loads the module whose function the kprobe needs.
    let mut attachment = Attachment::new(pair, prog_type, &idle, options.timer != Some(TimerKind::Kprobe))?;
    let timer = start_timer(options, counters, prog_type)?;
    if timer.choice == TimerKind::Kprobe && attachment.name == "tcx" {
        attachment = Attachment::new(pair, prog_type, &idle, false)?;
    }
    let harness = PacketCounter { counters: counters.id, clocked: timer.choice == TimerKind::Clock, verdict: pass };
    let (rig, grid) = match &options.workload {
        Workload::Chains { kinds, hops, frame, .. } => {
            let lengths = Hops::with_baseline(hops);
            let variants = BuiltInChains::probe(kinds, *frame, |kind| {
                Chain { harness: Some(&harness), ..Chain::new(kind, prog_type, *frame) }.spec(&lengths)
            })?;
            let grid = Grid { rows: variants.runnable.len(), lengths };
            (Rig::Chains(variants), grid)
        }
        Workload::Object(pipeline) => {
            let rig = Rig::Object { pipeline, spec: wrapper::spec(prog_type, &harness), loads: Vec::new() };
            (rig, Grid { rows: 1, lengths: vec![wrapper::BASELINE, wrapper::WRAPPED] })
        }
    };
    let round = WINDOW * (LOADS * WINDOWS_A_VISIT * grid.len().max(1)) as u32;
    let rounds = options.duration.div_duration_f64(round).round().max(1.0) as u32;
    let traffic =
        Traffic::start(pair, options.protocol, options.payload, 10 * round * rounds + Duration::from_secs(60))?;
    let mut bench =
        Bench { rates: vec![Vec::new(); grid.len()], rig, grid, counters, timer, attachment, traffic, attached: None };
    let schedule = Schedule {
        loads: LOADS,
        rounds: rounds as usize,
        burst: WINDOWS_A_VISIT,
        goal: Goal::Waves(1),
        seed: options.seed,
    };
    let readings = engine::sample(&mut bench, schedule.for_clock(clock, 3))?;

    let Bench { rig, grid, counters, timer, attachment, traffic, rates, .. } = bench;
    let received = traffic.received()?;
    attachment.set(&idle)?;
    drop(traffic);
    // A packet that is still inside the chain has entered and not ended.
    std::thread::sleep(Duration::from_millis(20));
    let counts = counters.counters()?;
    let (entered, ended) = (counts[PacketCounter::ENTERED], counts[PacketCounter::ENDED]);
    match rig {
        Rig::Chains(_) => {
            ensure!(entered == ended, "no figure: {entered} packets entered the chains and {ended} reached their end")
        }
        Rig::Object { .. } => ensure!(
            ended == 0,
            "no figure: {ended} of {entered} packets fell through the wrapper and never reached the object"
        ),
    }
    Ok(Outcome { rig, grid, readings, rates, received, timer: timer.choice, hook: attachment.name, entered })
}
