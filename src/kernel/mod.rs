//! Owned handles to kernel objects, and facts about the host. All of the crate's `unsafe` is here.
//!
//! Every object is held by a file descriptor and nothing is pinned, so dropping a handle, or the death of the
//! process, is all the cleaning up there is.

#![allow(unsafe_code, reason = "this module is the boundary with the kernel and libbpf")]

mod btf;
pub mod child;
pub mod cpu;
pub mod external;
pub mod host;
pub mod libbpf;
pub mod link;
pub mod load;
pub mod map;
pub mod netns;
pub mod perf;
pub mod privilege;
pub mod program;
mod sys;
pub mod veth;
