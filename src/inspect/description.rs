//! All that `inspect` knows of a set of programs, and the form that it prints as JSON.

use std::collections::BTreeSet;

use serde::Serialize;

use super::analysis::Analysis;
use super::finding::Finding;
use super::graph::slotted;
use super::routes::LongestPath;
use super::sites::{self, Site};
use crate::model::{Form, MapId, ProgramId, Slot};
use crate::object::{Function, FunctionIndex, MapDefinition, Object, Origin, Source};

pub use super::routes::Gap;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
    /// Whether the chain is entered here: it is the entry that was asked for, or a root that is in no slot.
    pub entry: bool,
    /// The programs that it can lead to.
    pub next: Vec<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SlotEntry {
    pub index: Slot,
    pub program: String,
    pub origin: Origin,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MapEntry {
    pub name: String,
    pub id: Option<MapId>,
    pub max_entries: u32,
    pub slots: Vec<SlotEntry>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SiteEntry {
    pub function: String,
    pub insn: usize,
    pub map: Option<String>,
    pub index: Option<u64>,
    pub form: Form,
    pub reason: String,
    pub target: Option<String>,
    pub source: Option<Source>,
    pub source_is_near: bool,
    pub stack: u32,
    pub saved_regs: u32,
    pub reached: bool,
}

/// A running freplace program, and the function of another program that it stands in for.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ExtensionEntry {
    pub program: String,
    pub target: String,
    pub function: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Description {
    pub arch: String,
    pub target_kernel: Option<String>,
    pub entry: Option<String>,
    pub programs: Vec<ProgramEntry>,
    pub maps: Vec<MapEntry>,
    pub sites: Vec<SiteEntry>,
    pub extensions: Vec<ExtensionEntry>,
    pub longest_path: Vec<String>,
    /// If this is false, the path is only the longest of those that are known.
    pub longest_path_known: bool,
    #[serde(skip)]
    pub gap: Option<Gap>,
    /// For each program of the longest path, the one that was returned to and hops to it, if any was.
    #[serde(skip)]
    pub back_in: Vec<Option<String>>,
    pub cycles: Vec<Vec<String>>,
    pub findings: Vec<Finding>,
}

impl Description {
    /// Describes `programs`, which are all that `entry` leads to if there is one.
    pub(super) fn new(
        analysis: &Analysis,
        entry: Option<FunctionIndex>,
        programs: &BTreeSet<FunctionIndex>,
        path: &LongestPath,
        findings: Vec<Finding>,
    ) -> Description {
        let object = &analysis.object;
        let name = |function: FunctionIndex| object.function(function).name.clone();
        let as_shown = |site: &Site| {
            let users: Vec<_> = site.programs.iter().copied().filter(|user| programs.contains(user)).collect();
            (entry.is_none() || !users.is_empty()).then(|| analysis.copy_in(site, &users))
        };
        let sites: Vec<Site> = analysis.sites.iter().filter_map(as_shown).collect();
        let used: BTreeSet<_> = sites.iter().flat_map(|site| &site.arguments.maps).collect();
        let arrays = object.prog_arrays().filter(|array| entry.is_none() || used.contains(array));
        let in_slots = slotted(object);
        let entries: BTreeSet<_> = match entry {
            Some(entry) => [entry].into(),
            None => analysis.graph.roots.iter().copied().filter(|root| !in_slots.contains(root)).collect(),
        };
        let extension = |program: &FunctionIndex| {
            let replaced = object.function(*program).replaces.as_ref()?;
            Some(ExtensionEntry {
                program: name(*program),
                target: name(replaced.program),
                function: name(replaced.function),
            })
        };
        let cycles = analysis.graph.cycles.iter().filter(|cycle| cycle.is_subset(programs));
        // Counting them scans a function, so it is done once for all the function's sites.
        let saved_regs: Vec<u32> = object.functions.iter().map(Function::saved_regs).collect();
        Description {
            arch: analysis.arch.to_string(),
            target_kernel: analysis.oldest_kernel.map(|series| series.to_string()),
            entry: entry.map(name),
            programs: programs.iter().map(|at| program_entry(analysis, *at, entries.contains(at))).collect(),
            maps: arrays.map(|map| map_entry(object, object.map(map))).collect(),
            sites: sites.iter().map(|site| site_entry(analysis, site, saved_regs[site.at.function.0])).collect(),
            extensions: programs.iter().filter_map(extension).collect(),
            longest_path: path.steps.iter().map(|step| name(step.program)).collect(),
            longest_path_known: path.gap.is_none(),
            gap: path.gap,
            back_in: path.steps.iter().map(|step| step.back_in.map(name)).collect(),
            cycles: cycles.map(|cycle| object.names(cycle.iter().copied())).collect(),
            findings,
        }
    }
}

fn program_entry(analysis: &Analysis, program: FunctionIndex, is_entry: bool) -> ProgramEntry {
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
        entry: is_entry,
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
        source: analysis.line(site.at).map(|line| line.source.clone()),
        source_is_near: analysis.line(site.at).is_some_and(|line| !line.is_own),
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
