//! Findings as the workflow commands by which GitHub Actions annotates a line.

use super::findings::{Locator, annotation, shown};
use crate::inspect::description::Description;
use crate::inspect::finding::{Group, Severity};
use crate::util::text::printable;

fn escaped(text: &str) -> String {
    printable(text).replace('%', "%25")
}

fn property(name: &str, value: &str) -> String {
    format!("{name}={}", escaped(value).replace(':', "%3A").replace(',', "%2C"))
}

fn command(group: &Group, locator: &Locator) -> String {
    let finding = group.first();
    let level = match finding.severity {
        _ if finding.denied => "error",
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "notice",
    };
    let mut properties = Vec::from_iter(locator.file(finding).map(|file| property("file", &file)));
    properties.extend(finding.source.as_ref().map(|source| property("line", &source.line.to_string())));
    properties.push(property("title", &format!("tailcost {}", finding.code)));
    format!("::{level} {}::{}\n", properties.join(","), escaped(&annotation(group)))
}

pub fn github(description: &Description, all: bool, locator: &Locator) -> String {
    shown(description, all).iter().map(|group| command(group, locator)).collect()
}
