//! The paths that packets took through a user's chain.

use super::number;
use super::prose::paragraphs;
use crate::model::{MapState, Param, Unit};
use crate::results::{PathTaken, ResultFile};
use crate::util::text::{counted, distinct};

/// More paths than this would push the figures off the screen. `--json` has them all.
pub const MOST_PATHS: usize = 12;

pub fn text(result: &ResultFile) -> String {
    commonest(result, MOST_PATHS)
}

pub fn commonest(result: &ResultFile, most: usize) -> String {
    let unit = result.environment.clock.unit();
    let mut lines = Vec::new();
    if !result.paths.is_empty() {
        lines.extend(state(result));
    }
    for path in result.paths.iter().take(most) {
        let share = if result.paths.len() > 1 { share_and_cost(path, &unit) } else { String::new() };
        lines.push(format!("Path{share}: {}, returning {}", path.route(), path.verdict));
        for site in distinct(&path.fell_through) {
            lines.push(format!("  fell through: {site}"));
        }
    }
    if result.paths.len() > most {
        lines.push(format!("... and {} (--json)", counted(result.paths.len() - most, "rarer path")));
    }
    paragraphs(&lines)
}

/// The state of the maps that the figures are of.
fn state(result: &ResultFile) -> Option<String> {
    let params = Some(&result.measurements.first()?.params).filter(|_| !result.is_of_events())?;
    let name = params.get(Param::State).unwrap_or(MapState::default().to_string());
    let meaning = match name.parse() {
        _ if params.get(Param::Packet).is_none() => "",
        Ok(MapState::Steady) => ", as for an established flow",
        Ok(MapState::Fresh) => ", as for the first packet of a flow",
        Err(_) => "",
    };
    Some(format!("State of the maps: {name}{meaning}"))
}

/// A share of the runs, from 0 to 1, in words.
pub fn share(weight: f64) -> String {
    // One decimal would show a rare path as never taken, and the other as always.
    let rarest = weight.min(1.0 - weight);
    match weight {
        _ if weight > 0.0 && weight < 0.001 => format!("1 in {:.0}", 1.0 / weight),
        _ if rarest > 0.0 && rarest < 0.001 => "over 99.9%".to_owned(),
        _ => format!("{:.1}%", 100.0 * weight),
    }
}

fn share_and_cost(path: &PathTaken, unit: &Unit) -> String {
    let share = share(path.weight);
    match path.per_run {
        Some(cost) => format!(" ({share}, {} {unit})", number::value(cost, unit)),
        None => format!(" ({share})"),
    }
}
