//! Keeping users' text harmless, and ordering it.

use std::cmp::Ordering;
use std::collections::BTreeSet;

/// One line with no escape codes and no marks that reorder what follows.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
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

/// Orders numbers by value, so that 5.9 comes before 5.10.
pub fn natural(a: &str, b: &str) -> Ordering {
    natord::compare(a, b)
}

/// Words as a shell would need them typed.
pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let plain =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c));
    let quoted = |word: &str| if plain(word) { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) };
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// The last `count` lines that are not blank.
pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<&str> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A whole number in decimal or, after `0x`, in hex.
pub fn integer(text: &str) -> Option<i128> {
    let text = text.trim();
    text.strip_prefix("0x").map_or(text.parse().ok(), |hex| i128::from_str_radix(hex, 16).ok())
}

/// `count` with its noun.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or_default() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// A short list of names for an error message.
pub fn some_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.collect();
    let more = if names.len() > 12 { format!(" and {} more", names.len() - 12) } else { String::new() };
    if names.is_empty() { "none".to_owned() } else { names[..names.len().min(12)].join(", ") + &more }
}

/// `items` without repeats, in order of first appearance.
pub fn distinct<T: Ord + Clone>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// Hands out file names that stay in their folder and differ even where case does not count.
#[derive(Default)]
pub struct FileNames(BTreeSet<String>);

impl FileNames {
    pub fn stem_for(&mut self, label: &str) -> String {
        let safe = |c: char| if c.is_ascii_alphanumeric() || "._-+=".contains(c) { c } else { '_' };
        let stem: String = label.chars().map(safe).take(100).collect();
        let stem = stem.trim_start_matches(['.', '-', '_']);
        let stem = if stem.is_empty() { "result" } else { stem };
        let mut candidates = std::iter::once(stem.to_owned()).chain((2..).map(|n| format!("{stem}-{n}")));
        candidates.find(|name| self.0.insert(name.to_lowercase())).expect("the candidates never end")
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
    fn file_names_stay_inside_and_apart() {
        let mut names = FileNames::default();
        let stems = ["../../etc/x", "V5.4", "v5.4", "..", "-rf"].map(|label| names.stem_for(label));
        assert_eq!(stems, ["etc_x", "V5.4", "v5.4-2", "result", "rf"]);
    }
}
