//! `tailcost top`

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::console::{self, Console};
use super::exit::Exit;
use super::{common, top_screen};
use crate::measure::top::Top;
use crate::output::top;
use crate::results::file::to_json;
use crate::util::monitor::Monitor;

/// No CPU's ring of samples fills in this time.
const DRAIN_PERIOD: Duration = Duration::from_millis(50);
/// Text that goes to no terminal has room for whole names.
const WIDTH_OF_A_FILE: usize = 250;

#[derive(Args, Debug)]
#[command(after_help = "Examples:
  sudo tailcost top
  sudo tailcost top --once --duration 5
  sudo tailcost top --json
Keys: up and down choose a chain, Enter opens it, p f l h m split it, Esc goes back, q quits.")]
pub struct TopArgs {
    /// Print one interval and end, as it does anyway without a terminal
    #[arg(long)]
    once: bool,
    /// The same, as JSON
    #[arg(long)]
    json: bool,
    /// The length of an interval
    #[arg(short, long, value_name = "SECS", default_value = "1", value_parser = common::seconds)]
    duration: Duration,
    /// Samples a second on each CPU [default: up to 499, as many as slow a busy CPU by 0.5%]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    frequency: Option<u64>,
}

impl TopArgs {
    fn print_once(&self, mut top: Top, console: &Console) -> Result<Exit> {
        while top.elapsed() < self.duration && !console.is_cancelled() {
            if !top.work(DRAIN_PERIOD) {
                std::thread::sleep(DRAIN_PERIOD.min(self.duration.saturating_sub(top.elapsed())));
            }
        }
        top.end_interval()?;
        while top.work(DRAIN_PERIOD) && !console.is_cancelled() {}
        let overview = top.overview();
        let width = io::stdout().is_terminal().then(top_screen::size).map_or(WIDTH_OF_A_FILE, |(columns, _)| columns);
        console::print(&if self.json { to_json(&overview) } else { top::text(&overview, width) })?;
        Ok(if console.is_cancelled() { Exit::Interrupted } else { Exit::Done })
    }

    pub fn run(&self, console: &Console) -> Result<Exit> {
        console.catch_interrupts()?;
        let top = Top::start(self.frequency)?;
        if self.once || self.json || !io::stdout().is_terminal() || !io::stdin().is_terminal() {
            return self.print_once(top, console);
        }
        top_screen::run(top, self.duration, DRAIN_PERIOD, console)?;
        Ok(Exit::Done)
    }
}
