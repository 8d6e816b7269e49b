//! All that `inspect` knows of a set of programs, and the form that it prints as JSON.

use serde::Serialize;

use super::analysis::Analysis;
use super::finding::Finding;
use super::sites::{self, Site};
use crate::model::{Form, MapId, ProgramId, Slot};
use crate::object::{Function, FunctionIndex, MapDefinition, Object, Origin, Source};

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
    /// The functions that it calls, however deep.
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

impl Description {
    pub fn new(analysis: &Analysis, findings: Vec<Finding>) -> Description {
        let object = &analysis.object;
        // Counting them scans a function, so it is done once for all the function's sites.
        let saved_regs: Vec<u32> = object.functions.iter().map(Function::saved_regs).collect();
        Description {
            arch: analysis.arch.to_string(),
            programs: object.programs().map(|program| program_entry(analysis, program)).collect(),
            maps: object.prog_arrays().map(|map| map_entry(object, object.map(map))).collect(),
            sites: analysis
                .sites
                .iter()
                .map(|site| site_entry(analysis, site, saved_regs[site.at.function.0]))
                .collect(),
            longest_path: object.names(analysis.longest_path.iter().copied()),
            cycles: analysis.graph.cycles.iter().map(|cycle| object.names(cycle.iter().copied())).collect(),
            findings,
        }
    }
}

fn program_entry(analysis: &Analysis, program: FunctionIndex) -> ProgramEntry {
    let object = &analysis.object;
    let function = object.function(program);
    let mut callees = object.with_callees(program);
    callees.remove(&program);
    let is_running = function.id.is_some();
    ProgramEntry {
        name: function.name.clone(),
        id: function.id,
        section: if is_running { None } else { Some(function.section.clone()) },
        prog_type: function.prog_type.map(|prog_type| prog_type.to_string()),
        insns: function.insns.len(),
        stack: analysis.stack_bytes(program),
        saved_regs: function.saved_regs(),
        sites: analysis.flow.sites[&program].len(),
        functions: object.names(callees),
        root: analysis.graph.roots.contains(&program),
        next: object.names(analysis.graph.next(program)),
    }
}

fn map_entry(object: &Object, map: &MapDefinition) -> MapEntry {
    let mut slots = Vec::new();
    for (&index, content) in &map.slots {
        slots.push(SlotEntry { index, program: object.function(content.program).name.clone(), origin: content.origin });
    }
    MapEntry { name: map.name.clone(), id: map.id, max_entries: map.shape.max_entries, slots }
}

fn site_entry(analysis: &Analysis, site: &Site, saved_regs: u32) -> SiteEntry {
    let object = &analysis.object;
    SiteEntry {
        function: object.function(site.at.function).name.clone(),
        insn: site.at.insn,
        map: site.arguments.only_map().map(|map| object.map(map).name.clone()),
        index: site.arguments.constant_index(),
        form: site.form,
        reason: site.reason(),
        target: certain_target(object, site).map(|program| object.function(program).name.clone()),
        source: analysis.source(site),
        stack: analysis.stack_bytes(site.at.function),
        saved_regs,
        reached: site.arguments.reached,
    }
}

/// The one program that a site leads to, if that is certain.
fn certain_target(object: &Object, site: &Site) -> Option<FunctionIndex> {
    // A running program's image gives the target of a direct site, even where several slots hold that target.
    let is_fixed = site.arguments.constant_index().is_some() || site.form == Form::Direct;
    if !is_fixed || site.arguments.only_map().is_none() {
        return None;
    }
    let targets = sites::targets(object, &site.arguments);
    if targets.len() == 1 { targets.first().copied() } else { None }
}
