//! Values as a user wrote them, each with the place where it stands.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A flag with its value, as it was typed.
    Flag(String),
    /// A word of the command line that the error names anyway.
    Argument,
    Line {
        file: Arc<str>,
        line: usize,
    },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Flag(typed) => f.write_str(typed),
            Place::Argument => f.write_str("the command line"),
            Place::Line { file, line } => write!(f, "{file}:{line}"),
        }
    }
}

impl Place {
    pub fn is_in_file(&self) -> bool {
        matches!(self, Place::Line { .. })
    }

    /// Puts the place in front of any error.
    pub fn blame<T>(&self, outcome: Result<T>) -> Result<T> {
        if *self == Place::Argument { outcome } else { outcome.with_context(|| self.to_string()) }
    }

    pub fn error(&self, message: impl fmt::Display) -> Error {
        anyhow!("{self}: {message}")
    }

    pub fn holds<T>(&self, item: T) -> Placed<T> {
        Placed { item, place: self.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed<T> {
    pub item: T,
    pub place: Place,
}

impl<T> Placed<T> {
    /// Makes something of the item, and blames its place if that fails.
    pub fn read<U>(&self, read: impl FnOnce(&T) -> Result<U>) -> Result<U> {
        self.place.blame(read(&self.item))
    }
}

pub type Value = Placed<Written>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Written {
    /// A number or a boolean that stood without quotes. A flag has only text.
    Number(i128),
    Text(String),
    List(Vec<Value>),
    /// Values by name, in the order that they were written.
    Fields(Vec<(String, Value)>),
}
