//! Cutting code sections into functions, and linking their instructions to what they name.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use object::SymbolKind;

use super::btf::Table;
use super::bytes::Bytes;
use super::dwarf::WrapperCalls;
use super::elf::{Elf, Relocation};
use super::maps::{self, Place};
use super::{Function, FunctionIndex, Link, MOST_FUNCTIONS, MOST_INSNS};
use crate::bpf::insn::{CALL, Insn, LOAD_IMM64, PSEUDO_CALL, Reg};
use crate::bpf::prog_type::BpfProgType;

/// Where a function lies in its section, in instructions.
pub struct Extent {
    pub section: usize,
    pub start: usize,
    pub end: usize,
    pub symbol: Option<usize>,
}

/// The function that holds an instruction of a section.
pub fn at(extents: &[Extent], section: usize, insn: usize) -> Option<FunctionIndex> {
    let index = extents.partition_point(|extent| (extent.section, extent.start) <= (section, insn)).checked_sub(1)?;
    (extents[index].section == section && insn < extents[index].end).then_some(FunctionIndex(index))
}

fn decode(bytes: Bytes) -> Insn {
    let number = |at, length| bytes.number(at, length).unwrap_or(0);
    let (low, high) = (Reg(bytes.data[1] & 15), Reg(bytes.data[1] >> 4));
    let (dst, src) = if bytes.big_endian { (high, low) } else { (low, high) };
    Insn { code: bytes.data[0], dst, src, off: number(2, 2) as i16, imm: number(4, 4) as i32 }
}

/// Old compilers give functions no type or size, and static ones no symbol at all. So a function starts at
/// each symbol that is no label, and at the start of each section.
pub fn extents(elf: &Elf) -> Result<Vec<Extent>> {
    let mut starts = BTreeMap::<(usize, usize), Option<usize>>::new();
    for (index, section) in
        elf.sections.iter().enumerate().filter(|(_, section)| section.executable && !section.data.is_empty())
    {
        ensure!(
            section.data.len() % 8 == 0,
            "section {} does not hold whole instructions; the file is damaged",
            section.name
        );
        starts.insert((index, 0), None);
    }
    for (index, symbol) in elf.symbols.iter().enumerate() {
        let section = &elf.sections[symbol.section];
        let label = symbol.kind != SymbolKind::Text
            && (symbol.name.starts_with("LBB") || symbol.name.starts_with('.') || symbol.name.starts_with("BPF.JT"));
        let names_function = symbol.kind == SymbolKind::Text
            || (symbol.kind != SymbolKind::Section && (symbol.global || symbol.value == 0 || section.name == ".text"));
        if section.executable
            && names_function
            && !label
            && !symbol.name.is_empty()
            && symbol.value < section.data.len()
        {
            starts.entry((symbol.section, symbol.value / 8)).or_default().get_or_insert(index);
        }
    }
    ensure!(starts.len() <= MOST_FUNCTIONS, "it has more than the limit of {MOST_FUNCTIONS} functions");
    let extent = |(&(section, start), &symbol): (&(usize, usize), &Option<usize>)| {
        let next = starts.range((section, start + 1)..(section + 1, 0)).next();
        Extent {
            section,
            start,
            end: next.map_or(elf.sections[section].data.len() / 8, |((_, next), _)| *next),
            symbol,
        }
    };
    let extents: Vec<Extent> = starts.iter().map(extent).collect();
    let insns: usize = extents.iter().map(|extent| extent.end - extent.start).sum();
    ensure!(insns <= MOST_INSNS, "it has more than the limit of {MOST_INSNS} instructions");
    Ok(extents)
}

/// The program type that a section's name starts with, in any loader's spelling.
fn type_of(section: &str) -> Option<BpfProgType> {
    let word = section.trim_start_matches('?').split(['/', '.', '-']).next()?;
    let name = match word {
        "classifier" | "cls" | "tcx" | "netkit" => "tc",
        "kretprobe" | "uprobe" | "uretprobe" | "ksyscall" | "usdt" => "kprobe",
        "tp" => "tracepoint",
        "raw_tp" => "raw_tracepoint",
        "fentry" | "fexit" | "fmod_ret" | "tp_btf" | "iter" => "tracing",
        "freplace" => "ext",
        "sockops" => "sock_ops",
        _ if section.starts_with("cgroup/skb") => "cgroup_skb",
        _ => ["xdp", "socket", "tc_"]
            .into_iter()
            .find(|start| word.starts_with(start))
            .map_or(word, |start| start.trim_end_matches('_')),
    };
    BpfProgType::named(name)
}

