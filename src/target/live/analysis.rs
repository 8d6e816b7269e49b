//! A running chain as `inspect` describes it: its instructions read back, and its forms from the JIT image.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::Chain;
use crate::bpf::insn::{CALL, LOAD_IMM64, PSEUDO_CALL, PSEUDO_MAP, PSEUDO_MAP_VALUE};
use crate::inspect::analysis::Analysis;
use crate::inspect::sites::Cause;
use crate::jit;
use crate::kernel::host;
use crate::kernel::program::Program;
use crate::model::{Arch, Form};
use crate::object::btf::Btf;
use crate::object::flow::Index;
use crate::object::{Function, FunctionIndex, Link, MapDefinition, MapDefinitionIndex, Object, Origin};

impl Chain {
    /// The functions of one program, the first of which will have index `first`.
    fn functions(&self, program: &Program, first: usize) -> Result<Vec<Function>> {
        let insns = program.translated()?;
        if insns.is_empty() {
            bail!(
                "the kernel hides this program's instructions, since it is hardened; that takes CAP_SYSLOG and kernel.kptr_restrict below 2"
            );
        }
        // The JIT leaves the distance of a call in the offset; the interpreter, too.
        let callee = |at: usize| {
            (insns[at].code == CALL && insns[at].src == PSEUDO_CALL)
                .then(|| (at + 1).checked_add_signed(insns[at].off.into()))?
        };
        let debug = program.debug_info()?;
        let btf = debug.as_ref().and_then(|debug| Btf::parse(&debug.btf));
        let described: BTreeMap<usize, u32> = debug.iter().flat_map(|debug| debug.functions.iter().copied()).collect();
        let starts: BTreeSet<usize> = if described.is_empty() {
            (0..insns.len()).filter_map(callee).chain([0]).collect()
        } else {
            described.keys().copied().collect()
        };
        let starts: Vec<usize> = starts.into_iter().filter(|start| *start < insns.len()).collect();
        let mut functions = Vec::new();
        for (nth, &start) in starts.iter().enumerate() {
            let end = starts.get(nth + 1).copied().unwrap_or(insns.len());
            let (name, global) = btf
                .as_ref()
                .and_then(|btf| btf.function(*described.get(&start)?))
                .unwrap_or((format!("function{nth}"), false));
            let mut function = Function { name, global, insns: insns[start..end].to_vec(), ..Function::default() };
            for (at, insn) in insns.iter().enumerate().take(end).skip(start) {
                let link = match (insn.code, insn.src) {
                    (LOAD_IMM64, PSEUDO_MAP) => Some(
                        self.arrays
                            .keys()
                            .position(|id| id.0 == insn.imm as u32)
                            .map_or(Link::Variable, |map| Link::Map(MapDefinitionIndex(map))),
                    ),
                    // It may be frozen, and then the verifier knew its contents. The JIT image will tell.
                    (LOAD_IMM64, PSEUDO_MAP_VALUE) => Some(Link::Loader),
                    _ => callee(at)
                        .and_then(|target| starts.binary_search(&target).ok())
                        .map(|callee| Link::Function(FunctionIndex(first + callee))),
                };
                function.links.extend(link.map(|link| (at - start, link)));
                let line = || debug.as_ref()?.lines.iter().rfind(|(insn, ..)| (start..=at).contains(insn));
                let source = insn
                    .is_tail_call()
                    .then(line)
                    .flatten()
                    .and_then(|(_, file, line)| btf.as_ref()?.source(*file, *line));
                function.sources.extend(source.map(|source| (at - start, source)));
            }
            functions.push(function);
        }
        Ok(functions)
    }

    /// Describes the chain, with each site's form and target taken from the JIT image. Gives too whether that
    /// could be read for every program.
    pub fn analysis(&self) -> Result<(Analysis, bool)> {
        let mut object = Object { big_endian: cfg!(target_endian = "big"), ..Object::default() };
        let mut mains = BTreeMap::new();
        for ((id, program), name) in self.programs.iter().zip(self.names()?) {
            let first = object.functions.len();
            object.functions.extend(self.functions(program, first)?);
            let main = &mut object.functions[first];
            (main.name, main.is_program, main.id, main.prog_type) =
                (name, true, Some(*id), Some(program.info()?.prog_type));
            mains.insert(*id, (first..object.functions.len(), program.code()?));
        }
        for (definition, slots) in self.arrays.values() {
            let slots = slots
                .iter()
                .filter_map(|(slot, id)| Some((*slot, (FunctionIndex(mains.get(id)?.0.start), Origin::Kernel))));
            object.maps.push(MapDefinition { slots: slots.collect(), ..definition.clone() });
        }
        let mut analysis = Analysis::of(object, Arch::host());
        let holder = |address: u64| {
            mains.values().find(|(_, code)| code.iter().flatten().any(|code| code.range().contains(&address)))
        };
        let mut all_read = true;
        for (functions, code) in mains.values() {
            let mut sites: Vec<_> = analysis.sites.iter_mut().filter(|site| functions.contains(&site.at.0.0)).collect();
            let compiled = code
                .as_ref()
                .and_then(|code| jit::sites(Arch::host(), code))
                .filter(|compiled| compiled.len() == sites.len());
            all_read &= compiled.is_some();
            for (nth, site) in sites.iter_mut().enumerate() {
                let Some(compiled) = compiled.as_ref().map(|compiled| &compiled[nth]) else {
                    // A constant index may have been made indirect, and only the image would show it.
                    if site.form == Form::Direct {
                        (site.form, site.cause) = (Form::Unknown, Cause::ImageHidden);
                    }
                    continue;
                };
                site.arguments.reached = true;
                match (compiled.form, site.form) {
                    (Form::Indirect, Form::Direct) => site.cause = Cause::Forced(why_forced()),
                    (Form::Indirect, Form::Unknown) => site.cause = Cause::RuntimeIndex,
                    (Form::Direct, _) => site.cause = Cause::ConstantIndex,
                    _ => {}
                }
                site.form = compiled.form;
                if let Some((target, _)) = compiled.target.and_then(holder).filter(|_| site.constant_index().is_none())
                {
                    let slots = site.arguments.maps.iter().flat_map(|map| &analysis.object.maps[map.0].slots);
                    site.arguments.index = Index::Constants(
                        slots
                            .filter(|(_, (program, _))| program.0 == target.start)
                            .map(|(slot, _)| slot.0.into())
                            .collect(),
                    );
                }
            }
        }
        Ok((analysis, all_read))
    }
}

fn why_forced() -> String {
    match host::sysctl("net.core.bpf_jit_harden") {
        Some(2) => "JIT hardening is on (net.core.bpf_jit_harden=2)",
        _ => "the array's creator lacked CAP_PERFMON, hardening was on when it was loaded, or the kernel is older than 5.5",
    }
    .to_owned()
}
