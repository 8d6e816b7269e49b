//! The terminal: results on stdout, all else on stderr, and Ctrl-C.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::ProgressStyle;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::remote::job::UNTAGGED_ERRORS;
use crate::util::monitor::{Activity, Monitor, ProgressBar, Silent};
use crate::util::text::{printable, printable_lines};

/// Work that ends sooner than this shows no progress bar, which would only flicker.
const PROGRESS_DELAY: Duration = Duration::from_secs(1);

/// Writes to stdout. A reader that has gone away is no error.
pub fn print(text: &str) -> Result<()> {
    print_bytes(text.as_bytes())
}

pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

fn print_to_stderr(line: &str) {
    // There is nowhere left to report a failure of stderr.
    let _ = writeln!(io::stderr(), "{line}");
}

/// The ANSI codes of colours.
#[derive(Clone, Copy)]
enum Colour {
    Red = 31,
    Yellow = 33,
}

fn print_tagged(tag: &str, colour: Colour, text: &str) {
    let in_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let tag = if in_colour { format!("\x1b[1;{}m{tag}:\x1b[0m", colour as u8) } else { format!("{tag}:") };
    print_to_stderr(&format!("{tag} {}", printable_lines(text)));
}

pub fn error(error: &anyhow::Error) {
    let mut message = format!("{error:#}");
    // Any call may be the one that finds no descriptor left, and libbpf's errors are only text.
    if message.to_lowercase().contains("too many open files") {
        message += "; raise `ulimit -n`";
    }
    if std::env::var_os(UNTAGGED_ERRORS).is_some() {
        print_to_stderr(&printable_lines(&message));
    } else {
        print_tagged("error", Colour::Red, &message);
    }
}

/// Tells of something that was done beside the result.
pub fn note(text: &str) {
    print_to_stderr(&printable_lines(text));
}

pub fn warning(text: &str) {
    print_tagged("warning", Colour::Yellow, text);
}

/// The terminal, as long work sees it.
#[derive(Clone, Default)]
pub struct Console {
    interrupted: Arc<AtomicBool>,
    quiet: bool,
}

impl Console {
    /// The same console, which shows no progress if `quiet`.
    pub fn with_quiet(&self, quiet: bool) -> Console {
        Console { quiet, ..self.clone() }
    }

    /// From now on, Ctrl-C asks for an orderly stop. Not every command needs one. A second Ctrl-C is obeyed no more
    /// harshly, since sudo and timeout deliver one signal twice.
    pub fn catch_interrupts(&self) -> Result<()> {
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&self.interrupted))?;
        }
        Ok(())
    }
}

impl Monitor for Console {
    fn note(&self, text: &str) {
        if !self.quiet {
            print_to_stderr(&printable(text));
        }
    }

    fn warning(&self, text: &str) {
        warning(text);
    }

    fn progress_bar(&self) -> Box<dyn ProgressBar> {
        if self.quiet {
            Box::new(Silent)
        } else {
            Box::new(DelayedBar { started: Instant::now(), bar: None, drawn: None })
        }
    }

    fn is_cancelled(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}

/// A progress bar that appears on a terminal once the work has taken a while.
struct DelayedBar {
    started: Instant,
    bar: Option<indicatif::ProgressBar>,
    /// The activity and the percentage that the bar shows.
    drawn: Option<(Activity, u64)>,
}

impl ProgressBar for DelayedBar {
    fn set(&mut self, activity: Activity, fraction: f64) {
        if self.started.elapsed() <= PROGRESS_DELAY {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{msg} [{bar:40}] {percent}%").expect("the template is valid");
            indicatif::ProgressBar::new(100).with_style(style.progress_chars("=> "))
        });
        // Drawing disturbs what is being timed, so it is done only for each new percent.
        let percent = (100.0 * fraction.min(1.0)) as u64;
        if self.drawn.replace((activity, percent)) != Some((activity, percent)) {
            bar.set_message(match activity {
                Activity::Measuring => "measuring",
                Activity::WaitingForQuietCore => "waiting for a quiet core",
            });
            bar.set_position(percent);
        }
    }
}

impl Drop for DelayedBar {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
