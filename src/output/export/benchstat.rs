//! Go's benchmark text format.

use crate::model::Unit;
use crate::results::{Measurement, ResultFile};
use crate::util::text::printable;

pub fn text(results: &[ResultFile]) -> String {
    // A key holds until it is set again, so all results name their clock if one must.
    let names_clocks = results.iter().any(|result| result.environment.clock.needs_naming());
    let mut text = String::new();
    for result in results {
        let machine = &result.environment;
        let configuration =
            [("label", &result.label), ("kernel", &machine.kernel), ("goarch", &machine.arch), ("cpu", &machine.cpu)];
        for (key, value) in configuration {
            text += &format!("{key}: {}\n", printable(value));
        }
        if names_clocks {
            text += &format!("clock: {}\n", printable(machine.clock_name()));
        }
        for figure in &result.measurements {
            text += &lines(figure);
        }
    }
    text
}

/// What benchstat must know of a figure's unit, and then a line for each sample.
fn lines(figure: &Measurement) -> String {
    let name = name(figure);
    let unit = unit(&figure.unit);
    let mut text = String::new();
    if figure.higher_is_better() {
        text += &format!("Unit {unit} better=higher\n");
    } else if figure.unit == Unit::Instructions {
        text += &format!("Unit {unit} assume=exact\n");
    }
    let samples = if figure.samples.is_empty() { &[figure.value][..] } else { &figure.samples };
    for sample in samples {
        // The 1 is the count of iterations.
        text += &format!("{name} 1 {sample} {unit}\n");
    }
    text
}

fn name(figure: &Measurement) -> String {
    let mut name = format!("BenchmarkTailcost/benchmark={}", name_part(&figure.benchmark));
    for (param, value) in figure.params.iter() {
        name += &format!("/{}={}", name_part(param), name_part(&value));
    }
    // The metric goes last, since a name that ends in a dash and digits would be read as having a CPU count.
    name + &format!("/metric={}", name_part(&figure.metric))
}

/// Replaces spaces, which end a name, and slashes, which divide it.
fn name_part(text: &str) -> String {
    printable(text).replace(|c: char| c.is_whitespace() || c == '/', "_")
}

fn unit(unit: &Unit) -> String {
    match unit {
        Unit::Nanoseconds | Unit::Instructions => format!("{unit}/op"),
        _ => printable(&unit.to_string()).replace(char::is_whitespace, "_"),
    }
}
