//! The lines of a set-up file, to which headings, entries and comments are added where TOML wants them.

use super::flags::EntryText;
use crate::util::text::printable;

pub struct Lines(Vec<String>);

impl Lines {
    pub fn of(text: &str) -> Lines {
        Lines(text.lines().map(str::to_owned).collect())
    }

    pub fn text(&self) -> String {
        self.0.join("\n").trim_end().to_owned() + "\n"
    }

    pub fn has_start(&self, start: &str) -> bool {
        self.0.iter().any(|line| line.starts_with(start))
    }

    /// Where the first table from `start` on begins. One that is in comments counts too, and so does its remark.
    fn next_table(&self, start: usize) -> usize {
        let is_heading = |at: usize| {
            let name = self.0.get(at).and_then(|line| line.trim_start_matches(['#', ' ']).strip_prefix('['));
            name.is_some_and(|name| name.trim_start_matches(['[', ' ']).starts_with(char::is_lowercase))
        };
        let is_remark = |at: usize| self.0[at].starts_with("##") && is_heading(at + 1);
        (start..self.0.len()).find(|at| is_heading(*at) || is_remark(*at)).unwrap_or(self.0.len())
    }

    /// The place of a table's heading, which is added if need be.
    pub fn heading(&mut self, table: &str) -> usize {
        let heading = format!("[{table}]");
        let is_heading = |line: &String| line.split('#').next().is_some_and(|code| code.replace(' ', "") == heading);
        if let Some(at) = self.0.iter().position(is_heading) {
            return at;
        }
        // Before all other tables, it can take none of their lines for its own.
        let at = self.next_table(0);
        let gap = self.0[..at].last().filter(|line| !line.is_empty()).map(|_| String::new());
        let heading_at = at + usize::from(gap.is_some());
        self.0.splice(at..at, gap.into_iter().chain([heading, String::new()]));
        heading_at
    }

    pub fn add_under_heading(&mut self, table: &str, line: String) {
        let start = self.heading(table) + 1;
        let last = (start..self.next_table(start)).rfind(|at| !self.0[*at].trim().is_empty());
        self.0.insert(last.map_or(start, |at| at + 1), line);
    }

    /// Adds a paragraph at the end, under its remark, unless the file has its lines already.
    pub fn add_once(&mut self, remark: &str, lines: &[String]) {
        if !self.0.windows(lines.len()).any(|known| known == lines) {
            self.add_paragraph([&[format!("## {}", printable(remark))], lines].concat());
        }
    }

    pub fn add_paragraph(&mut self, lines: Vec<String>) {
        self.0.extend(self.0.last().filter(|line| !line.is_empty()).map(|_| String::new()));
        self.0.extend(lines);
    }

    pub fn add_entry(&mut self, entry: &EntryText) {
        self.add_paragraph([&["[[entries]]".to_owned()], &entry.fields()[..]].concat());
    }
}
