//! Conclusions from results and objects. Nothing here touches the system.

pub mod change;
pub mod compare;
pub mod gate;
pub mod pool;
