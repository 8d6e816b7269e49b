//! A copy of a user's chain that logs where each run goes. It has the maps of the programs that are timed, so it finds
//! the state that they find.
//!
//! The log is one map value: a count of events, then a ring of them. An event is two 32-bit words, a tag and a value.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::idle::load_idle;
use super::loader::{self, LinkedCode, LoadedObject, Pass, SharedMaps};
use super::setup::Setup;
use crate::bpf::asm::{Asm, MapIndex, Operand};
use crate::bpf::insn::{Alu, Helper, Insn, R0, R1, R2, R3, R4, R5, Reg, Width};
use crate::bpf::opcode::Opcode;
use crate::bpf::patch::{self, Patched};
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::model::{InterfaceIndex, Slot};
use crate::object::flow::SiteAt;
use crate::object::{FunctionIndex, MapDefinitionIndex};
use crate::workload::spec::{MapSpec, ProgramSpec};

/// The events that the ring holds. The code masks by it, so it is a power of two.
pub const CAPACITY: usize = 4096;
const EVENT_BYTES: usize = 8;
/// The count comes first, padded to the size of an event.
const TAG_OFFSET: i16 = EVENT_BYTES as i16;
const VALUE_OFFSET: i16 = TAG_OFFSET + 4;

/// The tags. Each site has one of its own, from `FIRST_SITE` on.
const ENTERED: u32 = 0;
const RETURNED: u32 = 1;
const SENT: u32 = 2;
const FIRST_SITE: u32 = 3;

/// A site, by its place in [`LoggingCopy::sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteIndex(pub usize);

#[derive(Clone, Copy, Debug)]
pub struct LoggedSite {
    pub program: FunctionIndex,
    /// Where the object has it, if that is certain.
    pub place: Option<SiteAt>,
    /// Whether it is in a function that the program calls. The target then returns to that function's caller.
    pub is_in_function: bool,
    /// Its prog array, if that is certain.
    pub array: Option<MapDefinitionIndex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    Entered(FunctionIndex),
    /// A site was reached. It was taken if the next event enters a program.
    Reached(SiteIndex, Slot),
    /// A program's main function returned this. Every run ends so.
    Returned(u32),
    /// A copy of the packet was sent.
    Sent(InterfaceIndex),
}

/// The code that appends an event to map 0. It overwrites r4, r5 and `scratch`. Every event takes the same instructions.
fn event_code(tag: u32, value: impl Into<Operand>, scratch: Reg) -> Vec<Insn> {
    let mut asm = Asm::default();
    // scratch = count++
    asm.map_value(R4, MapIndex(0)).load(Width::Word, scratch, R4, 0);
    asm.mov(R5, scratch).alu(Alu::Add, R5, 1).store(Width::Word, R4, 0, R5);
    // r4 += (scratch % CAPACITY) * EVENT_BYTES
    asm.alu(Alu::And, scratch, CAPACITY as i32 - 1).alu(Alu::Lsh, scratch, EVENT_BYTES.ilog2() as i32);
    asm.alu(Alu::Add, R4, scratch);
    asm.store(Width::Word, R4, TAG_OFFSET, tag as i32).store(Width::Word, R4, VALUE_OFFSET, value);
    asm.finish()
}

fn new_log() -> Result<Map> {
    Ok(Map::from_spec(&MapSpec::Value { bytes: ((1 + CAPACITY) * EVENT_BYTES) as u32 })?)
}

/// An idle program that logs [`Ruler::EVENTS`] events, to show what logging adds to a run.
pub struct Ruler;

impl Ruler {
    pub const EVENTS: usize = 8;

    pub fn load(prog_type: BpfProgType) -> Result<Program> {
        let log = new_log()?;
        let mut spec = ProgramSpec::idle(0, 0);
        spec.insns.splice(0..0, event_code(ENTERED, 0, R0).repeat(Ruler::EVENTS));
        load_idle(&spec, prog_type, &[log.as_fd()])
    }
}

struct LoggingPass<'a> {
    setup: &'a Setup,
    log: &'a Map,
    sites: Vec<LoggedSite>,
}

