//! Small jobs on text: making it harmless, ordering it, quoting it and listing it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

/// An error message lists at most this many names.
const MOST_LISTED_NAMES: usize = 12;
/// A name that is less like the one that was typed is not suggested.
const LEAST_LIKENESS: f64 = 0.3;
/// A label is cut to this many characters in a file name, which leaves room for a suffix within `NAME_MAX`.
const MOST_STEM_CHARS: usize = 100;

/// Whether a terminal would obey `c` and not show it, or XML forbids it.
fn is_control(c: char) -> bool {
    let separates_lines = matches!(c, '\u{2028}' | '\u{2029}');
    let sets_text_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_no_character = matches!(c, '\u{fffe}' | '\u{ffff}');
    c.is_control() || separates_lines || sets_text_direction || is_no_character
}

/// `text` as one line, with control characters spelled out so that a terminal cannot obey them.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_control(c) {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// Like [`printable`], for text of several lines.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Natural sort order, in which numbers go by their value: 5.9 comes before 5.10.
pub fn natural(a: &str, b: &str) -> Ordering {
    natord::compare(a, b)
}

/// A command line that can be pasted into a shell.
pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let words: Vec<_> = words.into_iter().collect();
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(AsRef::as_ref)).expect("quoting fails only on a NUL, which is allowed")
}

/// The last `count` lines that are not blank.
pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<&str> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Parses a whole number in decimal or, after `0x`, in hex.
pub fn integer(text: &str) -> Option<i128> {
    let text = text.trim();
    match text.strip_prefix("0x") {
        Some(hex) => i128::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// `count` with its noun, such as "1 hop" or "2 hops".
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// A short list of names for an error message.
pub fn some_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.collect();
    if names.is_empty() {
        "none".to_owned()
    } else if names.len() <= MOST_LISTED_NAMES {
        names.join(", ")
    } else {
        format!("{} and {} more", names[..MOST_LISTED_NAMES].join(", "), names.len() - MOST_LISTED_NAMES)
    }
}

/// The name that takes the fewest edits to get from `typed`, for its length. Of two that are as near, it is the first.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    names
        .into_iter()
        .map(|name| (-likeness(typed, name), name))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// It is 1 for names that differ only in case, and 0 for those that have nothing in common.
fn likeness(a: &str, b: &str) -> f64 {
    strsim::normalized_damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase())
}

/// The nearest name, unless it is nothing like `typed`.
pub fn nearest_alike<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let is_part = |name: &str| !typed.is_empty() && name.contains(typed);
    nearest(typed, names.into_iter().filter(|name| likeness(typed, name) >= LEAST_LIKENESS || is_part(name)))
}

/// What follows a name that is not among `names`: the nearest in brackets, if any is like it.
pub fn did_you_mean<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    nearest_alike(typed, names).map(|nearest| format!(" (did you mean {nearest}?)")).unwrap_or_default()
}

/// The error for a name that is not among `names`. `noun` says what they name.
pub fn no_such<'a>(noun: &str, typed: &str, names: impl Iterator<Item = &'a str>) -> anyhow::Error {
    let names: Vec<&str> = names.collect();
    let hint = did_you_mean(typed, names.iter().copied());
    anyhow::anyhow!("there is no {noun} named {typed:?}{hint}; the {noun}s are {}", some_names(names.into_iter()))
}

/// Items as a sentence lists them: "a, b and c".
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

/// `items` without repeats, in order of first appearance.
pub fn distinct<T: Ord + Clone>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    let mut kept = Vec::new();
    for item in items {
        if seen.insert(item.clone()) {
            kept.push(item);
        }
    }
    kept
}

/// Takes pairs of a name and a text. Gives each text once, in order of first appearance, with the names that have it.
pub fn names_by_text<N>(pairs: impl IntoIterator<Item = (N, String)>) -> Vec<(String, Vec<N>)> {
    let mut groups: Vec<(String, Vec<N>)> = Vec::new();
    let mut positions = BTreeMap::new();
    for (name, text) in pairs {
        let position = *positions.entry(text).or_insert_with_key(|text| {
            groups.push((text.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(name);
    }
    groups
}

/// Hands out file names that stay in their folder, and that differ even on a file system that ignores case.
#[derive(Default)]
pub struct FileNames {
    /// The stems that were handed out, in lower case.
    taken: BTreeSet<String>,
}

impl FileNames {
    /// A file name without its ending that resembles `label`. A second one of the same name gets `-2`, and so on.
    pub fn stem_for(&mut self, label: &str) -> String {
        let base = safe_stem(label);
        let mut stem = base.clone();
        let mut copy = 1;
        while !self.taken.insert(stem.to_lowercase()) {
            copy += 1;
            stem = format!("{base}-{copy}");
        }
        stem
    }
}

/// `label` as a name that is no path, no hidden file and no option.
fn safe_stem(label: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "._-+=".contains(c) { c } else { '_' };
    let stem: String = label.chars().map(safe).take(MOST_STEM_CHARS).collect();
    match stem.trim_start_matches(['.', '-', '_']) {
        "" => "result".to_owned(),
        stem => stem.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_are_shown_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}"), "a\\u{1b}[2J\\nb\\u{202e}");
    }

    #[test]
    fn a_shell_reads_back_the_words_of_a_line() {
        let words = ["chain", "--hops", "0,1,32", "--packet=a/b.pcap", "it's $HOME", ""];
        assert_eq!(shell_line(&words[..4]), "chain --hops '0,1,32' '--packet=a/b.pcap'");
        let script = format!("printf '%s\\n' {}", shell_line(words));
        let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), words.join("\n") + "\n");
    }

    #[test]
    fn file_names_stay_inside_and_apart() {
        let mut names = FileNames::default();
        let stems = ["../../etc/x", "V5.4", "v5.4", "..", "-rf"].map(|label| names.stem_for(label));
        assert_eq!(stems, ["etc_x", "V5.4", "v5.4-2", "result", "rf"]);
    }
}
