//! A `syscall` result, as a table or in the format of the kernel's `bench` selftest.

use std::time::Duration;

use super::form;
use super::number::{self, IN_CYCLES};
use super::select::{self, find};
use super::table::{Cell, Table};
use crate::model::{Metric, Param, Unit};
use crate::results::ResultFile;
use crate::stats;

/// `bench` gives its rates in millions a second.
const MILLION: f64 = 1e6;
const MICROSECONDS_PER_SECOND: f64 = 1e6;
const NANOSECONDS_PER_SECOND: f64 = 1e9;
/// `bench` means to report this often, and shows how far each interval was off.
const BENCH_INTERVAL: Duration = Duration::from_secs(1);

pub fn summary(result: &ResultFile) -> String {
    let unit = result.environment.clock.unit();
    let hops = cost_of_hops(result, &unit);
    let calls = cost_of_calls(result, &unit);
    if hops.is_empty() { calls.text() } else { format!("{}{}\n{}", hops.text(), form::footnotes(result), calls.text()) }
}

fn cost_of_hops(result: &ResultFile, unit: &Unit) -> Table {
    let mut table =
        Table::new([&unit.to_string(), "form", Metric::PerHop.label(), IN_CYCLES, Metric::FirstHop.label()]);
    for kind in &select::kinds(result) {
        let Some(per_hop) = find(result, Metric::PerHop, kind, None) else { continue };
        table.row([
            kind.into(),
            form::cell(result, kind),
            number::difference_cell(Some(per_hop)),
            number::cycles_cell(Some(per_hop)),
            number::difference_cell(find(result, Metric::FirstHop, kind, None)),
        ]);
    }
    table.without_empty(IN_CYCLES)
}

fn cost_of_calls(result: &ResultFile, unit: &Unit) -> Table {
    let cost_heading = format!("{unit} {}", Metric::PerSyscall.label());
    let mut table = Table::new(["attached", Param::Hops.name(), &cost_heading, "calls/s"]);
    for figure in result.figures(Metric::PerSyscall) {
        let kind = figure.params.get(Param::Kind).unwrap_or_default();
        let length = figure.params.hops();
        let cost = Cell::figure(number::figure(figure));
        let throughput = number::cell(find(result, Metric::Throughput, &kind, length));
        match length {
            Some(hops) => table.row([kind.into(), Cell::figure(hops), cost, throughput]),
            None => table.row(["nothing".into(), Cell::missing(), cost, throughput]),
        }
    }
    table
}

/// The line for one interval, in which the chain ran `hits` times.
pub fn bench_interval(number: usize, length: Duration, hits: u64, producers: usize) -> String {
    let rate = hits as f64 / length.as_secs_f64() / MILLION;
    let rate_per_producer = rate / producers as f64;
    let overrun = (length.as_secs_f64() - BENCH_INTERVAL.as_secs_f64()) * MICROSECONDS_PER_SECOND;
    format!("Iter {number:3} ({overrun:7.3}us): hits {rate:8.3}M/s ({rate_per_producer:7.3}M/prod)\n")
}

/// The last line. Its ± is the standard deviation of the intervals' rates, as it is in `bench`.
pub fn bench_summary(result: &ResultFile, producers: usize) -> String {
    let mut text = String::new();
    for throughput in result.figures(Metric::Throughput) {
        let rate = stats::mean(&throughput.samples) / MILLION;
        let deviation = stats::variance(&throughput.samples).sqrt() / MILLION;
        let rate_per_producer = rate / producers as f64;
        let latency = NANOSECONDS_PER_SECOND / (rate_per_producer * MILLION);
        text += &format!(
            "Summary: throughput {rate:8.3} ± {deviation:5.3} M ops/s ({rate_per_producer:7.3}M ops/prod), \
             latency {latency:8.3} ns/op\n"
        );
    }
    text
}
