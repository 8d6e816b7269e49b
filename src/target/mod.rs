//! What a benchmark runs, made ready: built-in chains, a user's chain with its packets, and running programs.

pub mod built_in;
pub mod context;
pub mod live;
pub mod logging;
pub mod packets;
pub mod paths;
pub mod setup;
pub mod user_chain;
