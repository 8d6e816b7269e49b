//! The elements of the page. Each function that takes text escapes it, so that all text stays text.

use crate::output::table::{Alignment, Cell, Table};
use crate::util::text::printable;

pub fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn paragraph(text: &str) -> String {
    format!("<p>{}</p>\n", escape(text))
}

/// Small print, which says how to read what is beside it.
pub fn note(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("<p class=note>{}</p>\n", escape(text)) }
}

pub fn subheading(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("<h3>{}</h3>\n", escape(text)) }
}

/// `body` is HTML. There is no section if it is empty.
pub fn section(heading: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("<section><h2>{}</h2>\n{body}</section>\n", escape(heading)) }
}

/// The same, folded away until it is clicked or printed.
pub fn folded(heading: &str, body: &str) -> String {
    if body.is_empty() {
        return String::new();
    }
    format!("<details><summary>{}</summary>\n{body}</details>\n", escape(heading))
}

/// Takes the HTML of several folds.
pub fn with_first_unfolded(folds: &str) -> String {
    folds.replacen("<details>", "<details open>", 1)
}

pub fn list(items: &[String]) -> String {
    let items: String = items.iter().map(|item| format!("<li>{}</li>\n", escape(item))).collect();
    if items.is_empty() { items } else { format!("<ul>{items}</ul>\n") }
}

pub fn code(lines: &[String]) -> String {
    format!("<pre>{}</pre>\n", Vec::from_iter(lines.iter().map(|line| escape(line))).join("\n"))
}

pub fn table(table: &Table) -> String {
    table_of_class("wide", table)
}

/// On a phone, the first cell of each row gets a line of its own.
pub fn table_with_long_names(table: &Table) -> String {
    table_of_class("\"wide long-names\"", table)
}

/// A table of machine code.
pub fn listing(table: &Table) -> String {
    table_of_class("\"wide code\"", table)
}

fn table_of_class(class: &str, table: &Table) -> String {
    if table.is_empty() {
        return String::new();
    }
    let alignments = table.alignments();
    let mut rows = row("th", table.headings(), &alignments);
    for cells in table.rows() {
        rows += &row("td", cells, &alignments);
    }
    format!("<div class={class}><table>\n{rows}</table></div>\n")
}

fn row(tag: &str, cells: &[Cell], alignments: &[Alignment]) -> String {
    let mut html = "<tr>".to_owned();
    for (cell, alignment) in cells.iter().zip(alignments) {
        let class = match alignment {
            Alignment::Left => "",
            Alignment::Right => " class=figure",
        };
        html += &format!("<{tag}{class}>{}</{tag}>", escape(cell.text()));
    }
    html + "</tr>\n"
}
