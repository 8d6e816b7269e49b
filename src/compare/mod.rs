//! What differs between results, and whether that is a regression.

pub mod behaviour;
pub mod builds;
pub mod change;
pub mod code;
mod deciding;
mod doubt;
pub mod drift;
pub mod explanation;
pub mod footing;
mod forms;
pub mod gains;
pub mod gate;
mod likeness;
mod live;
pub mod pair;
pub mod pool;
pub mod row;
pub mod shifts;
pub mod sides;
pub mod vote;
