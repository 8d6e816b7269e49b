//! Running text, for terminals and for Markdown.

use textwrap::{Options, WordSeparator, WordSplitter};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::util::text::printable;

/// The column at which text for a terminal is wrapped.
pub const WIDTH: usize = 100;

/// This goes under all figures that are instruction counts.
pub const COUNTS_CAVEAT: &str =
    "Instruction counts show what the JIT emits. They do not show mispredictions or retpoline stalls.";

/// Wraps `text`, and indents its later lines. Lines break only at spaces, so flags and paths stay whole.
pub fn paragraph(text: &str, width: usize) -> String {
    let options = Options::new(width)
        .subsequent_indent("  ")
        .word_splitter(WordSplitter::NoHyphenation)
        .word_separator(WordSeparator::AsciiSpace);
    textwrap::fill(&printable(text), options) + "\n"
}

/// Wraps each of `texts` for a terminal, with no blank lines between them.
pub fn paragraphs(texts: &[String]) -> String {
    texts.iter().map(|text| paragraph(text, WIDTH)).collect()
}

/// `text` on one line, cut to this many columns. An ellipsis shows the cut.
pub fn shortened(text: &str, width: usize) -> String {
    let mut text = printable(text);
    if text.width() > width {
        let mut columns = 0;
        text.retain(|c| {
            columns += c.width().unwrap_or(0);
            columns < width
        });
        text.extend((width > 0).then_some('…'));
    }
    text
}

/// Joins the blocks that are not empty, with a blank line between them. Each must end in a line break.
pub fn join_blocks(mut blocks: Vec<String>) -> String {
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

/// Escapes `text` so that Markdown shows it as it is, with no table breaks, markup, links or mentions.
pub fn escape_markdown(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let is_inside_word =
        |at: usize| at > 0 && chars[at - 1].is_alphanumeric() && chars.get(at + 1).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (at, &c) in chars.iter().enumerate() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // A zero-width space keeps the word after it from being a mention.
            '@' => escaped += "@&#8203;",
            '_' if is_inside_word(at) => escaped.push(c),
            '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '~' | '#' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
