//! Results as text and pictures, and in the formats of other tools. Nothing here knows how they were measured.

pub mod across;
mod behaviour;
pub mod bisect;
pub mod breakdown;
mod builds;
mod chain;
pub mod compare;
mod core;
pub mod doctor;
pub mod explain;
pub mod export;
mod form;
mod hop_costs;
pub mod import;
pub mod inspect;
mod net;
pub mod next_step;
pub mod number;
mod paths;
mod plot;
mod profile;
pub mod prose;
mod replay;
pub mod report;
mod select;
mod shifts;
#[cfg(test)]
mod snapshots;
mod spread;
pub mod syscall;
pub mod table;
pub mod terminal;
pub mod top;
mod trace;
mod tune;
