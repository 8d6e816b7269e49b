//! Errors and warnings name only flags that their command has. Every command that a test runs is held to that.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Mutex;

use crate::support::*;

fn flags_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    let is_flag = |word: &&str| {
        word.strip_prefix("--").is_some_and(|name| name.starts_with(|first: char| first.is_ascii_lowercase()))
    };
    words.filter(is_flag).map(str::to_owned).collect()
}

fn flags_of(command: &str) -> BTreeSet<String> {
    static KNOWN: Mutex<BTreeMap<String, BTreeSet<String>>> = Mutex::new(BTreeMap::new());
    let read = || {
        let help = Run::of(Command::new(TAILCOST).args(command.split(' ')).arg("-h")).stdout;
        let names = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
        names.flat_map(|line| flags_in(line.split("  ").next().unwrap())).collect()
    };
    KNOWN.lock().unwrap().entry(command.to_owned()).or_insert_with(read).clone()
}

/// The flags in `stderr` that `line` lacks, as do the commands in it. A flag may follow the name of a command that has it.
fn strange_flags(line: &str, stderr: &str) -> BTreeSet<String> {
    let is_command = |word: &&str| COMMANDS.contains(word);
    let mut commands: Vec<&str> = line.split(' ').filter(is_command).collect();
    if commands.iter().all(|command| ["matrix", "fleet", "bisect"].contains(command)) {
        commands.push("chain");
    }
    commands.extend(line.contains("bisect step").then_some("bisect step"));
    let mut known = flags_in(line);
    known.extend(commands.into_iter().flat_map(flags_of));
    let mut strange = BTreeSet::new();
    // A piece is what stands between backticks or semicolons, or on a line of its own.
    for piece in stderr.split(['`', ';', '\n']) {
        let named = piece.split(' ').filter(is_command).flat_map(flags_of).collect();
        strange.extend(flags_in(piece).difference(&named).filter(|flag| !known.contains(*flag)).cloned());
    }
    strange
}

#[track_caller]
pub fn assert_named_flags_exist(line: &str, stderr: &str) {
    if line.starts_with("tailcost") && stderr.contains("--") {
        let strange = strange_flags(line, stderr);
        assert!(strange.is_empty(), "`{line}` has no {strange:?}, and said: {stderr}");
    }
}

#[test]
fn a_flag_of_another_command_is_noticed_unless_that_command_is_named() {
    let strange = |stderr| Vec::from_iter(strange_flags("tailcost net --object a.o", stderr));
    assert_eq!(strange("error: use --state fresh, or --map"), ["--state"]);
    assert_eq!(strange("error: `tailcost profile --state fresh` times that; give --cpu"), ["--cpu"]);
}

#[test]
fn the_help_has_each_command_under_a_question() {
    let help = Sandbox::new().run("tailcost --help").exits(0).stdout.clone();
    for command in COMMANDS {
        let group = help.split("\n\n").find(|group| group.contains(&format!("\n  {command} "))).expect(command);
        assert!(group.lines().next().unwrap().ends_with('?'), "{group}");
    }
}
