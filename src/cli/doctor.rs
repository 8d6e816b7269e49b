//! `tailcost doctor`

use anyhow::Result;
use clap::Args;

use super::console;
use super::exit::Exit;
use crate::measure::doctor::{self, Status};
use crate::output;
use crate::results::file::to_json;

#[derive(Args, Debug)]
#[command(after_help = "Example:
  sudo tailcost doctor")]
pub struct DoctorArgs {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

impl DoctorArgs {
    pub fn run(&self) -> Result<Exit> {
        let checks = doctor::examine();
        let text = if self.json { to_json(&checks) } else { output::doctor::text(&checks) };
        console::print(&text)?;
        let any_failed = checks.iter().any(|check| check.status == Status::Fail);
        Ok(if any_failed { Exit::Error } else { Exit::Done })
    }
}
