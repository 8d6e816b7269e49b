//! A description of users' programs, as text or as a Graphviz graph.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::number;
use super::prose::{WIDTH, paragraph};
use super::table::{Cell, Table};
use crate::inspect::costs::Stake;
use crate::inspect::description::{Description, MapEntry, ProgramEntry, SiteEntry};
use crate::inspect::finding::Finding;
use crate::model::{Form, Hops};
use crate::util::text::{counted, distinct, printable};

/// Past this many characters, which is the limit of hops, a tree's indent stops growing. That keeps a very long
/// chain small.
const DEEPEST_INDENT: usize = 100;

/// The lengths at which lists are cut short.
struct Limits {
    rows: usize,
    tree_lines: usize,
    findings_of_a_code: usize,
}

impl Limits {
    /// These keep each part of the text within a screen.
    const USUAL: Limits = Limits { rows: 16, tree_lines: 30, findings_of_a_code: 3 };
    const NONE: Limits = Limits { rows: usize::MAX, tree_lines: usize::MAX, findings_of_a_code: usize::MAX };
}

/// The line that ends a list which was cut short. It is empty if the list is whole.
fn left_out(total: usize, shown: usize, noun: &str) -> String {
    if total > shown {
        format!("... and {} (--all)\n", counted(total - shown, &format!("more {noun}")))
    } else {
        String::new()
    }
}

/// With `all`, no list is cut short.
pub fn text(description: &Description, all: bool) -> String {
    let limits = if all { Limits::NONE } else { Limits::USUAL };
    let mut parts = vec![summary(description), program_table(&description.programs, limits.rows)];
    if !description.maps.is_empty() {
        parts.push(map_table(&description.maps));
    }
    if !description.sites.is_empty() {
        parts.push(site_table(&description.sites, limits.rows));
        parts.push(tree(&description.programs, limits.tree_lines));
        parts.push(path_and_cycles(description, limits.rows));
    }
    for group in description.findings.chunk_by(|a, b| a.code == b.code) {
        parts.push(findings(group, limits.findings_of_a_code));
    }
    parts.join("\n")
}

fn summary(description: &Description) -> String {
    let Description { programs, maps, sites, arch, .. } = description;
    let mut line = format!(
        "{}, {}, {}",
        counted(programs.len(), "program"),
        counted(maps.len(), "program array"),
        counted(sites.len(), "site")
    );
    let mut forms = Vec::new();
    for form in [Form::Direct, Form::Indirect, Form::Unknown] {
        let count = sites.iter().filter(|site| site.form == form).count();
        if count > 0 {
            forms.push(format!("{count} {form}"));
        }
    }
    if !forms.is_empty() {
        line += &format!(" (on {arch}: {})", forms.join(", "));
    }
    line + "\n"
}

/// Where there are too many programs, those with the most sites are the ones to see.
fn program_table(programs: &[ProgramEntry], most: usize) -> String {
    let mut shown: Vec<&ProgramEntry> = programs.iter().collect();
    if shown.len() > most {
        shown.sort_by_key(|program| Reverse(program.sites));
        shown.truncate(most);
    }
    let mut table = Table::new(["program", "type", "insns", "stack", "saved regs", "sites"]);
    for program in &shown {
        table.row([
            Cell::from(&program.name),
            program.prog_type.as_ref().map_or_else(Cell::missing, Cell::from),
            Cell::figure(program.insns),
            Cell::figure(program.stack),
            Cell::figure(program.saved_regs),
            Cell::figure(program.sites),
        ]);
    }
    table.text() + &left_out(programs.len(), shown.len(), "program")
}

fn map_table(maps: &[MapEntry]) -> String {
    let mut table = Table::new(["program array", "size", "filled"]);
    for map in maps {
        table.row([Cell::from(&map.name), Cell::figure(map.max_entries), Cell::figure(map.slots.len())]);
    }
    table.text()
}

/// Where there are too many sites, those that are not direct are the ones to see.
fn site_table(sites: &[SiteEntry], most: usize) -> String {
    let mut shown: Vec<&SiteEntry> = sites.iter().collect();
    if shown.len() > most {
        shown.retain(|site| site.form != Form::Direct);
        shown.truncate(most);
    }
    let mut table = Table::new(["site in", "source", "slot", "target", "form", "why"]);
    for site in &shown {
        let source = match &site.source {
            Some(source) => source.to_string(),
            None => format!("insn {}", site.insn),
        };
        let map = site.map.as_deref().unwrap_or("?");
        let index = site.index.map_or("?".to_owned(), |index| index.to_string());
        table.row([
            Cell::from(&site.function),
            source.into(),
            format!("{map}[{index}]").into(),
            site.target.as_ref().map_or_else(Cell::missing, Cell::from),
            site.form.to_string().into(),
            Cell::from(&site.reason),
        ]);
    }
    let text = if shown.is_empty() { String::new() } else { table.text() };
    text + &left_out(sites.len(), shown.len(), "site")
}

/// How a line of the tree hangs from its parent.
#[derive(Clone, Copy)]
struct Branch {
    /// What is drawn before the name.
    lead: &'static str,
    /// What is drawn in the same columns on the lines of its descendants.
    below: &'static str,
}

