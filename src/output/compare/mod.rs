//! Comparisons, for a terminal, a pull request or a commit message.

mod format;
mod gate;
mod pair;

pub use self::format::Format;
pub use self::gate::gate;
pub use self::pair::{Detail, doubt};