impl LoggingPass<'_> {
    fn append_event(&self, tag: u32, value: impl Into<Operand>, scratch: Reg) -> Vec<Insn> {
        let mut insns = event_code(tag, value, scratch);
        patch::bind_maps(&mut insns, &[self.log.as_fd()]);
        insns
    }

    /// The registers that the events overwrite hold nothing at the start of a program, before these calls, or at an exit.
    fn instrument(&mut self, code: &LinkedCode) -> Result<Patched> {
        ensure!(!code.insns.iter().any(Insn::is_indirect_jump), "it has a jump table");
        let called = code.insns.iter().enumerate().filter_map(|(at, insn)| insn.function_target(at));
        let main_end = called.min().unwrap_or(code.insns.len());
        let places = code.sites(self.setup.object());
        let mut insertions = BTreeMap::new();
        for (at, insn) in code.insns.iter().enumerate() {
            let event = match insn.helper() {
                Some(Helper::TailCall) => {
                    let (program, place) = (code.program, places.get(&at).copied());
                    let array =
                        place.and_then(|place| self.setup.analysis.flow.sites[&program].get(&place)?.only_map());
                    self.sites.push(LoggedSite { program, place, is_in_function: at >= main_end, array });
                    self.append_event(FIRST_SITE + self.sites.len() as u32 - 1, R3, R0)
                }
                Some(Helper::CloneRedirect) => self.append_event(SENT, R2, R0),
                None if insn.opcode == Opcode::EXIT && at < main_end => self.append_event(RETURNED, R0, R1),
                _ => continue,
            };
            insertions.insert(at, event);
        }
        patch::insert(&code.insns, &self.append_event(ENTERED, code.program.0 as i32, R0), &insertions)
    }
}

impl Pass for LoggingPass<'_> {
    fn rewrite(&mut self, code: &LinkedCode) -> Result<Patched> {
        self.instrument(code).with_context(|| self.setup.name(code.program).to_owned())
    }
}

pub struct LoggingCopy {
    pub chain: LoadedObject,
    pub sites: Vec<LoggedSite>,
    log: Map,
    /// The count of events when the log was last read.
    read_to: u32,
}

/// The events since the log was last read.
pub struct NewEvents {
    pub events: Vec<Event>,
    /// How many earlier ones were lost.
    pub lost: u32,
}

impl LoggingCopy {
    pub fn load(setup: &Setup, maps: &Arc<SharedMaps>) -> Result<LoggingCopy> {
        let log = new_log()?;
        let mut pass = LoggingPass { setup, log: &log, sites: Vec::new() };
        let chain = loader::load(setup, Some(maps), &mut [&mut pass]).context("cannot load a logging copy")?;
        let sites = pass.sites;
        Ok(LoggingCopy { chain, sites, log, read_to: 0 })
    }

    /// It gives at most half of the ring, since traffic may overwrite the oldest events while they are copied.
    pub fn read(&mut self) -> Result<NewEvents> {
        let log = self.log.lookup(0)?;
        let word = |at: usize| u32::from_ne_bytes(*log[at..].first_chunk().expect("the log has whole words"));
        let count = word(0);
        let new = count.wrapping_sub(std::mem::replace(&mut self.read_to, count));
        let kept = new.min(CAPACITY as u32 / 2);
        let event = |before_end: u32| {
            let at = count.wrapping_sub(before_end) as usize % CAPACITY * EVENT_BYTES;
            let value = word(at + VALUE_OFFSET as usize);
            match word(at + TAG_OFFSET as usize) {
                ENTERED => Event::Entered(FunctionIndex(value as usize)),
                RETURNED => Event::Returned(value),
                SENT => Event::Sent(InterfaceIndex(value)),
                site => Event::Reached(SiteIndex((site - FIRST_SITE) as usize), Slot(value)),
            }
        };
        Ok(NewEvents { events: (1..=kept).rev().map(event).collect(), lost: new - kept })
    }

    /// Lets the next reading give the last few events again.
    pub fn unread(&mut self, events: usize) {
        self.read_to = self.read_to.wrapping_sub(events as u32);
    }
}
