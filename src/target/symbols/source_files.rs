//! The functions that lines belong to, where there is no DWARF to say so. BTF has each line's file, number and text.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;

use crate::object::Source;
use crate::util::files;

/// No source file is larger, so one that is cannot be the one that was compiled.
const MOST_BYTES: u64 = 8_000_000;
/// Between the statements of two functions are at least a brace, a blank line and a signature.
const WIDEST_GAP_IN_A_STRETCH: u32 = 3;

struct SourceFile {
    lines: Vec<String>,
    functions: Vec<(RangeInclusive<u32>, String)>,
}

/// The C files that BTF names, as far as this machine has them.
#[derive(Default)]
pub struct SourceFiles(BTreeMap<String, Option<SourceFile>>);

/// The text with spaces for its comments, literals and directives.
fn code_only(text: &str) -> String {
    let mut code = String::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let until = |end: &str, from: usize| {
            let is_escaped = |at: usize| {
                rest[..at].trim_end_matches('\r').bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
            };
            let mut ends = rest[from..].match_indices(end).map(|(at, _)| from + at);
            ends.find(|at| !is_escaped(*at)).map_or(rest.len(), |at| at + end.len())
        };
        let skipped = match first {
            '/' if rest.starts_with("/*") => until("*/", 2),
            '/' if rest.starts_with("//") => until("\n", 2),
            '#' => until("\n", 1),
            '"' | '\'' => until(&rest[..1], 1),
            _ => {
                code.push(first);
                rest = &rest[first.len_utf8()..];
                continue;
            }
        };
        code.push(' ');
        code.extend(rest[..skipped].matches('\n'));
        rest = &rest[skipped..];
    }
    code
}

/// The name in what comes before a function's body: the last word before a parenthesis or, where that is a macro such as
/// `BPF_PROG`, its first argument.
fn name_in(head: &str) -> Option<(usize, &str)> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut depth = 0;
    let mut found = None;
    for (at, c) in head.char_indices() {
        if c == '(' && depth == 0 {
            let before = head[..at].trim_end();
            let word = &before[before.trim_end_matches(is_in_word).len()..];
            let first_argument = head[at + 1..].trim_start().split(|c| !is_in_word(c)).next()?;
            if !word.is_empty() && !word.starts_with("__attribute") {
                found = Some((at, if word.contains(char::is_lowercase) { word } else { first_argument }));
            }
        }
        depth += i32::from(c == '(') - i32::from(c == ')');
    }
    found.filter(|(_, name)| !name.is_empty() && head.trim_end().ends_with(')'))
}

fn functions_in(text: &str) -> Vec<(RangeInclusive<u32>, String)> {
    let code = code_only(text);
    let mut functions = Vec::new();
    let (mut line, mut depth, mut head_start) = (1, 0u32, 0);
    let mut open = None;
    for (at, c) in code.char_indices() {
        match c {
            '\n' => line += 1,
            ';' if depth == 0 => head_start = at + 1,
            '{' => {
                if depth == 0 {
                    let head = &code[head_start..at];
                    open = name_in(head).map(|(start, name)| (line - head[start..].matches('\n').count() as u32, name));
                }
                depth += 1;
            }
            // The branches of an `#if` can leave braces unpaired. One in the first column ends a function all the same.
            '}' if depth <= 1 || code[..at].ends_with('\n') => {
                functions.extend(open.take().map(|(first, name)| (first..=line, name.to_owned())));
                (depth, head_start) = (0, at + 1);
            }
            '}' => depth -= 1,
            _ => {}
        }
    }
    functions
}

impl SourceFile {
    fn read(path: &Path) -> Option<SourceFile> {
        let is_c = path.extension().is_some_and(|ending| ending == "c" || ending == "h");
        path.metadata().ok().filter(|file| is_c && file.is_file() && file.len() <= MOST_BYTES)?;
        let text = files::read_text(path).ok()?;
        Some(SourceFile {
            lines: text.lines().map(|line| line.trim().to_owned()).collect(),
            functions: functions_in(&text),
        })
    }

    fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }
}

impl SourceFiles {
    /// The file, unless it has changed: it must have every one of the `known` lines that are in it.
    fn get(&mut self, path: &str, known: &BTreeMap<&Source, &str>) -> Option<&SourceFile> {
        let file = self.0.entry(path.to_owned()).or_insert_with(|| SourceFile::read(Path::new(path))).as_ref()?;
        let mut known = known.iter().filter(|(source, text)| source.file == path && !text.is_empty()).peekable();
        known.peek()?;
        known.all(|(source, text)| file.line(source.line) == Some(text)).then_some(file)
    }

    /// The text of a line that BTF has no record of.
    pub fn text(&mut self, source: &Source, known: &BTreeMap<&Source, &str>) -> Option<String> {
        self.get(&source.file, known)?.line(source.line).map(str::to_owned)
    }

    /// The function that a line was inlined from, if it is not one of `own`'s. `known` has all lines of `own`, which
    /// returns at `last`. Without the file, each stretch of neighbouring lines stands for a function.
    pub fn inlined_from(
        &mut self,
        source: &Source,
        own: &str,
        last: &Source,
        known: &BTreeMap<&Source, &str>,
    ) -> Option<String> {
        if let Some(file) = self.get(&source.file, known) {
            let (_, name) = file.functions.iter().find(|(lines, _)| lines.contains(&source.line))?;
            return (name != own).then(|| name.clone());
        }
        let lines: BTreeSet<u32> =
            known.keys().filter(|known| known.file == source.file).map(|known| known.line).collect();
        let lines = Vec::from_iter(lines);
        let mut stretches = lines.chunk_by(|line, next| next - line <= WIDEST_GAP_IN_A_STRETCH);
        let stretch = stretches.find(|stretch| stretch.contains(&source.line))?;
        let first = Source { line: stretch[0], ..source.clone() };
        let to_last = stretch[1..].last().map_or(String::new(), |line| format!("-{line}"));
        (source.file != last.file || !stretch.contains(&last.line)).then(|| format!("{own}, {first}{to_last}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SOURCE: &str = r#"#define OPEN(x) { \
    x
struct { __uint(type, 1); } table SEC(".maps") = { .values = { f(1) } };
/* int hidden(void) { */
static __attribute__((always_inline)) int
parse(void *data, int (*next)(int))
{
#if A
    if (a == '{') {
#else
    if (b) { // }
#endif
    }
}
SEC("fentry/x") int BPF_PROG(on_open, int fd) { return parse("}\\"); }
int last(void) { return 0; }
"#;

    #[test]
    fn functions_are_found_whatever_hides_their_braces() {
        for text in [SOURCE.to_owned(), SOURCE.replace('\n', "\r\n")] {
            let expected = [(6..=14, "parse"), (15..=15, "on_open"), (16..=16, "last")];
            assert_eq!(functions_in(&text), expected.map(|(lines, name)| (lines, name.to_owned())));
        }
    }

    #[test]
    fn a_file_that_has_changed_gives_no_name() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.c");
        std::fs::write(&path, SOURCE).unwrap();
        let [in_parse, in_last] = [11, 16].map(|line| Source { file: path.display().to_string(), line });
        for (text, expected) in [("if (b) { // }", "parse"), ("if (c) {", "last, a.c:11")] {
            let known = BTreeMap::from([(&in_parse, text), (&in_last, "int last(void) { return 0; }")]);
            let name = |source| SourceFiles::default().inlined_from(source, "last", &in_last, &known);
            assert_eq!((name(&in_parse).as_deref(), name(&in_last)), (Some(expected), None));
        }
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn any_text_keeps_its_lines(text in "[a-bé(){};#/*\"'\\\\ \n]{0,80}") {
            let lines = text.matches('\n').count();
            prop_assert_eq!(code_only(&text).matches('\n').count(), lines);
            prop_assert!(functions_in(&text).iter().all(|(found, _)| *found.end() as usize <= lines + 1));
        }
    }
}
