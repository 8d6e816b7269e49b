//! What the benchmarks of replayed code share: its batches, the facts of its result, and how it last checked out.

mod batches;
mod checks;
mod record;

pub use self::batches::ReplayBatches;
pub use self::checks::Checks;
pub use self::record::{add_counts, host_thunks, start_result};
