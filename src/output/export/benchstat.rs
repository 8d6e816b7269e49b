//! Go's benchmark text format.

use std::fmt::Write;

use crate::model::Unit;
use crate::results::ResultFile;
use crate::util::text::printable;

/// Spaces end a name, and slashes divide it.
fn word(text: &str) -> String {
    printable(text).replace(|c: char| c.is_whitespace() || c == '/', "_")
}

pub fn text(results: &[ResultFile]) -> String {
    let mut text = String::new();
    for result in results {
        let machine = &result.environment;
        for (key, value) in
            [("label", &result.label), ("kernel", &machine.kernel), ("goarch", &machine.arch), ("cpu", &machine.cpu)]
        {
            text += &format!("{key}: {}\n", printable(value));
        }
        for figure in &result.measurements {
            let mut params: Vec<String> =
                figure.params.iter().map(|(name, value)| format!("/{}={}", word(name), word(&value))).collect();
            // The metric goes last: a name that ends in a dash and digits would be read as a CPU count.
            params.push(format!("/metric={}", word(&figure.metric)));
            let name = format!("BenchmarkTailcost/benchmark={}{}", word(&figure.benchmark), params.concat());
            let unit = match &figure.unit {
                unit @ (Unit::Nanoseconds | Unit::Instructions) => format!("{unit}/op"),
                unit => printable(&unit.to_string()).replace(char::is_whitespace, "_"),
            };
            if figure.higher_is_better() {
                text += &format!("Unit {unit} better=higher\n");
            } else if figure.unit == Unit::Instructions {
                text += &format!("Unit {unit} assume=exact\n");
            }
            for sample in if figure.samples.is_empty() { std::slice::from_ref(&figure.value) } else { &figure.samples }
            {
                writeln!(text, "{name} 1 {sample} {unit}").expect("a String takes any write");
            }
        }
    }
    text
}
