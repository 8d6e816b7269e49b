//! One table across the results of many kernels or hosts.

use super::prose::{COUNTS_CAVEAT, WIDTH, join_blocks, paragraph, paragraphs};
use super::table::{Cell, Table};
use super::{behaviour, number, profile, replay, select, trace, tune};
use crate::compare::builds::{self, BuildComparison};
use crate::compare::change::Verdict;
use crate::model::{Arch, BenchmarkName, Clock, Param, WarningCode};
use crate::results::{Measurement, Proof, ResultFile};
use crate::util::text::{distinct, names_by_text};

/// The parts of a headline's name: its benchmark, its metric, and the parameters that are worth saying.
type NameParts = Vec<String>;

fn name_parts(figure: &Measurement) -> NameParts {
    let mut parts = vec![figure.benchmark.clone(), figure.metric.clone()];
    parts.extend(figure.params.summary_parts());
    parts
}

/// A table for each clock, with a row for each result and a column for each headline.
pub fn text(results: &[ResultFile]) -> String {
    let results: Vec<ResultFile> = results.iter().flat_map(rows_of).collect();
    let (traced, timed): (Vec<ResultFile>, Vec<ResultFile>) =
        results.into_iter().partition(|result| !result.trace.is_empty());
    let traces = traced.iter().map(|result| (result.label.as_str(), trace::text(result)));
    let mut blocks = behaviour::by_machine(traces, |text| paragraph(text, WIDTH));
    blocks.push(paragraphs(&remarks(&traced.iter().collect::<Vec<_>>())));
    blocks.extend(select::by_clock(&timed).iter().map(|results| of_one_clock(results)));
    let insides = timed.iter().map(|result| (result.label.as_str(), inside(result, timed.len() == 1)));
    blocks.extend(behaviour::by_machine(insides, |text| paragraph(text, WIDTH)));
    if timed.len() > 1 && timed.iter().flat_map(ResultFile::parts).any(|(_, part)| !tune::sections(&part).is_empty()) {
        blocks.push(paragraph("`tailcost report` has each site's indexes, and the C to write.", WIDTH));
    }
    join_blocks(blocks)
}

/// Where two builds differ, what `tune` found, and where a chain's time goes if that was asked for or there is room.
fn inside(result: &ResultFile, is_alone: bool) -> String {
    let mut blocks = Vec::new();
    for (scenario, part) in result.parts() {
        let comparison = BuildComparison::of(&part);
        let is_wanted = !part.breakdown.is_empty() || (is_alone && comparison.is_none() && part.tuning.is_none());
        let split = if is_wanted { profile::split(&part) } else { String::new() };
        let shifts = comparison.as_ref().map(super::builds::shifts_text).unwrap_or_default();
        let tuning = if is_alone {
            vec![tune::sites_text(&part), tune::conclusion_text(&part)]
        } else {
            vec![tune::brief(&part)]
        };
        let text = join_blocks([vec![split, shifts], tuning].concat());
        blocks.extend(scenario.filter(|_| !text.is_empty()).map(|name| paragraph(&format!("Scenario: {name}"), WIDTH)));
        blocks.push(text);
    }
    join_blocks(blocks)
}

/// Scenarios are columns, unless each has a verdict or a trace of its own.
fn rows_of(result: &ResultFile) -> Vec<ResultFile> {
    if result.scenarios.iter().all(|scenario| scenario.result.vs.is_none() && scenario.result.trace.is_empty()) {
        return vec![result.clone()];
    }
    let row = |(name, mut part): (Option<String>, ResultFile)| {
        part.label = format!("{}: {}", part.label, name.unwrap_or_default());
        part.measurements.iter_mut().for_each(|figure| figure.params = figure.params.without(Param::Scenario));
        part
    };
    result.parts().into_iter().map(row).collect()
}

fn of_one_clock(results: &[&ResultFile]) -> String {
    let columns = distinct(results.iter().flat_map(|result| result.main_figures()).map(name_parts));
    // The title has the parts that all names share, and each heading has the rest of its name.
    let mut shared = columns.first().cloned().unwrap_or_default();
    shared.retain(|part| columns.iter().all(|column| column.contains(part)));

    let is_replay = results[0].environment.clock == Clock::Replay;
    let mut headings = ["label", "kernel", if is_replay { "thunks" } else { "Spectre v2" }].map(String::from).to_vec();
    let has_endings = !is_replay && results.iter().any(|result| result.ending().is_some());
    headings.extend(has_endings.then(|| "indirect ending".to_owned()));
    for column in &columns {
        headings.push(heading(column, &shared));
        headings.extend(is_replay.then(|| Clock::Instructions.unit().to_string()));
    }
    let has_other_build = results.iter().any(|result| builds::stored_verdict(result).is_some());
    if has_other_build {
        headings.extend(["other build", "verdict"].map(String::from));
    }
    let mut table = Table::new(headings);
    let mut causes = Causes::default();
    for result in results {
        let machine = &result.environment;
        let mitigation = if is_replay { replay::thunks(machine) } else { machine.mitigation() };
        let mut cells = vec![Cell::from(&result.label), Cell::reported(&machine.kernel), mitigation.into()];
        if has_endings {
            cells.push(result.ending().map_or(Cell::missing(), |ending| ending.to_string().into()));
        }
        for column in &columns {
            let figure = result.main_figures().into_iter().find(|figure| name_parts(figure) == *column);
            cells.push(figure.map_or_else(Cell::missing, |figure| cell(result, figure, &mut causes)));
            cells.extend(is_replay.then(|| replay::count_cell(figure)));
        }
        if has_other_build {
            cells.extend(other_build_cells(result));
        }
        table.row(cells);
    }

    let mut notes = causes.footnotes();
    notes.extend(remarks(results));
    // This one is of the CPU, whatever the kernel.
    let bad_replays = Proof::bad_replays(results.iter().flat_map(|result| &result.proofs));
    notes.extend(bad_replays.map(|warning| format!("! {warning}")));
    if results[0].environment.clock == Clock::Instructions {
        notes.push(COUNTS_CAVEAT.to_owned());
        notes.extend(results.iter().any(|result| could_be_replayed(result)).then(|| replay::POINTER.to_owned()));
    }
    notes.extend(replay::notes(results));
    if results.iter().any(|result| builds::stored_verdict(result) == Some(Verdict::BehaviourChanged)) {
        notes.push(behaviour::REMEDY.to_owned());
    }
    let mut blocks = vec![paragraph(&title(results, &shared), WIDTH), table.text()];
    blocks
        .extend(behaviour::by_machine(results.iter().map(|result| (result.label.as_str(), changes(result))), |text| {
            paragraph(text, WIDTH)
        }));
    blocks.push(paragraphs(&notes));
    join_blocks(blocks)
}

