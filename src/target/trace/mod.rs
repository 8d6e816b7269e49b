//! One run's way through a user's chain, step by step, and a set-up file that follows from it. Nothing here is timed.

pub mod copy;
pub mod draft;
pub mod packet;
mod pass;
pub mod steps;
