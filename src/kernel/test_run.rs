//! `BPF_PROG_TEST_RUN`: running a program on a packet of our own.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Instant;

use libbpf_sys as bpf;

use super::program::Program;
use super::sys::{check, options};
use super::unbroken;

/// What a test run is given. A raw tracepoint has no packet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TestInput {
    pub packet: Vec<u8>,
    pub context: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct TestOutput {
    /// What the last run returned.
    pub returned: u32,
    /// The kernel's mean over the runs, cut to whole nanoseconds.
    pub duration: u32,
}

/// What runs made of a packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub returned: u32,
    pub packet: Vec<u8>,
    pub context: Vec<u8>,
}

/// Room in the output for a chain that makes its packet longer, and for any kernel's `struct __sk_buff`.
const GROWTH_BYTES: usize = 8192;
const CONTEXT_BYTES: usize = 512;

impl Program {
    /// Runs the program `repeat` times over one copy of the input. A signal ends this with `Interrupted`.
    pub fn test_run(&self, input: &TestInput, repeat: u32) -> io::Result<TestOutput> {
        self.test_run_into(input, repeat, &mut Vec::new(), &mut Vec::new())
    }

    /// Makes a test run, and gives the packet as the runs left it, and the context too if `has_context`.
    pub fn outcome(&self, input: &TestInput, repeat: u32, has_context: bool) -> io::Result<Outcome> {
        let mut packet = vec![0; input.packet.len() + GROWTH_BYTES];
        let mut context = vec![0; if has_context { CONTEXT_BYTES } else { 0 }];
        let returned = self.test_run_into(input, repeat, &mut packet, &mut context)?.returned;
        packet.shrink_to_fit();
        Ok(Outcome { returned, packet, context })
    }

    /// The kernel neither repeats nor times this type (Linux 5.10), so the duration is that of the whole system call.
    /// It makes only that call, and so is safe between fork and exec.
    pub fn run_raw_tracepoint(&self, arguments: &[u8]) -> io::Result<TestOutput> {
        let ctx_in = if arguments.is_empty() { std::ptr::null() } else { arguments.as_ptr().cast() };
        let mut options = options!(bpf_test_run_opts { ctx_in, ctx_size_in: arguments.len() as u32 });
        let started = Instant::now();
        // SAFETY: the buffer is as long as its size says.
        check(unsafe { bpf::bpf_prog_test_run_opts(self.as_fd().as_raw_fd(), &mut options) })?;
        Ok(TestOutput {
            returned: options.retval,
            duration: started.elapsed().as_nanos().try_into().unwrap_or(u32::MAX),
        })
    }

    /// The kernel fills `packet` and `context`, unless they are empty.
    fn test_run_into(
        &self,
        input: &TestInput,
        repeat: u32,
        packet: &mut Vec<u8>,
        context: &mut Vec<u8>,
    ) -> io::Result<TestOutput> {
        if input.packet.is_empty() {
            packet.clear();
            context.clear();
            return self.run_raw_tracepoint(&input.context);
        }
        let or_null = |bytes: &[u8]| if bytes.is_empty() { std::ptr::null() } else { bytes.as_ptr().cast() };
        let room = |bytes: &mut [u8]| if bytes.is_empty() { std::ptr::null_mut() } else { bytes.as_mut_ptr().cast() };
        let mut options = options!(bpf_test_run_opts {
            data_in: or_null(&input.packet),
            data_size_in: input.packet.len() as u32,
            ctx_in: or_null(&input.context),
            ctx_size_in: input.context.len() as u32,
            data_out: room(packet),
            data_size_out: packet.len() as u32,
            ctx_out: room(context),
            ctx_size_out: context.len() as u32,
            repeat: repeat as i32,
        });
        unbroken::test_run(repeat, || {
            // SAFETY: each buffer is as long as its size says.
            check(unsafe { bpf::bpf_prog_test_run_opts(self.as_fd().as_raw_fd(), &mut options) })
        })?;
        packet.truncate(options.data_size_out as usize);
        context.truncate(options.ctx_size_out as usize);
        Ok(TestOutput { returned: options.retval, duration: options.duration })
    }
}
