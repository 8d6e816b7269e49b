//! A description of users' programs, as text or as a Graphviz graph.

use std::collections::{BTreeMap, BTreeSet};

use super::number;
use super::prose::{WIDTH, paragraph};
use super::table::{Cell, Table};
use crate::inspect::advice::Finding;
use crate::inspect::description::{Description, ProgramEntry, SiteEntry};
use crate::model::Form;
use crate::util::text::{counted, distinct, printable};

/// Lists longer than these are cut short unless everything is asked for.
const ROWS: usize = 16;
const TREE_LINES: usize = 30;
const FINDINGS_OF_A_CODE: usize = 3;

fn left_out(total: usize, shown: usize, noun: &str) -> String {
    if total > shown {
        format!("... and {} (--all)\n", counted(total - shown, &format!("more {noun}")))
    } else {
        String::new()
    }
}

fn slot(site: &SiteEntry) -> String {
    format!("{}[{}]", site.map.as_deref().unwrap_or("?"), site.index.map_or("?".to_owned(), |index| index.to_string()))
}

pub fn text(description: &Description, all: bool) -> String {
    let limit = |usual: usize| if all { usize::MAX } else { usual };
    let Description { programs, maps, sites, longest_path, cycles, arch, .. } = description;
    let of_form = |form| {
        Some(sites.iter().filter(|site| site.form == form).count())
            .filter(|count| *count > 0)
            .map(|count| format!("{count} {form}"))
    };
    let forms: Vec<String> = [Form::Direct, Form::Indirect, Form::Unknown].into_iter().filter_map(of_form).collect();
    let forms = if forms.is_empty() { String::new() } else { format!(" (on {arch}: {})", forms.join(", ")) };
    let mut parts = vec![format!(
        "{}, {}, {}{forms}\n",
        counted(programs.len(), "program"),
        counted(maps.len(), "program array"),
        counted(sites.len(), "site")
    )];

    let mut table = Table::new(["program", "type", "insns", "stack", "saved regs", "sites"]);
    let mut busiest: Vec<&ProgramEntry> = programs.iter().collect();
    busiest.sort_by_key(|program| std::cmp::Reverse(if programs.len() > limit(ROWS) { program.sites } else { 0 }));
    for program in busiest.iter().take(limit(ROWS)) {
        let numbers =
            [program.insns, program.stack as usize, program.saved_regs as usize, program.sites].map(Cell::figure);
        table.row(
            [Cell::from(&program.name), program.prog_type.as_ref().map_or_else(Cell::missing, Cell::from)]
                .into_iter()
                .chain(numbers),
        );
    }
    parts.push(table.text() + &left_out(programs.len(), limit(ROWS), "program"));

    let mut table = Table::new(["program array", "size", "filled"]);
    maps.iter().for_each(|map| {
        table.row([Cell::from(&map.name), Cell::figure(map.max_entries), Cell::figure(map.slots.len())])
    });
    parts.extend((!maps.is_empty()).then(|| table.text()));

    if !sites.is_empty() {
        parts.push(site_table(sites, limit(ROWS)));
        parts.push(tree(description, limit(TREE_LINES)));
        let cut = if cycles.is_empty() { "" } else { ", with cycles cut" };
        let hops = counted(longest_path.len().saturating_sub(1), "hop");
        let mut facts = vec![format!("Longest path{cut}: {hops} of 33: {}", longest_path.join(" → "))];
        facts.extend(cycles.iter().take(limit(ROWS)).map(|cycle| format!("Cycle: {}", cycle.join(", "))));
        parts.push(facts.iter().map(|fact| paragraph(fact, WIDTH)).collect());
    }
    for group in description.findings.chunk_by(|a, b| a.code == b.code) {
        parts.push(findings(group, limit(FINDINGS_OF_A_CODE)));
    }
    parts.join("\n")
}

/// Where there are too many, the sites that are not direct are the ones to see.
fn site_table(sites: &[SiteEntry], most: usize) -> String {
    let shown: Vec<&SiteEntry> =
        sites.iter().filter(|site| sites.len() <= most || site.form != Form::Direct).take(most).collect();
    let mut table = Table::new(["site in", "source", "slot", "target", "form", "why"]);
    for site in &shown {
        let source = site.source.as_ref().map_or(format!("insn {}", site.insn), ToString::to_string);
        table.row([
            Cell::from(&site.function),
            source.into(),
            slot(site).into(),
            site.target.as_ref().map_or_else(Cell::missing, Cell::from),
            site.form.to_string().into(),
            Cell::from(&site.reason),
        ]);
    }
    (if shown.is_empty() { String::new() } else { table.text() }) + &left_out(sites.len(), shown.len(), "site")
}

