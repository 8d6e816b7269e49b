//! What is true of a user's programs: their sites, their graph, and what is worth changing.

mod advice;
pub mod analysis;
pub mod compatibility;
pub mod costs;
pub mod denial;
pub mod description;
pub mod finding;
pub mod graph;
pub mod inspection;
mod kernels;
pub mod known;
pub mod refusals;
mod routes;
pub mod sites;
mod slots;
mod stack;
