//! How the figures were taken and on what, which is folded away at the end, and what casts doubt on them.

use super::html;
use super::names::{Named, joined};
use super::words::{self, Workloads};
use crate::model::Clock;
use crate::output::prose::COUNTS_CAVEAT;
use crate::output::table::{Cell, Table};
use crate::output::{core, number, replay, terminal};
use crate::results::{Cycles, Measurement, ResultFile, Warning};
use crate::util::text::{distinct, names_by_text, shell_line, some_names};

/// Says each text once. One that only some results have follows their names.
fn said_once(results: &[Named], texts_of: impl Fn(&ResultFile) -> Vec<String>) -> Vec<String> {
    let texts =
        results.iter().flat_map(|named| distinct(texts_of(named.result)).into_iter().map(|text| (named.name(), text)));
    let said = |(text, names): (String, Vec<String>)| match names.len() {
        count if count == results.len() => text,
        _ => format!("{}: {text}", some_names(names.iter().map(String::as_str))),
    };
    names_by_text(texts).into_iter().map(said).collect()
}

fn is_remark(warning: &Warning) -> bool {
    warning.known_code().is_some_and(|code| code.is_remark())
}

/// What a reader must know before trusting the answer.
pub fn doubts(results: &[Named]) -> String {
    let doubts = said_once(results, |result| {
        let warnings =
            result.warnings.iter().filter(|warning| !is_remark(warning)).map(|warning| warning.message.clone());
        let skipped =
            result.skipped.iter().map(|skipped| format!("skipped {}: {}", words::kind(&skipped.kind), skipped.reason));
        warnings.chain(skipped).collect()
    });
    if doubts.is_empty() {
        String::new()
    } else {
        format!("<aside><b>Read with care</b>{}</aside>\n", html::list(&doubts))
    }
}

/// What the words and the marks of the page mean.
pub fn key(results: &[Named]) -> String {
    let results: Vec<&ResultFile> = results.iter().map(|named| named.result).collect();
    let mut notes = vec!["A hop is one tail call: a jump from one BPF program to the next.".to_owned()];
    if results.iter().flat_map(|result| &result.measurements).any(|figure| figure.low < figure.high) {
        notes.push("Each ±, whisker and band is a 95% interval.".to_owned());
    }
    if results.iter().any(|result| result.environment.clock == Clock::Instructions) {
        notes.push(format!("\"insns\" are instructions. {COUNTS_CAVEAT}"));
    }
    if results.iter().any(|result| result.environment.clock == Clock::Replay) {
        notes.push(replay::CAVEAT.to_owned());
    }
    if results.iter().flat_map(|result| &result.proofs).any(|proof| proof.is_replayed_badly()) {
        notes.push("A figure with ! is rough: on this CPU, its replay is far from the running kernel.".to_owned());
    }
    html::note(&notes.join(" "))
}

/// The machine and the workload, as far as all results share them.
pub fn subtitle(results: &[Named]) -> String {
    let shared = |fact: fn(&ResultFile) -> String| match &distinct(results.iter().map(|named| fact(named.result)))[..] {
        [only] => only.clone(),
        _ => String::new(),
    };
    let prefixed = |prefix: &str, fact: String| if fact.is_empty() { fact } else { format!("{prefix}{fact}") };
    let main = results.iter().flat_map(|named| named.result.main_figures());
    let facts = [
        shared(|result| if result.label == result.environment.kernel { String::new() } else { result.label.clone() }),
        words::shared(main.map(|figure| &figure.params)),
        prefixed("Linux ", shared(|result| result.environment.kernel.clone())),
        shared(|result| result.environment.cpu.clone()),
        prefixed(
            "Spectre v2: ",
            shared(|result| {
                if result.environment.spectre_v2.is_empty() { String::new() } else { result.environment.mitigation() }
            }),
        ),
        shared(|result| result.date.iter().flat_map(|date| date.split('T').next()).collect()),
    ];
    Vec::from_iter(facts.into_iter().filter(|fact| !fact.is_empty())).join(" · ")
}

