//! Flags that name a program that is running.

use std::path::PathBuf;

use clap::Args;

use crate::model::ProgramId;
use crate::target::live::Selector;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "A running program, in place of a file")]
pub struct LiveArgs {
    /// Its id
    #[arg(long, value_name = "N", group = "target")]
    id: Option<ProgramId>,
    /// Where it is pinned, or its program array is
    #[arg(long, value_name = "PATH", group = "target")]
    pinned: Option<PathBuf>,
    /// Its name
    #[arg(long, value_name = "NAME", group = "target")]
    name: Option<String>,
}

impl LiveArgs {
    /// clap lets at most one of the flags through.
    pub fn selector(&self) -> Option<Selector> {
        match self.clone() {
            LiveArgs { id: Some(id), .. } => Some(Selector::Id(id)),
            LiveArgs { pinned: Some(path), .. } => Some(Selector::Pinned(path)),
            LiveArgs { name, .. } => name.map(Selector::Name),
        }
    }
}
