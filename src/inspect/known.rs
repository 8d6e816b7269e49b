//! The findings of an earlier `inspect --json`, which are not news.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::finding::Finding;

#[derive(Debug, Deserialize)]
struct Earlier {
    code: String,
    function: Option<String>,
    /// The first release wrote none. Such a finding stands for any of its code in its function.
    subject: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
pub struct KnownFindings {
    findings: Vec<Earlier>,
}

/// A code, a function, and a subject if that is to be compared.
type Identity = (String, Option<String>, Option<String>);

impl KnownFindings {
    pub fn parse(text: &str) -> Result<KnownFindings> {
        // serde would take a list for a struct too.
        let object = serde_json::from_str::<serde_json::Map<_, _>>(text);
        object
            .and_then(|object| serde_json::from_value(object.into()))
            .context("it is not what `tailcost inspect --json` prints; write it again with that")
    }

    /// Marks the findings that are known. Lines move, so where there are more alike than before, any may be the new one.
    pub(super) fn mark(&self, findings: &mut [Finding]) {
        let mut counts = BTreeMap::<Identity, usize>::new();
        for Earlier { code, function, subject } in &self.findings {
            *counts.entry((code.clone(), function.clone(), subject.clone())).or_default() += 1;
        }
        let mut now = BTreeMap::<Identity, Vec<&mut Finding>>::new();
        for finding in findings {
            let exact = (finding.code.to_string(), finding.function.clone(), Some(finding.subject.clone()));
            let identity = if counts.contains_key(&exact) { exact } else { (exact.0, exact.1, None) };
            now.entry(identity).or_default().push(finding);
        }
        for (identity, alike) in now {
            let (before, count) = (counts.get(&identity).copied().unwrap_or(0), alike.len());
            for finding in alike {
                finding.known = count <= before;
                if (1..count).contains(&before) {
                    finding.message += &format!(" (the function has {count} like it, and had {before})");
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use strum::VariantArray;

    use super::*;
    use crate::inspect::finding::Code;
    use crate::object::Source;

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
            let is_like_one_added = |finding: &Finding| {
                now[..added.len()].iter().any(|new| (new.code, &new.function, &new.subject) == (finding.code, &finding.function, &finding.subject))
            };
            prop_assert!(now.iter().all(|finding| finding.known != is_like_one_added(finding)));
        }
    }
}
