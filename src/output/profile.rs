//! The tables of a `profile` result.

use std::collections::BTreeMap;

use super::number::{self, figure_with_unit};
use super::prose::{join_blocks, paragraphs};
use super::table::{Cell, Table};
use super::{breakdown, paths};
use crate::model::{Clock, Metric, Param, Target, Unit};
use crate::results::{Cycles, Params, ResultFile};
use crate::util::text::{counted, names_by_text};

/// The figures of the whole chain, in the order that they are shown.
const CHAIN_METRICS: [Metric; 8] = [
    Metric::PerRun,
    Metric::PerSyscall,
    Metric::Throughput,
    Metric::HopsPerRun,
    Metric::TailCallTime,
    Metric::HopShare,
    Metric::VsPerRun,
    Metric::VsHopsPerRun,
];
/// A program that takes all of the time gets a bar of 40 columns.
const BAR_COLUMNS_PER_PERCENT: f64 = 0.4;

pub fn bar(percent: f64) -> String {
    "#".repeat((percent.min(100.0) * BAR_COLUMNS_PER_PERCENT).round() as usize)
}

/// The whole chain's figures, and its commonest paths. `result` must have a measurement.
pub fn overview(result: &ResultFile, most_paths: usize) -> String {
    join_blocks(vec![whole_chain(result, &result.measurements[0].params).text(), paths::commonest(result, most_paths)])
}

/// `result` must have a measurement.
pub fn summary(result: &ResultFile) -> String {
    let target = result.measurements[0].params.target();
    let mut blocks = vec![overview(result, paths::MOST_PATHS), split(result)];
    if target == Target::Live || result.is_of_events() {
        blocks.push(live_notes(result));
    }
    join_blocks(blocks)
}

/// Where a chain's time goes.
pub fn split(result: &ResultFile) -> String {
    let Some(share) = result.figures(Metric::Share).next() else { return String::new() };
    join_blocks(vec![each_program(result, &share.params).text(), arrays(result), breakdown::text(result)])
}

fn whole_chain(result: &ResultFile, params: &Params) -> Table {
    let entry = params.get(Param::Entry).unwrap_or_default();
    let prog_type = params.get(Param::ProgType).unwrap_or_default();
    let hook = params.get(Param::Attach);
    let mut table = Table::new([format!("{entry} ({})", hook.as_ref().unwrap_or(&prog_type)), String::new()]);
    for metric in CHAIN_METRICS {
        let Some(figure) = result.figures(metric).next() else { continue };
        // The unit of a throughput does not say what the operations are, so its row does.
        let label = if metric == Metric::Throughput { "runs" } else { metric.label() };
        let label = if hook.is_some() { label.replace("per run", "per event") } else { label.to_owned() };
        let text = if figure.unit == Unit::Count { number::figure(figure) } else { figure_with_unit(figure) };
        table.row([label.into(), Cell::figure(text)]);
        if metric == Metric::PerRun
            && let Some(cycles) = number::cycles(figure)
        {
            table.row(["".into(), Cell::figure(format!("{cycles} {}", Cycles::unit()))]);
        }
    }
    table
}

/// What is left of a run beside its programs' times, without the unit. Only a packet runs in a loop that takes time.
pub fn empty_run(result: &ResultFile) -> Option<String> {
    let per_run = result.figures(Metric::PerRun).next().filter(|figure| figure.params.get(Param::Packet).is_some())?;
    let in_programs = result.figures(Metric::SelfTime).map(|time| time.value).reduce(|sum, time| sum + time)?;
    Some(number::value(per_run.value - in_programs, &per_run.unit))
}

fn each_program(result: &ResultFile, params: &Params) -> Table {
    let target = params.target();
    let time_metric = if target == Target::Live { Metric::CpuTime } else { Metric::SelfTime };
    let share_heading = format!("{}, {}", Metric::Share.label(), Unit::Percent);
    let is_counted = result.environment.clock == Clock::Instructions && target != Target::Live;
    let time_heading = if is_counted { "own insns" } else { time_metric.label() };
    let mut table = Table::new([Param::Program.name(), &share_heading, time_heading, ""]);
    for (share, time) in result.figures(Metric::Share).zip(result.figures(time_metric)) {
        table.row([
            share.params.get(Param::Program).unwrap_or_default().into(),
            Cell::figure(number::figure(share)),
            Cell::figure(number::figure(time)),
            bar(share.value).into(),
        ]);
    }
    if let Some(rest) = empty_run(result).filter(|_| !table.is_empty()) {
        table.row(["(a run of an empty program)".into(), Cell::missing(), Cell::figure(rest), "".into()]);
    }
    table
}

/// The targets that take the time of each of a running chain's arrays.
fn arrays(result: &ResultFile) -> String {
    let shares: BTreeMap<String, f64> = result
        .figures(Metric::Share)
        .filter_map(|share| Some((share.params.get(Param::Program)?, share.value)))
        .collect();
    let mut lines = Vec::new();
    for array in &result.arrays {
        let targets = names_by_text(array.slots.iter().map(|(slot, program)| (slot, program.clone())));
        let mut busy: Vec<_> =
            targets.iter().filter_map(|(program, slots)| Some((*shares.get(program)?, program, slots))).collect();
        busy.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut words: Vec<String> = Vec::new();
        for (share, program, slots) in &busy {
            let more = if slots.len() > 1 { format!(" and {} more", slots.len() - 1) } else { String::new() };
            words.push(format!("[{}{more}] {program} {share:.1}%", slots[0]));
        }
        match targets.len() - busy.len() {
            _ if targets.is_empty() => words.push("empty".to_owned()),
            0 => {}
            idle => words.push(format!("{} with no sample", counted(idle, "target"))),
        }
        lines.push(format!("Array {}: {}", array.name, words.join(", ")));
    }
    paragraphs(&lines)
}

/// What the figures of real events rest on, and how to get the figures that are missing.
fn live_notes(result: &ResultFile) -> String {
    let mut notes = Vec::new();
    for check in result.proofs.iter().flat_map(|proof| &proof.checks) {
        notes.extend((!ResultFile::is_digest_check(check)).then(|| format!("- {check}")));
    }
    if result.figures(Metric::PerRun).next().is_none() {
        notes.push("- runs per second and ns per run need the kernel's run-time statistics: add --stats".to_owned());
    }
    paragraphs(&notes)
}
