//! The findings of an earlier `inspect --json`, which are not news.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::finding::Finding;
use crate::object::Source;

#[derive(Debug, Deserialize)]
struct Earlier {
    code: String,
    function: Option<String>,
    source: Option<Source>,
    /// The first release wrote none. Such a finding stands for any of its code in its function.
    subject: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
pub struct KnownFindings {
    findings: Vec<Earlier>,
}

/// A code, a function, and a subject if that is to be compared.
type Identity<'a> = (String, Option<&'a str>, Option<&'a str>);

impl KnownFindings {
    pub fn parse(text: &str) -> Result<KnownFindings> {
        // serde would take a list for a struct too.
        let object = serde_json::from_str::<serde_json::Map<_, _>>(text);
        object
            .and_then(|object| serde_json::from_value(object.into()))
            .context("it is not what `tailcost inspect --json` prints; write it again with that")
    }

    /// Marks one of `findings` for each known one. Lines count only to choose between findings that are otherwise alike.
    pub(super) fn mark(&self, findings: &mut [Finding]) {
        let mut lines_of = BTreeMap::<Identity, Vec<u32>>::new();
        for Earlier { code, function, source, subject } in &self.findings {
            lines_of.entry((code.clone(), function.as_deref(), subject.as_deref())).or_default().push(line(source));
        }
        let mut candidates = BTreeMap::<Identity, Vec<(u32, usize)>>::new();
        for (place, finding) in findings.iter().enumerate() {
            let exact = (finding.code.to_string(), finding.function.as_deref(), Some(finding.subject.as_str()));
            let identity = if lines_of.contains_key(&exact) { exact } else { (exact.0, exact.1, None) };
            candidates.entry(identity).or_default().push((line(&finding.source), place));
        }
        let mut known = Vec::new();
        for (identity, mut alike) in candidates {
            let mut earlier = lines_of.get(&identity).cloned().unwrap_or_default();
            earlier.sort();
            // Those that have not moved come first, and then the others from the top of the file.
            alike.sort_by_key(|(line, _)| (earlier.binary_search(line).is_err(), *line));
            known.extend(alike.into_iter().take(earlier.len()).map(|(_, place)| place));
        }
        known.into_iter().for_each(|place| findings[place].known = true);
    }
}

fn line(source: &Option<Source>) -> u32 {
    source.as_ref().map_or(0, |source| source.line)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use strum::VariantArray;

    use super::*;
    use crate::inspect::finding::Code;

    fn finding((code, function, subject, line): (usize, u8, u8, u32)) -> Finding {
        let source = Some(Source { file: "a.c".to_owned(), line });
        let finding = Finding::new(Code::VARIANTS[code], String::new(), "").with_subject(subject.to_string());
        Finding { function: Some(function.to_string()), source, ..finding }
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn moved_findings_stay_known_and_each_added_one_is_new(
            old in prop::collection::vec((0..3usize, 0..3u8, 0..2u8, 1..50u32), 0..12),
            added in prop::collection::vec((0..3usize, 0..3u8, 0..2u8, 1..50u32), 0..4),
            shift in 0..9u32,
        ) {
            let earlier: Vec<Finding> = old.iter().copied().map(finding).collect();
            let known = KnownFindings::parse(&serde_json::json!({ "findings": earlier }).to_string()).unwrap();
            let moved = old.iter().rev().map(|&(code, function, subject, line)| (code, function, subject, line + shift));
            let mut now: Vec<Finding> = added.iter().copied().chain(moved).map(finding).collect();
            known.mark(&mut now);
            prop_assert_eq!(now.iter().filter(|finding| !finding.known).count(), added.len());
        }
    }
}
