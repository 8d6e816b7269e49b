//! Results as text and pictures. Nothing here knows how they were measured.

pub mod across;
pub mod chain;
pub mod number;
mod plot;
pub mod table;
pub mod terminal;
