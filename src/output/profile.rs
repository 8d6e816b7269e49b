//! The tables of a `profile` result.

use super::number::{self, figure_with_unit};
use super::table::{Table, paragraph};
use super::terminal::WIDTH;
use crate::model::{Metric, Param};
use crate::results::{Measurement, ResultFile};
use crate::util::text::counted;

const MOST_PATHS: usize = 12;

/// Where the packets went.
pub fn paths(result: &ResultFile) -> String {
    let mut lines = Vec::new();
    for path in result.paths.iter().take(MOST_PATHS) {
        let cost = path.per_run.map(|cost| {
            format!(
                ", {} {unit}",
                number::value(cost, &result.environment.clock.unit()),
                unit = result.environment.clock.unit()
            )
        });
        let share = if result.paths.len() > 1 {
            format!(" ({:.1}%{})", 100.0 * path.weight, cost.unwrap_or_default())
        } else {
            String::new()
        };
        let steps = path
            .programs
            .chunk_by(|a, b| a == b)
            .map(|same| if same.len() > 1 { format!("{} ×{}", same[0], same.len()) } else { same[0].clone() });
        lines.push(format!("Path{share}: {}, returning {}", steps.collect::<Vec<_>>().join(" → "), path.verdict));
        lines.extend(
            crate::util::text::distinct(&path.fell_through).iter().map(|site| format!("  fell through: {site}")),
        );
    }
    lines.extend(
        (result.paths.len() > MOST_PATHS)
            .then(|| format!("... and {} (--json)", counted(result.paths.len() - MOST_PATHS, "rarer path"))),
    );
    lines.iter().map(|line| paragraph(line, WIDTH)).collect()
}

pub fn summary(result: &ResultFile) -> String {
    let first = |metric| result.figures_named(metric).next();
    let params = &result.measurements[0].params;
    let live = params.get(Param::Source).is_some();
    let mut whole = Table::new([
        format!(
            "{} ({})",
            params.get(Param::Entry).unwrap_or_default(),
            params.get(Param::ProgType).unwrap_or_default()
        ),
        String::new(),
    ]);
    for (metric, name) in [
        ("per_run", "per run"),
        ("throughput", "runs"),
        ("hops_per_run", "hops per run"),
        ("tail_call_time", "in the hops (estimate)"),
        ("vs_per_run", "other build, per run"),
        ("vs_hops_per_run", "other build, hops per run"),
    ] {
        let text = |figure: &Measurement| {
            if metric.ends_with("hops_per_run") { number::figure(figure) } else { figure_with_unit(figure) }
        };
        first(metric).into_iter().for_each(|figure| whole.row([name.to_owned(), text(figure)]));
    }
    let mut parts = vec![whole.text(), paths(result)];

    let (time, heading) = if live { ("cpu_time", "% of a CPU") } else { ("self_time", "own ns") };
    let mut table = Table::new(["program", "share, %", heading, ""]);
    for (share, own) in result.figures(Metric::Share).zip(result.figures_named(time)) {
        table.row([
            share.params.get(Param::Program).unwrap_or_default(),
            number::figure(share),
            number::figure(own),
            "#".repeat((share.value * 0.4).round() as usize),
        ]);
    }
    if let Some(per_run) = first("per_run").filter(|_| !live && !table.is_empty()) {
        let rest = per_run.value - result.figures_named(time).map(|own| own.value).sum::<f64>();
        table.row([
            "(test-run loop, thunks)".to_owned(),
            "-".to_owned(),
            number::value(rest, &per_run.unit),
            String::new(),
        ]);
    }
    parts.extend((!table.is_empty()).then(|| table.text()));
    if live {
        let hint = first("per_run")
            .is_none()
            .then(|| "runs per second and ns per run need the kernel's run-time statistics: add --stats".to_owned());
        parts.push(
            result
                .proofs
                .iter()
                .flat_map(|proof| proof.checks.iter().cloned())
                .chain(hint)
                .map(|line| paragraph(&format!("- {line}"), WIDTH))
                .collect(),
        );
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}
