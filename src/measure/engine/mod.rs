//! The one sampling engine: it makes fresh loads, keeps them alive, and visits them in shuffled order.
//!
//! Where the JIT's code lands moves its cost by several percent, and a freed load's place is given to the next.
//! So the replicate is a load, and none is freed before the end. Short shuffled batches spread the machine's
//! slow periods evenly over everything that is compared.

mod benchmark;
mod log;
mod readings;
mod sampler;
mod schedule;

pub use self::benchmark::{Benchmark, relative_half_width};
pub use self::log::SamplingLog;
pub use self::readings::{Cost, Readings, Summary};
pub use self::sampler::sample;
pub use self::schedule::{Goal, Schedule};
