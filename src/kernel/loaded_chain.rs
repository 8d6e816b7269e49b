//! One fresh copy of a built-in chain in the kernel.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Result, ensure};

use super::attach_type::{AttachType, Hook};
use super::link::Link;
use super::load_error::LoadError;
use super::map::Map;
use super::program::{AttachTarget, Program};
use crate::bpf::asm::MapIndex;
use crate::bpf::prog_type::BpfProgType;
use crate::model::{ProgramId, Slot};
use crate::workload::spec::{ChainSpec, Entry, JUMPS, ProgramIndex, Replaced, Rewire};

pub struct LoadedChain {
    maps: Vec<Map>,
    /// Programs that only slots and links lead to are closed here, to spare descriptors; the kernel keeps them.
    programs: Vec<Option<Program>>,
    ids: Vec<ProgramId>,
    _extensions: Vec<Link>,
}

/// Whether a program will be run, put in a slot again, or read back.
fn must_stay_open(spec: &ChainSpec, index: ProgramIndex) -> bool {
    let is_used_by =
        |entry: &Entry| entry.program == index || entry.rewire.is_some_and(|rewire| rewire.program == index);
    spec.hop_programs.contains(&index) || spec.entries.values().any(is_used_by)
}

impl LoadedChain {
    pub fn new(spec: &ChainSpec) -> Result<LoadedChain, LoadError> {
        LoadedChain::for_hook(spec, AttachType::plain(spec.prog_type).into())
    }

    /// Loads a chain that is to share its prog array with programs for this hook.
    pub fn for_hook(spec: &ChainSpec, hook: Hook) -> Result<LoadedChain, LoadError> {
        LoadedChain::load(spec, hook, |index| must_stay_open(spec, index))
    }

    /// Loads a chain whose code is to be read back whole.
    pub fn with_every_program_open(spec: &ChainSpec) -> Result<LoadedChain, LoadError> {
        LoadedChain::load(spec, AttachType::plain(spec.prog_type).into(), |_| true)
    }

    fn load(spec: &ChainSpec, hook: Hook, stays_open: impl Fn(ProgramIndex) -> bool) -> Result<LoadedChain, LoadError> {
        let maps = spec.maps.iter().map(Map::from_spec).collect::<Result<Vec<Map>, _>>()?;
        let fds: Vec<BorrowedFd> = maps.iter().map(Map::as_fd).collect();
        let mut programs: Vec<Program> = Vec::new();
        let mut extensions = Vec::new();
        for program_spec in &spec.programs {
            let program = match program_spec.replaces {
                None => Program::load_for(program_spec, spec.prog_type, hook, None, &fds)?,
                Some(Replaced { program: index, function }) => {
                    let target = AttachTarget { program: &programs[index.0], function };
                    let prog_type = BpfProgType::EXTENSION;
                    let extension =
                        Program::load_for(program_spec, prog_type, AttachType::plain(prog_type), Some(target), &fds)?;
                    extensions.push(Link::tracing(&extension, None)?);
                    extension
                }
            };
            programs.push(program);
        }
        for (slot, index) in &spec.slots {
            maps[JUMPS.0].set_slot(*slot, &programs[index.0])?;
        }
        let mut ids = Vec::new();
        let mut kept_open = Vec::new();
        for (number, program) in programs.into_iter().enumerate() {
            ids.push(program.info()?.id);
            kept_open.push(if stays_open(ProgramIndex(number)) { Some(program) } else { None });
        }
        Ok(LoadedChain { programs: kept_open, maps, ids, _extensions: extensions })
    }

    pub fn map(&self, index: MapIndex) -> &Map {
        &self.maps[index.0]
    }

    /// One of the programs that stay open.
    pub fn program(&self, index: ProgramIndex) -> &Program {
        self.programs[index.0].as_ref().expect("entries and hop programs stay open")
    }

    /// Readies an entry to be run, and gives its program.
    pub fn enter(&self, entry: &Entry) -> Result<&Program> {
        if let Some(Rewire { slot, program: target }) = entry.rewire {
            self.map(JUMPS).set_slot(slot, self.program(target))?;
            self.check_slot(slot, Some(target))?;
        }
        Ok(self.program(entry.program))
    }

    fn check_slot(&self, slot: Slot, expected: Option<ProgramIndex>) -> Result<()> {
        let found = self.map(JUMPS).slot(slot)?;
        ensure!(
            found == expected.map(|index| self.ids[index.0]),
            "slot {slot} does not hold the program that belongs there"
        );
        Ok(())
    }

    /// Reads every slot back, the empty ones too.
    pub fn check_slots(&self, spec: &ChainSpec) -> Result<()> {
        for slot in (0..self.map(JUMPS).shape.max_entries).map(Slot) {
            self.check_slot(slot, spec.slots.get(&slot).copied())?;
        }
        Ok(())
    }
}
