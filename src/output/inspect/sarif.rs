//! Findings in SARIF 2.1.0, which code-scanning services read.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use super::findings::{Locator, annotation};
use crate::inspect::description::Description;
use crate::inspect::finding::{Code, Group};
use crate::results::file::to_json;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

fn rule(code: &Code) -> Value {
    json!({
        "id": code,
        "shortDescription": { "text": code.meaning() },
        "defaultConfiguration": { "level": code.usual_severity() },
    })
}

fn location(group: &Group, locator: &Locator) -> Value {
    let functions = group.functions().into_iter().map(|name| json!({ "name": name, "kind": "function" }));
    let mut location = json!({ "logicalLocations": Vec::from_iter(functions) });
    if let Some(file) = locator.file(group.first()) {
        let scheme = if file.starts_with('/') { "file://" } else { "" };
        let uri = format!("{scheme}{}", utf8_percent_encode(&file, NOT_IN_A_PATH));
        location["physicalLocation"] = json!({ "artifactLocation": { "uri": uri } });
        if let Some(source) = &group.first().source {
            location["physicalLocation"]["region"] = json!({ "startLine": source.line });
        }
    }
    location
}

fn result(group: &Group, locator: &Locator) -> Value {
    let finding = group.first();
    // In a message, square brackets would start a link, and braces a placeholder.
    let text = annotation(group).replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}");
    let mut result = json!({
        "ruleId": finding.code,
        "level": finding.severity,
        "message": { "text": text },
        "locations": [location(group, locator)],
    });
    if finding.known {
        result["suppressions"] = json!([{ "kind": "external", "justification": "--known-findings has it" }]);
    }
    result
}

/// Known findings stay in, as suppressed: a service takes one that is missing to have been fixed.
pub fn sarif(description: &Description, all: bool, locator: &Locator) -> String {
    let shown = description.findings.iter().filter(|finding| all || finding.denied || finding.is_worth_telling());
    let results: Vec<Value> = Group::all(shown).iter().map(|group| result(group, locator)).collect();
    let rules: Vec<Value> = Code::VARIANTS.iter().map(rule).collect();
    let driver = json!({ "name": "tailcost", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
    to_json(
        &json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [{ "tool": { "driver": driver }, "results": results }] }),
    )
}
