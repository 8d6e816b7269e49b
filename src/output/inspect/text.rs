//! A description for a terminal: what is to be mended comes first, and then the chain.

use super::findings::{advice, shown};
use super::tree::tree;
use crate::inspect::description::{Description, Gap, MapEntry, ProgramEntry, SiteEntry};
use crate::inspect::finding::{Finding, Group};
use crate::model::{Form, Hops};
use crate::output::prose::{WIDTH, join_blocks, paragraph};
use crate::output::table::{Cell, Table};
use crate::util::text::{counted, distinct, listed};

/// The lengths at which lists are cut short, or left out.
struct Limits {
    rows: usize,
    tree_lines: usize,
    path_steps: usize,
    path_legs: usize,
    findings_of_a_code: usize,
}

impl Limits {
    /// These keep a large object within two screens.
    const USUAL: Limits = Limits { rows: 12, tree_lines: 16, path_steps: 10, path_legs: 4, findings_of_a_code: 5 };
    const ONE_ENTRY: Limits = Limits { tree_lines: 48, ..Limits::USUAL };
    const NONE: Limits = Limits {
        rows: usize::MAX,
        tree_lines: usize::MAX,
        path_steps: usize::MAX,
        path_legs: usize::MAX,
        findings_of_a_code: usize::MAX,
    };
}

/// The line that ends a list which was cut short. It is empty if the list is whole.
fn left_out(total: usize, shown: usize, noun: &str) -> String {
    if total > shown {
        format!("... and {} (--all)\n", counted(total - shown, &format!("more {noun}")))
    } else {
        String::new()
    }
}

/// With `all`, nothing is left out.
pub fn text(description: &Description, all: bool) -> String {
    let limits = match (all, &description.entry) {
        (true, _) => Limits::NONE,
        (false, Some(_)) => Limits::ONE_ENTRY,
        (false, None) => Limits::USUAL,
    };
    let Description { programs, maps, sites, .. } = description;
    let mut blocks = vec![summary(description)];
    let groups = shown(description, all);
    let heading = |group: &Group| (group.first().severity, group.first().code);
    blocks.extend(
        groups.chunk_by(|a, b| heading(a) == heading(b)).map(|alike| findings(alike, limits.findings_of_a_code)),
    );
    if groups.is_empty() {
        let is_any_known = description.findings.iter().any(|finding| finding.known);
        blocks.push(if is_any_known { "No new findings.\n" } else { "Nothing to mend.\n" }.to_owned());
    }
    let mut hidden = Vec::new();
    if programs.len().max(sites.len()) <= limits.rows {
        blocks.extend([program_table(programs), site_table(sites)]);
    } else {
        hidden.push("the full tables".to_owned());
    }
    blocks.extend([map_table(maps, limits.rows), extensions(description)]);
    if !sites.is_empty() {
        blocks.extend([tree(programs, limits.tree_lines), path_and_cycles(description, &limits)]);
    }
    hidden.extend(hidden_findings(&description.findings).filter(|_| !all));
    if !hidden.is_empty() {
        blocks.push(paragraph(&format!("--all adds {}.", listed(hidden)), WIDTH));
    }
    join_blocks(blocks)
}

fn hidden_findings(findings: &[Finding]) -> impl Iterator<Item = String> {
    let (known, others): (Vec<_>, Vec<_>) =
        findings.iter().filter(|finding| !finding.matters()).partition(|finding| finding.known);
    let hops = format!(
        "{} that could be {}",
        counted(others.len(), "hop"),
        if others.len() == 1 { "a call" } else { "calls" }
    );
    [(others.len(), hops), (known.len(), counted(known.len(), "known finding"))]
        .into_iter()
        .filter_map(|(count, words)| (count > 0).then_some(words))
}

fn summary(description: &Description) -> String {
    let Description { programs, maps, sites, arch, entry, target_kernel, .. } = description;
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
        let kernel = target_kernel.as_ref().map(|series| format!(" with Linux {series}")).unwrap_or_default();
        line += &format!(" (on {arch}{kernel}: {})", forms.join(", "));
    }
    paragraph(&entry.as_ref().map_or(line.clone(), |entry| format!("From {entry}: {line}")), WIDTH)
}

fn program_table(programs: &[ProgramEntry]) -> String {
    let mut table = Table::new(["program", "type", "insns", "stack", "saved regs", "sites"]);
    for program in programs {
        table.row([
            Cell::from(&program.name),
            program.prog_type.as_ref().map_or_else(Cell::missing, Cell::from),
            Cell::figure(program.insns),
            Cell::figure(program.stack),
            Cell::figure(program.saved_regs),
            Cell::figure(program.sites),
        ]);
    }
    if table.is_empty() { String::new() } else { table.text() }
}

