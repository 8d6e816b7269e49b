//! A command of the user's, whose work makes the events that are measured.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result};

use crate::kernel::child::{self, Running};
use crate::model::{CpuId, Param, WarningCode};
use crate::results::{Params, ResultFile};
use crate::util::digest::short_digest;
use crate::util::files;

#[derive(Clone, Debug)]
pub struct UsersCommand {
    /// The program, and its arguments.
    pub words: Vec<OsString>,
    /// Whether its output goes to stderr, since stdout has the result file.
    pub is_diverted: bool,
    pub cpu: Option<CpuId>,
}

impl UsersCommand {
    pub fn name(&self) -> String {
        files::name_of(Path::new(&self.words[0]))
    }

    /// Its arguments are only in a digest, since they may tell of the machine.
    pub fn identify(&self, params: Params) -> Params {
        let arguments = short_digest(self.words[1..].iter().map(|word| word.as_encoded_bytes()));
        params.with(Param::Command, self.name()).with(Param::Arguments, arguments)
    }

    /// Starts it as the user who called sudo. The new process does `first` while it still has our privileges.
    pub fn start(&self, first: impl FnMut() -> io::Result<()> + Send + Sync + 'static) -> Result<Running> {
        let mut command = child::users_command(&self.words[0], first)?;
        command.args(&self.words[1..]);
        if self.is_diverted {
            command.stdout(io::stderr().as_fd().try_clone_to_owned()?);
        }
        if let Some(cpu) = self.cpu {
            child::pin(&mut command, &[cpu])?;
        }
        Running::spawn(&mut command).with_context(|| format!("cannot run {}", self.words[0].to_string_lossy()))
    }

    /// It has no status if it was still running at an interrupt.
    pub fn warn_of_failure(&self, status: Option<ExitStatus>, result: &mut ResultFile) {
        if let Some(status) = status.filter(|status| !status.success() && !result.partial) {
            let message =
                format!("{} failed ({status}), so the figures may be of other work than you meant", self.name());
            result.warn(WarningCode::CommandFailed, message);
        }
    }
}
