//! Timing a program under `BPF_PROG_TEST_RUN`, to a fraction of a nanosecond.
//!
//! The kernel cuts its mean to whole nanoseconds, and a hop can cost less than one. So the system call is
//! timed from outside, less a call that runs the program once; the kernel's figure then bounds the result.

use std::io;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::link::Link;
use crate::kernel::netns::{LOOPBACK, NetNamespace};
use crate::kernel::program::Program;
use crate::kernel::test_run::{TestInput, TestOutput};
use crate::kernel::{host, privilege};
use crate::measure::engine::SamplingLog;
use crate::model::{Clock, ProgramId, WarningCode};
use crate::results::ResultFile;
use crate::target::idle::{default_input, idle_program, load_idle};
use crate::workload::spec::ProgramSpec;

/// The estimator of every benchmark that times short batches of test runs.
pub fn estimator(log: &SamplingLog) -> String {
    format!("20% trimmed mean over loads of each load's {} batch", log.typical())
}

/// A batch this short mostly escapes every interrupt.
pub const BATCH_NS: f64 = 25_000.0;
/// Where only the kernel's figure can be had, each call waits for the dispatcher, so fewer and longer ones are made.
const WHOLE_NS_BATCH_NS: f64 = 500_000.0;
/// A batch of a slow program still has this many runs, so that the error of the single run's time is shared by them.
const FEWEST_REPEATS: f64 = 32.0;
const MOST_REPEATS: f64 = 200_000.0;
/// Other loads have had the caches and the branch predictor since a program last ran. So a batch starts with 1/8 as
/// many runs that are not timed, up to this number.
const MOST_WARM_UP_RUNS: u32 = 64;
const WARM_UP_DIVISOR: u32 = 8;

pub fn warm_up_runs(batch_runs: u32) -> u32 {
    (batch_runs / WARM_UP_DIVISOR).min(MOST_WARM_UP_RUNS)
}

/// The cost of one run, and what the last run returned.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub cost: f64,
    pub returned: u32,
}

/// Keeps one XDP program in the kernel's dispatcher.
///
/// Since Linux 5.6, a repeated test run puts its program in the dispatcher and takes it out again, and each step waits
/// for an RCU grace period. A program that is attached somewhere is there already. So the one being timed is kept
/// attached to a loopback interface that is down, in a namespace of our own.
struct Dispatcher {
    link: Link,
    attached: ProgramId,
    _namespace: NetNamespace,
}

impl Dispatcher {
    fn new(first: &Program) -> io::Result<Dispatcher> {
        let namespace = NetNamespace::new()?;
        let link = namespace.within(|| Link::xdp(first, LOOPBACK))?;
        Ok(Dispatcher { link, attached: first.info()?.id, _namespace: namespace })
    }

    fn hold(&mut self, program: &Program) -> Result<()> {
        let id = program.info()?.id;
        if id != self.attached {
            self.link.update(program).context("cannot keep the program in the XDP dispatcher")?;
            self.attached = id;
        }
        Ok(())
    }
}

/// How runs are timed on this kernel, for one type of program.
enum TimingMethod {
    /// The system call is timed from outside.
    SystemCall,
    /// The system call is timed from outside, while its XDP program is held in the dispatcher.
    HeldInDispatcher(Dispatcher),
    /// An XDP program cannot be held, so only the kernel's own figure leaves the dispatcher out.
    WholeNs,
    /// The clock counts instructions. `clock_read` of them, in a single run's duration, are the clock's own reading.
    Count { clock_read: f64 },
}

pub struct TestRunner {
    pub clock: Clock,
    /// A program that does nothing.
    pub idle: Program,
    /// Whether the kernel runs this type in a loop, whose own cost is then part of every figure. If not, every run is a
    /// single, and all that an idle program's costs is taken off.
    pub has_loop: bool,
    method: TimingMethod,
}

/// Treats a signal as the loss of one batch.
pub fn unless_signalled<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(None),
        other => other.map(Some).context("the kernel refused a test run"),
    }
}

/// The lowest duration in a few tries, since a timer tick may land in some.
fn least_duration(program: &Program, repeat: u32) -> Result<u32> {
    const TRIES: usize = 5;
    let input = default_input();
    let mut least = u32::MAX;
    for _ in 0..TRIES {
        least = least.min(program.test_run(&input, repeat)?.duration);
    }
    Ok(least)
}

/// Proves that the clock counts instructions, and gives what a single run reads beyond a repeated one.
fn check_instruction_clock(prog_type: BpfProgType) -> Result<f64> {
    const ADDED_WORK: u32 = 1000;
    // The JIT may spend several instructions on each of ours. The work alternates between two operations, so the
    // count must grow by some whole number for each pair that is added.
    let shorter = load_idle(&ProgramSpec::idle(ADDED_WORK + 1, 0), prog_type, &[])?;
    let longer = load_idle(&ProgramSpec::idle(2 * ADDED_WORK + 1, 0), prog_type, &[])?;
    let added = i64::from(least_duration(&longer, 1)?) - i64::from(least_duration(&shorter, 1)?);
    ensure!(
        added > 0 && added % i64::from(ADDED_WORK / 2) == 0,
        "the guest's clock does not count instructions: {ADDED_WORK} more read as {added}"
    );
    // All types share the timing loop, and repeats would put an XDP program in the dispatcher.
    let idle = idle_program(BpfProgType::SOCKET)?;
    // Over this many runs, the one reading of the clock rounds to nothing.
    const MANY_RUNS: u32 = 1000;
    Ok(f64::from(least_duration(&idle, 1)?) - f64::from(least_duration(&idle, MANY_RUNS)?))
}

