//! The tables of a `net` result.

use super::chain::{self, find};
use super::number::{self, figure_with_unit};
use super::table::{Table, paragraph};
use super::terminal::WIDTH;
use crate::model::{Metric, Param};
use crate::results::{ResultFile, Setting};

pub fn summary(result: &ResultFile) -> String {
    let (unit, params) = (result.environment.clock.unit(), &result.measurements[0].params);
    let [traffic, size, timer] = ["traffic", "packet_size", "timer"].map(|name| params.text(name).unwrap_or_default());
    let hook = result.environment.setting(Setting::Hook).unwrap_or_default();
    let loss = result
        .figures(Metric::Loss)
        .map(|loss| format!(" The receiver lost {:.1}% of the packets.", loss.value))
        .collect::<String>();
    let mut parts = vec![paragraph(
        &format!("{} with {size}-byte payloads over veth, on {hook}, timed by {timer}.{loss}", traffic.to_uppercase()),
        WIDTH,
    )];

    let mut hops = Table::new([
        unit.to_string(),
        "form".into(),
        "per hop, traffic".into(),
        "per hop, test run".into(),
        "timer and 0 hops".into(),
    ]);
    let mut packets = Table::new([
        "chain".to_owned(),
        "hops".into(),
        format!("{unit} per packet"),
        "packets/s".into(),
        "bits/s".into(),
    ]);
    for kind in chain::kinds(result) {
        let of = |metric| find(result, metric, &kind, None);
        if of("per_hop").is_some() {
            hops.row([
                kind.clone(),
                chain::form(result, &kind),
                number::effect(of("per_hop")),
                number::cell(of("test_run_per_hop")),
                number::cell(of("timer_cost")),
            ]);
        }
        for length in if kind == "object" {
            vec![None]
        } else {
            [0].into_iter().chain(chain::lengths(result, "per_packet")).map(Some).collect()
        } {
            let at = |metric| find(result, metric, &kind, length);
            let cells = [
                length.map_or("-".into(), |hops| hops.to_string()),
                if length == Some(0) { "0".to_owned() } else { number::effect(at("per_packet")) },
                number::cell(at("throughput")),
                number::cell(at("bit_rate")),
            ];
            packets.row(std::iter::once(params.get(Param::Entry).unwrap_or(kind.clone())).chain(cells));
        }
    }
    parts.extend((!hops.is_empty()).then(|| hops.text() + &chain::causes(result)));
    parts.push(packets.text());
    for (run, timer) in result.figures(Metric::TestRunPerRun).zip(result.figures(Metric::TimerCost)) {
        let (run, timer) = (figure_with_unit(run), figure_with_unit(timer));
        parts.push(paragraph(&format!("A test run of it takes {run}, with the test-run loop. The timer and the wrapper cost {timer}, which is taken off above."), WIDTH));
    }
    parts.join("\n")
}
