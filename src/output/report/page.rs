//! The HTML page.

use super::chart::Chart;
use super::{flame, html, plotly, summary};
use crate::output::explain::{self, Extent};
use crate::output::table::{Cell, Table};
use crate::output::{number, replay, tune};
use crate::results::ResultFile;
use crate::util::text::distinct;

/// The browser is told to load nothing, so that no text in a result can make the page use the network.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:";

const STYLE: &str = "
:root { color-scheme: light dark; --ink: #1c2128; --paper: #fff; --rule: #d5dae0 }
@media (prefers-color-scheme: dark) { :root { --ink: #e2e6eb; --paper: #14181d; --rule: #39414b } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1150px; margin: auto; padding: 0 20px 40px }
h2 { font-size: 1.15em; margin: 1.4em 0 0.2em }
h3 { font-size: 1em; margin: 1.4em 0 0.2em }
.wide { overflow-x: auto }
.wide + .wide { margin-top: 0.8em }
table { border-collapse: collapse; font-size: 0.9em }
th, td { text-align: left; vertical-align: top; padding: 3px 14px 3px 0; border-bottom: 1px solid var(--rule) }
.figure { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.code { margin-top: 1.2em; font-family: ui-monospace, monospace; white-space: nowrap }
.xtick text, .ytick text, .infolayer text { fill: var(--ink) !important }
.modebar-group { background: none !important }
.modebar-btn path { fill: #888 !important }
";

pub fn page(results: &[ResultFile], charts: &[Chart]) -> String {
    let library = plotly::script();
    let summary = html::list(&summary::sentences(results));
    let charts: String = charts.iter().enumerate().map(|(index, chart)| chart_section(index, chart)).collect();
    let flames: String =
        ResultFile::stacks_of(results).iter().map(|(titles, stacks)| flame::section(titles, stacks)).collect();
    let (flames, flame_style) = if flames.is_empty() { (flames, "") } else { (flames + flame::SCRIPT, flame::STYLE) };
    let explanations = explanations(results);
    let tunings = tunings(results);
    // A reader of `tune`'s result wants its gains first.
    let figures = if tunings.is_empty() { flames + &charts } else { charts + &tunings + &flames };
    let warnings = warnings(results);
    let headlines = html::table(&headlines(results));
    let environment = environment(results);
    format!(
        "<!doctype html>\n\
         <html lang=en><head><meta charset=utf-8><meta name=viewport content=\"width=device-width\">\
         <meta http-equiv=Content-Security-Policy content=\"{CONTENT_SECURITY_POLICY}\">\
         <title>tailcost report</title><style>{STYLE}{flame_style}</style>{library}</head>\n\
         <body><h1>The cost of tail calls</h1>{summary}{figures}{explanations}\n\
         <h2>Warnings</h2>{warnings}\
         <h2>Headline figures</h2>{headlines}\
         <h2>Environment</h2>{environment}</body></html>\n"
    )
}

fn chart_section(index: usize, chart: &Chart) -> String {
    let title = html::escape(&chart.title);
    // Inside a script only `<` can end the element, and JSON has an escape for it.
    let figure = plotly::figure(chart).to_string().replace('<', "\\u003c");
    format!("\n<h2>{title}</h2><div id=chart{index}></div><script>Plotly.newPlot(\"chart{index}\", {figure})</script>")
}

/// The findings, the savings and the code of each hop that was explained.
fn explanations(results: &[ResultFile]) -> String {
    let mut page = String::new();
    for section in explain::sections(&results.iter().collect::<Vec<_>>(), Extent::Full) {
        page += &format!("\n<h2>Where the time of the {} hop goes</h2>", html::escape(&section.kind));
        page += &(html::list(&section.findings) + &html::table(&section.savings));
        page += &format!("<p>{}</p>", explain::KEY);
        page.extend(section.listings.iter().map(|listing| format!("<div class=code>{}</div>", html::table(listing))));
    }
    page
}

/// Each site that `tune` looked at, with its indexes, its rewrites and the C to write.
fn tunings(results: &[ResultFile]) -> String {
    let code = |lines: &[String]| {
        format!("<pre class=wide>{}</pre>", Vec::from_iter(lines.iter().map(|line| html::escape(line))).join("\n"))
    };
    let sentence = |text: &str| format!("<p>{}</p>", html::escape(text));
    let mut page = String::new();
    for (scenario, part) in results.iter().flat_map(ResultFile::parts) {
        let sections = tune::sections(&part);
        if !sections.is_empty() {
            let scenario = scenario.map(|name| format!(", {name}")).unwrap_or_default();
            page += &format!("\n<h2>Sites and rewrites on {}</h2>", html::escape(&(part.label.clone() + &scenario)));
        }
        for section in &sections {
            page += &format!("<h3>{}</h3>", html::escape(&section.heading));
            page.extend(section.source.as_ref().map(|source| code(std::slice::from_ref(source))));
            page.extend(
                [&section.indexes, &section.rewrites].into_iter().filter(|table| !table.is_empty()).map(html::table),
            );
            page.extend(section.notes.iter().map(|note| sentence(note)));
            page.extend(section.code.as_ref().map(|(advice, lines)| sentence(advice) + &code(lines)));
        }
        page.extend(tune::unreached(&part).map(|text| sentence(&text)));
    }
    page
}

fn warnings(results: &[ResultFile]) -> String {
    let mut items = Vec::new();
    for result in results {
        for warning in &result.warnings {
            items.push(format!("{}: {}", result.label, warning.message));
        }
        for skipped in &result.skipped {
            items.push(format!("{}: skipped {}: {}", result.label, skipped.kind, skipped.reason));
        }
    }
    if items.is_empty() { "<p>None.</p>".to_owned() } else { html::list(&items) }
}

fn headlines(results: &[ResultFile]) -> Table {
    let mut table = Table::new(["result", "measurement", "form", "value", "unit"]);
    for result in results {
        for figure in result.headlines() {
            table.row([
                Cell::from(&result.label),
                figure.name().into(),
                figure.form.map(|form| form.to_string()).unwrap_or_default().into(),
                Cell::figure(number::figure(figure) + replay::mark(result, figure)),
                figure.unit.to_string().into(),
            ]);
        }
    }
    table
}

/// The name and value of each fact about a result's machine and method.
fn facts(result: &ResultFile) -> Vec<(String, String)> {
    let mut facts = result.environment.facts();
    if let Some(method) = &result.method {
        facts.push(("estimator".to_owned(), method.estimator.clone()));
    }
    facts.push(("tool".to_owned(), result.tool.clone()));
    facts
}

/// A list of the facts that all results share, and a table of the others.
fn environment(results: &[ResultFile]) -> String {
    let facts_of_each: Vec<_> = results.iter().map(facts).collect();
    let mut shared = Vec::new();
    let mut differing_names = Vec::new();
    for fact in distinct(facts_of_each.iter().flatten()) {
        let (name, value) = fact;
        if facts_of_each.iter().all(|facts| facts.contains(fact)) {
            shared.push(format!("{name}: {value}"));
        } else if !differing_names.contains(&name.as_str()) {
            differing_names.push(name.as_str());
        }
    }
    if differing_names.is_empty() {
        return html::list(&shared);
    }

    let mut headings = vec!["result"];
    headings.extend(&differing_names);
    let mut table = Table::new(headings);
    for (result, facts) in results.iter().zip(&facts_of_each) {
        let mut cells = vec![Cell::from(&result.label)];
        for &wanted in &differing_names {
            let value = facts.iter().find(|(name, _)| name == wanted).map_or("", |(_, value)| value);
            cells.push(Cell::reported(value));
        }
        table.row(cells);
    }
    html::list(&shared) + &html::table(&table)
}
