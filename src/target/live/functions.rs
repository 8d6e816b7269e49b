//! A running program's functions, read back from its xlated instructions and its BTF.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::bpf::insn::{Insn, Pseudo};
use crate::kernel::map::{LONGEST_NAME, Map};
use crate::kernel::program::Program;
use crate::model::MapId;
use crate::object::btf::FunctionType;
use crate::object::{Function, FunctionIndex, Link, MapDefinitionIndex};
use crate::target::described::{Described, Functions};

/// The kernel keeps only 15 bytes of a name, and BTF has it whole.
pub fn full_name(program: &Program) -> Result<String> {
    let info = program.info()?;
    let mut name = info.name;
    let debug_info = if (1..LONGEST_NAME).contains(&name.len()) { None } else { program.debug_info()? };
    if let Some(described) = debug_info.as_ref().and_then(Described::parse)
        && let Some(main) = described.function(0)
        && main.name.starts_with(&name)
    {
        name = main.name;
    }
    Ok(if name.is_empty() { format!("id {}", info.id) } else { name })
}

/// The names of the maps that a program uses. Where one was cut short, the program's BTF may have it whole.
pub fn map_names(program: &Program) -> Result<BTreeMap<MapId, String>> {
    let debug_info = program.debug_info()?;
    let defined = debug_info.as_ref().and_then(Described::parse).map(|described| described.btf.map_definitions());
    let mut names = BTreeMap::new();
    for map in program.map_ids()?.into_iter().filter_map(|id| Map::to_read(id).ok()) {
        let whole: Vec<&String> =
            defined.iter().flat_map(BTreeMap::keys).filter(|name| name.starts_with(&map.name)).collect();
        let name = match whole[..] {
            [whole] if map.name.len() == LONGEST_NAME => whole.clone(),
            _ if whole.len() > 1 && map.name.len() == LONGEST_NAME || map.name.is_empty() => {
                format!("{} (id {})", map.name, map.id).trim_start().to_owned()
            }
            _ => map.name,
        };
        names.insert(map.id, name);
    }
    Ok(names)
}

/// Reads a program's functions, which will get the indexes from `first` on. `arrays` has the index of each prog array.
pub fn read(
    program: &Program,
    first: FunctionIndex,
    arrays: &BTreeMap<MapId, MapDefinitionIndex>,
) -> Result<Vec<Function>> {
    let insns = program.translated()?;
    ensure!(
        !insns.is_empty(),
        "the kernel hides this program's instructions, since it is hardened; that takes CAP_SYSLOG and \
         kernel.kptr_restrict below 2"
    );
    let debug_info = program.debug_info()?;
    let described = debug_info.as_ref().and_then(Described::parse);
    let Functions { starts, callees } = Functions::of(&insns, debug_info.as_ref());
    let link = |at: usize, insn: &Insn| match insn.pseudo()? {
        Pseudo::MapFd => Some(arrays.get(&MapId(insn.imm as u32)).map_or(Link::Variable, |array| Link::Map(*array))),
        // The map may be frozen, and then the verifier knew its contents. The JIT image will tell.
        Pseudo::MapValue => Some(Link::Loader),
        Pseudo::Call => Some(Link::Function(FunctionIndex(first.0 + callees.get(&at)?))),
        // The JIT leaves a callback's place in the second slot.
        Pseudo::Func => {
            let nth = usize::try_from(insns.get(at + 1)?.imm).ok().filter(|nth| (1..starts.len()).contains(nth))?;
            Some(Link::Function(FunctionIndex(first.0 + nth)))
        }
    };

    let mut functions = Vec::new();
    for (nth, &start) in starts.iter().enumerate() {
        let end = starts.get(nth + 1).copied().unwrap_or(insns.len());
        let mut function =
            Function { name: format!("function{nth}"), insns: insns[start..end].to_vec(), ..Function::default() };
        if let Some(FunctionType { name, global, returns }) =
            described.as_ref().and_then(|described| described.function(start))
        {
            function.name = name;
            function.global = global;
            function.returns = Some(returns);
        }
        for (at, insn) in function.insns.iter().enumerate() {
            if let Some(link) = link(start + at, insn) {
                function.links.insert(at, link);
            }
            if insn.is_tail_call()
                && let Some(described) = &described
                && let Some(source) = described.nearest_line(start..end, start + at)
            {
                function.sources.insert(at, source);
            }
        }
        functions.push(function);
    }
    Ok(functions)
}
