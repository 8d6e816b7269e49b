//! The steps of one run, and their wording.

use std::collections::BTreeSet;

use super::pass::Line;
use crate::bpf::map::is_zero;
use crate::bpf::verdict::verdict_name;
use crate::model::{Hops, InterfaceIndex, Slot};
use crate::object::{FunctionIndex, MapDefinition, MapDefinitionIndex};
use crate::results::{TraceStep, TracedRun};
use crate::target::settings::decode::decode;
use crate::target::setup::Setup;

/// The lines that a program ran last say why it went where it did, so this many are shown.
const LAST_LINES: usize = 3;
/// A loop can miss any number of keys.
const MOST_STEPS: usize = 300;

/// One of the object's maps, or an inner map of one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FoundMap {
    pub map: MapDefinitionIndex,
    pub outer_key: Option<Vec<u8>>,
}

impl FoundMap {
    pub fn definition<'a>(&self, setup: &'a Setup) -> Option<&'a MapDefinition> {
        let outer = setup.map(self.map);
        if self.outer_key.is_some() { outer.template.as_deref() } else { Some(outer) }
    }

    fn name(&self, setup: &Setup) -> String {
        let outer = setup.map(self.map);
        match &self.outer_key {
            Some(key) => format!("{}[{}]", outer.name, decode(key, &outer.key_layout(), "")),
            None => outer.name.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Found,
    /// An array's entry that nobody has set.
    Zeros,
    Missed,
    /// It missed, and the chain has added the entry since.
    Added,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lookup {
    pub map: FoundMap,
    /// It is none if the copy could not log it.
    pub key: Option<Vec<u8>>,
    pub outcome: Outcome,
}

impl Lookup {
    pub fn key_text(&self, setup: &Setup) -> Option<String> {
        Some(decode(self.key.as_ref()?, &self.map.definition(setup)?.key_layout(), ""))
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    /// It has no target if it fell through.
    TailCall {
        array: Option<MapDefinitionIndex>,
        slot: Slot,
        to: Option<FunctionIndex>,
    },
    Lookup(Lookup),
    Line,
    /// It has the global's place in the object's.
    Constant(usize),
    Sent(InterfaceIndex),
    Returned(u32),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub program: FunctionIndex,
    pub line: Option<Line>,
    pub event: Event,
}

pub struct Trace {
    pub steps: Vec<Step>,
}

impl Trace {
    /// The programs that hops led to.
    pub fn hops(&self) -> Vec<FunctionIndex> {
        self.steps
            .iter()
            .filter_map(|step| if let Event::TailCall { to, .. } = step.event { to } else { None })
            .collect()
    }

    pub fn returned(&self) -> Option<u32> {
        self.steps
            .iter()
            .rev()
            .find_map(|step| if let Event::Returned(value) = step.event { Some(value) } else { None })
    }

    /// The places of the last few lines before each hop and each return.
    fn last_lines(&self) -> BTreeSet<usize> {
        let mut shown = BTreeSet::new();
        let mut recent: Vec<usize> = Vec::new();
        for (at, step) in self.steps.iter().enumerate() {
            match step.event {
                Event::Line => {
                    recent.retain(|earlier| self.steps[*earlier].line != step.line);
                    recent.push(at);
                    recent.drain(..recent.len().saturating_sub(LAST_LINES));
                }
                Event::TailCall { to: Some(_), .. } | Event::Returned(_) => {
                    shown.extend(recent.drain(..).filter(|line| self.steps[*line].line != step.line));
                }
                _ => {}
            }
        }
        shown
    }

    /// The run as a result file has it. Lookups that found their entry are left out.
    pub fn recorded(&self, title: String, setup: &Setup) -> TracedRun {
        let last_lines = self.last_lines();
        let mut steps: Vec<TraceStep> = Vec::new();
        let (mut hops, mut told) = (0, BTreeSet::new());
        for (at, Step { program, line, event }) in self.steps.iter().enumerate() {
            let (action, detail) = match event {
                Event::TailCall { array, slot, to } => {
                    let is_filled = array.is_some_and(|array| setup.map(array).slots.contains_key(slot));
                    let slot = format!("{}[{slot}]", array.map_or("?", |array| &setup.map(array).name));
                    hops += u32::from(to.is_some());
                    match to {
                        Some(to) => ("hop", format!("{slot} → {}", setup.name(*to))),
                        None if is_filled && hops + 1 >= Hops::MAX.get() => {
                            ("no hop", format!("{slot}, at the limit on hops"))
                        }
                        None => ("no hop", format!("{slot} is empty")),
                    }
                }
                Event::Lookup(lookup) => {
                    let entry = format!(
                        "{} {}",
                        lookup.map.name(setup),
                        lookup.key_text(setup).unwrap_or("(a key that could not be logged)".to_owned())
                    );
                    match lookup.outcome {
                        Outcome::Found => continue,
                        Outcome::Zeros => ("zeros", entry),
                        Outcome::Missed => ("miss", entry),
                        Outcome::Added => ("miss", format!("{entry}, which the chain then added")),
                    }
                }
                Event::Line if last_lines.contains(&at) => {
                    ("ran", line.as_ref().map(|line| line.text.clone()).unwrap_or_default())
                }
                Event::Constant(variable) => {
                    let variable = &setup.object().variables[*variable];
                    match setup.first_value(variable) {
                        (value, false) if is_zero(value) => ("zeros", format!("the constant {}", variable.name)),
                        _ => continue,
                    }
                }
                Event::Line => continue,
                Event::Sent(interface) => ("sent", format!("a copy to interface {interface}")),
                Event::Returned(value) => ("return", verdict_name(setup.prog_type, *value)),
            };
            let is_repeat = ["miss", "zeros"].contains(&action) && !told.insert(detail.clone());
            if !is_repeat {
                let (program, source) =
                    (setup.name(*program).to_owned(), line.as_ref().map(|line| line.source.to_string()));
                steps.push(TraceStep { program, source, action: action.to_owned(), detail });
            }
        }
        let left_out = steps.len().saturating_sub(MOST_STEPS);
        steps.drain(MOST_STEPS.min(steps.len()) / 2..MOST_STEPS.min(steps.len()) / 2 + left_out);
        let title = if left_out > 0 { format!("{title}, without {left_out} steps in the middle") } else { title };
        TracedRun { title, steps }
    }
}

/// The runs that `--trace` shows.
pub struct Traces {
    /// Each has a title.
    pub runs: Vec<(String, Trace)>,
    /// What the copy could not log.
    pub caveat: Option<&'static str>,
}
