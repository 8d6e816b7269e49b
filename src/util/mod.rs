//! Files, text, digests, and the progress and cancellation of long work. Nothing here knows of BPF.

pub mod checkout;
pub mod compression;
pub mod digest;
pub mod encoding;
pub mod error;
pub mod files;
pub mod monitor;
pub mod ranges;
#[cfg(test)]
pub mod testing;
pub mod text;