/// The words for a field of the environment.
pub fn fact_name(name: &str) -> String {
    let words = match name {
        "arch" => "architecture",
        "cpu" => "CPU",
        "spectre_v2" => "Spectre v2",
        "spec_rstack_overflow" => "return stack overflow",
        "bpf_jit_enable" => "JIT",
        "bpf_jit_harden" => "JIT hardening",
        "cmdline" => "command line",
        "smt" => "SMT",
        _ => name,
    };
    words::capitalised(&words.replace('_', " "))
}

/// The main figures, and any that this release does not know, which no other part of the page may have.
fn shown(result: &ResultFile) -> impl Iterator<Item = &Measurement> {
    let unknown = result.measurements.iter().filter(|figure| figure.known_metric().is_none());
    result.main_figures().into_iter().chain(unknown)
}

fn headlines(results: &[Named]) -> Table {
    let mut table = Table::new(["result", "figure", "form", "value", number::IN_CYCLES, "on a busy core"]);
    let all = results.iter().flat_map(|named| shown(named.result).map(move |figure| (named, figure)));
    let all = Vec::from_iter(all);
    let workloads = Workloads::among(all.iter().map(|(_, figure)| &figure.params));
    for (named, figure) in all {
        let setting = words::setting(&figure.benchmark, figure.params.hops());
        table.row([
            if results.len() > 1 { named.name().into() } else { Cell::missing() },
            joined([workloads.subject(&figure.metric, &figure.params), setting]).into(),
            figure.form.map_or(Cell::missing(), |form| form.to_string().into()),
            Cell::figure(number::figure_with_unit(figure) + replay::mark(named.result, figure)),
            number::cycles(figure)
                .map_or(Cell::missing(), |cycles| Cell::figure(format!("{cycles} {}", Cycles::unit()))),
            figure.busy.map_or(Cell::missing(), |busy| {
                Cell::figure(format!("{} {}", number::value(busy, &figure.unit), figure.unit))
            }),
        ]);
    }
    ["result", "form", number::IN_CYCLES, "on a busy core"].into_iter().fold(table, Table::without_empty)
}

fn method(result: &ResultFile) -> Vec<String> {
    let mut notes = Vec::new();
    if !result.command.is_empty() {
        notes.push(format!("Command: tailcost {}", shell_line(&result.command)));
    }
    if let Some(method) = &result.method {
        notes.extend(core::notes(result));
        notes.extend(terminal::small_print(method, result.environment.clock));
    }
    notes.extend(result.proofs.iter().flat_map(|proof| &proof.checks).map(|check| format!("Proof: {check}.")));
    notes.extend(
        result
            .warnings
            .iter()
            .filter(|warning| is_remark(warning))
            .map(|warning| format!("Note: {}.", warning.message)),
    );
    notes
}

/// A table of the facts that all results share, and one of the others.
fn environment(results: &[Named]) -> String {
    let facts_of = |named: &Named| {
        [named.result.environment.facts(), vec![("tool".to_owned(), named.result.tool.clone())]].concat()
    };
    let facts_of_each: Vec<_> = results.iter().map(facts_of).collect();
    let mut shared = Table::new(["", ""]);
    let mut differing = Vec::new();
    for fact in distinct(facts_of_each.iter().flatten()) {
        if facts_of_each.iter().all(|facts| facts.contains(fact)) {
            shared.row([&fact_name(&fact.0), &fact.1]);
        } else {
            differing.push(fact.0.as_str());
        }
    }
    let differing = distinct(differing);
    let mut table = Table::new([String::new()].into_iter().chain(differing.iter().map(|name| fact_name(name))));
    for (named, facts) in results.iter().zip(&facts_of_each).filter(|_| !differing.is_empty()) {
        let value =
            |wanted: &&str| facts.iter().find(|(name, _)| name == wanted).map_or("", |(_, value)| value).to_owned();
        table.row([named.result.label.clone()].into_iter().chain(differing.iter().map(value)));
    }
    html::table(&shared) + &html::table(&table)
}

pub fn folded(results: &[Named]) -> String {
    let mut notes = said_once(results, method);
    notes.extend(replay::notes(&Vec::from_iter(results.iter().map(|named| named.result))));
    html::folded("All headline figures", &html::table(&headlines(results)))
        + &html::folded("Method", &html::list(&notes))
        + &html::folded("Environment", &environment(results))
}
