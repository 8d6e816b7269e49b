//! Programs that are already running: finding one, and following its arrays. Nothing is changed.

mod analysis;
mod chain;
mod functions;
mod selector;

pub use self::analysis::analyse;
pub use self::chain::Chain;
pub use self::functions::full_name;
pub use self::selector::Selector;
