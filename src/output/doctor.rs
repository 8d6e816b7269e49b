//! The checks of `doctor`.

use super::prose::{WIDTH, paragraph};
use crate::measure::doctor::Check;
use crate::util::text::printable;

/// These columns have room for the longest status and the longest name of a check.
const STATUS_WIDTH: usize = 5;
const NAME_WIDTH: usize = 21;
/// A check's effect and remedy are set under what it found.
const INDENT: usize = STATUS_WIDTH + NAME_WIDTH;

pub fn text(checks: &[Check]) -> String {
    let mut text = String::new();
    for check in checks {
        text +=
            &format!("{:<STATUS_WIDTH$}{:<NAME_WIDTH$}{}\n", check.status.word(), check.name, printable(&check.found));
        let advice: Vec<&str> = check.effect.iter().chain(&check.remedy).map(String::as_str).collect();
        if advice.is_empty() {
            continue;
        }
        for line in paragraph(&advice.join(" "), WIDTH - INDENT).lines() {
            text += &format!("{:INDENT$}{}\n", "", line.trim());
        }
    }
    text
}
