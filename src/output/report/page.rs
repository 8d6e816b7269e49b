//! The HTML page.

use super::{charts, plotly, summary};
use crate::output::number;
use crate::output::table::Table;
use crate::results::ResultFile;
use crate::util::text::{distinct, printable};

const STYLE: &str = "
:root { color-scheme: light dark; --ink: #1c2128; --paper: #fff; --rule: #d5dae0 }
@media (prefers-color-scheme: dark) { :root { --ink: #e2e6eb; --paper: #14181d; --rule: #39414b } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1150px; margin: auto; padding: 0 20px 40px }
h2 { font-size: 1.15em; margin: 1.4em 0 0.2em }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: 0.9em }
th, td { text-align: left; vertical-align: top; padding: 3px 14px 3px 0; border-bottom: 1px solid var(--rule) }
.figure { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.xtick text, .ytick text, .infolayer text { fill: var(--ink) !important }
.modebar-group { background: none !important }
.modebar-btn path { fill: #888 !important }
";

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn list(items: &[String]) -> String {
    format!("<ul>{}</ul>", items.iter().map(|item| format!("<li>{}</li>", escape(item))).collect::<String>())
}

fn table(table: &Table) -> String {
    let classes: Vec<&str> =
        (0..table.rows()[0].len()).map(|column| if table.is_numeric(column) { " class=figure" } else { "" }).collect();
    let row = |(nth, cells): (usize, &Vec<String>)| {
        let tag = if nth == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>",
            cells
                .iter()
                .zip(&classes)
                .map(|(cell, class)| format!("<{tag}{class}>{}</{tag}>", escape(cell)))
                .collect::<String>()
        )
    };
    format!("<div class=wide><table>{}</table></div>", table.rows().iter().enumerate().map(row).collect::<String>())
}

fn headlines(results: &[ResultFile]) -> Table {
    let mut table = Table::new(["result", "measurement", "form", "value", "unit"]);
    for (result, figure) in results.iter().flat_map(|result| result.headlines().map(move |figure| (result, figure))) {
        let form = figure.form.map(|form| form.to_string()).unwrap_or_default();
        table.row([result.label.clone(), figure.name(), form, number::figure(figure), figure.unit.to_string()]);
    }
    table
}

/// What all results share, and a table of what they do not.
fn environment(results: &[ResultFile]) -> String {
    let facts = |result: &ResultFile| {
        let method = result.method.iter().map(|method| ("estimator".to_owned(), method.estimator.clone()));
        result
            .environment
            .facts()
            .into_iter()
            .chain(method)
            .chain([("tool".to_owned(), result.tool.clone())])
            .collect::<Vec<_>>()
    };
    let facts: Vec<Vec<(String, String)>> = results.iter().map(facts).collect();
    let (shared, own): (Vec<_>, Vec<_>) =
        facts.iter().flatten().partition(|fact| facts.iter().all(|other| other.contains(fact)));
    let names = distinct(own.iter().map(|(name, _)| name.as_str()));
    let mut differing = Table::new(["result"].iter().chain(&names).copied());
    for (result, facts) in results.iter().zip(&facts) {
        let value = |name: &&str| facts.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value.as_str());
        differing.row([result.label.as_str()].into_iter().chain(names.iter().map(value)));
    }
    let shared: Vec<String> = distinct(shared).iter().map(|(name, value)| format!("{name}: {value}")).collect();
    list(&shared) + &if names.is_empty() { String::new() } else { table(&differing) }
}

pub fn html(results: &[ResultFile]) -> String {
    let mut body = format!("<h1>The cost of tail calls</h1>{}", list(&summary::sentences(results)));
    for (nth, chart) in charts::charts(results).iter().enumerate() {
        // Inside a script only `<` can end the element, and JSON has an escape for it.
        let figure = plotly::figure(chart).to_string().replace('<', "\\u003c");
        body += &format!(
            "\n<h2>{}</h2><div id=chart{nth}></div><script>Plotly.newPlot(\"chart{nth}\", {figure})</script>",
            escape(&chart.title)
        );
    }
    let doubts = |result: &ResultFile| {
        let skips = result.skipped.iter().map(|skip| format!("skipped {}: {}", skip.kind, skip.reason));
        result
            .warnings
            .iter()
            .map(|warning| warning.message.clone())
            .chain(skips)
            .map(|text| format!("{}: {text}", result.label))
            .collect::<Vec<_>>()
    };
    let doubts: Vec<String> = results.iter().flat_map(doubts).collect();
    let doubts = if doubts.is_empty() { "<p>None.</p>".to_owned() } else { list(&doubts) };
    format!(
        "<!doctype html>\n<html lang=en><head><meta charset=utf-8><meta name=viewport content=\"width=device-width\">\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:\">\
         <title>tailcost report</title><style>{STYLE}</style>{}</head>\n<body>{body}\n<h2>Warnings</h2>{doubts}\
         <h2>Headline figures</h2>{}<h2>Environment</h2>{}</body></html>\n",
        plotly::script(),
        table(&headlines(results)),
        environment(results)
    )
}
