//! `BPF_PROG_TEST_RUN`: running a program on a packet of our own.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use libbpf_sys as bpf;

use super::program::Program;
use super::sys::{check, options};

/// What a test run is given.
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

impl Program {
    /// Runs the program `repeat` times over one copy of the input. A signal ends this with `Interrupted`.
    pub fn test_run(&self, input: &TestInput, repeat: u32) -> io::Result<TestOutput> {
        self.test_run_into(input, repeat, &mut Vec::new())
    }

    /// Makes a test run, and puts the packet as the runs left it in `output`, unless that is empty.
    pub fn test_run_into(&self, input: &TestInput, repeat: u32, output: &mut Vec<u8>) -> io::Result<TestOutput> {
        let or_null = |bytes: &[u8]| if bytes.is_empty() { std::ptr::null() } else { bytes.as_ptr().cast() };
        let mut options = options!(bpf_test_run_opts {
            data_in: or_null(&input.packet),
            data_size_in: input.packet.len() as u32,
            ctx_in: or_null(&input.context),
            ctx_size_in: input.context.len() as u32,
            data_out: if output.is_empty() { std::ptr::null_mut() } else { output.as_mut_ptr().cast() },
            data_size_out: output.len() as u32,
            repeat: repeat as i32,
        });
        // SAFETY: each buffer is as long as its size says.
        check(unsafe { bpf::bpf_prog_test_run_opts(self.as_fd().as_raw_fd(), &mut options) })?;
        output.truncate(options.data_size_out as usize);
        Ok(TestOutput { returned: options.retval, duration: options.duration })
    }
}
