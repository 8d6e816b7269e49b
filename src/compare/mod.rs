//! What differs between results, and whether that is a regression.

pub mod change;
pub mod gate;
pub mod pair;
pub mod pool;
