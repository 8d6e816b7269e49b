//! The help and the docs say only what the command does.

use crate::support::*;

/// The lines of a text that run tailcost, joined where they are continued.
fn examples(text: &str) -> Vec<String> {
    let text = text.replace("\\\n", " ");
    let example = |line: &str| {
        let line =
            line.trim().trim_start_matches("$ ").trim_start_matches("git bisect run ").trim_start_matches("sudo ");
        let is_command = line
            .strip_prefix("tailcost ")
            .is_some_and(|rest| COMMANDS.into_iter().any(|command| rest.split(' ').next() == Some(command)));
        is_command.then(|| line.split(['>', '#', '|']).next().unwrap().to_owned())
    };
    text.lines().filter_map(example).collect()
}

/// clap reads the words before `--help`, and refuses any that it does not know.
fn parses(sandbox: &Sandbox, example: &str) {
    let (outer, inner) = example.split_once(" -- ").unwrap_or((example, ""));
    sandbox.run(&format!("{outer} --help")).exits(0);
    sandbox.run(&format!("tailcost {inner} --help")).exits(0);
}

#[test]
fn every_help_has_an_example_and_every_example_in_help_and_docs_parses() {
    let sandbox = Sandbox::new();
    for command in COMMANDS.into_iter().chain(["bisect step"]) {
        let examples =
            examples(sandbox.run(&format!("tailcost {command} --help")).stdout.split_once("Example").expect(command).1);
        assert!(!examples.is_empty(), "{command}");
        examples.iter().for_each(|example| parses(&sandbox, example));
    }
    let pages = std::fs::read_dir(format!("{ROOT}/docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([format!("{ROOT}/README.md").into()]);
    let examples: Vec<String> =
        pages.filter_map(|page| std::fs::read_to_string(page).ok()).flat_map(|text| examples(&text)).collect();
    assert!(examples.len() > 30);
    examples.iter().for_each(|example| parses(&sandbox, example));
}

#[test]
fn completions_and_manual_pages_cover_the_commands() {
    let sandbox = Sandbox::new();
    sandbox.run("tailcost completions bash").exits(0).says("--saved-regs");
    sandbox.run("tailcost man --out man").exits(0);
    assert!(
        COMMANDS.into_iter().all(|command| sandbox.read(&format!("man/tailcost-{command}.1")).contains(".SH SYNOPSIS"))
    );
}
