//! Results as text and pictures, and in the formats of other tools. Nothing here knows how they were measured.

pub mod across;
pub mod bisect;
pub mod chain;
pub mod compare;
pub mod export;
pub mod import;
pub mod inspect;
pub mod net;
pub mod number;
mod plot;
pub mod profile;
pub mod report;
#[cfg(test)]
mod snapshots;
pub mod spread;
pub mod syscall;
pub mod table;
pub mod terminal;
