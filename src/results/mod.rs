//! The result file, which every benchmark writes and every other command reads.
//!
//! `docs/results.md` describes the format. A file that one release wrote opens in every later one.

pub(crate) mod export;
pub(crate) mod file;
pub(crate) mod import;
mod model;
mod params;

pub use model::{Clock, Environment, Form, Measurement, ResultFile, Skipped, Unit, Warning};
pub(crate) use model::{Histogram, Identity, Method, PathTaken, Proof, Reference};
pub use params::Params;
