//! Lists and tables as HTML, in which all text stays text.

use crate::output::table::{Alignment, Cell, Table};
use crate::util::text::printable;

pub fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn list(items: &[String]) -> String {
    let items: String = items.iter().map(|item| format!("<li>{}</li>", escape(item))).collect();
    format!("<ul>{items}</ul>")
}

pub fn table(table: &Table) -> String {
    let alignments = table.alignments();
    let mut rows = row("th", table.headings(), &alignments);
    for cells in table.rows() {
        rows += &row("td", cells, &alignments);
    }
    format!("<div class=wide><table>{rows}</table></div>")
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
    html + "</tr>"
}
