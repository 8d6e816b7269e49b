//! Where the kernels of guests come from: files, Debian's archive, and builds.

pub mod archive;
pub mod build;
pub mod debian;
pub mod image;
pub mod source;
