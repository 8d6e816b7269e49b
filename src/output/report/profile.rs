//! What the page says of one user's chain: where its time goes, what is wrong with it, and what a change would gain.

use super::chain::Chain;
use super::chart::Chart;
use super::diagram::{self, rough_time};
use super::lead::Lead;
use super::names::Named;
use super::{bars, costs, flame, html, words};
use crate::model::{Dimension, Metric, Param, Unit};
use crate::output::breakdown::time_heading;
use crate::output::hop_costs::HopCost;
use crate::output::next_step;
use crate::output::number::{self, figure_with_unit};
use crate::output::table::{Cell, Table};
use crate::output::tune::{self, Section};
use crate::results::{Breakdown, Part, ResultFile, Stacks, TunedSite};
use crate::stats::Estimate;
use crate::util::text::{counted, listed};

const MOST_PARTS: usize = 10;
const MOST_FINDINGS: usize = 20;

/// What a run costs, or for a running chain what it takes of a CPU.
fn cost_sentences(chain: &Chain) -> Vec<String> {
    let result = &chain.result;
    let alone = Named::among([result].into_iter());
    let mut sentences = costs::answer(&alone);
    if sentences.is_empty() {
        let time: f64 = result.figures(Metric::CpuTime).map(|time| time.value).sum();
        sentences.extend(
            (time > 0.0).then(|| format!("The chain that starts at {} takes {time:.1}% of one CPU.", chain.entry())),
        );
    }
    if let (Some(first), Some(in_hops)) = (sentences.first_mut(), time_in_hops(result)) {
        *first = format!("{}, and the hops take {in_hops}.", first.trim_end_matches('.'));
    }
    sentences
}

/// Chains of the same shape give one estimate, and the samples another. Where they disagree, the answer spans both.
fn time_in_hops(result: &ResultFile) -> Option<String> {
    let Some(modelled) = result.figures(Metric::TailCallTime).next() else {
        return Some(format!("{}% of that", number::figure(result.figures(Metric::HopShare).next()?)));
    };
    let estimate = format!("an estimated {} of that", figure_with_unit(modelled));
    let Some(stacks) = result.stacks.as_ref().filter(|stacks| stacks.unit == modelled.unit) else {
        return Some(estimate);
    };
    let sampled = stacks.hop_share().estimate.scaled(stacks.total.value / 100.0);
    let ((low, high), (sampled_low, sampled_high)) = (modelled.estimate().bounds(), sampled.bounds());
    if sampled_low <= high && low <= sampled_high {
        return Some(estimate);
    }
    let both = (modelled.value.min(sampled.value), modelled.value.max(sampled.value));
    Some(format!("{} of that", rough_time(both, &stacks.unit)))
}

fn dearest_sentence(result: &ResultFile) -> Option<String> {
    let share = result.figures(Metric::Share).max_by(|a, b| a.value.total_cmp(&b.value))?;
    let program = share.params.get(Param::Program)?;
    let has_others = result.figures(Metric::Share).count() > 1;
    has_others.then(|| format!("Of its programs, {program} takes the most, with {:.0}% of their time.", share.value))
}

fn recommendation(tuned: &ResultFile) -> Option<String> {
    let rewrite = tuned.tuning.as_ref()?.rewrites.iter().find(|rewrite| rewrite.recommended)?;
    let [saving, share] = [Metric::Saving, Metric::SavingShare].map(|metric| tuned.figure_of(rewrite, metric));
    let places = if rewrite.is_together() { listed(rewrite.joins.iter().cloned()) } else { rewrite.site.clone() };
    Some(format!("Direct hops at {places} would save {}, or {:.0}% of a run.", figure_with_unit(saving?), share?.value))
}

/// What `tune` found, or else what it would have to work on.
fn gain_sentence(chain: &Chain) -> Option<String> {
    if let Some(tuned) = &chain.tuned {
        return recommendation(tuned).or_else(|| tune::conclusion(tuned));
    }
    // The other build may have mended that hop already.
    let hop = next_step::hop_to_tune(&chain.result).filter(|_| chain.result.vs.is_none())?;
    let time = hop.time.zip(chain.result.stacks.as_ref()).map(|(time, stacks)| rough_time(time, &stacks.unit));
    let takes = time.map(|time| format!(" and takes {time}")).unwrap_or_default();
    Some(format!(
        "The hop from {} to {} is indirect{takes}; tailcost tune measures what a direct one would save.",
        hop.from, hop.to
    ))
}

pub fn answer(chain: &Chain) -> Vec<String> {
    // It takes two sentences to say why `tune` recommends nothing.
    let has_room = chain.tuned.as_ref().is_none_or(|tuned| recommendation(tuned).is_some());
    let dearest = dearest_sentence(&chain.result).filter(|_| has_room);
    cost_sentences(chain).into_iter().chain(dearest).chain(gain_sentence(chain)).collect()
}

pub fn lead(chain: &Chain) -> Lead {
    let title = match chain.result.figures(Metric::Share).next() {
        _ if chain.result.tuning.is_some() => format!("What {} would gain from direct hops", chain.entry()),
        Some(_) => format!("Where the time of {} goes", chain.entry()),
        None => format!("What {} costs", chain.entry()),
    };
    Lead { title, verdict: None, answer: answer(chain) }
}

