//! The one way to run tailcost elsewhere, in a guest or on a host: what travels, and how results are kept.

pub mod bundle;
pub mod fleet;
pub mod guest;
pub mod job;
pub mod kernels;
pub mod matrix;
pub mod settings;
pub mod store;
