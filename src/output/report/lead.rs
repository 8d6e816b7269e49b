//! The top of the page, which is all that some readers see.

use crate::compare::change::Verdict;

pub struct Lead {
    pub title: String,
    pub verdict: Option<Verdict>,
    /// Two or three sentences.
    pub answer: Vec<String>,
}
