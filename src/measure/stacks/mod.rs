//! Where the time goes inside a chain. Test runs, commands, running chains and `top` all sample and name through this.

mod collector;
mod loaded;
mod naming;
mod rate;
mod running;
mod tally;

pub use self::collector::{Collector, Reach, own_cpu_time, sampling_error};
pub use self::loaded::{LoadedChain, Ran};
pub use self::running::{RunningProgram, of_running};
pub use self::tally::{REPLICATES, Tally, part, record_hop_share, sampled_part};
