//! The library's functions for a chain of one's own. Each takes plain options, prints nothing, and calls what its command does.

mod compare;
mod inspect;
mod profile;
mod setup;

pub use self::compare::{CompareOptions, Comparison, compare};
pub use self::inspect::{Finding, Inspection, Site, inspect};
pub use self::profile::{ProfileOptions, profile};
pub use self::setup::Setup;
