//! Tables for terminals and for Markdown. Cells stay text in both.

use unicode_width::UnicodeWidthStr;

use crate::util::text::printable;

pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Table {
        let mut table = Table { rows: Vec::new() };
        table.row(headings);
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell.into())).collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    /// The headings, then the rows.
    pub fn rows(&self) -> &[Vec<String>] {
        &self.rows
    }

    fn column(&self, index: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.get(index).map_or("", String::as_str))
    }

    /// Whether a column holds figures, which are set flush right.
    pub fn is_numeric(&self, index: usize) -> bool {
        let figure = |cell: &str| cell.trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit());
        index > 0
            && self.column(index).nth(1).is_some()
            && self
                .column(index)
                .skip(1)
                .filter(|cell| figure(cell) || *cell == "-" || cell.starts_with("unresolved"))
                .count()
                + 1
                == self.rows.len()
    }

    pub fn text(&self) -> String {
        let layout: Vec<(usize, bool)> = (0..self.rows[0].len())
            .map(|index| (self.column(index).map(UnicodeWidthStr::width).max().unwrap_or(0), self.is_numeric(index)))
            .collect();
        let padded = |(cell, (width, numeric)): (&String, &(usize, bool))| {
            let gap = " ".repeat(width - cell.width());
            if *numeric { format!("{gap}{cell}") } else { format!("{cell}{gap}") }
        };
        let line = |row: &Vec<String>| {
            row.iter().zip(&layout).map(padded).collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
        };
        self.rows.iter().map(line).collect()
    }

    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let mut lines: Vec<String> =
            self.rows.iter().map(|row| line(row.iter().map(|cell| markdown(cell)).collect())).collect();
        let rule = (0..self.rows[0].len()).map(|index| if self.is_numeric(index) { "--:" } else { "---" }.to_owned());
        lines.insert(1, line(rule.collect()));
        lines.concat()
    }
}

/// Text that Markdown shows as it is: no table breaks, markup, links or mentions.
pub fn markdown(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let inside_word =
        |at: usize| at > 0 && chars[at - 1].is_alphanumeric() && chars.get(at + 1).is_some_and(|c| c.is_alphanumeric());
    let escape = |(at, c): (usize, &char)| match c {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '@' => "@&#8203;".to_owned(),
        '_' if inside_word(at) => c.to_string(),
        '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '~' | '#' | '$' => format!("\\{c}"),
        _ => c.to_string(),
    };
    chars.iter().enumerate().map(escape).collect()
}

/// A paragraph for the terminal, with its later lines indented.
pub fn paragraph(text: &str, width: usize) -> String {
    let options =
        textwrap::Options::new(width).subsequent_indent("  ").word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text), options.word_separator(textwrap::WordSeparator::AsciiSpace)) + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_stay_text() {
        let mut table = Table::new(["label", "ns"]);
        table.row(["a|b <i> per_hop\x1b[1m", "3.5"]);
        assert_eq!(table.markdown().lines().nth(2), Some(r"| a\|b &lt;i&gt; per_hop\\u{1b}\[1m | 3.5 |"));
        assert!(!table.text().contains('\x1b'));
    }
}
