//! The source keeps to the layout in docs/architecture.md: a folder imports only from the rows above it, and no
//! files import one another in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use petgraph::graph::DiGraph;
use proc_macro2::{Delimiter, TokenStream, TokenTree};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The names that lead from the crate's root to a module or an item, such as `["kernel", "map", "Map"]`.
type Names = Vec<String>;

/// A path that a file mentions, in a `use` or anywhere else.
struct Mention {
    path: Names,
    /// Whether it is in a `pub use`, through which other files reach the item.
    is_reexport: bool,
}

/// What each file mentions, by the file's module.
struct Source(BTreeMap<Names, Vec<Mention>>);

fn is_word(token: Option<&TokenTree>, word: &str) -> bool {
    matches!(token, Some(TokenTree::Ident(ident)) if ident == word)
}

fn starts_with_colons(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [TokenTree::Punct(a), TokenTree::Punct(b), ..] if a.as_char() == ':' && b.as_char() == ':')
}

/// Reads the path at the start of `tokens`, which may branch as `a::{b, c::d}` does. It adds each whole path to
/// `paths`, and gives the number of tokens that it read.
fn read_path(tokens: &[TokenTree], mut path: Names, paths: &mut Vec<Names>) -> usize {
    let mut at = 0;
    loop {
        match tokens.get(at) {
            Some(TokenTree::Ident(name)) => path.push(name.to_string()),
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
                let inside: Vec<TokenTree> = group.stream().into_iter().collect();
                for branch in inside.split(|token| token.to_string() == ",") {
                    if !branch.is_empty() {
                        read_path(branch, path.clone(), paths);
                    }
                }
                return at + 1;
            }
            _ => break,
        }
        at += 1;
        if !starts_with_colons(&tokens[at..]) {
            break;
        }
        at += 2;
    }
    paths.push(path);
    at
}

/// A path as it would be written from the crate's root. One that starts with another crate's name leads to no file.
fn from_root(module: &Names, path: &Names) -> Names {
    let mut whole = module.clone();
    for name in path {
        match name.as_str() {
            "crate" => whole.clear(),
            "super" => _ = whole.pop(),
            "self" => {}
            _ => whole.push(name.clone()),
        }
    }
    whole
}

/// Collects the paths in `stream`. It reads tokens and not a syntax tree, so as to see into macros too.
fn collect_mentions(stream: TokenStream, module: &Names, mentions: &mut Vec<Mention>) {
    let tokens: Vec<TokenTree> = stream.into_iter().collect();
    let mut at = 0;
    while at < tokens.len() {
        let before = |distance: usize| tokens.get(at.wrapping_sub(distance));
        match &tokens[at] {
            TokenTree::Ident(_) if starts_with_colons(&tokens[at + 1..]) => {
                let is_reexport = is_word(before(1), "use") && (is_word(before(2), "pub") || is_word(before(3), "pub"));
                let mut paths = Vec::new();
                at += read_path(&tokens[at..], Vec::new(), &mut paths);
                for path in paths {
                    mentions.push(Mention { path: from_root(module, &path), is_reexport });
                }
                continue;
            }
            TokenTree::Group(group) => {
                let mut inner = module.clone();
                if is_word(before(2), "mod") {
                    inner.push(tokens[at - 1].to_string());
                }
                collect_mentions(group.stream(), &inner, mentions);
            }
            _ => {}
        }
        at += 1;
    }
}

