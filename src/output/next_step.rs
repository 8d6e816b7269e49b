//! The one thing that is worth doing after a result.

use std::path::Path;

use super::hop_costs::HopCost;
use super::{replay, tune};
use crate::compare::builds;
use crate::compare::change::Verdict;
use crate::compare::gate::Gate;
use crate::compare::row::Row;
use crate::inspect::description::Description;
use crate::inspect::finding::{Code, Severity};
use crate::model::{Arch, BenchmarkName, Clock, Form, Metric, Percent, Target, Unit, WarningCode};
use crate::results::ResultFile;
use crate::util::text::shell_line;

/// An indirect hop that takes less of a chain's time than this cannot gain enough to be worth a patch.
const SMALL_HOP: Percent = Percent(5.0);

/// The dearest indirect hop of a chain, if that could be direct on its machine and could matter.
pub fn hop_to_tune(result: &ResultFile) -> Option<HopCost> {
    if !Arch::named(&result.environment.arch).has_direct_form() || result.environment.is_hardened() {
        return None;
    }
    let mut hops = HopCost::all(result);
    hops.retain(|hop| hop.forms.contains(&Form::Indirect));
    let most = |hop: &HopCost| hop.time.map_or(0.0, |(_, most)| most);
    if let Some(stacks) = &result.stacks
        && Percent::of(hops.iter().map(most).sum(), stacks.total.value) < SMALL_HOP
    {
        return None;
    }
    hops.into_iter().rev().max_by(|a, b| most(a).total_cmp(&most(b)))
}

fn after_profile(result: &ResultFile) -> Option<String> {
    let is_live = result.measurements.first()?.params.target() == Target::Live;
    if let Some(verdict) = builds::stored_verdict(result) {
        let more = if result.is_of_events() { "a longer command" } else { "more time, with --max-time," };
        return (verdict == Verdict::Inconclusive).then(|| format!("{more} may settle it."));
    }
    if let Some(HopCost { from, to, .. }) = hop_to_tune(result) {
        let how = if is_live { "`tailcost tune FILE --maps-from`" } else { "`tailcost tune`, with the same set-up," };
        return Some(format!("the hop from {from} to {to} is indirect; {how} measures what a direct one would save."));
    }
    let is_split_by_program_only = result.stacks.is_some() && result.breakdown.is_empty();
    is_split_by_program_only.then(|| "--by function,helper,map splits the time further.".to_owned())
}

fn after_part(result: &ResultFile) -> Option<String> {
    // Figures of a chain that never got to its work lead nowhere, and the warning has the remedy.
    if result.partial || result.warnings.iter().any(|warning| warning.is(WarningCode::NotSetUp)) {
        return None;
    }
    match result.measurements.first()?.known_benchmark()? {
        BenchmarkName::Profile => after_profile(result),
        BenchmarkName::Tune => tune::next_step(result),
        BenchmarkName::Chain => {
            let is_timed = result.environment.clock == Clock::Hardware && !replay::is_self_check(result);
            let has_hop = result.figures(Metric::PerHop).next().is_some();
            let can_explain = Arch::named(&result.environment.arch) == Arch::X86_64;
            (is_timed && has_hop && can_explain)
                .then(|| "`tailcost explain` shows where the time of a hop goes.".to_owned())
        }
        BenchmarkName::Spread | BenchmarkName::Syscall | BenchmarkName::Net | BenchmarkName::Explain => None,
    }
}

/// Of several scenarios, it is the step of the first that has one.
pub fn of(result: &ResultFile) -> Option<String> {
    let has_several = !result.scenarios.is_empty();
    result.parts().into_iter().find_map(|(scenario, part)| {
        let scenario = scenario.filter(|_| has_several).map(|name| format!(", for the scenario {name}"));
        Some(format!("Next{}: {}", scenario.unwrap_or_default(), after_part(&part)?))
    })
}

/// There is none while the objects have an error, since its remedy comes first.
pub fn after_inspection(description: &Description) -> Option<String> {
    let news = || description.findings.iter().filter(|finding| finding.matters());
    let is_tunable = news().any(|finding| finding.code == Code::IndirectSite);
    let step = "Next: `sudo tailcost tune`, with the same objects, measures whether an indirect site is worth a patch.";
    (is_tunable && news().all(|finding| finding.severity != Severity::Error)).then(|| step.to_owned())
}

/// Counts of a built-in hop can point the other way than its time does.
pub fn after_comparison(gate: &Gate) -> Option<String> {
    let is_counted_hop =
        |row: &Row| row.gates && row.unit == Unit::Instructions && row.benchmark.parse() == Ok(BenchmarkName::Chain);
    let mut rows = gate.comparisons.iter().flat_map(|comparison| &comparison.measurements);
    rows.any(|row| is_counted_hop(row) && row.verdict == Verdict::Slower).then(|| {
        "Next: more instructions need not take longer; for x86-64 kernels, `tailcost matrix --clock replay` gives times."
            .to_owned()
    })
}

/// After several machines, whose results are in `folder`.
pub fn after_machines(folder: &Path) -> String {
    format!("Next: `{}` draws them on one page.", shell_line(["tailcost", "report", &folder.to_string_lossy()]))
}
