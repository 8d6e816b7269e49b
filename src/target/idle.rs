//! Programs that do nothing, and the packet to run them on. They show what a run costs by itself.

use std::os::fd::BorrowedFd;

use anyhow::{Context, Result};

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::program::Program;
use crate::kernel::test_run::TestInput;
use crate::workload::packet;
use crate::workload::spec::ProgramSpec;

/// The built-in packet, with no context.
pub fn default_input() -> TestInput {
    TestInput { packet: packet::udp_frame(), context: Vec::new() }
}

/// A program that returns 0 at once.
pub fn idle_program(prog_type: BpfProgType) -> Result<Program> {
    load_idle(&ProgramSpec::idle(0, 0), prog_type, &[])
}

/// Loads a [`ProgramSpec::idle`].
pub fn load_idle(spec: &ProgramSpec, prog_type: BpfProgType, maps: &[BorrowedFd]) -> Result<Program> {
    Program::load(spec, prog_type, maps).context("the kernel refused an empty program")
}
