//! What a result says of the core that it ran on.

use super::number;
use crate::model::{CoreState, Param};
use crate::results::{CoreRecord, Measurement, ResultFile, Setting};

/// There are no notes for counts, or for a file that does not give the core's state.
pub fn notes(result: &ResultFile) -> Vec<String> {
    let Some(state) = result.environment.core_state() else { return Vec::new() };
    let core = match result.environment.setting(Setting::CoreType) {
        Some(core_type) => format!("{core_type} core"),
        None => "core".to_owned(),
    };
    let Some(record) = result.core() else {
        return vec![format!("The {core} was not probed, so its state is unknown and there are no cycles.")];
    };
    let clock = record.ghz;
    let mut notes = vec![match state {
        CoreState::Quiet => format!("The figures are of a quiet {core}, at {clock}{}.", wait(record)),
        CoreState::Busy => format!("The figures are of a busy {core}, at {clock}{}.", wait(record)),
        _ if record.floor.is_some() => {
            format!("The {core} ran at {clock}. Its state is unknown: too little was measured while it was quiet.")
        }
        _ => format!(
            "The {core} ran at {clock}. Its state is unknown: it takes a few runs to learn how fast this CPU is when \
             quiet."
        ),
    }];
    notes.extend(busy_figures(result));
    notes
}

fn wait(record: &CoreRecord) -> String {
    /// A shorter wait is not worth a mention.
    const SHORTEST_SECONDS: f64 = 0.5;
    if record.waited_seconds < SHORTEST_SECONDS {
        return String::new();
    }
    format!(", after a wait of {:.1} s for quiet", record.waited_seconds)
}

fn busy_figures(result: &ResultFile) -> Option<String> {
    let headlines: Vec<&Measurement> = result.headlines().collect();
    let figures: Vec<String> = headlines.iter().filter_map(|figure| busy_figure(figure, headlines.len() > 1)).collect();
    let metric = headlines.first()?.known_metric()?.label();
    if figures.is_empty() {
        return None;
    }
    Some(format!("On a busy core, common in production, {metric}: {}.", figures.join(", ")))
}

fn busy_figure(figure: &Measurement, is_named: bool) -> Option<String> {
    let value = format!("{} {}", number::value(figure.busy?, &figure.unit), figure.unit);
    Some(match figure.params.get(Param::Kind) {
        Some(kind) if is_named => format!("{kind} {value}"),
        _ => value,
    })
}