fn map_table(maps: &[MapEntry], most: usize) -> String {
    let mut table = Table::new(["program array", "size", "filled"]);
    for map in maps.iter().take(most) {
        table.row([Cell::from(&map.name), Cell::figure(map.max_entries), Cell::figure(map.slots.len())]);
    }
    if table.is_empty() { String::new() } else { table.text() + &left_out(maps.len(), most, "array") }
}

fn site_table(sites: &[SiteEntry]) -> String {
    let mut table = Table::new(["site in", "source", "slot", "target", "form", "why"]);
    for site in sites {
        let source = match &site.source {
            Some(source) if site.source_is_near => format!("near {source}"),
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
    if table.is_empty() { String::new() } else { table.text() }
}

fn extensions(description: &Description) -> String {
    let sentences = description.extensions.iter().map(|extension| {
        format!("{} of {} is replaced by the extension {}.", extension.function, extension.target, extension.program)
    });
    sentences.map(|sentence| paragraph(&sentence, WIDTH)).collect()
}

/// Joins parts, and leaves out the middle if there are more than `most`.
fn abridged(mut parts: Vec<String>, most: usize, joint: &str) -> String {
    if parts.len() > most {
        parts.splice(most - 2..parts.len() - 1, ["…".to_owned()]);
    }
    parts.join(joint)
}

/// The longest path. Each return to a caller starts another leg of it.
fn path(Description { longest_path, back_in, gap, .. }: &Description, limits: &Limits) -> String {
    let mut legs: Vec<Vec<String>> = Vec::new();
    for (program, caller) in longest_path.iter().zip(back_in) {
        match legs.last_mut() {
            Some(leg) if caller.is_none() => leg.push(program.clone()),
            _ => legs.push(caller.iter().chain([program]).cloned().collect()),
        }
    }
    let words = |alike: &[Vec<String>]| {
        let times = match alike.len() {
            1 => String::new(),
            _ if *gap == Some(Gap::Loop) => " (again and again)".to_owned(),
            times => format!(" ({times} times)"),
        };
        abridged(alike[0].clone(), limits.path_steps, " → ") + &times
    };
    abridged(legs.chunk_by(|a, b| a == b).map(words).collect(), limits.path_legs, ", back in ")
}

fn path_and_cycles(description: &Description, limits: &Limits) -> String {
    let cycles = &description.cycles;
    let cut = if cycles.is_empty() { "" } else { ", with cycles cut" };
    let count = description.longest_path.len().saturating_sub(1);
    let (hops, path) = (counted(count, "hop"), path(description, limits));
    let known_part = if count == 0 { String::new() } else { format!(" So far it has {hops}: {path}") };
    let answer = match description.gap {
        None if count == 0 => hops,
        None => format!("{hops} of {}: {path}", Hops::MAX),
        Some(Gap::Loop) => {
            format!("unknown, since a loop has too many rounds to count, or no bound that shows: {path}")
        }
        Some(Gap::UnknownTargets) => format!("unknown, since not all targets are known.{known_part}"),
        Some(Gap::Unfollowed) => format!("unknown, since not every path could be followed.{known_part}"),
    };
    let mut text = paragraph(&format!("Longest path{cut}: {answer}"), WIDTH);
    for cycle in cycles.iter().take(limits.findings_of_a_code) {
        text += &paragraph(&format!("Cycle: {}", cycle.join(", ")), WIDTH);
    }
    text + &left_out(cycles.len(), limits.findings_of_a_code, "cycle")
}

/// Lists the findings of one code and severity. Each remedy follows those that it is for.
fn findings(groups: &[Group], most: usize) -> String {
    let (Finding { severity, code, .. }, count) = (groups[0].first(), groups.iter().map(Group::count).sum::<usize>());
    let mut text = if count > 1 { format!("{severity}: {code} ({count})\n") } else { format!("{severity}: {code}\n") };
    let shown = &groups[..groups.len().min(most)];
    for remedy in distinct(shown.iter().map(|group| group.first().remedy)) {
        let alike = || shown.iter().filter(|group| group.first().remedy == remedy);
        for group in alike() {
            let known = if group.first().known { " (known)" } else { "" };
            text += &paragraph(&format!("- {}{known}", group.placed_message()), WIDTH);
        }
        text.extend(
            distinct(alike().flat_map(|group| advice(group.first()))).iter().map(|line| paragraph(line, WIDTH)),
        );
    }
    text + &left_out(groups.len(), shown.len(), "line")
}