impl Source {
    /// `files` has the path under `src/` and the text of each file.
    fn parse(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Source {
        let mut source = BTreeMap::new();
        for (path, text) in files {
            let path = path.as_ref().trim_end_matches(".rs").trim_end_matches("/mod");
            let module: Names = path.split('/').map(str::to_owned).collect();
            let mut mentions = Vec::new();
            collect_mentions(text.as_ref().parse().unwrap(), &module, &mut mentions);
            source.insert(module, mentions);
        }
        Source(source)
    }

    /// The file that defines what `path` names, past any re-exports.
    fn file_of(&self, path: &Names) -> Option<&Names> {
        let (module, mentions) = (1..=path.len()).rev().find_map(|length| self.0.get_key_value(&path[..length]))?;
        for mention in mentions {
            if mention.is_reexport && mention.path.last() == path.get(module.len()) && mention.path != *path {
                return self.file_of(&mention.path);
            }
        }
        Some(module)
    }

    /// Each file, with each other file that it imports from.
    fn imports(&self) -> BTreeSet<(&Names, &Names)> {
        let mut imports = BTreeSet::new();
        for (module, mentions) in &self.0 {
            for mention in mentions {
                if let Some(other) = self.file_of(&mention.path)
                    && other != module
                {
                    imports.insert((module, other));
                }
            }
        }
        imports
    }

    /// The paths that lead to another folder in the same row, or in a lower one.
    fn imports_from_below(&self, rows: &BTreeMap<String, usize>) -> Vec<String> {
        let mut faults = Vec::new();
        for (module, mentions) in &self.0 {
            let own_row = rows.get(&module[0]).unwrap_or_else(|| panic!("docs/architecture.md lacks {}/", module[0]));
            for Mention { path, .. } in mentions {
                let Some(folder) = path.first() else { continue };
                // A name that is no folder is in the crate's root, which is below all rows.
                if *folder != module[0] && rows.get(folder).is_none_or(|row| row >= own_row) {
                    faults.push(format!("{} imports {}", module.join("/"), path.join("::")));
                }
            }
        }
        faults
    }

    /// Each set of files that can reach one another through their imports.
    fn cycles(&self) -> Vec<String> {
        let mut graph = DiGraph::new();
        let mut nodes = BTreeMap::new();
        for module in self.0.keys() {
            nodes.insert(module, graph.add_node(module.join("/")));
        }
        for (module, other) in self.imports() {
            graph.add_edge(nodes[module], nodes[other], ());
        }
        let mut cycles = Vec::new();
        for mut members in petgraph::algo::tarjan_scc(&graph) {
            if members.len() > 1 {
                members.sort();
                cycles.push(members.iter().map(|node| graph[*node].as_str()).collect::<Vec<_>>().join(", "));
            }
        }
        cycles
    }
}

fn read_folder(src: &Path, folder: &Path, files: &mut Vec<(String, String)>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            read_folder(src, &path, files);
        } else if folder != src && path.extension().is_some_and(|ending| ending == "rs") {
            let name = path.strip_prefix(src).unwrap().to_str().unwrap().to_owned();
            files.push((name, std::fs::read_to_string(&path).unwrap()));
        }
    }
}

/// The files in the folders under `src/`. The few at its top may import anything, and nothing may import them.
fn project_files() -> Vec<(String, String)> {
    let src = Path::new(ROOT).join("src");
    let mut files = Vec::new();
    read_folder(&src, &src, &mut files);
    files
}

/// The row of each folder, from the manual's own table, so that the two cannot part.
fn rows() -> BTreeMap<String, usize> {
    let manual = std::fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let table = manual.lines().skip_while(|line| !line.starts_with("| Under `src/`"));
    let mut rows = BTreeMap::new();
    for (row, line) in table.skip(2).take_while(|line| line.starts_with('|')).enumerate() {
        for folder in line.split('|').nth(1).unwrap().split(',') {
            rows.insert(folder.trim_matches([' ', '`', '/']).to_owned(), row);
        }
    }
    rows
}

#[test]
fn a_folder_imports_only_from_the_rows_above_it() {
    let faults = Source::parse(&project_files()).imports_from_below(&rows());
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_files_import_one_another_in_a_circle() {
    let cycles = Source::parse(&project_files()).cycles();
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn only_the_command_line_uses_clap() {
    for (path, text) in project_files() {
        let mut mentions = Vec::new();
        collect_mentions(text.parse().unwrap(), &Names::new(), &mut mentions);
        let uses_clap =
            mentions.iter().any(|mention| mention.path.first().is_some_and(|name| name.starts_with("clap")));
        assert!(!uses_clap || path.starts_with("cli/"), "{path} uses clap");
    }
}

#[test]
fn a_wrong_import_is_seen_however_it_is_written() {
    for text in [
        "use crate::output::table::Table;",
        "use crate::{util::files, output::{table::Table}};",
        "use super::super::output::table;",
        "fn f() { println!(\"{}\", crate::output::table::WIDTH); }",
        "mod tests { use super::super::super::output::table::*; }",
        "use crate::jit::Code;",
        "use crate::chain::Kind;",
    ] {
        let faults = Source::parse(&[("results/file.rs", text)]).imports_from_below(&rows());
        assert_eq!(faults.len(), 1, "{text}");
    }
}

#[test]
fn a_circle_is_seen_through_a_parent_module_and_a_reexport_alone_is_none() {
    let child = ("jit/arm64.rs", "use super::Line;");
    let line = ("jit/line.rs", "pub struct Line;");
    let defines = ("jit/mod.rs", "mod arm64; pub struct Line; fn f() { arm64::decode() }");
    let reexports = ("jit/mod.rs", "mod arm64; mod line; pub(crate) use self::line::Line; fn f() { arm64::decode() }");
    assert_eq!(Source::parse(&[defines, child]).cycles(), ["jit, jit/arm64"]);
    assert!(Source::parse(&[reexports, child, line]).cycles().is_empty());
}
