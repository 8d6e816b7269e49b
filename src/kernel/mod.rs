//! Owned handles to kernel objects, and facts about the host. All of the crate's `unsafe` is here.
//!
//! Every object is held by a file descriptor and nothing is pinned, so dropping a handle, or the death of the
//! process, is all the cleaning up there is.

#![allow(unsafe_code, reason = "this module is the boundary with the kernel and libbpf")]

pub mod attach_type;
pub mod attachments;
pub mod btf;
pub mod buffers;
pub mod child;
pub mod core_design;
pub mod core_probe;
pub mod cpu;
pub mod environment;
pub mod external;
pub mod features;
pub mod host;
pub mod hybrid;
pub mod kallsyms;
pub mod libbpf;
pub mod link;
pub mod load_error;
pub mod loaded_chain;
pub mod program_info;
pub mod test_run;

pub mod map;
pub mod map_contents;
mod map_rows;
mod map_size;
mod mounts;
mod netlink;
pub mod netns;
pub mod perf;
pub mod privilege;
pub mod probe_loops;
pub mod program;
pub mod reference_loop;
pub mod replay;
pub mod resources;
pub mod sampler;
pub mod statistics;
mod sys;
pub mod tsc;
mod unbroken;
pub mod veth;
