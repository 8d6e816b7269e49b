//! One table across the results of many kernels or hosts.

use super::number;
use super::table::{Table, paragraph};
use super::terminal::{COUNTS_CAVEAT, WIDTH};
use crate::model::{Clock, WarningCode};
use crate::results::{Measurement, ResultFile};
use crate::util::text::distinct;

fn headline<'a>(result: &'a ResultFile, name: &str) -> Option<&'a Measurement> {
    result.headlines().find(|figure| figure.name() == name)
}

pub fn text(results: &[ResultFile]) -> String {
    let clocks = distinct(results.iter().map(|result| result.environment.clock));
    let of_clock =
        |clock: &Clock| table(&results.iter().filter(|result| result.environment.clock == *clock).collect::<Vec<_>>());
    clocks.iter().map(of_clock).collect::<Vec<_>>().join("\n")
}

fn table(results: &[&ResultFile]) -> String {
    let names = distinct(results.iter().flat_map(|result| result.headlines().map(Measurement::name)));
    // The words that all columns share go in the title.
    let shared = |word: &&str| names.iter().all(|name| name.split(' ').any(|other| other == *word));
    let title: Vec<&str> = names.first().into_iter().flat_map(|name| name.split(' ')).filter(shared).collect();
    let heading = |name: &String| match name.split(' ').filter(|word| !shared(word)).collect::<Vec<_>>() {
        own if own.is_empty() => "value".to_owned(),
        own => own.join(" "),
    };
    let mut table =
        Table::new(["label", "kernel", "Spectre v2"].map(String::from).into_iter().chain(names.iter().map(heading)));
    let mut causes: Vec<&String> = Vec::new();
    let mut notes = Vec::new();
    for result in results {
        let mut cells = vec![result.label.clone(), result.environment.kernel.clone(), result.environment.mitigation()];
        for figure in names.iter().map(|name| headline(result, name)) {
            let cause = figure.and_then(|figure| result.proof_of(figure)?.cause.as_ref());
            causes.extend(cause.filter(|cause| !causes.contains(cause)));
            let mark = causes.iter().position(|known| Some(*known) == cause).map(|nth| format!(" [{}]", nth + 1));
            let form = figure.and_then(|figure| figure.form).filter(|_| mark.is_some()).map(|form| format!(" {form}"));
            cells.push(number::cell(figure) + &form.unwrap_or_default() + &mark.unwrap_or_default());
        }
        table.row(cells);
        notes.extend(
            result.skipped.iter().map(|skip| format!("{}: skipped {}: {}", result.label, skip.kind, skip.reason)),
        );
        let others =
            result.warnings.iter().filter(|warning| !warning.known_code().is_some_and(WarningCode::is_about_form));
        notes.extend(others.map(|warning| format!("{}: {}", result.label, warning.message)));
    }
    let mut footer: Vec<String> =
        causes.iter().zip(1..).map(|(cause, nth)| format!("[{nth}] {cause}")).chain(notes).collect();
    if results[0].environment.clock == Clock::Instructions {
        footer.push(COUNTS_CAVEAT.to_owned());
    }
    let units = distinct(results.iter().flat_map(|result| result.headlines()).map(|figure| figure.unit.to_string()));
    let title = if names.is_empty() {
        "Nothing was measured.".to_owned()
    } else {
        format!("{}, in {}", title.join(" "), units.join(", "))
    };
    let footer: String = footer.iter().map(|note| paragraph(note, WIDTH)).collect();
    format!("{}\n{}\n{footer}", paragraph(&title, WIDTH), table.text()).trim_end().to_owned() + "\n"
}
