//! The one sampling engine: it makes fresh loads, keeps them alive, and visits them in shuffled order.
//!
//! Where the JIT's code lands moves its cost by several percent, and a freed load's place is given to the next.
//! So the replicate is a load, and none is freed before the end. Short shuffled batches spread the machine's
//! slow periods evenly over everything that is compared.
//!
//! | Word | Meaning |
//! |---|---|
//! | Load | One fresh copy, in the kernel, of everything that is timed |
//! | Cell | One thing to time in each load, such as a kind at a length |
//! | Batch | One timing of one cell in one load. What it shows is a reading |
//! | Visit | The batches of one group of cells in one load, back to back |
//! | Round | One visit to each group in each load of a wave, in shuffled order |
//! | Wave | Some new loads, and all their rounds |
//! | Retake | A visit that is made again, because too few of its batches found the core quiet |
//! | Replicate | The one number that a load's readings give for a figure |

mod benchmark;
mod core;
mod log;
mod quiet;
mod readings;
mod sampler;
mod schedule;
#[cfg(test)]
mod tests;
mod watched;

pub use self::benchmark::{Benchmark, relative_half_width};
pub use self::core::{Conditions, Core};
pub use self::log::SamplingLog;
pub use self::readings::{Cost, Readings, Summary};
pub use self::sampler::sample;
pub use self::schedule::{FEWEST_LOADS, Goal, LOADS_PER_SLOW_WAVE, LOADS_PER_WAVE, ONE_EXACT_BATCH, Schedule, Wait};
pub use self::watched::WatchedCore;
