//! `top` in a terminal: its keys, and drawing it.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use strum::VariantArray;

use super::console::Console;
use crate::measure::top::{ChainUse, Overview, Top};
use crate::model::{Dimension, ProgramId};
use crate::output::prose::shortened;
use crate::output::top;
use crate::results::Stacks;
use crate::util::monitor::Monitor;

const PROGRAMS_UNDER_A_CHAIN: usize = 4;
/// The summary and a blank line are above the body, and a note and the keys below it.
const ROWS_ROUND_THE_BODY: usize = 5;
const LIST_KEYS: &str = "Up/Down choose   Enter open   q quit";
const OPENED_KEYS: &str = "p programs  f functions  l lines  h helpers  m maps   Esc back   q quit";

/// The terminal's columns and rows. One that does not say is taken for a classic one.
pub fn size() -> (usize, usize) {
    let size = terminal::size().ok().filter(|(columns, rows)| *columns > 0 && *rows > 0);
    size.map_or((80, 24), |(columns, rows)| (columns.into(), rows.into()))
}

/// While it lives, the terminal is ours.
struct Screen;

impl Screen {
    fn enter() -> io::Result<Screen> {
        terminal::enable_raw_mode()?;
        let screen = Screen;
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide)?;
        Ok(screen)
    }

    /// Each line comes with whether it stands out.
    fn draw(&self, lines: &[(String, bool)], width: usize) -> io::Result<()> {
        let mut bytes = Vec::new();
        for (row, (line, stands_out)) in (0..).zip(lines) {
            let line = shortened(line, width);
            queue!(bytes, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            queue!(bytes, Print(if *stands_out { line.reverse() } else { line.stylize() }))?;
        }
        io::stdout().write_all(&bytes)?;
        io::stdout().flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), cursor::Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

struct View {
    overview: Overview,
    /// Until a chain is chosen, the mark is on the busiest.
    chosen: Option<ProgramId>,
    /// How the chosen chain is split, if it is open.
    opened: Option<Dimension>,
    stacks: Option<Stacks>,
    /// The lines of the body that are above the screen.
    scrolled: usize,
}

impl View {
    fn place(&self) -> Option<usize> {
        self.overview.chains.iter().position(|chain| self.chosen.is_none_or(|chosen| chain.id == chosen))
    }

    fn chain(&self) -> Option<&ChainUse> {
        Some(&self.overview.chains[self.place()?])
    }

    fn read_stacks(&mut self, top: &Top) -> Result<()> {
        self.stacks =
            self.chain().filter(|_| self.opened.is_some()).map(|chain| top.stacks(chain)).transpose()?.flatten();
        Ok(())
    }

    fn go(&mut self, steps: isize) {
        if self.opened.is_some() {
            self.scrolled = self.scrolled.saturating_add_signed(steps);
            return;
        }
        let place = self.place().unwrap_or(0).saturating_add_signed(steps);
        self.chosen = self.overview.chains.get(place).or(self.overview.chains.last()).map(|chain| chain.id);
    }

    fn open(&mut self, by: Dimension, top: &Top) -> Result<()> {
        let was_open = self.opened.is_some();
        if !was_open {
            self.go(0);
        }
        (self.opened, self.scrolled) = (self.chosen.map(|_| by), 0);
        if was_open { Ok(()) } else { self.read_stacks(top) }
    }

    /// It says whether to go on.
    fn press(&mut self, key: KeyEvent, top: &Top) -> Result<bool> {
        let page = size().1.saturating_sub(ROWS_ROUND_THE_BODY) as isize;
        match key.code {
            KeyCode::Char('q') => return Ok(false),
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(false),
            KeyCode::Up | KeyCode::Char('k') => self.go(-1),
            KeyCode::Down | KeyCode::Char('j') => self.go(1),
            KeyCode::PageUp => self.go(-page),
            KeyCode::PageDown => self.go(page),
            KeyCode::Home => self.go(isize::MIN),
            KeyCode::End => self.go(isize::MAX),
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => (self.opened, self.scrolled) = (None, 0),
            // Each goes one level further down.
            KeyCode::Enter | KeyCode::Right | KeyCode::Tab => {
                let next = Dimension::VARIANTS.iter().find(|by| Some(**by) > self.opened);
                self.open(next.copied().unwrap_or(Dimension::Program), top)?;
            }
            KeyCode::Char(letter) => {
                if let Some(by) = Dimension::VARIANTS.iter().find(|by| by.to_string().starts_with(letter)) {
                    self.open(*by, top)?;
                }
            }
            _ => {}
        }
        Ok(true)
    }

    fn list(&mut self, width: usize, rows: usize) -> Vec<(String, bool)> {
        if self.overview.chains.is_empty() {
            return vec![("No program here makes a tail call, or has an extension.".to_owned(), false)];
        }
        let top::Listing { heading, chains } = top::listing(&self.overview, PROGRAMS_UNDER_A_CHAIN, width);
        let place = self.place().unwrap_or(0);
        let first: usize = chains[..place].iter().map(Vec::len).sum();
        self.scrolled = self.scrolled.max((first + chains[place].len() + 1).saturating_sub(rows)).min(first);
        let lines = chains.into_iter().flatten().enumerate().map(|(at, line)| (line, at == first));
        [(heading, false)].into_iter().chain(lines.skip(self.scrolled)).collect()
    }

    fn split(&mut self, by: Dimension, width: usize, rows: usize) -> Vec<(String, bool)> {
        let gone = || vec!["This chain has gone.".to_owned()];
        let lines = self.chain().map_or_else(gone, |chain| top::opened(chain, self.stacks.as_ref(), by, width));
        self.scrolled = self.scrolled.min(lines.len().saturating_sub(rows));
        lines.into_iter().skip(self.scrolled).map(|line| (line, false)).collect()
    }

    fn draw(&mut self, screen: &Screen) -> io::Result<()> {
        let (width, height) = size();
        let rows = height.saturating_sub(ROWS_ROUND_THE_BODY);
        let (mut body, keys) = match self.opened {
            Some(by) => (self.split(by, width, rows), OPENED_KEYS),
            None => (self.list(width, rows), LIST_KEYS),
        };
        body.resize(rows, Default::default());
        let above = top::summary(&self.overview).into_iter().chain([String::new()]).map(|line| (line, false));
        let below = [(top::footnote(&self.overview).unwrap_or_default().to_owned(), false), (keys.to_owned(), true)];
        screen.draw(&above.chain(body).chain(below).take(height).collect::<Vec<_>>(), width)
    }
}

/// Keys are read, and samples drained, at least once in `period`.
pub fn run(mut top: Top, interval: Duration, period: Duration, console: &Console) -> Result<()> {
    let screen = Screen::enter()?;
    top.work(period);
    let mut view = View { overview: top.overview(), chosen: None, opened: None, stacks: None, scrolled: 0 };
    view.draw(&screen)?;
    while !console.is_cancelled() {
        top.work(period);
        if top.elapsed() >= interval {
            top.end_interval()?;
            top.work(period);
            view.overview = top.overview();
            view.read_stacks(&top)?;
            view.draw(&screen)?;
        }
        if event::poll(period.min(interval.saturating_sub(top.elapsed())))? {
            if let Event::Key(key) = event::read()?
                && !view.press(key, &top)?
            {
                break;
            }
            view.draw(&screen)?;
        }
    }
    Ok(())
}
