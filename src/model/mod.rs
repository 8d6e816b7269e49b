//! The vocabulary that all other modules share.

mod arch;
mod benchmark;
mod change;
mod clock;
mod core;
mod form;
mod frame;
mod hops;
mod ids;
mod kind;
mod memory;
mod metric;
mod param;
mod percent;
mod state;
mod unit;
mod warning;

pub use self::arch::Arch;
pub(crate) use self::benchmark::{BenchmarkName, Target};
pub(crate) use self::change::Change;
pub use self::clock::Clock;
pub use self::core::CoreState;
pub(crate) use self::core::{CoreType, Gigahertz, Level};
pub use self::form::Form;
pub(crate) use self::frame::Frame;
pub use self::hops::Hops;
pub(crate) use self::ids::{CpuId, InterfaceIndex, LoadIndex, MapId, ProgramId, Slot};
pub use self::kind::Kind;
pub(crate) use self::memory::Memory;
pub(crate) use self::metric::Metric;
pub(crate) use self::param::Param;
pub(crate) use self::percent::Percent;
pub(crate) use self::state::MapState;
pub(crate) use self::unit::Direction;
pub use self::unit::Unit;
pub(crate) use self::warning::WarningCode;
