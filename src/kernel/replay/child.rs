//! The child process that runs replayed code, and its parent's handle to it.

use std::ffi::{c_int, c_void};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};
use nix::unistd::{ForkResult, Pid, fork};

use super::arena::Arena;
use super::confinement::{self, CHANNEL};
use super::run_loop;
use crate::kernel::host;

/// An order takes microseconds. One that has had this much of the CPU is stopped.
pub const TIME_LIMIT: Duration = Duration::from_secs(2);
/// So is one that has taken this long, since code can also hang by waiting. A loaded machine must not pass for that.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// A late child is looked at this often.
const PATIENCE: Duration = Duration::from_millis(100);
/// The parent sends this to a child that is out of time, to learn where it is.
const OUT_OF_TIME: Signal = Signal::SIGALRM;
const REPORTED_SIGNALS: [Signal; 7] =
    [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE, Signal::SIGTRAP, Signal::SIGSYS, OUT_OF_TIME];
/// This holds a signal's frame with the largest vector registers.
const SIGNAL_STACK_BYTES: usize = 128 * 1024;

/// Both ways, a message is this many words.
type Message = [u64; 5];

/// The first word of a message from the child. The others follow in the order named.
mod tag {
    /// It is confined, or the error number says why not.
    pub const STARTED: u64 = 1;
    /// Nanoseconds, and the value returned.
    pub const TIMED: u64 = 2;
    /// The signal, and the instruction pointer.
    pub const SIGNALLED: u64 = 3;
}

/// One batch of runs. Neither number of runs may be zero.
#[derive(Clone, Copy)]
pub struct Order {
    pub entry: u64,
    pub context: u64,
    pub stack_top: u64,
    pub warm_up_runs: u32,
    pub runs: u32,
}

/// Why the child ended during an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Hung,
    BadAccess,
    BadInstruction,
    BadDivision,
    Trap,
    SystemCall,
    /// It ended without a word.
    Vanished,
}

pub enum Report {
    Timed {
        elapsed: Duration,
        returned: u32,
    },
    /// `at` is the address of the instruction that ended it, if that is known.
    Ended {
        ending: Ending,
        at: Option<u64>,
    },
}

/// It is killed and reaped when dropped, and dies with this thread.
pub struct Child {
    pid: Pid,
    channel: UnixStream,
}

fn send(message: Message) {
    // SAFETY: the buffer is as long as is said. A parent that is gone needs no message.
    unsafe { libc::write(CHANNEL, message.as_ptr().cast(), size_of::<Message>()) };
}

fn exit() -> ! {
    // SAFETY: this runs none of the parent's handlers.
    unsafe { libc::_exit(0) }
}

extern "C" fn report_signal(signal: c_int, _info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO, the kernel passes the interrupted context.
    let at = run_loop::instruction_pointer(unsafe { &*context.cast() });
    send([tag::SIGNALLED, signal as u64, at, 0, 0]);
    exit()
}

/// # Safety
///
/// Only the child may call this. `signal_stack` must last as long as it does.
unsafe fn confine(arena: &Arena, signal_stack: &mut [u8]) -> nix::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    let stack = libc::stack_t { ss_sp: signal_stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: signal_stack.len() };
    let report = SigAction::new(SigHandler::SigAction(report_signal), SaFlags::SA_ONSTACK, SigSet::all());
    // SAFETY: the handler makes only system calls, and this process writes to the arena no more.
    unsafe {
        Errno::result(libc::sigaltstack(&stack, std::ptr::null_mut()))?;
        for signal in REPORTED_SIGNALS {
            signal::sigaction(signal, &report)?;
        }
        arena.make_executable()?;
    }
    // Ctrl-C reaches the whole group, and is for the parent to act on.
    let mut blocked = SigSet::all();
    REPORTED_SIGNALS.into_iter().for_each(|signal| blocked.remove(signal));
    blocked.thread_set_mask()?;
    confinement::forbid_system_calls()
}

/// The life of the child. It may be the copy of one thread among several, so it takes no lock and allocates nothing.
///
/// # Safety
///
/// Only the child may call this.
unsafe fn serve(arena: &Arena, channel: RawFd, signal_stack: &mut [u8]) -> ! {
    if confinement::keep_only(channel).is_err() {
        exit();
    }
    // SAFETY: this is the child, and it never returns.
    let failure = unsafe { confine(arena, signal_stack) }.err();
    send([tag::STARTED, failure.map_or(0, |errno| errno as u64), 0, 0, 0]);
    let mut order: Message = [0; _];
    // SAFETY: the buffer is as long as is said.
    while failure.is_none() && unsafe { libc::read(CHANNEL, order.as_mut_ptr().cast(), size_of::<Message>()) } > 0 {
        let [entry, context, stack_top, warm_up_runs, runs] = order;
        // SAFETY: this process is confined.
        let repeat = |runs| unsafe { run_loop::repeat(entry, context, stack_top, runs) };
        // The first reading of the time after a switch of processes is slow.
        let _ = Instant::now();
        repeat(warm_up_runs);
        let started = Instant::now();
        let returned = repeat(runs);
        send([tag::TIMED, started.elapsed().as_nanos() as u64, returned.into(), 0, 0]);
    }
    exit()
}

