//! Exit statuses.

use std::process::ExitCode;

use crate::compare::change::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Regression = 1,
    Error = 2,
    Inconclusive = 3,
    /// These two are for `git bisect run` alone.
    Untestable = 125,
    StopBisecting = 128,
    Interrupted = 130,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Exit {
        match verdict {
            Verdict::Slower | Verdict::BehaviourChanged => Exit::Regression,
            Verdict::Inconclusive => Exit::Inconclusive,
            _ => Exit::Done,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(exit as u8)
    }
}
