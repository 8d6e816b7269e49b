//! A chain as trees that start at its entries.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::inspect::description::ProgramEntry;
use crate::util::text::{counted, printable};

/// Past this many characters, which is the limit of hops, a tree's indent stops growing. That keeps a very long
/// chain small.
const DEEPEST_INDENT: usize = 100;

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

type Successors<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// Draws a tree from each start that no earlier one leads to. A program's successors are drawn only where it first appears.
/// One that has more in `whole` is marked. It stops once there are more than `most` lines.
fn lines(starts: &[&str], successors: &Successors, whole: &Successors, most: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut drawn = BTreeSet::new();
    for start in starts {
        if drawn.contains(*start) {
            continue;
        }
        let mut pending = vec![TreeNode { name: start, indent: String::new(), branch: Branch::ROOT }];
        while let Some(TreeNode { name, mut indent, branch }) = pending.pop() {
            let children = successors.get(name).map(Vec::as_slice).unwrap_or_default();
            let is_first_time = drawn.insert(name);
            let note = match whole.get(name) {
                Some(all) if all.len() > children.len() => " …",
                Some(_) if !is_first_time => " (as above)",
                _ => "",
            };
            lines.push(format!("{indent}{}{}{note}\n", branch.lead, printable(name)));
            if lines.len() > most {
                return lines;
            }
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
    lines
}

/// The `most` programs that are nearest to the starts, each under the first that leads to it.
fn nearest<'a>(starts: &[&'a str], successors: &Successors<'a>, most: usize) -> Successors<'a> {
    let mut kept: Successors = starts.iter().map(|start| (*start, Vec::new())).collect();
    let mut pending = VecDeque::from_iter(starts.iter().copied());
    while let Some(parent) = pending.pop_front() {
        for &child in successors.get(parent).into_iter().flatten() {
            if kept.len() < most && !kept.contains_key(child) {
                kept.insert(child, Vec::new());
                kept.entry(parent).or_default().push(child);
                pending.push_back(child);
            }
        }
    }
    kept
}

/// Draws at most `most` lines, and one that tells what is left out.
pub fn tree(programs: &[ProgramEntry], most: usize) -> String {
    let mut hopping: Vec<&ProgramEntry> = programs.iter().filter(|program| !program.next.is_empty()).collect();
    if hopping.is_empty() {
        return "No site has a known target.\n".to_owned();
    }
    // After the entries come the programs in slots that nothing leads to, and then what only a cycle leads to.
    hopping.sort_by_key(|program| (!program.entry, !program.root));
    let successors: Successors =
        hopping.iter().map(|program| (&*program.name, program.next.iter().map(String::as_str).collect())).collect();
    let starts: Vec<&str> = hopping.iter().map(|program| program.name.as_str()).collect();
    let whole = lines(&starts, &successors, &successors, most);
    if whole.len() <= most {
        return whole.concat();
    }
    let entries = hopping.iter().filter(|program| program.entry).count();
    let starts = &starts[..entries.clamp(1, most / 2)];
    let kept = nearest(starts, &successors, most);
    let rest = match programs.len() - kept.len() {
        0 => String::new(),
        rest => format!("; {} not drawn", counted(rest, "program")),
    };
    lines(starts, &kept, &successors, most).concat() + &format!("… marks more hops{rest} (--entry, --all)\n")
}
