//! The kinds of error that a caller can tell apart, with [`Error::downcast_ref`](anyhow::Error::downcast_ref) or
//! [`Error::is`](anyhow::Error::is). Any other failure, such as a lack of memory, is none of them.

use std::fmt;

use anyhow::Error;

/// An option, an object, a set-up file, a packet or a result is missing or wrong, or two results cannot be compared.
#[derive(Clone, Debug)]
pub struct InvalidInput(pub(crate) String);

/// The process may not load or read BPF programs. It takes root, in the host's own user namespace.
#[derive(Clone, Debug)]
pub struct PermissionDenied {
    pub(crate) message: String,
    /// Whether sudo would mend it.
    pub(crate) needs_sudo: bool,
}

/// The kernel would not load the chain. The message has the verifier's objection, or what this kernel lacks.
#[derive(Clone, Debug)]
pub struct Refused(pub(crate) String);

/// The chain returned something else than the `expect_return` of its set-up file.
#[derive(Clone, Debug)]
pub struct UnexpectedReturn(pub(crate) String);

/// The input is sound, but no honest figure can be had of it. The command exits 3 on this, and 2 on other errors.
#[derive(Clone, Debug)]
pub struct NoFigure(pub(crate) String);

impl InvalidInput {
    /// Any failure of a step that only reads its input.
    pub(crate) fn of(error: Error) -> Error {
        InvalidInput(format!("{error:#}")).into()
    }
}

impl fmt::Display for InvalidInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for PermissionDenied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for UnexpectedReturn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for NoFigure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no figure: {}", self.0)
    }
}

impl std::error::Error for InvalidInput {}
impl std::error::Error for PermissionDenied {}
impl std::error::Error for Refused {}
impl std::error::Error for UnexpectedReturn {}
impl std::error::Error for NoFigure {}
