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
use crate::kernel::program::{Program, TestInput, TestOutput};
use crate::kernel::{host, privilege};
use crate::model::{Clock, ProgramId, WarningCode};
use crate::results::ResultFile;
use crate::workload::packet;
use crate::workload::spec::ProgramSpec;

/// Short enough that most batches escape every interrupt.
const BATCH_NS: f64 = 25_000.0;

/// The cost of one run, and what the last run returned.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    pub cost: f64,
    pub returned: u32,
}

/// A repeated test run puts an XDP program in the kernel's dispatcher and takes it out again, and each step
/// waits for an RCU grace period. A program that is attached somewhere is there already. So the one being
/// timed is kept attached to a loopback interface that is down, in a namespace of our own.
struct Dispatcher {
    link: Link,
    holds: ProgramId,
    _namespace: NetNamespace,
}

impl Dispatcher {
    fn hold(&mut self, program: &Program) -> Result<()> {
        let id = program.info()?.id;
        if std::mem::replace(&mut self.holds, id) != id {
            self.link.update(program).context("cannot keep the program in the XDP dispatcher")?;
        }
        Ok(())
    }
}

pub struct TestRunner {
    pub clock: Clock,
    /// A program that does nothing.
    pub empty: Program,
    dispatcher: Option<Dispatcher>,
    /// Whether only the kernel's own figure can be had.
    whole_ns: bool,
    /// The instructions of the clock's own reading that fall inside a single run's duration.
    clock_read: f64,
}

/// Treats a signal as the loss of one batch.
pub fn unless_signalled<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(None),
        other => other.map(Some).context("the kernel refused a test run"),
    }
}

pub fn default_input() -> TestInput {
    TestInput { packet: packet::udp_frame(), context: Vec::new() }
}

/// A program that does `work` ALU instructions and returns `verdict`.
pub fn idle_program(prog_type: BpfProgType, work: u32, verdict: u32) -> Result<Program> {
    Program::load(&ProgramSpec::idle(work, verdict), prog_type, &[], None)
        .context("the kernel refused an empty program")
}

/// Proves that the clock counts instructions, and gives what a single run reads beyond a repeated one.
fn check_instruction_clock(prog_type: BpfProgType) -> Result<f64> {
    let input = default_input();
    let least = |program: &Program, repeat| -> Result<u32> {
        (0..5).try_fold(u32::MAX, |least, _| Ok(least.min(program.test_run(&input, repeat)?.duration)))
    };
    // Two lengths of one code, since the JIT may spend several instructions on each of ours.
    let (some, more) = (idle_program(prog_type, 1001, 0)?, idle_program(prog_type, 2001, 0)?);
    let added = i64::from(least(&more, 1)?) - i64::from(least(&some, 1)?);
    ensure!(added > 0 && added % 500 == 0, "the guest's clock does not count instructions: 1000 more read as {added}");
    // All types share the timing loop, and repeats would put an XDP program in the dispatcher.
    let empty = idle_program(BpfProgType::SOCKET, 0, 0)?;
    Ok(f64::from(least(&empty, 1)?) - f64::from(least(&empty, 1000)?))
}

impl TestRunner {
    pub fn new(prog_type: BpfProgType) -> Result<TestRunner> {
        privilege::prepare(prog_type)?;
        let empty = idle_program(prog_type, 0, 0)?;
        let mut stopwatch =
            TestRunner { clock: host::clock(), empty, dispatcher: None, whole_ns: false, clock_read: 0.0 };
        if stopwatch.clock == Clock::Instructions {
            stopwatch.clock_read = check_instruction_clock(prog_type)?;
        } else if prog_type == BpfProgType::XDP {
            let hold = |empty: &Program| {
                let namespace = NetNamespace::new()?;
                let link = namespace.within(|| Link::xdp(empty, LOOPBACK))?;
                io::Result::Ok(Dispatcher { link, holds: empty.info()?.id, _namespace: namespace })
            };
            stopwatch.dispatcher = hold(&stopwatch.empty).ok();
            stopwatch.whole_ns = stopwatch.dispatcher.is_none();
        }
        Ok(stopwatch)
    }

    /// Whether going from one program to another takes milliseconds.
    pub fn is_slow_to_switch(&self) -> bool {
        self.dispatcher.is_some() || self.whole_ns
    }

    /// Readies `program` for repeated runs.
    pub fn hold(&mut self, program: &Program) -> Result<()> {
        self.dispatcher.iter_mut().try_for_each(|dispatcher| dispatcher.hold(program))
    }

    pub fn hold_idle(&mut self) -> Result<()> {
        self.dispatcher.iter_mut().try_for_each(|dispatcher| dispatcher.hold(&self.empty))
    }

    /// How many runs of this cost make a batch. It is even, so that alternating paths get equal shares.
    pub fn repeats_for(&self, cost: f64) -> u32 {
        let batch = if self.whole_ns { 20.0 * BATCH_NS } else { BATCH_NS };
        2 * (batch / cost.max(1.0) / 2.0).clamp(16.0, 1e5) as u32
    }

    /// Times `repeat` runs of a held program over one copy of the input.
    pub fn batch(&self, program: &Program, input: &TestInput, repeat: u32) -> io::Result<Lap> {
        if self.whole_ns {
            // The kernel rounds down, so the middle of its nanosecond is the best guess.
            return program
                .test_run(input, repeat)
                .map(|run| Lap { cost: f64::from(run.duration) + 0.5, returned: run.returned });
        }
        let timed = |repeat: u32| -> io::Result<(f64, TestOutput)> {
            let started = Instant::now();
            let outcome = program.test_run(input, repeat)?;
            Ok((started.elapsed().as_nanos() as f64, outcome))
        };
        // Other loads have had the caches and the branch predictor meanwhile.
        program.test_run(input, (repeat / 8).min(64))?;
        let (first, second) = (timed(1)?, timed(1)?);
        let (long, outcome) = timed(repeat + 1)?;
        let cost = (long - first.0.min(second.0)) / f64::from(repeat);
        // The kernel's mean includes one reading of its clock, which a single run's duration is more than.
        let (whole, slack) = (f64::from(outcome.duration), f64::from(second.1.duration) / f64::from(repeat));
        Ok(Lap { cost: cost.clamp(whole - slack, whole + 1.0), returned: outcome.returned })
    }

    /// The exact instructions of one run, under the instruction clock. A timer tick may add to it.
    pub fn count(&self, program: &Program, input: &TestInput) -> io::Result<Lap> {
        program
            .test_run(input, 1)
            .map(|run| Lap { cost: f64::from(run.duration) - self.clock_read, returned: run.returned })
    }

    /// Adds the doubts that concern all test runs. `timed` is any program that was run throughout.
    pub fn warn(&self, result: &mut ResultFile, timed: &Program) -> Result<()> {
        if self.whole_ns {
            result.warn(WarningCode::WholeNs, "XDP runs were timed in whole nanoseconds, which blurs short chains; finer timing needs CAP_SYS_ADMIN and Linux 5.9");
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
