//! Snapshots of what the command prints for committed inputs. They need no root, clang, network, QEMU or browser.
//!
//! A snapshot is `tests/snapshots/COMMAND/NAME.snap`. CONTRIBUTING.md says how to review and accept a change.

use serde_json::{Value, json};

use crate::support::*;

/// A sandbox that holds the committed objects, results and tables under their bare names.
fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    for folder in ["objects", "results", "tables"] {
        for entry in std::fs::read_dir(format!("{ROOT}/tests/fixtures/{folder}")).unwrap() {
            let entry = entry.unwrap();
            std::fs::copy(entry.path(), sandbox.path(entry.file_name().to_str().unwrap())).unwrap();
        }
    }
    sandbox
}

/// Runs `tailcost ARGUMENTS`, and writes down its exit status and each of its streams.
fn transcript(sandbox: &Sandbox, arguments: &str) -> String {
    let mut command = sandbox.command(&format!("tailcost {arguments}"));
    // With no terminal on its streams, clap takes the width of its help from the environment.
    command.env("COLUMNS", "100").env_remove("CLICOLOR_FORCE").env_remove("TAILCOST_MIRROR");
    let run = Run::of(&mut command);
    format!("$ tailcost {arguments}\n--- status {}\n--- stdout\n{}--- stderr\n{}", run.status, run.stdout, run.stderr)
}

