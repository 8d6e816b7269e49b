//! The samples of programs that were running already.

use std::collections::BTreeMap;

use anyhow::Result;

use super::collector::Collector;
use super::naming;
use super::tally::Tally;
use crate::kernel::program::Program;
use crate::model::ProgramId;
use crate::results::Stacks;
use crate::target::live::map_names;
use crate::target::symbols::{ProgramCode, Routes, Subject};
use crate::util::text::distinct;

pub struct RunningProgram<'a> {
    pub program: &'a Program,
    pub name: &'a str,
    pub is_hop_target: bool,
}

/// The stacks of these programs. Those of any other are left out.
pub fn of_running(
    programs: &BTreeMap<ProgramId, RunningProgram>,
    tallies: &[Tally],
    collector: &Collector,
    routes: &Routes,
) -> Result<Option<Stacks>> {
    let sampled = distinct(tallies.iter().flat_map(Tally::programs));
    let mut names = BTreeMap::new();
    for running in sampled.iter().filter_map(|id| programs.get(id)) {
        names.extend(map_names(running.program)?);
    }
    naming::stacks(tallies, collector, routes, |id| {
        let Some(&RunningProgram { program, name, is_hop_target }) = programs.get(&id) else { return Ok(None) };
        Ok(Some(Subject { name, code: ProgramCode::read(program)?, is_hop_target, inlining: None, map_names: &names }))
    })
}
