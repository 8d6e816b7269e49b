//! What a user's chain would gain if its indirect sites were direct.
//!
//! 1. The logging copy shows which indexes each site gets.
//! 2. Each rewrite is vetted, on maps of its own.
//! 3. In the heats, all are timed interleaved with the original.
//! 4. The best of many timings is often a lucky one. So each site's best is timed again on fresh loads, in a final, and so
//!    are those together. Only that figure is kept.

mod c_code;
mod events;
mod packets;
mod sites;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod vetting;
mod workload;

use anyhow::Result;

use self::c_code::Line;
pub use self::events::OnEvents;
pub use self::packets::OnPackets;
use self::sites::SourceSite;
use self::vetting::{Objection, Vetting};
use self::workload::{Stage, Workload};
use crate::compare::change::Threshold;
use crate::compare::gains;
use crate::measure::engine::SamplingLog;
use crate::model::{Arch, BenchmarkName, Form, Kind, Metric, RewriteKind, WarningCode};
use crate::results::{Measurement, MeasurementBuilder, ResultFile, TriedRewrite, Tuning};
use crate::target::form_proof;
use crate::target::rewrite::Rewrite;
use crate::util::text::counted;

/// A rewrite, with its record so far.
struct Candidate {
    rewrite: Rewrite,
    record: TriedRewrite,
}

impl Candidate {
    fn new(rewrite: Rewrite) -> Candidate {
        let (change, site) = (rewrite.kind.to_string(), rewrite.site.clone());
        Candidate { rewrite, record: TriedRewrite { change, site, ..TriedRewrite::default() } }
    }

    fn all_at(site: &SourceSite) -> Vec<Candidate> {
        let arrays = site.array_names();
        let line = if site.is_near() { Line::Merged } else { site.text.as_deref().map_or(Line::Unknown, Line::Text) };
        let mut candidates: Vec<Candidate> = site.rewrites().into_iter().map(Candidate::new).collect();
        for Candidate { rewrite, record } in &mut candidates {
            let slots = rewrite.guards.values().next().map_or(&[][..], |cases| &cases.slots);
            let (advice, code) = c_code::advice(rewrite.kind, slots, &arrays, line);
            (record.advice, record.code) = (advice.to_owned(), code);
            record.indexes = slots.iter().map(|slot| slot.0).collect();
        }
        candidates
    }

    fn together(finalists: &[Rewrite]) -> Candidate {
        let joins: Vec<String> = finalists.iter().map(|rewrite| rewrite.site.clone()).collect();
        let guards = finalists.iter().flat_map(|rewrite| rewrite.guards.clone()).collect();
        let mut candidate = Candidate::new(Rewrite { kind: RewriteKind::Together, site: joins.join(", "), guards });
        (candidate.record.joins, candidate.record.finalist) = (joins, true);
        candidate
    }

    fn object(&mut self, Objection { outcome, reason }: Objection) {
        (self.record.outcome, self.record.reason) = (outcome.to_string(), Some(reason));
    }

    fn is_fit(&self) -> bool {
        self.record.reason.is_none()
    }
}

fn rewrites_of<'a>(candidates: impl IntoIterator<Item = &'a Candidate>) -> Vec<Rewrite> {
    candidates.into_iter().filter(|candidate| candidate.is_fit()).map(|candidate| candidate.rewrite.clone()).collect()
}

/// Why no constant index gives a direct jump here, if none does.
fn no_direct_form() -> Option<String> {
    let is_lacking = !Arch::host().has_direct_form()
        || form_proof::site_here(Kind::Direct).is_some_and(|site| site.form != Form::Direct);
    is_lacking.then(form_proof::why_indirect)
}

/// Keeps the simplest rewrite of every site before a second one of any. One place is left for the best together.
fn skip_beyond(most: usize, candidates: &mut [Candidate]) {
    let mut by_rank: Vec<&mut Candidate> = candidates.iter_mut().collect();
    by_rank.sort_by_key(|candidate| candidate.rewrite.kind.max(RewriteKind::Guard));
    for candidate in by_rank.into_iter().skip(most - 1) {
        candidate.object(Objection::skipped(format!("only {} are timed in one run", counted(most - 1, "rewrite"))));
    }
}

fn vet<'a>(vetting: &mut Vetting, workload: &mut impl Workload<'a>, candidates: &mut [Candidate]) -> Result<()> {
    let objections = vetting.vet(workload, &rewrites_of(&*candidates))?;
    let vetted = candidates.iter_mut().filter(|candidate| candidate.is_fit()).zip(objections);
    vetted
        .filter_map(|(candidate, objection)| Some((candidate, objection?)))
        .for_each(|(candidate, why)| candidate.object(why));
    Ok(())
}

/// Marks the best rewrite of each site, unless the heats showed that it costs. It gives those that surely saved something.
fn choose_finalists(candidates: &mut [Candidate], heats: &ResultFile) -> Vec<Rewrite> {
    let mut sure = Vec::new();
    for of_site in candidates.chunk_by_mut(|a, b| a.rewrite.site == b.rewrite.site) {
        let saving = |at: usize| Some((at, heats.figure_of(&of_site[at].record, Metric::Saving)?.estimate()));
        let hopefuls: Vec<_> =
            (0..of_site.len()).filter_map(saving).filter(|(_, saving)| saving.bounds().1 > 0.0).collect();
        let Some((best, saving)) = gains::simplest_of_the_best(&hopefuls) else { continue };
        of_site[best].record.finalist = true;
        sure.extend((saving.bounds().0 > 0.0).then(|| of_site[best].rewrite.clone()));
    }
    sure
}

