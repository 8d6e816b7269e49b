//! A `syscall` result, as a table or in the words of the kernel's `bench`.

use std::time::Duration;

use super::chain::{self, find};
use super::number;
use super::table::Table;
use crate::model::{Metric, Param};
use crate::results::ResultFile;
use crate::stats;

pub fn summary(result: &ResultFile) -> String {
    let unit = result.environment.clock.unit();
    let mut hops = Table::new([unit.to_string(), "form".into(), "per hop".into(), "first hop".into()]);
    let mut calls = Table::new(["attached".to_owned(), "hops".into(), format!("{unit} per call"), "calls/s".into()]);
    for figure in result.figures(Metric::PerSyscall) {
        let (kind, length) = (figure.params.get(Param::Kind).unwrap_or_default(), figure.params.hops());
        let cells = [
            length.map_or("-".into(), |hops| hops.to_string()),
            number::figure(figure),
            number::cell(find(result, "throughput", &kind, length)),
        ];
        calls.row(std::iter::once(if length.is_some() { kind } else { "nothing".to_owned() }).chain(cells));
    }
    for kind in chain::kinds(result).iter().filter(|kind| find(result, "per_hop", kind, None).is_some()) {
        let costs = ["per_hop", "first_hop"].map(|metric| number::effect(find(result, metric, kind, None)));
        hops.row([kind.clone(), chain::form(result, kind)].into_iter().chain(costs));
    }
    if hops.is_empty() { calls.text() } else { format!("{}{}\n{}", hops.text(), chain::causes(result), calls.text()) }
}

pub fn bench_interval(number: usize, length: Duration, hits: u64, producers: usize) -> String {
    let (rate, drift) = (hits as f64 / length.as_secs_f64() / 1e6, (length.as_secs_f64() - 1.0) * 1e6);
    format!("Iter {number:3} ({drift:7.3}us): hits {rate:8.3}M/s ({:7.3}M/prod)\n", rate / producers as f64)
}

/// Here ± is the standard deviation of the seconds, as it is in `bench`.
pub fn bench_summary(result: &ResultFile, producers: usize) -> String {
    let line = |rates: &[f64]| {
        let (mean, deviation, producers) =
            (stats::mean(rates) / 1e6, stats::variance(rates).sqrt() / 1e6, producers as f64);
        format!(
            "Summary: throughput {mean:8.3} ± {deviation:5.3} M ops/s ({:7.3}M ops/prod), latency {:8.3} ns/op\n",
            mean / producers,
            1000.0 * producers / mean
        )
    };
    result.figures(Metric::Throughput).map(|figure| line(&figure.samples)).collect()
}
