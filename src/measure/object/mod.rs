//! Timing a user's chain under test runs, for `profile`, `spread` and `net`.
//!
//! A chain may keep state, change its packet, or be slow once in a thousand runs. So a survey first runs it until its
//! state has settled, and finds the pace that it must be timed at. Batches of its logging copy then run among the timed
//! ones, on the same maps, and at the end the two are held against each other.
//!
//! | Word | Meaning |
//! |---|---|
//! | Repeat | One of many runs that a single system call makes over one copy of a packet |
//! | Single | A run that is a system call of its own, with a fresh packet and context |
//! | Slice | Runs that take some tens of microseconds together |
//! | Long batch | Many slices, with a probe of the core after each. It holds a fair share of rare runs |

mod counts;
mod cpu_time;
mod doubts;
mod driver;
mod pace;
mod survey;
mod unevenness;

pub use self::counts::remove_ticks;
pub use self::doubts::{Doubt, until_beyond_doubt};
pub use self::driver::{Batch, Driver, IDLE_REPEATS, SINGLE_NS, SINGLES, SYSTEM_CALL_ERROR, time_idle_singles};
pub use self::pace::Pace;