/// Times the rewrites, and gives each saving as a share of that same timing's run too.
fn time<'a>(workload: &mut impl Workload<'a>, rewrites: &[Rewrite], stage: Stage) -> Result<ResultFile> {
    let mut result = workload.time(rewrites, stage)?;
    workload.venue().budget.release_loads();
    let per_run = result.figures(Metric::PerRun).next().map(|figure| figure.value).filter(|cost| *cost > 0.0);
    let share = |saving: &Measurement| {
        let builder = MeasurementBuilder::new(BenchmarkName::Tune, saving.params.clone(), result.environment.clock);
        // The clock's wander moves the saving and the run alike.
        let factor = 100.0 / per_run?;
        let steady = saving
            .in_cycles()
            .filter(|cycles| cycles.value != 0.0)
            .map(|cycles| cycles.scaled(saving.value / cycles.value));
        let share = steady.as_ref().unwrap_or(saving).scaled(factor);
        Some(Measurement {
            samples: share.samples.clone(),
            ..builder.of_estimate(Metric::SavingShare, share.estimate())
        })
    };
    let shares: Vec<Measurement> = result.figures(Metric::Saving).filter_map(share).collect();
    result.measurements.extend(shares);
    result.measurements.iter_mut().for_each(|figure| figure.benchmark = BenchmarkName::Tune.to_string());
    Ok(result)
}

/// Picks the finalists and times them. The others keep their figures from the heats.
fn run_final<'a>(
    workload: &mut impl Workload<'a>,
    vetting: &mut Vetting,
    candidates: &mut Vec<Candidate>,
    heats: &ResultFile,
) -> Result<ResultFile> {
    if let best @ [_, _, ..] = &choose_finalists(candidates, heats)[..] {
        let mut together = [Candidate::together(best)];
        vet(vetting, workload, &mut together)?;
        candidates.extend(together);
    }
    let (finalists, others): (Vec<&Candidate>, Vec<&Candidate>) =
        candidates.iter().partition(|candidate| candidate.record.finalist);
    let mut result = time(workload, &rewrites_of(finalists), Stage::Final)?;
    let figures_of =
        |other: &&Candidate| [Metric::Saving, Metric::SavingShare].map(|metric| heats.figure_of(&other.record, metric));
    let timed_once: Vec<Measurement> = others.iter().flat_map(figures_of).flatten().cloned().collect();
    if !timed_once.is_empty() && heats.is_of_busy_core() && !result.is_of_busy_core() {
        let message =
            "the first timing found the core busy, so a rewrite that was timed only once has a busy core's figure";
        result.warn(WarningCode::BusyCore, message);
    }
    result.measurements.extend(timed_once);
    Ok(result)
}

pub fn run<'a, W: Workload<'a>>(mut workload: W, threshold: Option<&Threshold>) -> Result<ResultFile> {
    let monitor = workload.venue().monitor;
    let no_direct_form = no_direct_form();
    let counts = workload.count_indexes()?;
    let sites = sites::source_sites(workload.setup(), &counts);
    let mut candidates: Vec<Candidate> =
        sites.iter().filter(|_| no_direct_form.is_none()).flat_map(Candidate::all_at).collect();
    skip_beyond(W::MOST_REWRITES, &mut candidates);
    let mut vetting = Vetting::default();
    vet(&mut vetting, &mut workload, &mut candidates)?;

    let mut result = match &rewrites_of(&candidates)[..] {
        [] => time(&mut workload, &[], Stage::Final)?,
        rewrites => {
            let mut heats = time(&mut workload, rewrites, Stage::Heats)?;
            let last =
                (!monitor.is_cancelled()).then(|| run_final(&mut workload, &mut vetting, &mut candidates, &heats));
            match last {
                Some(result) if !monitor.is_cancelled() => result?,
                // After Ctrl-C the heats are what is complete, and nothing is confirmed.
                _ => {
                    candidates.retain(|candidate| candidate.rewrite.kind != RewriteKind::Together);
                    candidates.iter_mut().for_each(|candidate| candidate.record.finalist = false);
                    SamplingLog::mark_interrupted(&mut heats);
                    heats
                }
            }
        }
    };
    for candidate in candidates.iter_mut().filter(|candidate| candidate.is_fit()) {
        if result.figure_of(&candidate.record, Metric::Saving).is_none() {
            candidate.object(Objection::skipped("the run ended before it was timed"));
        }
    }
    result.add_check(&format!("the indexes were counted in {:.0} runs of the logging copy", counts.runs));
    if candidates.iter().any(Candidate::is_fit) {
        vetting.checks(&workload).iter().for_each(|check| result.add_check(check));
    }
    result.tuning = Some(Tuning {
        sites: sites.iter().map(|site| site.record(counts.runs)).collect(),
        rewrites: candidates.into_iter().map(|candidate| candidate.record).collect(),
        threshold: threshold.map(Threshold::to_string),
        no_direct_form,
    });
    gains::store_outcomes(&mut result);
    Ok(result)
}
