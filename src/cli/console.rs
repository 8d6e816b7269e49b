//! The terminal: results on stdout, all else on stderr, and Ctrl-C.

use std::io;
use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::remote::job::UNTAGGED_ERRORS;
use crate::util::monitor::Monitor;
use crate::util::text::{printable, printable_lines};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// Off until the command line turns it on, so that the library stays silent.
static TALKING: AtomicBool = AtomicBool::new(false);

pub fn set_talking(talking: bool) {
    TALKING.store(talking, Ordering::Relaxed);
}

/// From now on Ctrl-C asks for an orderly stop. Not every command needs one, and a second Ctrl-C is not obeyed
/// more harshly, since sudo and timeout deliver one signal twice.
pub fn catch_interrupts() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Sleeps, unless Ctrl-C comes first.
pub fn sleep(time: Duration) {
    let started = Instant::now();
    while !interrupted() && started.elapsed() < time {
        std::thread::sleep(time.saturating_sub(started.elapsed()).min(Duration::from_millis(100)));
    }
}

/// Writes to stdout. A reader that has gone away is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

fn tagged(tag: &str, colour: u8, text: &str) {
    let coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let tag = if coloured { format!("\x1b[1;{colour}m{tag}:\x1b[0m") } else { format!("{tag}:") };
    // There is nowhere left to report a failure of stderr.
    let _ = writeln!(io::stderr(), "{tag} {}", printable_lines(text));
}

pub fn error(error: &anyhow::Error) {
    let message = format!("{error:#}");
    if std::env::var_os(UNTAGGED_ERRORS).is_some() {
        let _ = writeln!(io::stderr(), "{}", printable_lines(&message));
    } else {
        tagged("error", 31, &message);
    }
}

pub fn warning(text: &str) {
    tagged("warning", 33, text);
}

/// A line of progress.
pub fn note(text: &str) {
    if TALKING.load(Ordering::Relaxed) {
        let _ = writeln!(io::stderr(), "{}", printable(text));
    }
}

/// A progress bar that appears on a terminal once the work has taken a while.
pub struct Progress {
    started: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    const STEPS: u64 = 1000;

    pub fn start() -> Progress {
        Progress { started: Instant::now(), bar: None }
    }

    pub fn set(&mut self, fraction: f64) {
        if self.started.elapsed() > Duration::from_secs(1) && TALKING.load(Ordering::Relaxed) {
            let style = || ProgressStyle::with_template("measuring [{bar:40}] {percent}%").expect("a valid template");
            let bar = self
                .bar
                .get_or_insert_with(|| ProgressBar::new(Progress::STEPS).with_style(style().progress_chars("=> ")));
            let position = (fraction.min(1.0) * Progress::STEPS as f64) as u64;
            if position >= bar.position() + Progress::STEPS / 100 {
                bar.set_position(position);
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// The terminal, as long work sees it.
#[derive(Clone, Default)]
pub struct Console {}

impl Console {
    pub fn catch_interrupts(&self) -> Result<()> {
        catch_interrupts()
    }
}

impl Monitor for Console {
    fn note(&self, text: &str) {
        note(text);
    }

    fn warning(&self, text: &str) {
        warning(text);
    }

    fn progress_bar(&self) -> Box<dyn crate::util::monitor::ProgressBar> {
        Box::new(Progress::start())
    }

    fn is_cancelled(&self) -> bool {
        interrupted()
    }
}

impl crate::util::monitor::ProgressBar for Progress {
    fn set(&mut self, fraction: f64) {
        Progress::set(self, fraction);
    }
}
