//! Where the kernels of guests come from: files, apt's sources, and builds.

mod apt;
pub mod build;
pub mod commits;
pub mod debian;
pub mod git;
pub mod image;
mod installable;
pub mod not_fetched;
mod package;
mod parts;
pub mod source;
pub mod unpacked;
