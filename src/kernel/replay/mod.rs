//! Running machine code that is not ours, in a child process that can do nothing else.

mod arena;
mod child;
mod confinement;
mod run_loop;

pub use self::arena::Arena;
pub use self::child::{Child, Ending, Order, Report, TIME_LIMIT};
pub use self::run_loop::AVAILABLE;
