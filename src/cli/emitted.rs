//! The comments that a file from `explain --emit` starts with.

use std::path::Path;

use anyhow::{Result, ensure};

use super::subjects::Choice;
use crate::measure::explain::tried::SourceFile;
use crate::model::Kind;
use crate::replay::source;
use crate::util::digest::short_digest;
use crate::util::text::printable;

/// By these, `--try` finds the original.
pub const KERNEL_LINE: &str = "# kernel:";
pub const CMDLINE_LINE: &str = "# cmdline:";
pub const KIND_LINE: &str = "# kind:";
/// This is of all the lines after it, so it shows whether the file was edited.
const DIGEST_LINE: &str = "# digest:";

/// The value on one of those lines.
pub fn header<'a>(file: &'a SourceFile, line: &str) -> Option<&'a str> {
    file.text.lines().find_map(|text| text.trim_start().strip_prefix(line)).map(str::trim)
}

fn digest_line(rest: &str) -> String {
    format!("{DIGEST_LINE} {}", short_digest([rest]))
}

pub fn text(choice: &Choice, kind: Kind, assembly: &str) -> String {
    let lines =
        [(KERNEL_LINE, choice.kernel.as_str()), (CMDLINE_LINE, &choice.cmdline.words), (KIND_LINE, kind.as_str())];
    let header = lines.map(|(line, value)| format!("{line} {}", printable(value)).trim_end().to_owned()).join("\n");
    let rest = format!("{header}\n#\n{}\n{assembly}", source::GUIDE);
    format!("{}\n{rest}", digest_line(&rest))
}

/// Refuses to replace a file that could not be had again: only an empty one, or one that is as it was emitted, may go.
pub fn check_nothing_is_lost(path: &Path) -> Result<()> {
    let has_content = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0);
    let is_unedited =
        |file: SourceFile| file.text.split_once('\n').is_some_and(|(first, rest)| first == digest_line(rest));
    ensure!(
        !has_content || SourceFile::read(path).is_ok_and(is_unedited),
        "{} has edits or other content, which would be lost; give --emit another name, or remove it",
        path.display()
    );
    Ok(())
}
