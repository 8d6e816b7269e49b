//! The command as a result file keeps it: every word, less the folders of paths, which would tell of the machine.

use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, Command};

use crate::target::live::Selector;
use crate::util::files;

/// A flag that takes a value.
struct Flag<'a> {
    arg: &'a Arg,
    /// Where the value starts in the flag's own word. It is none if the value is the next word.
    value_start: Option<usize>,
}

/// The flag in `word` that takes a value, which is the last of several short ones.
fn flag_in<'a>(word: &str, command: &'a Command) -> Option<Flag<'a>> {
    let mut with_values = command.get_arguments().filter(|arg| arg.get_action().takes_values());
    if let Some(long) = word.strip_prefix("--") {
        let name = long.split_once('=').map_or(long, |(name, _)| name);
        let arg = with_values.find(|arg| arg.get_long() == Some(name))?;
        return Some(Flag { arg, value_start: word.find('=').map(|at| at + 1) });
    }
    for (at, letter) in word.char_indices().skip(1) {
        if let Some(arg) = command.get_arguments().find(|arg| arg.get_short() == Some(letter))
            && arg.get_action().takes_values()
        {
            let rest = &word[at + letter.len_utf8()..];
            let value = rest.strip_prefix('=').unwrap_or(rest);
            return Some(Flag {
                arg,
                value_start: if rest.is_empty() { None } else { Some(word.len() - value.len()) },
            });
        }
    }
    None
}

fn stored_value(arg: Option<&Arg>, value: &str) -> String {
    let is_path = arg.is_some_and(|arg| arg.get_value_parser().type_id() == TypeId::of::<PathBuf>());
    let is_pin = arg.is_some_and(|arg| arg.get_value_parser().type_id() == TypeId::of::<Selector>());
    if is_path || is_pin { files::name_of(Path::new(value)) } else { value.to_owned() }
}

/// `words` start with the name of a subcommand of `root`, and clap has accepted them.
pub fn of(words: &[OsString], mut root: Command) -> Vec<String> {
    root.build();
    let mut words = words.iter().map(|word| word.to_string_lossy().into_owned());
    let Some(name) = words.next() else { return Vec::new() };
    let command = root.find_subcommand(&name).unwrap_or(&root);
    let positional = command.get_positionals().next();
    let mut stored = vec![name];
    let mut awaits_value = None;
    let mut flags_have_ended = false;
    for word in words {
        // What follows `--` may be a command of the user's, in which only a word or a value can be told to be a path.
        if flags_have_ended {
            let (name, path) = word.split_at(word.find('=').map_or(0, |at| at + 1));
            stored.push(if word.contains(char::is_whitespace) {
                word.clone()
            } else {
                name.to_owned() + &files::name_of(Path::new(path))
            });
            continue;
        }
        if word == "-" || !word.starts_with('-') {
            stored.push(stored_value(awaits_value.take().or(positional), &word));
            continue;
        }
        flags_have_ended = word == "--";
        awaits_value = None;
        match flag_in(&word, command) {
            Some(Flag { arg, value_start: Some(start) }) => {
                stored.push(format!("{}{}", &word[..start], stored_value(Some(arg), &word[start..])));
            }
            Some(Flag { arg, value_start: None }) => {
                awaits_value = Some(arg);
                stored.push(word);
            }
            None => stored.push(word),
        }
    }
    stored
}
