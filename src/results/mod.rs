//! The result file, which every benchmark writes and every other command reads.
//!
//! `docs/reference/results.md` describes the format. A file that one release wrote opens in every later one.

mod breakdown;
mod chain;
mod cycles;
mod environment;
mod evidence;
pub(crate) mod file;
mod measurement;
mod output;
mod params;
mod result_file;
mod rounding;
mod scenarios;
mod stacks;
mod trace;
mod tuning;

pub(crate) use self::breakdown::{Breakdown, Part};
pub use self::chain::HopTaken;
pub(crate) use self::chain::StoredFinding;
pub use self::cycles::Cycles;
pub use self::environment::Environment;
pub(crate) use self::environment::Setting;
pub(crate) use self::evidence::{ArrayContents, CoreRecord, Histogram, HopLine, Method, Reference};
pub use self::evidence::{PathTaken, Proof, Skipped, Warning};
pub use self::measurement::Measurement;
pub(crate) use self::measurement::{Identity, MeasurementBuilder};
pub(crate) use self::output::{OtherBuild, Output, ReturnCount};
pub use self::params::Params;
pub use self::result_file::ResultFile;
pub(crate) use self::stacks::{Frame, FrameKind, Interval, Skid, Stacks, TitledStacks};
pub(crate) use self::trace::{TraceStep, TracedRun};
pub(crate) use self::tuning::{IndexShare, TriedRewrite, TunedSite, Tuning};
pub use crate::model::{Clock, CoreState, Form, Unit};
