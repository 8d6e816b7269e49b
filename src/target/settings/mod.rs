//! What a user says about an object, in flags and in a set-up file, and how that becomes a [`Setup`](super::setup::Setup).

pub mod apply;
mod copier;
pub mod decode;
mod dump;
pub mod encode;
mod entries;
pub mod enumerators;
pub mod file;
pub mod globals;
mod pairing;
pub mod request;
pub mod running;
mod slots;
pub mod value;

#[cfg(test)]
mod tests;