fn tree(description: &Description, most: usize) -> String {
    let programs: BTreeMap<&str, &ProgramEntry> =
        description.programs.iter().map(|program| (program.name.as_str(), program)).collect();
    let (roots, others): (Vec<_>, Vec<_>) =
        description.programs.iter().filter(|program| !program.next.is_empty()).partition(|program| program.root);
    let (mut lines, mut expanded) = (Vec::new(), BTreeSet::new());
    // Programs that only a cycle leads to have no root above them.
    for start in roots.iter().chain(&others) {
        let mut open = vec![(start.name.as_str(), String::new(), "")];
        while let Some((name, indent, branch)) =
            open.pop().filter(|(name, _, branch)| !branch.is_empty() || !expanded.contains(name))
        {
            let next = programs.get(name).map_or(&[][..], |program| &program.next);
            let first_time = expanded.insert(name);
            lines.push(format!(
                "{indent}{branch}{}{}\n",
                printable(name),
                if first_time || next.is_empty() { "" } else { " (as above)" }
            ));
            // Past the limit of hops the indent stops growing, which keeps a very long chain small.
            let deeper = if indent.chars().count() > 100 {
                ""
            } else {
                [("├─ ", "│  "), ("└─ ", "   ")].iter().find(|pair| pair.0 == branch).map_or("", |pair| pair.1)
            };
            for (nth, child) in next.iter().rev().enumerate().filter(|_| first_time) {
                open.push((child, format!("{indent}{deeper}"), if nth == 0 { "└─ " } else { "├─ " }));
            }
        }
    }
    if lines.is_empty() {
        "No site has a known target.\n".to_owned()
    } else {
        lines[..lines.len().min(most)].concat() + &left_out(lines.len(), most, "line")
    }
}

pub fn place(finding: &Finding) -> String {
    match (&finding.function, &finding.source) {
        (Some(function), Some(source)) => format!("{function} ({source}): "),
        (Some(function), None) => format!("{function}: "),
        _ => String::new(),
    }
}

fn findings(group: &[Finding], most: usize) -> String {
    let shown = &group[..group.len().min(most)];
    let mut text = format!("{}:\n", group[0].code);
    text.extend(shown.iter().map(|finding| paragraph(&format!("- {}{}", place(finding), finding.message), WIDTH)));
    text += &left_out(group.len(), most, "finding");
    let stake = |finding: &Finding| {
        let stake = finding.at_stake.as_ref()?;
        let verb = if stake.saving.value < 0.0 { "be slower by" } else { "save" };
        let size = if stake.saving.value < 0.0 { stake.saving.negated() } else { stake.saving };
        Some(format!("At stake: it would {verb} {} {} a hop.", number::estimate(size, &stake.unit), stake.unit))
    };
    let advice =
        shown.iter().map(|finding| format!("Remedy: {}.", finding.remedy)).chain(shown.iter().filter_map(stake));
    text + &distinct(advice).iter().map(|line| paragraph(line, WIDTH)).collect::<String>()
}

pub fn dot(description: &Description) -> String {
    let quoted = |text: &str| format!("\"{}\"", printable(text).replace('\\', "\\\\").replace('"', "\\\""));
    let mut lines = Vec::new();
    for program in &description.programs {
        lines.push(format!("  {};\n", quoted(&program.name)));
        let own = |site: &&SiteEntry| site.function == program.name || program.functions.contains(&site.function);
        let sites: Vec<&SiteEntry> = description.sites.iter().filter(own).collect();
        for next in &program.next {
            let site = sites.iter().find(|site| site.target.as_ref() == Some(next));
            let style = if site.is_some_and(|site| site.form == Form::Direct) { "solid" } else { "dashed" };
            let label = site.and_then(|site| site.index).map(|index| index.to_string()).unwrap_or_default();
            lines.push(format!(
                "  {} -> {} [style={style}, label=\"{label}\"];\n",
                quoted(&program.name),
                quoted(next)
            ));
        }
    }
    format!("digraph chain {{\n  rankdir=LR;\n  node [shape=box];\n{}}}\n", lines.concat())
}
