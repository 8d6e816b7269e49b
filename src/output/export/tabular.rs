//! CSV and Markdown.

use anyhow::Result;

use crate::output::number;
use crate::output::table::{Cell, Table};
use crate::results::{Measurement, ResultFile};
use crate::util::text::{distinct, printable};

/// The headings of the cells that [`record`] gives. A column for each parameter follows them.
const HEADINGS: [&str; 14] = [
    "label",
    "kernel",
    "arch",
    "cpu",
    "spectre_v2",
    "clock",
    "benchmark",
    "metric",
    "form",
    "unit",
    "value",
    "low",
    "high",
    "samples",
];

/// These columns come last, and only if some result gives the state of its core.
const CORE_HEADINGS: [&str; 5] = ["core_state", "cycles", "cycles_low", "cycles_high", "busy"];

/// Escapes text that a spreadsheet would run as a formula.
fn escape(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn record(result: &ResultFile, figure: &Measurement) -> Vec<String> {
    let machine = &result.environment;
    vec![
        escape(&result.label),
        escape(&machine.kernel),
        escape(&machine.arch),
        escape(&machine.cpu),
        escape(&machine.spectre_v2),
        escape(machine.clock_name()),
        escape(&figure.benchmark),
        escape(&figure.metric),
        or_empty(figure.form),
        escape(&figure.unit.to_string()),
        figure.value.to_string(),
        or_empty(figure.low),
        or_empty(figure.high),
        figure.samples.len().to_string(),
    ]
}

fn core_record(result: &ResultFile, figure: &Measurement) -> [String; CORE_HEADINGS.len()] {
    let cycles = figure.cycles.as_ref();
    [
        or_empty(result.environment.core_state()),
        or_empty(cycles.map(|cycles| cycles.value)),
        or_empty(cycles.and_then(|cycles| cycles.low)),
        or_empty(cycles.and_then(|cycles| cycles.high)),
        or_empty(figure.busy),
    ]
}

pub fn csv(results: &[ResultFile]) -> Result<String> {
    let figures = results.iter().flat_map(|result| &result.measurements);
    let params = distinct(figures.flat_map(|figure| figure.params.iter()).map(|(name, _)| name));
    let mut writer = csv::Writer::from_writer(Vec::new());
    let has_core = results.iter().any(|result| result.environment.core_state().is_some());
    let core_headings = CORE_HEADINGS.iter().filter(|_| has_core);
    writer.write_record(HEADINGS.iter().chain(&params).chain(core_headings).map(|heading| escape(heading)))?;
    for result in results {
        for figure in &result.measurements {
            let mut cells = record(result, figure);
            for param in &params {
                cells.push(escape(&or_empty(figure.params.text(param))));
            }
            if has_core {
                cells.extend(core_record(result, figure));
            }
            writer.write_record(cells)?;
        }
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

pub fn markdown(results: &[ResultFile]) -> String {
    let mut table = Table::new(["label", "measurement", "value", "unit", number::IN_CYCLES]);
    for result in results {
        for figure in &result.measurements {
            table.row([
                Cell::from(&result.label),
                figure.name().into(),
                Cell::figure(number::figure(figure)),
                figure.unit.to_string().into(),
                number::cycles_cell(Some(figure)),
            ]);
        }
    }
    table.without_empty(number::IN_CYCLES).markdown()
}
