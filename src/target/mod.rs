//! What a benchmark runs, made ready: built-in chains, a user's chain with its packets, and running programs.

pub mod built_in;
mod context;
pub mod exploration;
mod fixed_helpers;
pub mod form_proof;
pub mod idle;
pub mod live;
pub mod loadable;
pub mod loader;
mod logging;
mod outputs;
pub mod packets;
pub mod path;
mod scalar;
pub mod setup;
pub mod symbols;
pub mod user_chain;
pub mod wrapped;
