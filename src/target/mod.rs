//! What a benchmark runs, made ready: built-in chains, a user's chain with its packets, and running programs.

pub mod budget;
pub mod built_in;
pub mod capture;
mod context;
mod effects;
pub mod exploration;
pub mod feed;
mod fixed_helpers;
pub mod form_proof;
pub mod idle;
pub mod live;
pub mod loadable;
pub mod loader;
pub mod logging;
pub mod no_figure;
pub mod outputs;
pub mod packets;
pub mod path;
pub mod path_counts;
mod scalar;
pub mod setup;
mod snapshot;
pub mod surroundings;
pub mod symbols;
pub mod tracer;
pub mod user_chain;
pub mod wrapped;
