//! Where the kernels of guests come from: files, Debian's archive, and builds.

pub mod build;
pub mod compression;
pub mod debian;
pub mod image;
mod package;
mod parts;
pub mod source;
