//! What is true of a user's programs: their sites, their graph, and what is worth changing.

pub mod advice;
pub mod analysis;
pub mod costs;
pub mod denial;
pub mod description;
pub mod finding;
pub mod graph;
pub mod sites;
mod stack;