fn could_be_replayed(result: &ResultFile) -> bool {
    let is_chain = result.measurements.first().and_then(Measurement::known_benchmark) == Some(BenchmarkName::Chain);
    is_chain && Arch::named(&result.environment.arch) == Arch::X86_64
}

/// How the build that `--vs` names differs in cost, and the verdict on it.
fn other_build_cells(result: &ResultFile) -> [Cell; 2] {
    let change = BuildComparison::of(result).map(|comparison| number::percent_change(comparison.change_percent));
    let verdict = builds::stored_verdict(result).map(|verdict| verdict.to_string());
    [change.map_or(Cell::missing(), Cell::figure), verdict.map_or(Cell::missing(), Cell::from)]
}

/// How it differs in what it does.
fn changes(result: &ResultFile) -> String {
    BuildComparison::of(result).map(|comparison| behaviour::of_other_build(&comparison.behaviour)).unwrap_or_default()
}

fn title(results: &[&ResultFile], shared: &[String]) -> String {
    let units = distinct(results.iter().flat_map(|result| result.main_figures()).map(|figure| figure.unit.to_string()));
    if units.is_empty() {
        return "Nothing was measured.".to_owned();
    }
    let subject = if shared.is_empty() { "Headline figures".to_owned() } else { shared.join(" ") };
    let mut title = format!("{subject}, in {}", units.join(", "));
    let machine = &results[0].environment;
    if machine.clock.needs_naming() {
        title += &format!(", by the {} clock", machine.clock_name());
    }
    if machine.clock == Clock::Replay {
        title +=
            &format!(" on {}", distinct(results.iter().map(|result| result.environment.cpu.as_str())).join(" and "));
    }
    title
}

fn heading(column: &NameParts, shared: &[String]) -> String {
    let mut own = column.clone();
    own.retain(|part| !shared.contains(part));
    if own.is_empty() { "value".to_owned() } else { own.join(" ") }
}

/// If a figure's form is not as claimed, the form and the number of a footnote follow.
fn cell(result: &ResultFile, figure: &Measurement, causes: &mut Causes) -> Cell {
    let mut text = number::figure(figure) + replay::mark(result, figure);
    if let Some(proof) = result.proof_of(figure)
        && let Some(cause) = &proof.cause
    {
        if let Some(form) = figure.form {
            text += &format!(" {form}");
        }
        text += &format!(" [{}]", causes.number_of(cause));
    }
    Cell::figure(text)
}

/// Why forms are not as claimed, numbered from 1 in order of first appearance.
#[derive(Default)]
struct Causes(Vec<String>);

impl Causes {
    fn number_of(&mut self, cause: &str) -> usize {
        if let Some(index) = self.0.iter().position(|known| known == cause) {
            return index + 1;
        }
        self.0.push(cause.to_owned());
        self.0.len()
    }

    fn footnotes(&self) -> Vec<String> {
        self.0.iter().zip(1..).map(|(cause, number)| format!("[{number}] {cause}")).collect()
    }
}

/// Each skip and warning once, after the labels of the results that have it.
fn remarks(results: &[&ResultFile]) -> Vec<String> {
    let mut labelled = Vec::new();
    for result in results {
        labelled.extend(distinct(skips_and_warnings(result)).into_iter().map(|remark| (result.label.as_str(), remark)));
    }
    names_by_text(labelled).iter().map(|(remark, labels)| format!("{}: {remark}", labels.join(", "))).collect()
}

/// What a result skipped, and its warnings but for those that a footnote gives already.
fn skips_and_warnings(result: &ResultFile) -> Vec<String> {
    let mut notes = Vec::new();
    for skipped in &result.skipped {
        notes.push(format!("skipped {}: {}", skipped.kind, skipped.reason));
    }
    if result.verdict.is_none() && builds::stored_verdict(result).is_some() {
        notes.push("its tailcost saves no verdict on the other build; give a later --binary".to_owned());
    }
    for warning in &result.warnings {
        if !warning.known_code().is_some_and(|code| code.is_about_form() || code == WarningCode::ReplayOff) {
            notes.push(warning.message.clone());
        }
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Environment;

    #[test]
    fn a_warning_that_results_share_is_given_once() {
        let warned = |label: &str, message: &str| {
            let mut result = ResultFile::new(Environment::default());
            result.label = label.to_owned();
            result.warn(WarningCode::CmdlineIgnored, message);
            result
        };
        let results = [warned("old", "no effect"), warned("odd", "another"), warned("new", "no effect")];
        assert_eq!(remarks(&results.each_ref()), ["old, new: no effect", "odd: another"]);
    }
}
