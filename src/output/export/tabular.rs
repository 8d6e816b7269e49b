//! CSV and Markdown.

use anyhow::Result;

use crate::output::number;
use crate::output::table::Table;
use crate::results::ResultFile;
use crate::util::text::{distinct, printable};

/// Text that a spreadsheet will not run as a formula.
fn inert(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

pub fn csv(results: &[ResultFile]) -> Result<String> {
    let figures = || results.iter().flat_map(|result| result.measurements.iter().map(move |figure| (result, figure)));
    let params = distinct(figures().flat_map(|(_, figure)| figure.params.iter().map(|(name, _)| name)));
    let texts = ["label", "kernel", "arch", "cpu", "spectre_v2", "clock", "benchmark", "metric", "form", "unit"];
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(
        texts.iter().chain(&["value", "low", "high", "samples"]).chain(&params).map(|heading| inert(heading)),
    )?;
    for (result, figure) in figures() {
        let machine = &result.environment;
        let (clock, unit, form) = (
            machine.clock.to_string(),
            figure.unit.to_string(),
            figure.form.map(|form| form.to_string()).unwrap_or_default(),
        );
        let texts = [
            &result.label,
            &machine.kernel,
            &machine.arch,
            &machine.cpu,
            &machine.spectre_v2,
            &clock,
            &figure.benchmark,
            &figure.metric,
            &form,
            &unit,
        ];
        let numbers = [Some(figure.value), figure.low, figure.high, Some(figure.samples.len() as f64)]
            .map(|number| number.map(|number| number.to_string()));
        let params = params.iter().map(|name| figure.params.text(name).map(|value| inert(&value)));
        writer.write_record(
            texts.map(|text| Some(inert(text))).into_iter().chain(numbers).chain(params).map(Option::unwrap_or_default),
        )?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

pub fn markdown(results: &[ResultFile]) -> String {
    let mut table = Table::new(["label", "measurement", "value", "unit"]);
    for result in results {
        result.measurements.iter().for_each(|figure| {
            table.row([result.label.clone(), figure.name(), number::figure(figure), figure.unit.to_string()])
        });
    }
    table.markdown()
}