impl Branch {
    const ROOT: Branch = Branch { lead: "", below: "" };
    const MIDDLE: Branch = Branch { lead: "├─ ", below: "│  " };
    const LAST: Branch = Branch { lead: "└─ ", below: "   " };
}

/// A line of the tree that is still to be drawn.
struct TreeNode<'a> {
    name: &'a str,
    indent: String,
    branch: Branch,
}

/// Draws the graph as trees. A program's successors are drawn only where it first appears.
fn tree(programs: &[ProgramEntry], most: usize) -> String {
    let successors: BTreeMap<&str, &[String]> =
        programs.iter().map(|program| (program.name.as_str(), program.next.as_slice())).collect();
    let mut starts: Vec<&ProgramEntry> = programs.iter().filter(|program| !program.next.is_empty()).collect();
    // The roots go first. What is left after them is what only a cycle leads to.
    starts.sort_by_key(|program| !program.root);

    let mut lines = Vec::new();
    let mut drawn = BTreeSet::new();
    for start in starts {
        if drawn.contains(start.name.as_str()) {
            continue;
        }
        let mut pending = vec![TreeNode { name: &start.name, indent: String::new(), branch: Branch::ROOT }];
        while let Some(TreeNode { name, mut indent, branch }) = pending.pop() {
            let children = successors.get(name).copied().unwrap_or_default();
            let is_first_time = drawn.insert(name);
            let note = if is_first_time || children.is_empty() { "" } else { " (as above)" };
            lines.push(format!("{indent}{}{}{note}\n", branch.lead, printable(name)));
            if !is_first_time {
                continue;
            }
            if indent.chars().count() <= DEEPEST_INDENT {
                indent += branch.below;
            }
            for (nth, child) in children.iter().enumerate().rev() {
                let branch = if nth + 1 == children.len() { Branch::LAST } else { Branch::MIDDLE };
                pending.push(TreeNode { name: child, indent: indent.clone(), branch });
            }
        }
    }
    if lines.is_empty() {
        return "No site has a known target.\n".to_owned();
    }
    let shown = &lines[..lines.len().min(most)];
    shown.concat() + &left_out(lines.len(), shown.len(), "line")
}

fn path_and_cycles(description: &Description, most_cycles: usize) -> String {
    let Description { longest_path, cycles, .. } = description;
    let cut = if cycles.is_empty() { "" } else { ", with cycles cut" };
    let hops = counted(longest_path.len().saturating_sub(1), "hop");
    let mut text =
        paragraph(&format!("Longest path{cut}: {hops} of {}: {}", Hops::MAX, longest_path.join(" → ")), WIDTH);
    for cycle in cycles.iter().take(most_cycles) {
        text += &paragraph(&format!("Cycle: {}", cycle.join(", ")), WIDTH);
    }
    text
}

/// A finding's message, after its function and its line where it has them.
pub fn placed_message(finding: &Finding) -> String {
    let message = &finding.message;
    match (&finding.function, &finding.source) {
        (Some(function), Some(source)) => format!("{function} ({source}): {message}"),
        (Some(function), None) => format!("{function}: {message}"),
        (None, _) => message.clone(),
    }
}

/// Lists the findings of one code, and then their remedies and stakes, each only once.
fn findings(group: &[Finding], most: usize) -> String {
    let shown = &group[..group.len().min(most)];
    let mut text = format!("{}:\n", group[0].code);
    for finding in shown {
        text += &paragraph(&format!("- {}", placed_message(finding)), WIDTH);
    }
    text += &left_out(group.len(), shown.len(), "finding");
    let remedies = shown.iter().map(|finding| format!("Remedy: {}.", finding.remedy));
    let stakes = shown.iter().filter_map(|finding| finding.at_stake.as_ref()).map(stake_sentence);
    for sentence in distinct(remedies.chain(stakes)) {
        text += &paragraph(&sentence, WIDTH);
    }
    text
}

fn stake_sentence(Stake { saving, unit }: &Stake) -> String {
    let (verb, size) = if saving.value < 0.0 { ("be slower by", saving.negated()) } else { ("save", *saving) };
    format!("At stake: it would {verb} {} {unit} a hop.", number::estimate(size, unit))
}

/// A name as a Graphviz string.
fn quoted(name: &str) -> String {
    format!("\"{}\"", printable(name).replace('\\', "\\\\").replace('"', "\\\""))
}

pub fn dot(description: &Description) -> String {
    let mut text = "digraph chain {\n  rankdir=LR;\n  node [shape=box];\n".to_owned();
    for program in &description.programs {
        let from = quoted(&program.name);
        text += &format!("  {from};\n");
        let own_sites: Vec<&SiteEntry> = description
            .sites
            .iter()
            .filter(|site| site.function == program.name || program.functions.contains(&site.function))
            .collect();
        for next in &program.next {
            let site = own_sites.iter().find(|site| site.target.as_ref() == Some(next));
            let style = if site.is_some_and(|site| site.form == Form::Direct) { "solid" } else { "dashed" };
            let label = site.and_then(|site| site.index).map(|index| index.to_string()).unwrap_or_default();
            text += &format!("  {from} -> {} [style={style}, label=\"{label}\"];\n", quoted(next));
        }
    }
    text + "}\n"
}