impl Child {
    /// Starts a child on this thread's CPUs, with a copy of the arena as it is now.
    pub fn start(arena: &Arena) -> Result<Child> {
        ensure!(run_loop::AVAILABLE, "replay runs x86-64 code, so it needs an x86-64 machine");
        let (channel, childs_end) = UnixStream::pair()?;
        channel.set_read_timeout(Some(PATIENCE))?;
        let mut signal_stack = vec![0; SIGNAL_STACK_BYTES];
        // SAFETY: the child makes only system calls.
        let pid = match unsafe { fork() }.context("cannot start the process that replays code")? {
            ForkResult::Parent { child } => child,
            // SAFETY: this is the child.
            ForkResult::Child => unsafe { serve(arena, childs_end.as_raw_fd(), &mut signal_stack) },
        };
        drop(childs_end);
        let mut child = Child { pid, channel };
        match child.receive().context("the process that replays code did not start")? {
            [tag::STARTED, 0, ..] => Ok(child),
            [_, errno, ..] => bail!(
                "code is replayed only in a confined process, and the kernel refused that ({}); it needs seccomp \
                 filters (Linux 4.17), and a policy that lets memory become executable",
                Errno::from_raw(errno as i32).desc().to_lowercase()
            ),
        }
    }

    fn receive(&mut self) -> io::Result<Message> {
        let mut words = [[0; size_of::<u64>()]; _];
        let mut cpu_time_when_late = None;
        for _ in 0..LONGEST_WAIT.div_duration_f64(PATIENCE) as usize {
            match self.channel.read_exact(words.as_flattened_mut()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return read.map(|()| words.map(u64::from_ne_bytes)),
            }
            let cpu_time = Duration::from(nix::time::clock_getcpuclockid(self.pid)?.now()?);
            if cpu_time - *cpu_time_when_late.get_or_insert(cpu_time) >= TIME_LIMIT {
                break;
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    /// After a report that it ended, a child takes no more orders.
    pub fn run(&mut self, order: Order) -> Report {
        let Order { entry, context, stack_top, warm_up_runs, runs } = order;
        let message: Message = [entry, context, stack_top, warm_up_runs.into(), runs.into()];
        let sent = self.channel.write_all(message.map(u64::to_ne_bytes).as_flattened());
        let mut reply = sent.and_then(|()| self.receive());
        let is_late = reply.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
        if is_late {
            // This fails only if the child has just ended.
            let _ = signal::kill(self.pid, OUT_OF_TIME);
            reply = self.receive();
        }
        let (signal, at) = match reply {
            Ok([tag::TIMED, ns, returned, ..]) if !is_late => {
                return Report::Timed { elapsed: Duration::from_nanos(ns), returned: returned as u32 };
            }
            Ok([tag::SIGNALLED, signal, at, ..]) => (Signal::try_from(signal as c_int).ok(), Some(at)),
            _ => (None, None),
        };
        let ending = match signal {
            _ if is_late => Ending::Hung,
            Some(Signal::SIGSEGV | Signal::SIGBUS) => Ending::BadAccess,
            Some(Signal::SIGILL) => Ending::BadInstruction,
            Some(Signal::SIGFPE) => Ending::BadDivision,
            Some(Signal::SIGTRAP) => Ending::Trap,
            Some(Signal::SIGSYS) => Ending::SystemCall,
            _ => Ending::Vanished,
        };
        // These two are reported once their instruction is done.
        let is_past = matches!(ending, Ending::Trap | Ending::SystemCall);
        Report::Ended { ending, at: at.map(|at| at.wrapping_sub(is_past.into())) }
    }

    /// A field of the child's `/proc/PID/status`.
    pub fn status(&self, field: &str) -> Option<String> {
        let status = host::read(format!("/proc/{}/status", self.pid))?;
        host::cpuinfo_field(&status, field).map(str::to_owned)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Until it is reaped, its id can be no other process's.
        let _ = signal::kill(self.pid, Signal::SIGKILL);
        while nix::sys::wait::waitpid(self.pid, None) == Err(Errno::EINTR) {}
    }
}
