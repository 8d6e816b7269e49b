//! The paths that packets took through a user's chain.

use super::number;
use super::prose::paragraphs;
use crate::model::Unit;
use crate::results::{PathTaken, ResultFile};
use crate::util::text::{counted, distinct};

/// More paths than this would push the figures off the screen. `--json` has them all.
pub const MOST_PATHS: usize = 12;

pub fn text(result: &ResultFile) -> String {
    let unit = result.environment.clock.unit();
    let mut lines = Vec::new();
    for path in result.paths.iter().take(MOST_PATHS) {
        let share = if result.paths.len() > 1 { share_and_cost(path, &unit) } else { String::new() };
        lines.push(format!("Path{share}: {}, returning {}", programs(&path.programs), path.verdict));
        for site in distinct(&path.fell_through) {
            lines.push(format!("  fell through: {site}"));
        }
    }
    if result.paths.len() > MOST_PATHS {
        lines.push(format!("... and {} (--json)", counted(result.paths.len() - MOST_PATHS, "rarer path")));
    }
    paragraphs(&lines)
}

fn share_and_cost(path: &PathTaken, unit: &Unit) -> String {
    let percent = 100.0 * path.weight;
    match path.per_run {
        Some(cost) => format!(" ({percent:.1}%, {} {unit})", number::value(cost, unit)),
        None => format!(" ({percent:.1}%)"),
    }
}

/// The programs in the order that they ran. One that calls itself is named once, with a count.
pub fn programs(names: &[String]) -> String {
    let mut steps = Vec::new();
    for repeats in names.chunk_by(|a, b| a == b) {
        match repeats {
            [program] => steps.push(program.clone()),
            _ => steps.push(format!("{} ×{}", repeats[0], repeats.len())),
        }
    }
    steps.join(" → ")
}
