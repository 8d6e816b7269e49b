//! One run's way through a user's chain, step by step, and a set-up file that follows from it. Nothing here is timed.

pub mod copy;
pub mod draft;
mod flags;
mod lines;
pub mod packet;
mod pass;
pub mod steps;
#[cfg(test)]
mod tests;
