//! What the results of one report are called. A name says only what tells its result from the others.

use crate::results::{ResultFile, Setting};
use crate::util::text::distinct;

/// The mitigation of a guest that was booted with no preset and no words of its own.
pub const DEFAULT: &str = "default";

/// A result, and its place among the others. Each name is empty where all results have the same.
#[derive(Clone)]
pub struct Named<'a> {
    pub result: &'a ResultFile,
    /// Its kernel, its host or its file.
    pub kernel: String,
    pub mitigation: String,
}

/// Splits a label into the kernel and the mitigation. That of a guest has both, and a host reports its own mitigation.
fn split(result: &ResultFile) -> (&str, String) {
    let (label, machine) = (result.label.as_str(), &result.environment);
    if let Some(words) = machine.setting(Setting::BootedWith) {
        return (label.strip_suffix(words.as_str()).unwrap_or(label).trim_end(), words);
    }
    let (first_word, rest) = label.split_once(' ').unwrap_or((label, DEFAULT));
    let has_source = ["debian:", "apt:", "git:", "shipped:"].iter().any(|source| first_word.starts_with(source));
    if has_source && !rest.starts_with('(') {
        return (first_word, rest.to_owned());
    }
    if has_source || machine.ending().is_some() {
        return (label, DEFAULT.to_owned());
    }
    let mode = machine.mitigation();
    (label.strip_suffix(&format!(" ({mode})")).unwrap_or(label), mode)
}

/// Drops the words that all names start with, unless that leaves one of them with none.
fn without_shared_words(names: &[&str]) -> Vec<String> {
    if distinct(names).len() == 1 {
        return vec![String::new(); names.len()];
    }
    let mut rests = names.to_vec();
    while let Some(split) = rests.iter().map(|rest| rest.split_once(' ')).collect::<Option<Vec<_>>>()
        && distinct(split.iter().map(|(word, _)| word)).len() == 1
        // A word such as "run" goes with the number after it.
        && split.iter().all(|(_, rest)| rest.parse::<u64>().is_err() && !rest.is_empty())
    {
        rests = split.into_iter().map(|(_, rest)| rest).collect();
    }
    let bare = |rest: &str| rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).map(str::to_owned);
    let all_bare: Option<Vec<String>> = rests.iter().map(|rest| bare(rest)).collect();
    all_bare.unwrap_or_else(|| rests.into_iter().map(str::to_owned).collect())
}

impl<'a> Named<'a> {
    pub fn all(results: &'a [ResultFile]) -> Vec<Named<'a>> {
        Named::among(results.iter())
    }

    /// The labels of `results` differ.
    pub fn among(results: impl Iterator<Item = &'a ResultFile>) -> Vec<Named<'a>> {
        let results: Vec<&ResultFile> = results.collect();
        let mut places: Vec<(&str, String)> = results.iter().map(|result| split(result)).collect();
        if distinct(&places).len() < places.len() {
            places = results.iter().map(|result| (result.label.as_str(), String::new())).collect();
        }
        let kernels = without_shared_words(&Vec::from_iter(places.iter().map(|(kernel, _)| *kernel)));
        let is_one_mitigation = distinct(places.iter().map(|(_, mitigation)| mitigation)).len() == 1;
        let named = |((result, kernel), (_, mitigation))| Named {
            result,
            kernel,
            mitigation: if is_one_mitigation { String::new() } else { mitigation },
        };
        results.into_iter().zip(kernels).zip(places).map(named).collect()
    }

    pub fn name(&self) -> String {
        match (self.kernel.is_empty(), self.mitigation.is_empty()) {
            (false, false) => format!("{} · {}", self.kernel, self.mitigation),
            _ => self.kernel.clone() + &self.mitigation,
        }
    }
}

/// The names that are not empty, as one.
pub fn joined(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<String> =
        names.into_iter().map(|name| name.as_ref().to_owned()).filter(|name| !name.is_empty()).collect();
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(labels: &[&str]) -> Vec<String> {
        let result = |label: &&str| ResultFile { label: (*label).to_owned(), ..ResultFile::default() };
        Named::all(&Vec::from_iter(labels.iter().map(result))).iter().map(Named::name).collect()
    }

    #[test]
    fn a_name_has_only_what_differs() {
        assert_eq!(names(&["7.3"]), [""]);
        assert_eq!(names(&["7.3 (before)", "7.3 (after)"]), ["before", "after"]);
        assert_eq!(names(&["debian:6.1", "debian:6.1 harden"]), ["default", "harden"]);
        assert_eq!(names(&["debian:6.1 off", "debian:6.12 off"]), ["debian:6.1", "debian:6.12"]);
        assert_eq!(names(&["debian:6.1", "debian:6.12 off"]), ["debian:6.1 · default", "debian:6.12 · off"]);
        assert_eq!(names(&["run 1", "run 2"]), ["run 1", "run 2"]);
        assert_eq!(names(&["web", "web 2"]), ["web", "web 2"]);
    }
}
