//! How paragraphs, lists, tables and listings look in each format.

use strum::IntoStaticStr;

use crate::compare::code::CodeChange;
use crate::output::prose::{WIDTH, escape_markdown, paragraph};
use crate::output::table::Table;
use crate::util::text::printable;

/// The body of a commit message is wrapped here by convention.
const COMMIT_WIDTH: usize = 72;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    /// Text for a terminal.
    Text,
    /// Markdown for a pull request.
    Markdown,
    /// Plain text for a commit message.
    Commit,
}

impl Format {
    pub(super) fn paragraph(self, text: &str) -> String {
        match self {
            Format::Text => paragraph(text, WIDTH),
            Format::Markdown => escape_markdown(text) + "\n",
            Format::Commit => paragraph(text, COMMIT_WIDTH),
        }
    }

    pub(super) fn list(self, items: &[String]) -> String {
        items.iter().map(|item| self.paragraph(&format!("- {item}"))).collect()
    }

    pub(super) fn table(self, table: &Table) -> String {
        match self {
            Format::Text => table.text(),
            Format::Markdown => table.markdown(),
            Format::Commit => {
                let text = table.text();
                let fits = text.lines().all(|line| line.chars().count() <= COMMIT_WIDTH);
                if fits { text } else { self.paragraph_for_each_row(table) }
            }
        }
    }

    fn paragraph_for_each_row(self, table: &Table) -> String {
        let mut text = String::new();
        for row in table.rows() {
            let mut facts = Vec::new();
            for (heading, cell) in table.headings().iter().zip(row).skip(1) {
                facts.push(format!("{} {}", heading.text(), cell.text()));
            }
            text += &self.paragraph(&format!("{}: {}", row[0].text(), facts.join("; ")));
        }
        text
    }

    /// The diff of one hop's machine code, under a title.
    pub fn code(self, change: &CodeChange) -> String {
        let title = self.paragraph(&format!("Machine code of one {} hop:", change.kind));
        let mut listing = String::new();
        for line in &change.diff {
            // A backtick could end Markdown's code block.
            let line = printable(line).replace('`', "'");
            match self {
                Format::Markdown => listing += &line,
                Format::Text => listing += &format!("  {line}"),
                // Git would take a line that starts with dashes for the start of the patch, so it is indented.
                Format::Commit => listing.extend(format!("  {line}").chars().take(COMMIT_WIDTH)),
            }
            listing += "\n";
        }
        if self == Format::Markdown { format!("{title}\n```diff\n{listing}```\n") } else { title + &listing }
    }
}
