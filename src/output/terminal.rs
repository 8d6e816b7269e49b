//! One result, for a terminal.

use super::prose::{COUNTS_CAVEAT, WIDTH, join_blocks, paragraph, paragraphs};
use super::table::{Cell, Table};
use super::{builds, chain, core, net, number, profile, replay, spread, syscall, trace, tune};
use crate::compare::builds::BuildComparison;
use crate::model::{BenchmarkName, Clock, Param, Target};
use crate::results::{Method, Proof, ResultFile};
use crate::util::text::{counted, printable};

/// What to print beyond the summary.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    /// A table of the cost at each chain length, in place of the plot.
    pub every_length: bool,
    /// The jited code of one hop of each kind.
    pub code: bool,
    /// The estimator, and how sampling went.
    pub small_print: bool,
}

pub fn result(result: &ResultFile, detail: Detail) -> String {
    let has_figures = !result.measurements.is_empty();
    let parts = result.parts();
    let is_trace = parts.iter().any(|(_, part)| !part.trace.is_empty());
    let mut blocks = Vec::from_iter((!is_trace).then(|| machine(result)));
    for (scenario, part) in parts {
        blocks.extend(scenario.map(|name| paragraph(&format!("Scenario: {name}"), WIDTH)));
        if is_trace {
            blocks.push(trace::text(&part));
            continue;
        }
        blocks.extend([summary(&part, detail), footnotes(&part, detail)]);
        blocks.extend(BuildComparison::of(&part).map(|comparison| builds::text(&comparison)));
        blocks.push(tune::conclusion_text(&part));
    }
    if !result.scenarios.is_empty() && has_figures {
        blocks.push(by_scenario(result));
    }
    if detail.code {
        blocks.extend(result.proofs.iter().map(machine_code));
    }
    join_blocks(blocks)
}

/// The headline of each scenario, side by side.
fn by_scenario(result: &ResultFile) -> String {
    let label = result.headlines().find_map(|figure| figure.known_metric()).map_or("", |metric| metric.label());
    let mut table = Table::new([Param::Scenario.name(), label]);
    for figure in result.headlines() {
        table.row([
            figure.params.get(Param::Scenario).unwrap_or_default().into(),
            Cell::figure(number::figure_with_unit(figure)),
        ]);
    }
    table.text()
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
    let thunks = (machine.clock == Clock::Replay).then(|| format!(". Thunks: {}", replay::thunks(machine)));
    paragraph(&(line + &thunks.unwrap_or_default()), WIDTH)
}

fn summary(result: &ResultFile, detail: Detail) -> String {
    let Some(first) = result.measurements.first() else { return "Nothing was measured.\n".to_owned() };
    // A benchmark's own tables have a place only for the metrics that this release knows, and take their unit from
    // the clock.
    let is_all_known = result.environment.clock != Clock::Unknown
        && result.measurements.iter().all(|figure| figure.known_metric().is_some());
    match first.known_benchmark() {
        Some(benchmark) if is_all_known => match benchmark {
            BenchmarkName::Chain if replay::is_self_check(result) && !detail.every_length => {
                replay::self_check(result).text()
            }
            BenchmarkName::Chain => chain::summary(result, detail.every_length),
            BenchmarkName::Profile => profile::summary(result),
            BenchmarkName::Tune => tune::summary(result),
            BenchmarkName::Spread => spread::summary(result),
            BenchmarkName::Syscall if first.params.target() == Target::Object => profile::summary(result),
            BenchmarkName::Syscall => syscall::summary(result),
            BenchmarkName::Net => net::summary(result),
            BenchmarkName::Explain => every_figure(result),
        },
        _ => every_figure(result),
    }
}

/// A table that suits any result, with each figure under its own name.
fn every_figure(result: &ResultFile) -> String {
    let mut table = Table::new(["measurement", "value", "unit"]);
    for figure in &result.measurements {
        table.row([figure.name().into(), Cell::figure(number::figure(figure)), figure.unit.to_string().into()]);
    }
    table.text()
}

fn footnotes(result: &ResultFile, detail: Detail) -> String {
    let mut notes = Vec::new();
    for skipped in &result.skipped {
        notes.push(format!("Skipped {}: {}", skipped.kind, skipped.reason));
    }
    if let Some(method) = &result.method {
        if result.environment.clock == Clock::Instructions {
            notes.push(COUNTS_CAVEAT.to_owned());
        } else {
            notes.extend(replay::notes(&[result]));
            notes.extend(core::notes(result));
            notes.push("± is a 95% interval.".to_owned());
            if detail.small_print {
                notes.extend(small_print(method, result.environment.clock));
            }
        }
    }
    paragraphs(&notes)
}

/// The estimator, and how sampling went.
pub fn small_print(method: &Method, clock: Clock) -> [String; 2] {
    let load = if clock == Clock::Replay { "placement" } else { "load" };
    let loads = if method.loads > 0 { format!("{} in ", counted(method.loads, load)) } else { String::new() };
    let cpu = method.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
    [
        format!("Estimator: {}.", method.estimator),
        format!("Sampled {loads}{:.1} s{cpu}; {}.", method.seconds, method.stopped),
    ]
}

fn machine_code(proof: &Proof) -> String {
    let mut text = format!("Machine code of one {} hop:\n", printable(&proof.kind));
    if proof.code.is_empty() {
        text += "(the kernel shows no machine code)\n";
    }
    for line in &proof.code {
        text += &format!("{}\n", printable(line));
    }
    text
}
