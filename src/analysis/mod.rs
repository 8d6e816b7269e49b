//! Conclusions from results and objects. Nothing here touches the system.

pub mod advice;
pub mod bisect;
pub mod change;
pub mod compare;
pub mod description;
pub mod gate;
pub mod graph;
pub mod pool;
pub mod sites;
