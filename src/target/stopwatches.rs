//! A load of a user's chain with a stopwatch in each of its slots.

use std::os::fd::AsFd;

use anyhow::{Context, Result};

use super::loader::LoadedObject;
use super::setup::Setup;
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::kernel::test_run::TestInput;
use crate::model::Slot;
use crate::object::FunctionIndex;
use crate::workload::spec::ProgramSpec;
use crate::workload::stopwatch::{self, END, MARKS, WORDS_PER_MARK};

/// The least of this many readings has no timer tick in it.
const TRIES: usize = 5;

/// The time from a hop to the end of all that it led to.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    /// The program of the lap that this one lies in. There is none for the entry's own hops.
    pub from: Option<FunctionIndex>,
    pub program: FunctionIndex,
    pub length: f64,
}

pub struct Stopwatches {
    load: LoadedObject,
    /// The program that each slot of our own array leads to.
    programs: Vec<FunctionIndex>,
    pub empty: Program,
    /// A stopwatch that hops to another, which hops to the empty program.
    nested: Program,
    log: Map,
    marks_read: u64,
    _jumps: Map,
}

impl Stopwatches {
    pub fn new(setup: &Setup, load: LoadedObject) -> Result<Stopwatches> {
        let programs: Vec<FunctionIndex> = load.programs.keys().copied().collect();
        let [to_empty, to_stopwatch] = [0, 1].map(|nth| Slot(programs.len() as u32 + nth));
        let [jumps, log] = stopwatch::maps(to_stopwatch.0 + 1).map(|spec| Map::from_spec(&spec));
        let (jumps, log) = (jumps?, log?);
        let make = |spec: &ProgramSpec| {
            Program::load_for(spec, setup.prog_type, load.hook, None, &[jumps.as_fd(), log.as_fd()])
        };
        let leading_to = |slot: Slot, target: &Program| -> Result<Program> {
            jumps.set_slot(slot, target)?;
            Ok(make(&stopwatch::spec(slot))?)
        };
        for (slot, (index, program)) in (0..).map(Slot).zip(&load.programs) {
            let stopwatch = leading_to(slot, program)?;
            for definition in &setup.object().maps {
                let Some(array) = load.own_maps.get(&definition.name) else { continue };
                let mut slots = definition.slots.iter().filter(|(_, content)| content.program == *index);
                slots.try_for_each(|(slot, _)| array.set_slot(*slot, &stopwatch))?;
            }
        }
        let empty = make(&ProgramSpec::idle(0, 0))?;
        let nested = leading_to(to_stopwatch, &leading_to(to_empty, &empty)?)?;
        Ok(Stopwatches { load, programs, empty, nested, log, marks_read: 0, _jumps: jumps })
    }

    pub fn entry(&self) -> &Program {
        self.load.entry()
    }

    /// The time and the tag of each mark since the last call.
    fn marks(&mut self) -> Result<Vec<(f64, u32)>> {
        let bytes = self.log.lookup(0)?;
        let words: Vec<u64> = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        let marks = std::mem::replace(&mut self.marks_read, words[0])..words[0];
        let mark = |nth: u64| &words[(1 + nth as usize % MARKS) * WORDS_PER_MARK..];
        Ok(marks.map(mark).map(|mark| (mark[0] as f64, mark[1] as u32)).collect())
    }

    /// The laps of the latest run.
    pub fn laps(&mut self) -> Result<Vec<Lap>> {
        let mut open: Vec<(FunctionIndex, f64)> = Vec::new();
        let mut laps = Vec::new();
        for (time, tag) in self.marks()? {
            if tag != END {
                open.push((self.programs[tag as usize], time));
                continue;
            }
            let (program, start) = open.pop().context("a lap ended that had not started")?;
            laps.push(Lap { from: open.last().map(|(program, _)| *program), program, length: time - start });
        }
        Ok(laps)
    }

    /// The lap of an empty program, and what a stopwatch takes outside its own lap.
    pub fn overhead(&mut self, input: &TestInput) -> Result<[f64; 2]> {
        let (mut inner, mut outer) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..TRIES {
            self.nested.test_run(input, 1)?;
            let marks = self.marks()?;
            let [(first, _), (second, _), (third, _), (fourth, _)] =
                *marks.first_chunk().context("a stopwatch did not hop")?;
            inner = inner.min(third - second);
            outer = outer.min(fourth - first);
        }
        Ok([inner, outer - 2.0 * inner])
    }
}
