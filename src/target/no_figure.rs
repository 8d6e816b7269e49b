//! The outcome where the input is sound, but no honest figure can be had of it.

use std::fmt;

/// It holds the reason. The command line exits 3 on it, where other errors exit 2.
#[derive(Debug)]
pub struct NoFigure(pub String);

impl fmt::Display for NoFigure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no figure: {}", self.0)
    }
}

impl std::error::Error for NoFigure {}
