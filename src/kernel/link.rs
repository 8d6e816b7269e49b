//! Attachments that end when their descriptor closes.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::null;

use libbpf_sys as bpf;

use super::attach_type::AttachType;
use super::mounts;
use super::program::Program;
use super::sys::{check, options, owned};
use crate::model::InterfaceIndex;

pub struct Link(OwnedFd);

impl Link {
    /// `target` is an interface's index, or a descriptor.
    fn new(program: &Program, target: i32, attach_type: u32, flags: u32) -> io::Result<Link> {
        let options = options!(bpf_link_create_opts { flags });
        // SAFETY: the options outlive the call, which opens a descriptor.
        unsafe { owned(bpf::bpf_link_create(program.as_fd().as_raw_fd(), target, attach_type, &options)) }.map(Link)
    }

    /// Attaches as generic XDP (Linux 5.9) to an interface of the calling thread's namespace.
    pub fn xdp(program: &Program, interface: InterfaceIndex) -> io::Result<Link> {
        Link::new(program, interface.0 as i32, bpf::BPF_XDP, bpf::XDP_FLAGS_SKB_MODE)
    }

    /// Attaches to tcx ingress (Linux 6.6) of an interface of the calling thread's namespace.
    pub fn tcx(program: &Program, interface: InterfaceIndex) -> io::Result<Link> {
        Link::new(program, interface.0 as i32, bpf::BPF_TCX_INGRESS, 0)
    }

    /// Attaches to the named raw tracepoint or, with no name, to the function given when the program was loaded.
    pub fn tracing(program: &Program, tracepoint: Option<&CStr>) -> io::Result<Link> {
        let name = tracepoint.map_or(null(), CStr::as_ptr);
        // SAFETY: the name is null or outlives the call, which opens a descriptor.
        unsafe { owned(bpf::bpf_raw_tracepoint_open(name, program.as_fd().as_raw_fd())) }.map(Link)
    }

    /// Attaches to the cgroup that every process is in (Linux 5.7). It is for guests alone.
    pub fn root_cgroup(program: &Program, attach_type: AttachType) -> io::Result<Link> {
        const CGROUPS: &str = "/sys/fs/cgroup";
        let root = mounts::with_private(CGROUPS, "cgroup2", || std::fs::File::open(CGROUPS))?;
        Link::new(program, root.as_raw_fd(), attach_type.0, 0)
    }

    /// Swaps the program with no gap.
    pub fn update(&self, program: &Program) -> io::Result<()> {
        // SAFETY: null stands for no options.
        check(unsafe { bpf::bpf_link_update(self.0.as_raw_fd(), program.as_fd().as_raw_fd(), null()) }).map(drop)
    }
}
