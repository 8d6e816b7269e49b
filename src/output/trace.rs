//! The steps that `profile --trace` shows.

use super::prose::{WIDTH, join_blocks, paragraph};
use crate::results::{ResultFile, TracedRun};
use crate::util::text::printable;

pub fn text(result: &ResultFile) -> String {
    join_blocks(result.trace.iter().map(run).collect())
}

/// A key is never wrapped, so that it can be copied into a set-up file.
fn run(TracedRun { title, steps }: &TracedRun) -> String {
    let source_width =
        steps.iter().filter_map(|step| Some(step.source.as_ref()?.chars().count() + 2)).max().unwrap_or(0);
    let mut text = paragraph(&format!("{title}:"), WIDTH) + "\n";
    for (at, step) in steps.iter().enumerate() {
        if at == 0 || steps[at - 1].program != step.program || steps[at - 1].action == "hop" {
            text += &format!("{}\n", printable(&step.program));
        }
        let source = step.source.as_deref().unwrap_or_default();
        text += &printable(&format!("  {source:source_width$}{:8}{}", step.action, step.detail.replace('\t', " ")));
        text += "\n";
    }
    text
}
