//! How the jited code of a hop differs between two results.

use serde::Serialize;
use similar::Algorithm;

use crate::results::ResultFile;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CodeChange {
    pub kind: String,
    /// The listing of one hop, each line led by a space, `-` or `+`.
    pub diff: Vec<String>,
}

/// A diff for each kind whose machine code is in both results, and differs.
pub fn code_changes(old: &ResultFile, new: &ResultFile) -> Vec<CodeChange> {
    let mut changes = Vec::new();
    for after in &new.proofs {
        let Some(before) = old.proofs.iter().find(|before| before.kind == after.kind) else { continue };
        if !before.code.is_empty() && !after.code.is_empty() && before.code != after.code {
            changes.push(CodeChange { kind: after.kind.clone(), diff: diff(&before.code, &after.code) });
        }
    }
    changes
}

fn diff(before: &[String], after: &[String]) -> Vec<String> {
    let mut lines = Vec::new();
    for operation in similar::capture_diff_slices(Algorithm::Patience, before, after) {
        for line in operation.iter_changes(before, after) {
            lines.push(format!("{}{}", line.tag(), line.value()));
        }
    }
    lines
}
