//! The tables of a `net` result.

use super::form;
use super::number::{self, IN_CYCLES, figure_with_unit};
use super::paths;
use super::prose::{WIDTH, join_blocks, paragraph};
use super::select::{self, find};
use super::table::{Cell, Table};
use crate::model::{Metric, Param, Unit};
use crate::results::{Params, ResultFile, Setting};

/// `result` must have a measurement.
pub fn summary(result: &ResultFile) -> String {
    let unit = result.environment.clock.unit();
    let params = &result.measurements[0].params;
    let mut blocks = vec![traffic(result, params)];
    let hops = cost_of_hops(result, &unit);
    if !hops.is_empty() {
        blocks.push(hops.text() + &form::footnotes(result));
    }
    blocks.push(cost_of_packets(result, params, &unit).text());
    blocks.push(paths::text(result));
    for (test_run, timer) in result.figures(Metric::TestRunPerRun).zip(result.figures(Metric::TimerCost)) {
        let note = format!(
            "A test run of it takes {}, with the test-run loop. \
             The timer and the wrapper cost {}, which is taken off above.",
            figure_with_unit(test_run),
            figure_with_unit(timer)
        );
        blocks.push(paragraph(&note, WIDTH));
    }
    join_blocks(blocks)
}

/// Says what was sent, and how it was timed.
fn traffic(result: &ResultFile, params: &Params) -> String {
    let protocol = params.get(Param::Traffic).unwrap_or_default().to_uppercase();
    let size = params.get(Param::PacketSize).unwrap_or_default();
    let timer = params.get(Param::Timer).unwrap_or_default();
    let hook = result.environment.setting(Setting::Hook).unwrap_or_default();
    let mut text = format!("{protocol} with {size}-byte payloads over veth, on {hook}, timed by {timer}.");
    for loss in result.figures(Metric::Loss) {
        text += &format!(" The receiver lost {:.1}% of the packets.", loss.value);
    }
    paragraph(&text, WIDTH)
}

fn cost_of_hops(result: &ResultFile, unit: &Unit) -> Table {
    let mut table = Table::new([
        &unit.to_string(),
        "form",
        &format!("{}, traffic", Metric::PerHop.label()),
        IN_CYCLES,
        Metric::TestRunPerHop.label(),
        Metric::TimerCost.label(),
    ]);
    for kind in &select::kinds(result) {
        let Some(per_hop) = find(result, Metric::PerHop, kind, None) else { continue };
        table.row([
            kind.into(),
            form::cell(result, kind),
            number::difference_cell(Some(per_hop)),
            number::cycles_cell(Some(per_hop)),
            number::cell(find(result, Metric::TestRunPerHop, kind, None)),
            number::cell(find(result, Metric::TimerCost, kind, None)),
        ]);
    }
    table.without_empty(IN_CYCLES)
}

fn cost_of_packets(result: &ResultFile, params: &Params, unit: &Unit) -> Table {
    let mut table = Table::new([
        "chain".to_owned(),
        Param::Hops.to_string(),
        format!("{unit} {}", Metric::PerPacket.label()),
        IN_CYCLES.to_owned(),
        Unit::PacketsPerSecond.to_string(),
        Unit::BitsPerSecond.to_string(),
    ]);
    for kind in &select::kinds(result) {
        let name = params.get(Param::Entry).unwrap_or_else(|| kind.clone());
        if kind == Param::OBJECT_KIND {
            table.row(packet_row(result, &name, kind, None));
            continue;
        }
        table.row(packet_row(result, &name, kind, Some(0)));
        for hops in select::lengths(result, Metric::PerPacket) {
            table.row(packet_row(result, &name, kind, Some(hops)));
        }
    }
    table.without_empty(IN_CYCLES)
}

/// `length` is none for a user's chain.
fn packet_row(result: &ResultFile, name: &str, kind: &str, length: Option<u64>) -> [Cell; 6] {
    let cost = match length {
        // The chain of no hops is the baseline that the others are measured from.
        Some(0) => Cell::figure(0),
        _ => number::difference_cell(find(result, Metric::PerPacket, kind, length)),
    };
    [
        name.into(),
        length.map_or_else(Cell::missing, Cell::figure),
        cost,
        number::cycles_cell(find(result, Metric::PerPacket, kind, length)),
        number::cell(find(result, Metric::Throughput, kind, length)),
        number::cell(find(result, Metric::BitRate, kind, length)),
    ]
}
