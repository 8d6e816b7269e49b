//! Programs that are already running: finding one, and following its arrays. Nothing is changed.

mod analysis;
mod census;
mod chain;
mod extensions;
mod functions;
mod selector;
mod sites;

pub use self::analysis::analyse;
pub use self::census::{Census, SiteCounts};
pub use self::chain::{Chain, unique_names};
pub use self::functions::{full_name, map_names};
pub use self::selector::Selector;
pub use self::sites::{Ways, sites_of};