/// Holds `text` against `tests/snapshots/FOLDER/NAME.snap`.
fn assert_snapshot(folder: &str, name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(format!("{ROOT}/tests/snapshots/{folder}"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    // insta ignores white space at the end of a snapshot, so the marker pins the last line break.
    settings.bind(|| insta::assert_snapshot!(name, format!("{text}--- end")));
}

/// Takes a snapshot of `tailcost COMMAND ARGUMENTS` for each pair of a name and arguments.
fn assert_cases(sandbox: &Sandbox, command: &str, cases: &[(&str, &str)]) {
    for (name, arguments) in cases {
        assert_snapshot(command, name, &transcript(sandbox, &format!("{command} {arguments}")));
    }
}

/// Takes one snapshot of several short runs.
fn assert_together(sandbox: &Sandbox, folder: &str, name: &str, lines: &[&str]) {
    let transcripts: Vec<String> = lines.iter().map(|arguments| transcript(sandbox, arguments)).collect();
    assert_snapshot(folder, name, &transcripts.join("\n"));
}

/// A file that a command wrote, with a placeholder for the version so that a release changes no snapshot.
fn written(sandbox: &Sandbox, name: &str) -> String {
    let contents = sandbox.read(name).replace(concat!("tailcost ", env!("CARGO_PKG_VERSION")), "tailcost VERSION");
    format!("--- file {name}\n{contents}")
}

#[test]
fn help() {
    let sandbox = Sandbox::new();
    assert_together(&sandbox, "help", "tailcost", &["--help", "-h"]);
    for command in COMMANDS.iter().chain(&["bisect step", "in-guest"]) {
        let name = command.replace(' ', "-");
        assert_snapshot("help", &name, &transcript(&sandbox, &format!("{command} --help")));
        assert_snapshot("help", &format!("{name}-short"), &transcript(&sandbox, &format!("{command} -h")));
    }
}

#[test]
fn completions() {
    assert_snapshot("help", "completions-bash", &transcript(&Sandbox::new(), "completions bash"));
}

#[test]
fn bad_values_of_flags() {
    let lines = [
        "--kind bad",
        "chain --kind bad",
        "spread --kind inline",
        "syscall --kind bad",
        "net --kind bad",
        "import figures.csv --out out --kind bad",
        "chain --prog-type bad",
        "spread --prog-type bad",
        "net --prog-type bad",
        "profile a.o --prog-type bad",
        "import figures.csv --out out --prog-type bad",
        "inspect a.o --arch bad",
        "inspect a.o --arch other",
        "matrix --kernel image --arch bad",
        "matrix --kernel image --binary bad=path",
        "matrix --kernel image --clock bad",
        "bisect --kernel image --clock bad",
        "bisect step --baseline a.json --clock bad",
        "matrix --kernel image --mitigations bad",
        "syscall --attach bad",
        "net --traffic bad",
        "net --timer bad",
        "syscall --format bad",
        "compare a.json b.json --format bad",
        "export a.json --format bad",
        "inspect a.o --format bad",
        "inspect a.o --deny bad",
        "completions bad",
        "chain --hops 34",
        "chain --cpu bad",
        "chain --precision bad",
        "compare a.json b.json --threshold bad",
        "inspect a.o --slot bad",
        "bad",
    ];
    assert_together(&Sandbox::new(), "help", "bad-values", &lines);
}

#[test]
fn every_alias_of_an_architecture_is_taken() {
    let sandbox = with_fixtures();
    let names = "x86_64 amd64 x86-64 arm64 aarch64 riscv64 loongarch64 loong64 s390x ppc64le powerpc64 ppc64 ppc64el";
    let mut text = String::new();
    for name in names.split(' ') {
        let description = sandbox.result(&format!("inspect hazards.o --arch {name}"));
        text += &format!("--arch {name}: {}\n", description["arch"]);
        for finding in list(&description["findings"]) {
            if finding["code"] == "mixed-calls" {
                text += &format!("    {}\n", finding["message"]);
            }
        }
    }
    assert_snapshot("inspect", "arch-aliases", &text);
}

#[test]
fn inspect_every_object() {
    let sandbox = with_fixtures();
    for name in ["forms", "hazards", "old_style", "pipeline", "shares", "tagged"] {
        let text = format!("{name}.o --arch x86_64");
        let json = format!("{text} --json");
        let dot = format!("{text} --format dot");
        let cases = [(name, text.as_str()), (&format!("{name}-json"), &json), (&format!("{name}-dot"), &dot)];
        assert_cases(&sandbox, "inspect", &cases);
    }
}

#[test]
fn inspect_with_flags() {
    let cases = [
        ("forms-all", "forms.o --arch x86_64 --all"),
        ("forms-arm64", "forms.o --arch arm64 --all"),
        ("hazards-arm64", "hazards.o --arch arm64"),
        ("slot", "tagged.o --arch x86_64 --slot calls:6=optional"),
        ("costs", "pipeline.o --arch x86_64 --costs chain-all.json"),
        ("costs-hazards", "hazards.o --arch x86_64 --costs chain-all.json"),
        ("costs-counted", "pipeline.o --arch x86_64 --costs counted-6.12.json"),
        ("returns", "returns.o --arch x86_64"),
        ("entry", "hazards.o --arch x86_64 --entry deep_stack --target-kernel 5.4"),
        ("hazards-sarif", "hazards.o --arch x86_64 --format sarif"),
        ("hazards-github", "hazards.o --arch x86_64 --format github --deny hop-limit"),
        ("deny", "hazards.o --arch x86_64 --deny hop-limit,stack-rule:hop"),
        ("deny-indirect", "forms.o --arch x86_64 --deny indirect-site --format dot"),
        ("deny-passed", "pipeline.o --arch x86_64 --deny indirect-site:ingress --format dot"),
    ];
    let sandbox = with_fixtures();
    assert_cases(&sandbox, "inspect", &cases);
    let refusals = [
        "inspect forms.o --arch arm64 --deny indirect-site",
        "inspect forms.o --arch x86_64 --deny indirect-site:misspelt",
        "inspect forms.o --arch arm64 --costs chain-all.json",
        "inspect tagged.o --arch x86_64 --slot calls:6=missing",
        "inspect figures.csv --arch x86_64",
    ];
    assert_together(&sandbox, "inspect", "refusals", &refusals);
}

/// Writes `chain.json` under another name, as a steady machine would have measured it with `factor` times the costs.
fn write_scaled(sandbox: &Sandbox, name: &str, factor: f64, edit: impl FnOnce(&mut Value)) {
    let scale = |number: &mut Value| *number = json!((number.as_f64().unwrap() * factor * 1e4).round() / 1e4);
    let mut result = sandbox.json("chain.json");
    result["label"] = json!(name.trim_end_matches(".json"));
    result["warnings"] = json!([]);
    for measurement in result["measurements"].as_array_mut().unwrap() {
        for (field, contents) in measurement.as_object_mut().unwrap() {
            if ["value", "low", "high", "mean"].contains(&field.as_str()) {
                scale(contents);
            } else if field == "samples" {
                for sample in contents.as_array_mut().unwrap() {
                    scale(sample);
                }
            }
        }
    }
    edit(&mut result);
    sandbox.write(name, result.to_string());
}

#[test]
fn compare_in_each_format() {
    let sandbox = with_fixtures();
    write_scaled(&sandbox, "old.json", 1.0, |_| {});
    write_scaled(&sandbox, "slower.json", 1.5, |result| result["environment"]["kernel"] = json!("7.0.0"));
    for (name, sides) in [("timed", "old.json slower.json"), ("counted", "counted-6.1.json counted-6.12.json")] {
        for (format, flags) in [
            ("text", ""),
            ("markdown", " --format markdown"),
            ("commit", " --format commit"),
            ("json", " --json"),
            ("all", " --all"),
        ] {
            assert_cases(&sandbox, "compare", &[(&format!("{name}-{format}"), &format!("{sides}{flags}"))]);
        }
    }
}

#[test]
fn compare_to_each_verdict() {
    let sandbox = with_fixtures();
    write_scaled(&sandbox, "old.json", 1.0, |_| {});
    write_scaled(&sandbox, "same.json", 1.0, |_| {});
    write_scaled(&sandbox, "faster.json", 0.5, |_| {});
    write_scaled(&sandbox, "slower.json", 1.5, |_| {});
    write_scaled(&sandbox, "drifted.json", 1.5, |result| {
        result["reference"]["value"] = json!(result["reference"]["value"].as_f64().unwrap() * 1.1);
    });
    write_scaled(&sandbox, "unsteady.json", 1.5, |result| {
        result["reference"]["samples"] = json!([100, 100, 180, 100]);
        result["warnings"] = json!([{ "code": "machine-drift", "message": "the machine changed speed" }]);
    });
    write_scaled(&sandbox, "noisy.json", 1.0, |result| {
        result["measurements"][0]["samples"] = json!([1, 2, 30, 60, 90]);
    });
    let cases = [
        ("no-change", "old.json same.json --threshold 50%"),
        ("faster", "old.json faster.json"),
        ("under-threshold", "old.json slower.json --threshold 100ns"),
        ("drift-between-runs", "old.json drifted.json"),
        ("drift-within-a-run", "old.json unsteady.json"),
        ("inconclusive", "old.json noisy.json"),
        ("several", "old.json faster.json slower.json"),
        ("rerun", "chain.json chain-again.json"),
        ("metric", "counted-6.1.json counted-6.12.json --metric first_hop,replicate_sd --threshold 2insns"),
        ("ignore", "chain.json chain-work.json --ignore work"),
        ("form-changed", "counted-6.1.json counted-6.1-hardened.json"),
    ];
    assert_cases(&sandbox, "compare", &cases);
    let refusals = [
        "compare chain.json chain-work.json",
        "compare chain.json counted-6.1.json",
        "compare chain.json spread.json",
        "compare old.json same.json --threshold 2insns",
        "compare old.json figures.csv",
    ];
    assert_together(&sandbox, "compare", "refusals", &refusals);
}

/// Each benchmark has its own headline, and some of its metrics are better when they are higher.
#[test]
fn compare_each_benchmark() {
    let sandbox = with_fixtures();
    for name in ["spread-object", "syscall", "net", "net-object", "profile-vs", "profile-live-stats"] {
        let mut result = sandbox.json(&format!("{name}.json"));
        result["warnings"] = json!([]);
        sandbox.write("old.json", result.to_string());
        for measurement in result["measurements"].as_array_mut().unwrap() {
            let shift = measurement["value"].as_f64().unwrap().abs();
            for (field, contents) in measurement.as_object_mut().unwrap() {
                if ["value", "low", "high"].contains(&field.as_str()) {
                    *contents = json!(contents.as_f64().unwrap() + shift);
                } else if field == "samples" {
                    *contents = list(contents).iter().map(|sample| sample.as_f64().unwrap() + shift).collect();
                }
            }
        }
        sandbox.write("doubled.json", result.to_string());
        let lines = ["compare old.json doubled.json", "compare old.json doubled.json --all"];
        assert_together(&sandbox, "compare", &format!("doubled-{name}"), &lines);
    }
}

#[test]
fn compare_folders() {
    let sandbox = with_fixtures();
    for host in 0..8 {
        let cpu = if host < 4 { "CPU A" } else { "CPU B" };
        // One host of model A is noisy, and all hosts of model B are slower.
        let factor = if host == 0 || cpu == "CPU B" { 1.5 } else { 1.0 };
        for (folder, factor) in [("before", 1.0), ("after", factor)] {
            let name = format!("{folder}/host{host}.json");
            write_scaled(&sandbox, &name, factor, |result| result["environment"]["cpu"] = json!(cpu));
        }
    }
    write_scaled(&sandbox, "before/gone.json", 1.0, |_| {});
    for (boot, factor) in [1.0, 1.02, 0.99].into_iter().enumerate() {
        write_scaled(&sandbox, &format!("old-boots/a{boot}.json"), factor, |_| {});
        write_scaled(&sandbox, &format!("new-boots/b{boot}.json"), factor * 1.3, |_| {});
    }
    let cases = [
        ("hosts-text", "before after --threshold 10%"),
        ("hosts-inconclusive", "before after"),
        ("hosts-markdown", "before after --threshold 10% --format markdown"),
        ("hosts-commit", "before after --threshold 10% --format commit"),
        ("pool", "old-boots new-boots --pool"),
        ("pool-missing", "old-boots new-boots"),
    ];
    assert_cases(&sandbox, "compare", &cases);

    // The comparison of each pair has the shape that `timed-json` pins, and eight of them would fill pages.
    let mut gate = sandbox.run("tailcost compare before after --threshold 10% --json").exits(1).json();
    gate["comparisons"] = json!(format!("{} comparisons", list(&gate["comparisons"]).len()));
    assert_snapshot("compare", "hosts-json", &format!("{gate:#}\n"));
}

#[test]
fn export_in_each_format() {
    let sandbox = with_fixtures();
    let files = "chain-work.json spread-object.json syscall-bench.json net-object.json profile-vs.json";
    for format in ["csv", "markdown", "benchstat", "bencher", "github-benchmark"] {
        let mut timed = format!("{files} --format {format}");
        if format == "benchstat" {
            // This format has a line for each sample, so all metrics would fill pages.
            timed += " --metric per_hop,throughput,hops_per_run,interrupted,vs_difference";
        }
        let counted = format!("counted-6.1.json counted-6.12.json --metric per_hop --format {format}");
        assert_cases(&sandbox, "export", &[(format, &timed), (&format!("{format}-counted"), &counted)]);
    }
    let refusals = ["export chain.json --metric missing", "export chain.json -o out.json", "export figures.csv"];
    assert_together(&sandbox, "export", "refusals", &refusals);
}

#[test]
fn import_a_table_and_a_playbook_file() {
    let sandbox = with_fixtures();
    let mut table = transcript(&sandbox, "import figures.csv --out table --kind indirect --spectre-v2 Retpolines");
    table += &written(&sandbox, "table/5.4.json");
    table += &written(&sandbox, "table/5.10.json");
    assert_snapshot("import", "table", &table);

    let mut playbook = transcript(&sandbox, "import playbook.txt --out playbook --prog-type xdp");
    playbook += &written(&sandbox, "playbook/5.10.0.json");
    assert_snapshot("import", "playbook", &playbook);

    assert_cases(&sandbox, "compare", &[("imported", "table/5.4.json table/5.10.json")]);
    sandbox.write("short.csv", "length,a\n1,5\n");
    let lines = ["import short.csv --out short", "import figures.csv --out table", "import chain.json --out elsewhere"];
    assert_together(&sandbox, "import", "warnings-and-refusals", &lines);
}

/// The page without its style and its script, which are the same in all.
fn readable_page(page: &str) -> String {
    let (head, rest) = page.split_once("<style>").unwrap();
    let (_, rest) = rest.split_once("</style>").unwrap();
    head.to_owned() + rest.split_once("<script>").unwrap().0
}

#[test]
fn report_as_a_page() {
    let sandbox = with_fixtures();
    for (name, files) in crate::report::PAGES {
        let run = transcript(&sandbox, &format!("report {files} -o {name}.html"));
        let page = readable_page(&sandbox.read(&format!("{name}.html")));
        assert_snapshot("report", &format!("{name}-html"), &format!("{run}--- file {name}.html\n{page}"));
    }
}

#[test]
fn report_as_a_plot() {
    let sandbox = with_fixtures();
    for name in ["chain", "counted-6.12", "spread-object", "syscall", "profile"] {
        let run = transcript(&sandbox, &format!("report {name}.json -o {name}.svg"));
        assert_snapshot("report", &format!("{name}-svg"), &(run + &written(&sandbox, &format!("{name}.svg"))));
    }
    let refusals = ["report chain.json -o plot.png", "report profile-live-idle.json -o plot.svg"];
    assert_together(&sandbox, "report", "refusals", &refusals);
}
