//! All that `inspect` knows of a set of programs, and the form that it prints as JSON.

use serde::Serialize;

use super::advice::Finding;
use super::analysis::Analysis;
use super::sites::{self, Site};
use crate::model::{Form, MapId, ProgramId, Slot};
use crate::object::{FunctionIndex, Origin, Source};

#[derive(Serialize)]
pub struct ProgramEntry {
    pub name: String,
    pub id: Option<ProgramId>,
    pub section: Option<String>,
    pub prog_type: Option<String>,
    pub insns: usize,
    pub stack: u32,
    pub saved_regs: u32,
    pub sites: usize,
    pub functions: Vec<String>,
    /// Whether no other program leads to it.
    pub root: bool,
    /// The programs that it can lead to.
    pub next: Vec<String>,
}

#[derive(Serialize)]
pub struct SlotEntry {
    pub index: Slot,
    pub program: String,
    pub origin: Origin,
}

#[derive(Serialize)]
pub struct MapEntry {
    pub name: String,
    pub id: Option<MapId>,
    pub max_entries: u32,
    pub slots: Vec<SlotEntry>,
}

#[derive(Serialize)]
pub struct SiteEntry {
    pub function: String,
    pub insn: usize,
    pub map: Option<String>,
    pub index: Option<u64>,
    pub form: Form,
    pub reason: String,
    pub target: Option<String>,
    pub source: Option<Source>,
    pub stack: u32,
    pub saved_regs: u32,
    pub reached: bool,
}

#[derive(Serialize)]
pub struct Description {
    pub arch: String,
    pub programs: Vec<ProgramEntry>,
    pub maps: Vec<MapEntry>,
    pub sites: Vec<SiteEntry>,
    pub longest_path: Vec<String>,
    pub cycles: Vec<Vec<String>>,
    pub findings: Vec<Finding>,
}

impl Analysis {
    fn names(&self, functions: impl IntoIterator<Item = FunctionIndex>) -> Vec<String> {
        functions.into_iter().map(|function| self.object.function(function).name.clone()).collect()
    }

    pub fn describe(&self, findings: Vec<Finding>) -> Description {
        let object = &self.object;
        let saved_regs: Vec<u32> = object.functions.iter().map(|function| function.saved_regs()).collect();
        let program = |index: FunctionIndex| {
            let function = object.function(index);
            ProgramEntry {
                name: function.name.clone(),
                id: function.id,
                section: function.id.is_none().then(|| function.section.clone()),
                prog_type: function.prog_type.map(|prog_type| prog_type.to_string()),
                insns: function.insns.len(),
                stack: self.stack_bytes(index),
                saved_regs: saved_regs[index.0],
                sites: self.flow.sites[&index].len(),
                functions: self.names(object.with_callees(index).into_iter().filter(|callee| *callee != index)),
                root: self.graph.roots.contains(&index),
                next: self.names(self.graph.next(index)),
            }
        };
        let slot = |(index, (program, origin)): (&Slot, &(FunctionIndex, Origin))| SlotEntry {
            index: *index,
            program: object.function(*program).name.clone(),
            origin: *origin,
        };
        let site = |site: &Site| {
            let map =
                site.arguments.maps.first().filter(|_| site.arguments.maps.len() == 1).map(|map| &object.maps[map.0]);
            // A running program's image gives the target, even where several slots hold it.
            let targets = sites::targets(object, &site.arguments);
            let certain =
                map.is_some() && targets.len() == 1 && (site.constant_index().is_some() || site.form == Form::Direct);
            let target = targets.first().filter(|_| certain);
            SiteEntry {
                function: object.function(site.at.0).name.clone(),
                insn: site.at.1,
                map: map.map(|map| map.name.clone()),
                index: site.constant_index(),
                form: site.form,
                reason: site.reason(),
                target: target.map(|program| object.function(*program).name.clone()),
                source: self.source(site),
                stack: self.stack_bytes(site.at.0),
                saved_regs: saved_regs[site.at.0.0],
                reached: site.arguments.reached,
            }
        };
        let arrays = object.maps.iter().filter(|map| map.shape.is_prog_array());
        Description {
            arch: self.arch.to_string(),
            programs: object.programs().map(program).collect(),
            maps: arrays
                .map(|map| MapEntry {
                    name: map.name.clone(),
                    id: map.id,
                    max_entries: map.shape.max_entries,
                    slots: map.slots.iter().map(slot).collect(),
                })
                .collect(),
            sites: self.sites.iter().map(site).collect(),
            longest_path: self.names(self.longest.iter().copied()),
            cycles: self.graph.cycles.iter().map(|cycle| self.names(cycle.iter().copied())).collect(),
            findings,
        }
    }
}
