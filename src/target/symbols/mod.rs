//! From sampled addresses to programs, functions, lines, helpers and maps. It all comes from the kernel, so it is the same
//! for a chain that we loaded and for one that was running. An object's file only adds its DWARF.

mod addresses;
mod code;
mod frames;
mod helper_names;
mod routes;
mod source_files;

pub use self::addresses::{Addresses, SampledStack};
pub use self::code::{ProgramCode, RunningSite};
pub use self::frames::{Charge, Subject, Symbolizer};
pub use self::routes::Routes;
