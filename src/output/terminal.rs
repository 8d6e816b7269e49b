//! One result, for a terminal.

use super::table::{Table, paragraph};
use super::{chain, number};
use crate::model::Clock;
use crate::results::ResultFile;
use crate::util::text::{counted, printable};

pub const WIDTH: usize = 100;

pub const COUNTS_CAVEAT: &str =
    "Instruction counts show what the JIT emits. They do not show mispredictions or retpoline stalls.";

/// What to print beyond the summary.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub every_length: bool,
    pub code: bool,
}

pub fn result(result: &ResultFile, detail: Detail) -> String {
    let mut parts = vec![machine(result)];
    parts.push(match result.measurements.first().map(|measurement| measurement.benchmark.as_str()) {
        Some("chain") => chain::summary(result, detail.every_length),
        Some("profile") => super::profile::summary(result),
        Some("spread") => super::spread::summary(result),
        Some("syscall") => super::syscall::summary(result),
        Some("net") => super::net::summary(result),
        Some(_) => any_benchmark(result),
        None => "Nothing was measured.\n".to_owned(),
    });
    parts.push(footnotes(result));
    if detail.code {
        parts.extend(code(result));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn machine(result: &ResultFile) -> String {
    let machine = &result.environment;
    let label = if result.label == machine.kernel { String::new() } else { format!("{}: ", result.label) };
    let line = format!(
        "{label}Linux {} on {} {}. Spectre v2: {}",
        machine.kernel,
        machine.arch,
        machine.cpu,
        machine.mitigation()
    );
    paragraph(&line, WIDTH)
}

fn any_benchmark(result: &ResultFile) -> String {
    let mut table = Table::new(["measurement", "value", "unit"]);
    for measurement in &result.measurements {
        table.row([measurement.name(), number::figure(measurement), measurement.unit.to_string()]);
    }
    table.text()
}

fn footnotes(result: &ResultFile) -> String {
    let mut notes: Vec<String> =
        result.skipped.iter().map(|skip| format!("Skipped {}: {}", skip.kind, skip.reason)).collect();
    match &result.method {
        Some(_) if result.environment.clock == Clock::Instructions => notes.push(COUNTS_CAVEAT.to_owned()),
        Some(method) => {
            let cpu = method.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
            let loads = if method.loads > 0 { format!("{} in ", counted(method.loads, "load")) } else { String::new() };
            notes.push(format!("Estimator: {}; ± is a 95% interval.", method.estimator));
            notes.push(format!("Sampled {loads}{:.1} s{cpu}; {}.", method.seconds, method.stopped));
        }
        None => {}
    }
    notes.iter().map(|note| paragraph(note, WIDTH)).collect()
}

fn code(result: &ResultFile) -> impl Iterator<Item = String> {
    result.proofs.iter().map(|proof| {
        let lines: String = proof.code.iter().map(|line| printable(line) + "\n").collect();
        let lines = if lines.is_empty() { "(the kernel shows no machine code)\n" } else { &lines };
        format!("Machine code of one {} hop:\n{lines}", printable(&proof.kind))
    })
}