fn parts_table(stacks: &Stacks, by: Dimension) -> String {
    let Breakdown { unit, parts } = Breakdown::of(stacks, by);
    let mut table = Table::new([by.into(), "share, %", &time_heading(&unit), "source"]);
    let is_shown = |part: &&Part| by != Dimension::Line || !part.is_nameless();
    for part in parts.iter().filter(is_shown).take(MOST_PARTS) {
        table.row([
            Cell::from(&part.name),
            Cell::figure(number::estimate(part.share.estimate(), &Unit::Percent)),
            Cell::figure(number::estimate(part.time.estimate(), &unit)),
            part.text.as_ref().map_or(Cell::missing(), |text| text.trim().into()),
        ]);
    }
    html::table(&table.without_empty("source"))
}

/// The dearest lines and maps, and whatever else `--by` asked for.
fn dearest(result: &ResultFile, of_build: &str) -> String {
    let Some(stacks) = &result.stacks else { return String::new() };
    let mut lines = parts_table(stacks, Dimension::Line);
    if !lines.is_empty() {
        let skid = stacks.skid.line;
        let whole = format!("{} {}", number::value(stacks.total.value, &stacks.unit), time_heading(&stacks.unit));
        lines += &html::note(&format!(
            "Shares are of the programs' own {whole}. A sample can land an instruction late, which moves a line by up to {skid:.1} points."
        ));
    }
    let is_asked = |by: &Dimension| *by == Dimension::Map || result.breakdown.contains_key(&by.to_string());
    let others = [Dimension::Function, Dimension::Helper, Dimension::Map].into_iter().filter(is_asked);
    let others = others.map(|by| html::section(&format!("The dearest {by}s{of_build}"), &parts_table(stacks, by)));
    html::section(&format!("The dearest lines{of_build}"), &lines) + &others.collect::<String>()
}

fn findings(result: &ResultFile) -> String {
    let Some(findings) = &result.findings else { return String::new() };
    let mut body = String::new();
    for finding in findings.iter().take(MOST_FINDINGS) {
        let [severity, message, remedy] =
            [&finding.severity, &finding.message, &finding.remedy].map(|text| html::escape(text));
        body += &format!(
            "<p class=finding><b>{severity}</b> {message}.<br><span class=note>Remedy: {remedy}.</span></p>\n"
        );
    }
    match findings.len() {
        0 => html::paragraph("tailcost inspect finds nothing to change in this chain."),
        1..=MOST_FINDINGS => body,
        count => {
            body + &html::note(&format!("tailcost inspect has {}.", counted(count - MOST_FINDINGS, "more finding")))
        }
    }
}

fn indexes(site: &TunedSite) -> String {
    let bar = |(index, target, percent): (Option<u32>, String, f64)| {
        (index.map_or(target.clone(), |index| format!("index {index}, to {target}")), Estimate::bare(percent))
    };
    let shares = tune::index_shares(site).into_iter().map(bar);
    let chart = Chart::of_parts("", &Unit::Percent, shares);
    match &chart.series[0].points[..] {
        [only] => html::paragraph(&format!("It always has {}.", only.category().unwrap_or_default())),
        _ => bars::html(&chart),
    }
}

fn site(section: &Section) -> String {
    let mut body = html::subheading(&section.heading) + &html::note(&words::capitalised(&section.facts));
    body.extend(section.site.and_then(|site| site.text.clone()).map(|source| html::code(&[source])));
    body.extend(section.site.map(indexes));
    body += &html::table(&section.rewrites);
    body.extend(section.notes.iter().map(|note| html::paragraph(note)));
    body.extend(section.code.as_ref().map(|(advice, lines)| html::paragraph(advice) + &html::code(lines)));
    body
}

fn gains(chain: &Chain) -> String {
    let in_full = chain.tuned.as_ref().and_then(tune::conclusion);
    let sentence = in_full.or_else(|| gain_sentence(chain)).map(|text| html::paragraph(&text)).unwrap_or_default();
    let Some(tuned) = &chain.tuned else {
        let hint = "Give its result to tailcost report beside this one, and the gains and the C to write appear here.";
        return if sentence.is_empty() { sentence } else { sentence + &html::note(hint) };
    };
    let chart = Some(chain.gains()).filter(|chart| chart.points().count() > 1);
    let chart = chart.map(|chart| html::subheading(&chart.title) + &bars::html(&chart)).unwrap_or_default();
    let sites: String = tune::sections(tuned).iter().map(site).collect();
    sentence + &chart + &sites + &html::note(&tune::unreached(tuned).unwrap_or_default())
}

pub fn sections(chain: &Chain) -> String {
    let result = &chain.result;
    let hops = HopCost::all(result);
    let of_build = result.vs.as_ref().map(|other| format!(" of {}", other.names()[0])).unwrap_or_default();
    let mut path = html::section(&format!("The path{of_build}"), &diagram::html(chain, &hops));
    if path.is_empty() && chain.shares().points().count() > 1 {
        path = html::section("The share of each program", &bars::html(&chain.shares()));
    }
    let time =
        path + &html::section("The flame graph", &flame::html(&result.all_stacks())) + &dearest(result, &of_build);
    let findings = html::section(&format!("Findings{of_build}"), &findings(result));
    let gains = html::section("What tune would gain", &gains(chain));
    if result.tuning.is_some() { gains + &time + &findings } else { time + &findings + &gains }
}
