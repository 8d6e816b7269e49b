//! Results as text and pictures. Nothing here knows how they were measured.

pub mod across;
pub mod chain;
pub mod compare;
pub mod inspect;
pub mod number;
mod plot;
pub mod report;
pub mod table;
pub mod terminal;
