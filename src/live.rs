//! Programs that are already running: finding one, following its arrays, and reading it back. Nothing is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use crate::analysis::description::Survey;
use crate::analysis::sites::Cause;
use crate::arch::Arch;
use crate::jit;
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::kernel::{host, privilege};
use crate::object::btf::Btf;
use crate::object::flow::Index;
use crate::object::{Definition, DefinitionIndex, Function, FunctionIndex, Link, MOST_FUNCTIONS, Object, Origin};
use crate::results::Form;
use crate::units::{MapId, ProgramId, Slot};
use crate::workload::insn::{CALL, LOAD_IMM64, PSEUDO_CALL, PSEUDO_MAP, PSEUDO_MAP_VALUE};

/// Each slot takes a system call to read.
const MOST_SLOTS: u32 = 1 << 20;

#[derive(Clone, Debug)]
pub enum Selector {
    Id(ProgramId),
    Pinned(PathBuf),
    Name(String),
}

fn explain(error: io::Error, missing: String) -> Error {
    match error.kind() {
        io::ErrorKind::PermissionDenied => privilege::lacking("reading a running program", "CAP_SYS_ADMIN"),
        io::ErrorKind::NotFound => anyhow!("{missing}; `bpftool prog` lists the programs"),
        _ => anyhow!("{missing} ({error})"),
    }
}

/// The kernel keeps 15 bytes of a name; BTF has it whole.
pub fn full_name(program: &Program) -> Result<String> {
    let described =
        program.debug_info()?.and_then(|info| Some(Btf::parse(&info.btf)?.function(info.functions.first()?.1)?.0));
    let info = program.info()?;
    let name = described.filter(|full| full.starts_with(&info.name)).unwrap_or(info.name);
    Ok(if name.is_empty() { format!("id {}", info.id) } else { name })
}

impl Selector {
    pub fn open(&self) -> Result<Program> {
        let name = match self {
            Selector::Id(id) => {
                return Program::by_id(*id)
                    .map_err(|error| explain(error, format!("there is no program with id {id}")));
            }
            Selector::Pinned(path) => {
                let elsewhere = statfs(path).is_ok_and(|found| found.filesystem_type() != BPF_FS_MAGIC);
                ensure!(
                    !elsewhere,
                    "{} is not in a BPF file system, so nothing is pinned there; give a file without --pinned",
                    path.display()
                );
                return Program::pinned(path)
                    .map_err(|error| explain(error, format!("no program is pinned at {}", path.display())));
            }
            Selector::Name(name) => name,
        };
        let mut found = Vec::new();
        for id in Program::ids().map_err(|error| explain(error, "cannot list programs".to_owned()))? {
            // One that has gone since it was listed is not the one.
            let Ok(program) = Program::by_id(id) else { continue };
            let short = program.info()?.name;
            if short == *name || (name.starts_with(&short) && full_name(&program)? == *name) {
                found.push((id.to_string(), program));
            }
        }
        let ids: Vec<&str> = found.iter().map(|(id, _)| id.as_str()).collect();
        ensure!(ids.len() < 2, "several programs are named {name:?}; choose one with --id: {}", ids.join(", "));
        found
            .pop()
            .map(|(_, program)| program)
            .with_context(|| format!("no running program is named {name:?}; `bpftool prog` lists them"))
    }
}

/// A program and all that its arrays lead to. Holding them open keeps their addresses from being reused.
pub struct Chain {
    /// The entry comes first.
    pub programs: Vec<(ProgramId, Program)>,
    arrays: BTreeMap<MapId, (Definition, BTreeMap<Slot, ProgramId>)>,
}

impl Chain {
    pub fn of(entry: Program) -> Result<Chain> {
        privilege::raise_limits()?;
        let mut chain = Chain { programs: vec![(entry.info()?.id, entry)], arrays: BTreeMap::new() };
        chain.refresh()?;
        Ok(chain)
    }

    /// Reads the slots again, and adds the programs that are new in them.
    pub fn refresh(&mut self) -> Result<()> {
        let (mut seen, mut next) = (BTreeSet::new(), 0);
        let mut known: BTreeSet<ProgramId> = self.programs.iter().map(|(id, _)| *id).collect();
        while let Some((_, program)) = self.programs.get(next) {
            for id in program.map_ids()?.into_iter().filter(|id| seen.insert(*id)) {
                // The array is closed again at once: an open one would not be emptied when its owner lets go.
                let map = Map::by_id(id).map_err(|error| explain(error, format!("map {id} has gone")))?;
                if !map.shape.holds_programs() {
                    continue;
                }
                ensure!(
                    map.shape.max_entries <= MOST_SLOTS,
                    "the array {} has more than the limit of {MOST_SLOTS} slots",
                    map.name
                );
                let mut slots = BTreeMap::new();
                for slot in (0..map.shape.max_entries).map(Slot) {
                    slots.extend(map.slot(slot)?.map(|program| (slot, program)));
                }
                self.programs.extend(
                    slots
                        .values()
                        .filter(|id| known.insert(**id))
                        .filter_map(|id| Some((*id, Program::by_id(*id).ok()?))),
                );
                self.arrays.insert(
                    id,
                    (Definition { name: map.name, shape: map.shape, id: Some(id), ..Definition::default() }, slots),
                );
            }
            next += 1;
            ensure!(
                self.programs.len() <= MOST_FUNCTIONS,
                "the chain has more than the limit of {MOST_FUNCTIONS} programs"
            );
        }
        Ok(())
    }

    /// A name for each program. Namesakes are told apart by id.
    pub fn names(&self) -> Result<Vec<String>> {
        let names = self.programs.iter().map(|(_, program)| full_name(program)).collect::<Result<Vec<String>>>()?;
        let unique = |((id, _), name): (&(ProgramId, Program), &String)| {
            if names.iter().filter(|other| *other == name).count() > 1 {
                format!("{name} (id {id})")
            } else {
                name.clone()
            }
        };
        Ok(self.programs.iter().zip(&names).map(unique).collect())
    }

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
                            .map_or(Link::Variable, |map| Link::Map(DefinitionIndex(map))),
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
    pub fn survey(&self) -> Result<(Survey, bool)> {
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
            object.maps.push(Definition { slots: slots.collect(), ..definition.clone() });
        }
        let mut survey = Survey::of(object, Arch::host());
        let holder = |address: u64| {
            mains.values().find(|(_, code)| code.iter().flatten().any(|code| code.range().contains(&address)))
        };
        let mut all_read = true;
        for (functions, code) in mains.values() {
            let mut sites: Vec<_> = survey.sites.iter_mut().filter(|site| functions.contains(&site.at.0.0)).collect();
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
                    let slots = site.arguments.maps.iter().flat_map(|map| &survey.object.maps[map.0].slots);
                    site.arguments.index = Index::Constants(
                        slots
                            .filter(|(_, (program, _))| program.0 == target.start)
                            .map(|(slot, _)| slot.0.into())
                            .collect(),
                    );
                }
            }
        }
        Ok((survey, all_read))
    }
}

fn why_forced() -> String {
    match host::sysctl("net.core.bpf_jit_harden") {
        Some(2) => "JIT hardening is on (net.core.bpf_jit_harden=2)",
        _ => "the array's creator lacked CAP_PERFMON, hardening was on when it was loaded, or the kernel is older than 5.5",
    }
    .to_owned()
}
