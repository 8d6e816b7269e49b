//! Figures that were measured without tailcost, as results.

mod files;
mod formats;
mod numbers;
mod playbook;
mod sweep;
mod table;

pub use self::files::{Import, ImportedFile};
