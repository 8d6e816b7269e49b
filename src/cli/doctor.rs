//! `tailcost doctor`

use anyhow::Result;
use clap::Args;

use super::console;
use super::exit::Exit;
use crate::measure::doctor;
use crate::output::table::paragraph;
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
        let mut text = String::new();
        for check in &checks {
            text += &format!(
                "{:<5}{:<21}{}\n",
                check.status.word(),
                check.name,
                crate::util::text::printable(&check.found)
            );
            let advice = [&check.effect, &check.remedy].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
            text.extend(
                paragraph(&advice, 74)
                    .lines()
                    .filter(|line| !line.is_empty())
                    .map(|line| format!("{:26}{}\n", "", line.trim())),
            );
        }
        console::print(&if self.json { to_json(&checks) } else { text })?;
        Ok(if checks.iter().any(|check| check.status == doctor::Status::Fail) { Exit::Error } else { Exit::Done })
    }
}
