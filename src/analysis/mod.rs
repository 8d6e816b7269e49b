//! Conclusions from results and objects. Nothing here touches the system.

pub mod pool;
