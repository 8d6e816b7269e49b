//! The tables and the plot of a `chain` result.

use super::table::Table;
use super::{number, plot};
use crate::model::{Kind, Metric, Param};
use crate::results::{Measurement, ResultFile};
use crate::util::text::distinct;

pub fn kinds(result: &ResultFile) -> Vec<String> {
    distinct(result.measurements.iter().filter_map(|measurement| measurement.params.get(Param::Kind)))
}

pub fn lengths(result: &ResultFile, metric: &str) -> Vec<u64> {
    let mut lengths = distinct(result.figures_named(metric).filter_map(|measurement| measurement.params.hops()));
    lengths.sort_unstable();
    lengths
}

/// A kind's figure at a length, or at whatever length it has one.
pub fn find<'a>(result: &'a ResultFile, metric: &'a str, kind: &str, hops: Option<u64>) -> Option<&'a Measurement> {
    let mut of_kind =
        result.figures_named(metric).filter(|measurement| measurement.params.get(Param::Kind).as_deref() == Some(kind));
    of_kind.find(|measurement| hops.is_none() || measurement.params.hops() == hops)
}

/// A kind's form. One that is not as claimed is marked, to point to the warning with its cause.
pub fn form(result: &ResultFile, kind: &str) -> String {
    match result.proofs.iter().find(|proof| proof.kind == kind).map(|proof| (proof.form, &proof.cause)) {
        Some((Some(form), None)) => form.to_string(),
        Some((Some(form), Some(_))) => format!("{form}*"),
        _ => "-".to_owned(),
    }
}

/// The causes that [`form`] points to.
pub fn causes(result: &ResultFile) -> String {
    let causes = distinct(result.proofs.iter().filter_map(|proof| proof.cause.as_ref()));
    causes.iter().map(|cause| super::table::paragraph(&format!("* {cause}"), super::terminal::WIDTH)).collect()
}

pub fn summary(result: &ResultFile, every_length: bool) -> String {
    let (mut kinds, lengths) = (kinds(result), lengths(result, "per_run"));
    let first = &result.measurements[0];
    let corner = format!("{}, {}", first.params.get(Param::ProgType).unwrap_or_default(), first.unit);
    let ranked = kinds.iter().filter_map(|kind| Kind::named(kind)).any(|kind| !kind.takes_tail_calls());
    let mut text = if ranked {
        let cost = |kind: &String| find(result, "per_hop", kind, None).map_or(0.0, |figure| figure.value);
        kinds.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        ranking(result, &kinds, corner)
    } else {
        overview(result, &kinds, corner, &lengths)
    }
    .text();
    text += &causes(result);
    if every_length {
        let mut table = Table::new(std::iter::once("hops".to_owned()).chain(kinds.iter().cloned()));
        for hops in &lengths {
            table.row(
                std::iter::once(hops.to_string())
                    .chain(kinds.iter().map(|kind| number::cell(find(result, "per_run", kind, Some(*hops))))),
            );
        }
        text += &format!("\n{}", table.text());
    } else if lengths.len() > 3 {
        let points = |kind: &String| {
            lengths
                .iter()
                .filter_map(|hops| Some((*hops as f64, find(result, "per_run", kind, Some(*hops))?.value)))
                .collect()
        };
        let series: Vec<_> = kinds.iter().map(|kind| (kind.clone(), points(kind))).collect();
        text += &format!("\n{}", plot::scatter(&series, &first.unit.to_string()));
    }
    text
}

fn overview(result: &ResultFile, kinds: &[String], corner: String, lengths: &[u64]) -> Table {
    let longest = result.figures(Metric::PerHop).find_map(|figure| figure.params.hops());
    let shown: Vec<u64> = lengths
        .iter()
        .copied()
        .filter(|hops| lengths.len() <= 3 || [0, 8].contains(hops) || Some(*hops) == longest)
        .collect();
    let headings = [corner, "form".into(), "per hop".into(), "first hop".into()];
    let mut table = Table::new(headings.into_iter().chain(shown.iter().map(|hops| format!("run of {hops}"))));
    for kind in kinds {
        let hops = ["per_hop", "first_hop"].map(|metric| find(result, metric, kind, None));
        let runs = shown.iter().map(|hops| find(result, "per_run", kind, Some(*hops)));
        table.row([kind.clone(), form(result, kind)].into_iter().chain(hops.into_iter().chain(runs).map(number::cell)));
    }
    table
}

fn ranking(result: &ResultFile, kinds: &[String], corner: String) -> Table {
    let mut table =
        Table::new([&corner, "form", "per hop", "first hop", "replaceable", "verified alone", "depth limit", "since"]);
    for (name, traits) in kinds.iter().filter_map(|name| Some((name, Kind::named(name)?.traits()))) {
        let [per_hop, first_hop] =
            ["per_hop", "first_hop"].map(|metric| number::cell(find(result, metric, name, None)));
        let [replaceable, alone] =
            [traits.replaceable, traits.verified_alone].map(|has| if has { "yes" } else { "no" });
        table.row([name, &form(result, name), &per_hop, &first_hop, replaceable, alone, traits.depth, traits.since]);
    }
    table
}
