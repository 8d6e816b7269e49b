//! The HTML page: the answer, then what bears it out, and last the method.

use anyhow::Result;

use super::chain::Chain;
use super::chart::{Chart, Look, Shape};
use super::difference::{self, Difference};
use super::lead::Lead;
use super::names::Named;
use super::{bars, charts, costs, html, lines, method, profile, words};
use crate::compare::change::Verdict;
use crate::compare::gate::Gate;
use crate::model::Target;
use crate::output::explain::{self, Extent};
use crate::util::text::distinct;

/// The browser is told to load nothing, so that no text in a result can make the page use the network.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// `terms` says what the verdict rests on, where that is not time.
fn answer_html(verdict: Option<Verdict>, terms: &str, answer: &[String]) -> String {
    let badge =
        verdict.map(|verdict| format!("<b class=\"verdict {}\">Verdict: {verdict}{terms}</b> ", verdict.name()));
    let unbroken = html::escape(&answer.join(" ")).replace(" ± ", "&nbsp;±&nbsp;");
    format!("<p class=answer>{}{unbroken}</p>\n", badge.unwrap_or_default())
}

/// Charts of one title share a section.
fn chart_sections(charts: &[Chart]) -> String {
    let panel = |chart: &Chart, look: &Look| {
        let drawn = match chart.shape {
            Shape::Lengths | Shape::Histogram => lines::html(chart, look),
            Shape::Bars | Shape::Slider { .. } => bars::among_others(chart, look),
        };
        format!("<div>{}{drawn}</div>\n", html::subheading(&chart.panel))
    };
    let section = |charts: &[Chart]| {
        let look = Look::of(charts);
        let panels: String = charts.iter().map(|chart| panel(chart, &look)).collect();
        html::section(&charts[0].title, &format!("{}<div class=panels>{panels}</div>", bars::slider(&charts[0])))
    };
    charts.chunk_by(|a, b| a.title == b.title).map(section).collect()
}

/// The findings, the savings and the annotated code of each hop that was explained.
fn explanations(results: &[Named]) -> String {
    let all = Vec::from_iter(results.iter().map(|named| named.result));
    let mut page = String::new();
    for (section, brief) in explain::sections(&all, Extent::Full).iter().zip(explain::sections(&all, Extent::Brief)) {
        let chart = charts::savings(results, &section.kind);
        let mut body: String = brief.findings.iter().map(|finding| html::paragraph(finding)).collect();
        // The table is the clearer of the two for several kernels.
        if chart.series.len() == 1 && chart.points().count() > 1 {
            body += &(html::subheading(&chart.title) + &bars::html(&chart));
        }
        body += &(html::table(&section.savings) + &html::note(&explain::key(&all, &section.kind).join(" ")));
        body += &html::subheading("Its machine code, and what each instruction is for");
        body.extend(section.listings.iter().map(html::listing));
        if chart.series.len() > 1 {
            body += &html::note(
                "Where two kernels differ, < marks a line of the left one alone, > of the right, and | a change.",
            );
        }
        let others =
            Vec::from_iter(section.findings.iter().filter(|finding| !brief.findings.contains(finding)).cloned());
        body += &html::folded("Each kernel, and each pair", &html::list(&others));
        page += &html::section(&format!("Where the time of the {} goes", words::kind(&section.kind)), &body);
    }
    page
}

/// One of several like parts of the page, folded under its name.
fn part(name: &str, verdict: Option<Verdict>, answer: &[String], body: &str) -> String {
    let heading = verdict.map_or(name.to_owned(), |verdict| format!("{name}: {verdict}"));
    html::folded(&heading, &(answer_html(None, "", answer) + body))
}

fn body(results: &[Named], chains: &[Chain], differences: &[(String, Difference)]) -> String {
    let mut body = match differences {
        [(_, only)] => only.sections(),
        _ => {
            let part = |(name, difference): &(String, Difference)| {
                part(name, Some(difference.verdict()), &difference.answer(), &difference.sections())
            };
            html::section("Each comparison", &differences.iter().map(part).collect::<String>())
        }
    };
    body += &(chart_sections(&charts::overview(results)) + &explanations(results));
    body + &match chains {
        [only] if results.len() <= 2 && has_only_chains(results) => profile::sections(only),
        _ => {
            let part = |chain: &Chain| {
                let name = if chain.name.is_empty() { chain.entry() } else { chain.name.clone() };
                part(&name, None, &profile::answer(chain), &profile::sections(chain))
            };
            let parts: String = chains.iter().map(part).collect();
            // A page about chains alone would otherwise show none of them.
            let is_subject = differences.is_empty() && has_only_chains(results);
            html::section("Where the time goes", &if is_subject { html::with_first_unfolded(&parts) } else { parts })
        }
    }
}

fn has_only_chains(results: &[Named]) -> bool {
    results.iter().flat_map(|named| named.result.main_figures()).all(|figure| figure.params.target() != Target::BuiltIn)
}

pub fn page(results: &[Named], gate: Option<Result<Gate>>) -> String {
    let chains = Chain::all(results);
    let (gate, not_compared) = match gate.transpose() {
        Ok(gate) => (gate, String::new()),
        Err(error) => (None, format!("tailcost compare says: {error:#}.")),
    };
    let differences: Vec<(String, Difference)> = match &gate {
        Some(gate) => gate.comparisons.iter().map(|pair| (pair.name.clone(), Difference::of_runs(pair))).collect(),
        None => chains.iter().filter_map(|chain| Some((chain.name.clone(), Difference::of_builds(chain)?))).collect(),
    };
    let entry = match &distinct(chains.iter().map(Chain::entry))[..] {
        [only] if has_only_chains(results) => Some(only.clone()),
        _ => None,
    };
    let lead = difference::lead(&differences, gate.as_ref(), entry);
    let Lead { title, verdict, mut answer } = lead.unwrap_or_else(|| match &chains[..] {
        [only] if has_only_chains(results) => profile::lead(only),
        _ => costs::lead(results),
    });
    if !not_compared.is_empty() {
        answer.truncate(2);
        answer.push("The two cannot be compared, so there is no verdict.".to_owned());
    } else if answer.len() == 1 && chains.len() > 1 {
        let of_one =
            |chain: &Chain| Some(format!("{} ({}).", profile::answer(chain).get(1)?.trim_end_matches('.'), chain.name));
        answer.extend(chains.iter().find_map(of_one));
    }
    let is_counted = differences.iter().all(|(_, difference)| difference.is_counted());
    let terms =
        if is_counted && verdict != Some(Verdict::BehaviourChanged) { ", by the count of instructions" } else { "" };
    format!(
        "<!doctype html>\n\
         <html lang=en><head><meta charset=utf-8><meta name=viewport content=\"width=device-width\">\n\
         <meta http-equiv=Content-Security-Policy content=\"{CONTENT_SECURITY_POLICY}\">\n\
         <title>{title}</title><style>\n{STYLE}</style></head>\n\
         <body><header><h1>{title}</h1>\n{}{}{}{}{}</header>\n<main>{}</main>\n<footer>{}</footer>\n\
         <script>\n{SCRIPT}</script></body></html>\n",
        html::note(&method::subtitle(results)),
        answer_html(verdict, terms, &answer),
        html::note(&not_compared),
        method::doubts(results),
        method::key(results),
        body(results, &chains, &differences),
        method::folded(results),
        title = html::escape(&title),
    )
}
