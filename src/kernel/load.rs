//! One fresh copy of a blueprint in the kernel.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Result, ensure};

use super::link::Link;
use super::map::Map;
use super::program::{AttachTarget, LoadError, Program};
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

impl LoadedChain {
    pub fn new(plan: &ChainSpec) -> Result<LoadedChain, LoadError> {
        let maps = plan.maps.iter().map(Map::from_spec).collect::<Result<Vec<Map>, _>>()?;
        let fds: Vec<BorrowedFd> = maps.iter().map(Map::as_fd).collect();
        let (mut programs, mut extensions) = (Vec::<Program>::new(), Vec::new());
        for spec in &plan.programs {
            let target = spec.replaces.map(|Replaced { program: index, function }| AttachTarget {
                program: &programs[index.0],
                function,
                attach_type: 0,
            });
            let program = Program::load(
                spec,
                if target.is_some() { BpfProgType::EXTENSION } else { plan.prog_type },
                &fds,
                target,
            )?;
            if target.is_some() {
                extensions.push(Link::tracing(&program, None)?);
            }
            programs.push(program);
        }
        for (slot, index) in &plan.slots {
            maps[JUMPS.0].set_slot(*slot, &programs[index.0])?;
        }
        let ids = programs.iter().map(|program| Ok(program.info()?.id)).collect::<Result<_, LoadError>>()?;
        let used =
            |entry: &Entry, index| entry.program == index || entry.rewire.is_some_and(|rewire| rewire.program == index);
        let needed =
            |index| plan.hop_programs.contains(&index) || plan.entries.values().any(|entry| used(entry, index));
        let programs =
            programs.into_iter().enumerate().map(|(nth, program)| needed(ProgramIndex(nth)).then_some(program));
        Ok(LoadedChain { programs: programs.collect(), maps, ids, _extensions: extensions })
    }

    pub fn map(&self, index: MapIndex) -> &Map {
        &self.maps[index.0]
    }

    /// An entry, a program that an entry is rewired to, or a hop_program.
    pub fn program(&self, index: ProgramIndex) -> &Program {
        self.programs[index.0].as_ref().expect("entries and hop_programs stay open")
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
    pub fn check_slots(&self, plan: &ChainSpec) -> Result<()> {
        let mut slots = (0..self.map(JUMPS).shape.max_entries).map(Slot);
        slots.try_for_each(|slot| self.check_slot(slot, plan.slots.get(&slot).copied()))
    }
}
