//! A copy of a user's chain that logs where each run goes. It proves the path, and is never timed.
//!
//! The log is one map value: a count of events, then the events. An event is two 32-bit words: a tag, and for a site
//! the index that it was given.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;

use anyhow::{Context, Result, ensure};

use super::loader::{self, LinkedCode, LoadedObject, Pass};
use super::setup::Setup;
use crate::bpf::asm::{Asm, MapIndex};
use crate::bpf::insn::{Alu, Insn, R0, R3, R4, R5, Width};
use crate::bpf::patch::{self, Patched};
use crate::kernel::map::Map;
use crate::kernel::test_run::TestInput;
use crate::model::Slot;
use crate::object::{FunctionIndex, MapDefinitionIndex};
use crate::workload::spec::MapSpec;

/// The events that the log holds: enough for many runs of 34 programs. The code masks by it, so it is a power of two.
const CAPACITY: usize = 2048;
const EVENT_BYTES: usize = 8;
/// The count comes first, padded to the size of an event.
const TAG_OFFSET: i16 = EVENT_BYTES as i16;
const INDEX_OFFSET: i16 = TAG_OFFSET + 4;
/// This bit marks a site's tag, whose other bits are its instruction. A program's tag is the program's index.
const SITE: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Entered(FunctionIndex),
    /// A site was reached. It was taken if the next event enters its target.
    Reached {
        insn: usize,
        slot: Slot,
    },
}

/// What the copy did in one test run.
pub struct Trace {
    pub events: Vec<Event>,
    /// What the last of the run's repeats returned.
    pub returned: u32,
}

/// The prog array of each site where that is certain, by program and by instruction of the linked code.
type SiteArrays = BTreeMap<(FunctionIndex, usize), MapDefinitionIndex>;

struct LoggingPass<'a> {
    setup: &'a Setup,
    log: &'a Map,
    arrays: SiteArrays,
}

impl LoggingPass<'_> {
    /// The code that appends an event. It uses only r0, r4 and r5, which hold nothing at the start of a program or
    /// just before a tail call.
    fn append_event(&self, tag: u32) -> Vec<Insn> {
        let mut asm = Asm::default();
        // r0 = count++
        asm.map_value(R4, MapIndex(0)).load(Width::Word, R0, R4, 0);
        asm.mov(R5, R0).alu(Alu::Add, R5, 1).store(Width::Word, R4, 0, R5);
        // r4 += (r0 % CAPACITY) * EVENT_BYTES
        asm.alu(Alu::And, R0, CAPACITY as i32 - 1).alu(Alu::Lsh, R0, EVENT_BYTES.ilog2() as i32).alu(Alu::Add, R4, R0);
        asm.store(Width::Word, R4, TAG_OFFSET, tag as i32);
        if tag & SITE != 0 {
            asm.store(Width::Word, R4, INDEX_OFFSET, R3);
        }
        let mut insns = asm.finish();
        patch::bind_maps(&mut insns, &[self.log.as_fd()]);
        insns
    }

    fn instrument(&mut self, code: &LinkedCode) -> Result<Patched> {
        ensure!(!code.insns.iter().any(Insn::is_indirect_jump), "it has a jump table");
        let mut insertions = BTreeMap::new();
        for (at, insn) in code.insns.iter().enumerate() {
            if !insn.is_tail_call() {
                continue;
            }
            insertions.insert(at, self.append_event(SITE | at as u32));
            let function_start = code.function_starts.iter().copied().rfind(|start| *start <= at).unwrap_or(0);
            if let Some(array) = self.array_of_site(code.program, function_start, at) {
                self.arrays.insert((code.program, at), array);
            }
        }
        patch::insert(&code.insns, &self.append_event(code.program.0 as u32), &insertions)
    }

    /// The prog array of a site in linked code, if that is certain. Linking does not say which function it put where,
    /// so any site of the program's functions at the same distance from its function's start could be the one.
    fn array_of_site(&self, program: FunctionIndex, function_start: usize, at: usize) -> Option<MapDefinitionIndex> {
        let in_main_function = function_start == 0;
        let mut arrays = BTreeSet::new();
        for (site, arguments) in &self.setup.analysis.flow.sites[&program] {
            if site.insn == at - function_start && (site.function == program) == in_main_function {
                arrays.extend(&arguments.maps);
            }
        }
        if arrays.len() == 1 { arrays.pop_first() } else { None }
    }
}

impl Pass for LoggingPass<'_> {
    fn rewrite(&mut self, code: &LinkedCode) -> Result<Patched> {
        self.instrument(code).with_context(|| self.setup.name(code.program).to_owned())
    }
}

pub struct LoggingCopy {
    chain: LoadedObject,
    log: Map,
    arrays: SiteArrays,
}

impl LoggingCopy {
    pub fn load(setup: &Setup) -> Result<LoggingCopy> {
        let log = Map::from_spec(&MapSpec::Value { bytes: ((1 + CAPACITY) * EVENT_BYTES) as u32 })?;
        let mut pass = LoggingPass { setup, log: &log, arrays: SiteArrays::new() };
        let chain = loader::load(setup, &mut [&mut pass]).context("cannot load a logging copy")?;
        let arrays = pass.arrays;
        Ok(LoggingCopy { chain, log, arrays })
    }

    /// The prog array of the site that an [`Event::Reached`] in this program names, if that is certain.
    pub fn array_at(&self, program: FunctionIndex, insn: usize) -> Option<MapDefinitionIndex> {
        self.arrays.get(&(program, insn)).copied()
    }

    /// Runs the chain `repeat` times over one copy of the input.
    pub fn trace(&self, input: &TestInput, repeat: u32) -> Result<Trace> {
        self.log.reset()?;
        let returned = self.chain.entry().test_run(input, repeat)?.returned;
        let log = self.log.lookup(0)?;
        let words: Vec<u32> = log.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect();
        let (&[count, _], records) = words.as_chunks::<2>().0.split_first().expect("the log starts with its count");
        let records = records.get(..count as usize).context("a run reaches more sites than its log holds")?;
        let mut events = Vec::new();
        for &[tag, index] in records {
            events.push(if tag & SITE == 0 {
                Event::Entered(FunctionIndex(tag as usize))
            } else {
                Event::Reached { insn: (tag & !SITE) as usize, slot: Slot(index) }
            });
        }
        Ok(Trace { events, returned })
    }
}