/// Gives the nanoseconds that the whole system call took, and its output.
fn time_call(program: &Program, input: &TestInput, repeat: u32) -> io::Result<(f64, TestOutput)> {
    let started = Instant::now();
    let output = program.test_run(input, repeat)?;
    Ok((started.elapsed().as_nanos() as f64, output))
}

impl TestRunner {
    pub fn new(prog_type: BpfProgType) -> Result<TestRunner> {
        privilege::prepare(prog_type)?;
        let idle = idle_program(prog_type)?;
        let clock = host::clock();
        let has_loop = prog_type.takes_packets();
        let method = if clock == Clock::Instructions {
            let clock_read = check_instruction_clock(if has_loop { prog_type } else { BpfProgType::SOCKET })?;
            TimingMethod::Count { clock_read }
        } else if prog_type == BpfProgType::XDP {
            Dispatcher::new(&idle).map_or(TimingMethod::WholeNs, TimingMethod::HeldInDispatcher)
        } else {
            TimingMethod::SystemCall
        };
        Ok(TestRunner { clock, idle, has_loop, method })
    }

    /// Whether a run's time is that of its whole system call, less one that runs an empty program.
    pub fn times_system_calls(&self) -> bool {
        !self.has_loop && self.clock == Clock::Hardware
    }

    /// Whether going from one program to another takes milliseconds.
    pub fn is_slow_to_switch(&self) -> bool {
        matches!(self.method, TimingMethod::HeldInDispatcher(_) | TimingMethod::WholeNs)
    }

    /// Readies `program` for repeated runs.
    pub fn hold(&mut self, program: &Program) -> Result<()> {
        match &mut self.method {
            TimingMethod::HeldInDispatcher(dispatcher) => dispatcher.hold(program),
            _ => Ok(()),
        }
    }

    /// Readies [`TestRunner::idle`] for repeated runs.
    pub fn hold_idle(&mut self) -> Result<()> {
        match &mut self.method {
            TimingMethod::HeldInDispatcher(dispatcher) => dispatcher.hold(&self.idle),
            _ => Ok(()),
        }
    }

    /// How many runs of this cost make a batch. The number is even, so that alternating paths get equal shares.
    pub fn repeats_for(&self, cost: f64) -> u32 {
        let batch_ns = if matches!(self.method, TimingMethod::WholeNs) { WHOLE_NS_BATCH_NS } else { BATCH_NS };
        let repeats = (batch_ns / cost.max(1.0)).clamp(FEWEST_REPEATS, MOST_REPEATS) as u32;
        repeats / 2 * 2
    }

    /// Times `repeat` runs of a held program over one copy of the input.
    pub fn batch(&self, program: &Program, input: &TestInput, repeat: u32) -> io::Result<Timing> {
        if matches!(self.method, TimingMethod::WholeNs) {
            let output = program.test_run(input, repeat)?;
            // The kernel rounds down, so the middle of its nanosecond is the best guess.
            return Ok(Timing { cost: f64::from(output.duration) + 0.5, returned: output.returned });
        }
        program.test_run(input, warm_up_runs(repeat))?;
        let (first_single_ns, _) = time_call(program, input, 1)?;
        let (second_single_ns, single) = time_call(program, input, 1)?;
        let (batch_ns, batch) = time_call(program, input, repeat + 1)?;
        let cost = (batch_ns - first_single_ns.min(second_single_ns)) / f64::from(repeat);
        // The kernel's mean includes one reading of its clock, which takes less than a single run's duration.
        let kernel_mean = f64::from(batch.duration);
        let clock_read_share = f64::from(single.duration) / f64::from(repeat);
        Ok(Timing { cost: cost.clamp(kernel_mean - clock_read_share, kernel_mean + 1.0), returned: batch.returned })
    }

    /// Gives the exact instructions of one run, under the instruction clock. A timer tick may add to them.
    pub fn count(&self, program: &Program, input: &TestInput) -> io::Result<Timing> {
        let TimingMethod::Count { clock_read } = self.method else { panic!("only the instruction clock counts") };
        let output = program.test_run(input, 1)?;
        Ok(Timing { cost: f64::from(output.duration) - clock_read, returned: output.returned })
    }

    /// Adds the warnings that concern all test runs. `timed` is any program that was run throughout.
    pub fn warn(&self, result: &mut ResultFile, timed: &Program) -> Result<()> {
        if matches!(self.method, TimingMethod::WholeNs) {
            result.warn(
                WarningCode::WholeNs,
                "XDP runs were timed in whole nanoseconds, which blurs short chains; finer timing needs CAP_SYS_ADMIN \
                 and Linux 5.9",
            );
        }
        warn_of_slow_runs(result, timed)
    }
}

/// Warns of what slowed every run of a program that has been run.
pub fn warn_of_slow_runs(result: &mut ResultFile, timed: &Program) -> Result<()> {
    let info = timed.info()?;
    if info.runs > 0 {
        let remedy = "end bpftop or whatever holds them on, and set kernel.bpf_stats_enabled=0";
        result.warn(
            WarningCode::StatsEnabled,
            format!("BPF run-time statistics were on, which adds tens of ns to every run; {remedy}"),
        );
    }
    if !info.jited {
        result.warn(WarningCode::Interpreter, "the programs ran in the interpreter; set net.core.bpf_jit_enable=1");
    }
    Ok(())
}
