//! Reading a core's clock and state from user space, in a few microseconds and with no counters.

use std::time::{Duration, Instant};

use super::core_design::CoreDesign;
use super::host;
use super::probe_loops::{self, ProbeLoop};
use crate::model::{Gigahertz, Level};
use crate::stats;

/// A loop runs for at least this long, and for this many steps of the timer, which then blurs it by a percent or so.
const SHORTEST_LOOP_NS: f64 = 1200.0;
const TIMER_STEPS_PER_LOOP: f64 = 40.0;
/// With a timer coarser than this, a probe would take far longer than a batch.
const COARSEST_TIMER_NS: f64 = 2000.0;
/// Calibration takes this many tries of everything, a few hundred microseconds in all.
const TRIES: usize = 48;
/// A busy sibling can spoil every calibration for tens of milliseconds. So they go on for up to this long, until this
/// many in a row agree.
const LONGEST_CALIBRATION: Duration = Duration::from_secs(1);
const AGREEING_CALIBRATIONS: usize = 5;
/// A trial of this many passes shows how many make a loop of the right length.
const TRIAL_PASSES: u64 = 64;
/// The state probe starts with this many passes that are not timed, to fetch its code and train the predictor.
const WARM_UP_PASSES: u64 = 4;
/// No core runs 20 instructions a cycle. An emulator seems to, since it leaves no-ops out.
const LOWEST_REAL_LEVEL: Level = Level(0.05);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProbeReading {
    pub clock: Gigahertz,
    pub level: Level,
}

/// A loop with a number of passes that suits this machine's timer.
#[derive(Clone, Copy, Debug)]
struct SizedLoop {
    code: ProbeLoop,
    passes: u64,
}

impl SizedLoop {
    fn new(code: ProbeLoop, timer: Timer) -> SizedLoop {
        let trials: Vec<f64> = (0..TRIES / 4).map(|_| code.time(TRIAL_PASSES)).collect();
        let pass_ns = (stats::median(&trials) - timer.cost_ns).max(timer.step_ns) / TRIAL_PASSES as f64;
        let loop_ns = SHORTEST_LOOP_NS.max(TIMER_STEPS_PER_LOOP * timer.step_ns);
        SizedLoop { code, passes: (loop_ns / pass_ns).ceil() as u64 }
    }

    /// `timer_ns` is what reading the time adds.
    fn ns_per_step(self, timer_ns: f64) -> f64 {
        (self.code.time(self.passes) - timer_ns).max(1.0) / (self.passes as f64 * self.code.steps())
    }
}

#[derive(Clone, Copy, Debug)]
struct Timer {
    /// The usual time from one reading to the next.
    cost_ns: f64,
    /// The least time between two readings that differ.
    step_ns: f64,
}

impl Timer {
    fn gap() -> f64 {
        Instant::now().elapsed().as_nanos() as f64
    }

    /// What a reading costs at this moment. A sibling slows the timer too, so the usual cost would put the clock out by
    /// a percent or two whenever the core's state is not the one that it had then.
    fn cost_now(self) -> f64 {
        let gap = Timer::gap();
        let was_interrupted = gap > 3.0 * (self.cost_ns + self.step_ns);
        if was_interrupted { self.cost_ns } else { gap }
    }

    fn examine() -> Option<Timer> {
        let gaps: Vec<f64> = (0..20 * TRIES).map(|_| Timer::gap()).collect();
        let step_ns = gaps.iter().copied().filter(|gap| *gap > 0.0).reduce(f64::min)?;
        (step_ns <= COARSEST_TIMER_NS).then(|| Timer { cost_ns: stats::median(&gaps), step_ns })
    }
}

/// The cycles that a multiplication takes, from its time beside that of a one-cycle step. They are 3 on most x86
/// cores, and from 2 to 5 on others. A sibling delays the steps more, so the ratio may fall short of a whole number by
/// more than it may pass one.
fn whole_latency(ratio: f64) -> Option<f64> {
    (2..=6).map(f64::from).find(|latency| (0.88 * latency..=1.04 * latency).contains(&ratio))
}

/// The first latency that enough of these ratios in a row agree on.
fn agreed_latency(ratios: impl Iterator<Item = f64>) -> Option<f64> {
    let mut agreeing = Vec::new();
    for latency in ratios.map(whole_latency) {
        agreeing.retain(|earlier| Some(*earlier) == latency);
        agreeing.extend(latency);
        if agreeing.len() == AGREEING_CALIBRATIONS {
            return latency;
        }
    }
    None
}

#[derive(Clone, Copy, Debug)]
pub struct CoreProbe {
    timer: Timer,
    multiplies: SizedLoop,
    cycles_per_multiply: f64,
    state: SizedLoop,
}

impl CoreProbe {
    /// Makes a probe for the core that this thread is pinned to. There is none where the clock cannot be measured.
    pub fn calibrate(design: &CoreDesign) -> Option<CoreProbe> {
        if !probe_loops::AVAILABLE || host::emulated() {
            return None;
        }
        let timer = Timer::examine()?;
        let multiplies = SizedLoop::new(ProbeLoop::Multiplies, timer);
        let steps = SizedLoop::new(ProbeLoop::OneCycleSteps, timer);
        let started = Instant::now();
        let cycles_per_multiply = agreed_latency(std::iter::from_fn(|| {
            let ratio = |_| multiplies.ns_per_step(timer.cost_ns) / steps.ns_per_step(timer.cost_ns);
            let ratios: Vec<f64> = (0..TRIES).map(ratio).collect();
            (started.elapsed() < LONGEST_CALIBRATION).then(|| stats::quantile(&ratios, 0.75))
        }))?;
        let probe =
            CoreProbe { timer, multiplies, cycles_per_multiply, state: SizedLoop::new(design.state_loop, timer) };
        let levels: Vec<f64> = (0..TRIES).map(|_| probe.read().level.0).collect();
        (Level(stats::median(&levels)) >= LOWEST_REAL_LEVEL).then_some(probe)
    }

    pub fn name(&self) -> &'static str {
        self.state.code.name()
    }

    pub fn read(&self) -> ProbeReading {
        // The first reading of the time after a batch finds its code out of the cache.
        Timer::gap();
        let timer_ns = self.timer.cost_now();
        let before = self.multiplies.ns_per_step(timer_ns);
        self.state.code.time(WARM_UP_PASSES);
        let state_ns = self.state.ns_per_step(timer_ns);
        // An interrupt in the multiplications would make the level seem low, but it seldom hits both runs of them.
        let clock = self.cycles_per_multiply / before.min(self.multiplies.ns_per_step(timer_ns));
        ProbeReading { clock: Gigahertz(clock), level: Level(state_ns * clock) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_is_a_whole_number_or_unknown() {
        assert_eq!([1.97, 2.7, 3.05, 4.0, 4.9].map(whole_latency), [2.0, 3.0, 3.0, 4.0, 5.0].map(Some));
        assert_eq!([1.0, 2.4, 3.4, 9.0, f64::NAN].map(whole_latency), [None; 5]);
    }

    #[test]
    fn a_spell_of_spoilt_calibrations_is_waited_out() {
        let spoilt = [vec![3.2; 300], vec![2.05; 3], vec![2.5; 10]].concat();
        assert_eq!(agreed_latency(spoilt.iter().copied()), None);
        assert_eq!(agreed_latency(spoilt.into_iter().chain([3.0; 5])), Some(3.0));
    }
}