/// What a relocation makes of an instruction.
pub fn link(elf: &Elf, extents: &[Extent], places: &[Place], relocation: &Relocation, insn: Insn) -> Option<Link> {
    let symbol = &elf.symbols[relocation.symbol];
    let section = &elf.sections[symbol.section];
    let base = (symbol.value as i64).wrapping_add(relocation.addend);
    let offset = base.wrapping_add(insn.imm.into());
    Some(match insn.code {
        _ if symbol.section == 0 => Link::Loader,
        CALL => Link::Function(at(extents, symbol.section, (base / 8 + i64::from(insn.imm) + 1) as usize)?),
        _ if section.executable => Link::Function(at(extents, symbol.section, offset as usize / 8)?),
        _ if section.name.starts_with(".rodata") => Link::Constant(symbol.section, offset),
        _ => maps::at(places, symbol.section, offset as usize).map_or(Link::Variable, Link::Map),
    })
}

pub fn insn_at(elf: &Elf, section: usize, offset: usize) -> Option<Insn> {
    elf.bytes.with(elf.sections[section].data).slice(offset, 8).map(decode)
}

pub fn functions(elf: &Elf, extents: &[Extent], places: &[Place]) -> Result<Vec<Function>> {
    let table = |table| match elf.btf.as_ref().zip(elf.section(".BTF.ext")) {
        Some((btf, section)) => btf.extension(section.data, table).context("its .BTF.ext section is damaged"),
        None => Ok(BTreeMap::new()),
    };
    let (types, lines, core) = (table(Table::Functions)?, table(Table::Lines)?, table(Table::Relocations)?);
    let only_text = extents.iter().all(|extent| elf.sections[extent.section].name == ".text");
    let wrappers = LazyCell::new(|| WrapperCalls::of(elf));
    let mut functions = Vec::new();
    for extent in extents {
        let section = &elf.sections[extent.section];
        let insns: Vec<Insn> =
            section.data[8 * extent.start..8 * extent.end].chunks(8).map(|raw| decode(elf.bytes.with(raw))).collect();
        let symbol = extent.symbol.map(|index| &elf.symbols[index]);
        let described =
            types.get(section.name).and_then(|records| elf.btf.as_ref()?.function(records.get(&extent.start)?.u32(4)?));
        let mut function = Function {
            name: symbol.map_or(section.name, |symbol| symbol.name).to_owned(),
            section: section.name.to_owned(),
            // With no other code, what is in .text was meant as a program.
            is_program: section.name != ".text" || (only_text && symbol.is_none_or(|symbol| symbol.global)),
            global: described.is_some_and(|(_, global)| global),
            prog_type: type_of(section.name),
            insns,
            ..Function::default()
        };
        for site in function.sites().collect::<Vec<usize>>() {
            let record = lines
                .get(section.name)
                .and_then(|records| records.range(extent.start..=extent.start + site).next_back());
            let source = record.and_then(|(_, record)| elf.btf.as_ref()?.source(record.u32(4)?, record.u32(12)?));
            let in_header = source.as_ref().is_some_and(|source| source.file.ends_with(".h"));
            let call = in_header.then(|| wrappers.round(extent.section, extent.start + site)).flatten();
            function.sources.extend(call.or(source).map(|source| (site, source)));
        }
        // A call within a section needs no relocation.
        for (index, insn) in
            function.insns.iter().enumerate().filter(|(_, insn)| insn.code == CALL && insn.src == PSEUDO_CALL)
        {
            let callee = (extent.start + index + 1)
                .checked_add_signed(insn.imm as isize)
                .and_then(|target| at(extents, extent.section, target));
            function.links.extend(callee.map(|callee| (index, Link::Function(callee))));
        }
        let relocated = core.get(section.name).into_iter().flat_map(|records| records.range(extent.start..extent.end));
        function.links.extend(relocated.map(|(index, _)| (index - extent.start, Link::Loader)));
        functions.push(function);
    }
    for (index, section) in elf.sections.iter().enumerate().filter(|(_, section)| section.executable) {
        for relocation in &section.relocations {
            let damaged = || format!("a relocation in section {} leads nowhere; the file is damaged", section.name);
            let (owner, insn) = at(extents, index, relocation.offset / 8)
                .zip(insn_at(elf, index, relocation.offset))
                .with_context(damaged)?;
            if [CALL, LOAD_IMM64].contains(&insn.code) {
                let link = link(elf, extents, places, relocation, insn).with_context(damaged)?;
                functions[owner.0].links.insert(relocation.offset / 8 - extents[owner.0].start, link);
            }
        }
    }
    Ok(functions)
}
