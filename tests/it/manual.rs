//! The help and the docs say only what the command does: every example in them is run.
//!
//! An example runs as written, but for the changes in [`Example::words`]. If a new one names a new file, add a
//! stand-in to [`with_stand_ins`].

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use libbpf_rs::ProgramInput;
use serde_json::json;

use crate::inspect::load;
use crate::support::*;

/// A line of the help or the docs that runs tailcost.
#[derive(PartialEq)]
struct Example {
    /// The line from the word `tailcost` on.
    line: String,
    /// Whether it is written with `sudo`.
    as_root: bool,
}

/// The examples among lines of shell code.
fn examples_in(code: &str) -> Vec<Example> {
    let mut examples = Vec::new();
    for line in code.replace("\\\n", " ").lines() {
        let line = line.trim().trim_start_matches("$ ").trim_start_matches("git bisect run ");
        let as_root = line.starts_with("sudo ");
        let line = line.trim_start_matches("sudo ");
        if line.split(' ').next() == Some("tailcost") {
            examples.push(Example { line: line.to_owned(), as_root });
        }
    }
    examples
}

/// The fenced and the indented lines of a Markdown page.
fn code_of(page: &str) -> String {
    let mut code = String::new();
    let mut fenced = false;
    for line in page.lines() {
        if line.starts_with("```") {
            fenced = !fenced;
        } else if fenced || line.starts_with("    ") {
            code += line;
            code += "\n";
        }
    }
    code
}

fn pages() -> Vec<PathBuf> {
    let folders = ["", "docs", "docs/guides", "docs/reference"].map(|folder| Path::new(ROOT).join(folder));
    let paths = folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The examples of every `--help`, of the README and of `docs/`, each once.
fn all_examples() -> Vec<Example> {
    let sandbox = Sandbox::new();
    let mut found = Vec::new();
    for command in COMMANDS.iter().chain(&["", "bisect step"]) {
        let help = sandbox.run(&format!("tailcost {command} --help"));
        let (_, after_heading) = help.exits(0).stdout.split_once("\nExample").unwrap_or_default();
        let examples = examples_in(after_heading);
        assert!(!examples.is_empty(), "`tailcost {command} --help` has no example");
        found.extend(examples);
    }
    let in_help = found.len();

    // The tutorial's commands build on one another, so its own test runs them.
    for page in pages().iter().filter(|page| !page.ends_with("tutorial.md")) {
        found.extend(examples_in(&code_of(&std::fs::read_to_string(page).unwrap())));
    }
    assert!(found.len() - in_help > 30, "the examples in the docs were not found");

    // Only an x86-64 machine replays code.
    found.retain(|example| cfg!(target_arch = "x86_64") || !(example.command() == "explain" || example.has("replay")));

    let mut distinct = Vec::new();
    for example in found {
        if !distinct.contains(&example) {
            distinct.push(example);
        }
    }
    distinct
}

/// A sandbox with every file that an example reads. It has no kernel and no inventory, so none can be used.
fn with_stand_ins() -> Sandbox {
    let sandbox = Sandbox::new();
    let stand_ins = [
        ("objects/pipeline.o", "pipeline.o guarded.o before.o after.o base.o new.o"),
        ("objects/agent.o", "agent.o thorough.o"),
        ("objects/shares.o", "deployed.o candidate.o"),
        ("objects/root.o", "root.o"),
        ("objects/balancer.o", "balancer.o"),
        ("../../examples/balancer.toml", "balancer.toml on.toml off.toml"),
        ("results/counted-6.1.json", "old.json before/a.json base/a.json results/debian_6.1.json"),
        (
            "results/counted-6.12.json",
            "new.json after/a.json new/a.json results/debian_6.12.json study/debian_6.12.json",
        ),
        ("results/chain.json", "result.json"),
        ("results/profile-stacks.json", "profile.json"),
        ("results/chain-work.json", "good.json baseline/good-build.json"),
        ("results/chain-all.json", "costs.json"),
        ("tables/figures.csv", "figures.csv"),
    ];
    for (fixture, names) in stand_ins {
        let contents = std::fs::read(format!("{ROOT}/tests/fixtures/{fixture}")).unwrap();
        for name in names.split(' ') {
            sandbox.write(name, &contents);
        }
    }
    // These costs price a running program, so they must be of this machine's architecture.
    let mut costs = sandbox.json("costs.json");
    costs["environment"]["arch"] = json!(std::env::consts::ARCH);
    sandbox.write("chain.json", costs.to_string());
    sandbox.write("traffic.pcap", udp_capture(&[1024]));
    sandbox.write("home/linux/Makefile", "");
    sandbox
}

/// Gives `flag` the value `value`. `spellings` has the flag's names; the first is added if none is there.
fn set_flag(words: &mut Vec<String>, spellings: &[&str], value: &str) {
    match words.iter().position(|word| spellings.contains(&word.as_str())) {
        Some(position) => words[position + 1] = value.to_owned(),
        None => words.extend([spellings[0].to_owned(), value.to_owned()]),
    }
}

/// The name of the program that stands in for a running one. No other program on the machine has it.
fn running_program() -> String {
    format!("example_{}", std::process::id())
}

impl Example {
    fn command(&self) -> &str {
        self.line.split_whitespace().nth(1).unwrap_or("chain")
    }

    /// Whether it would boot guests, build kernels or reach hosts.
    fn is_remote(&self) -> bool {
        ["matrix", "bisect", "fleet"].contains(&self.command()) || self.line.contains("debian:")
    }

    fn needs_running_program(&self) -> bool {
        self.has("--name") || self.has("--maps-from")
    }

    fn has(&self, flag: &str) -> bool {
        self.line.split_whitespace().any(|word| word == flag)
    }

    /// The words to run: with paths kept inside the sandbox, stand-ins named, and the time cut short.
    fn words(&self) -> Vec<String> {
        let line = self.line.replace(" ~/", " home/").replace(" ../", " parent/");
        let mut words = shlex::split(&line).unwrap();
        if let Some(redirection) = words.iter().position(|word| word == ">") {
            words.truncate(redirection);
        }
        // What follows the `--` of `profile` or `tune` is a command of the user's.
        let command_start =
            words.iter().position(|word| word == "--").filter(|_| matches!(self.command(), "profile" | "tune"));
        let users_command = words.split_off(command_start.unwrap_or(words.len()));
        let is_live = self.has("--name");
        if self.has("--maps-from") {
            set_flag(&mut words, &["--maps-from"], &running_program());
        }
        if is_live {
            set_flag(&mut words, &["--name"], &running_program());
        }
        match self.command() {
            "chain" if self.has("--repeat") => set_flag(&mut words, &["--repeat"], "100"),
            "profile" | "tune" if !users_command.is_empty() => {}
            "profile" if is_live => set_flag(&mut words, &["--duration", "-d"], "0.5"),
            "chain" | "explain" | "spread" | "profile" | "tune" => set_flag(&mut words, &["--max-time"], "0.01"),
            "syscall" => {
                set_flag(&mut words, &["--warmup", "-w"], "0");
                set_flag(&mut words, &["--duration", "-d"], "0.1");
            }
            "net" | "top" => set_flag(&mut words, &["--duration", "-d"], "0.1"),
            "inspect" if !is_live => set_flag(&mut words, &["--arch"], "x86_64"),
            "inspect" | "compare" | "report" | "export" | "import" | "doctor" | "example" | "completions" | "man" => {}
            _ if self.is_remote() => {}
            _ => panic!("this test does not know how to run `{}`", self.line),
        }
        if matches!(self.command(), "syscall" | "net") {
            set_flag(&mut words, &["--max-time"], "0.01");
        }
        if self.command() == "profile" && (self.has("--vs") || self.has("--vs-setup")) {
            set_flag(&mut words, &["--threshold"], BEYOND_ANY_NOISE);
        }
        [words, users_command].concat()
    }

    /// Runs the example with no program on its path, so that it can start no QEMU, apt, compiler or Ansible.
    fn run_without_helpers(&self) -> Run {
        let sandbox = with_stand_ins();
        let mut command = sandbox.command("tailcost");
        command.args(&self.words()[1..]).env("PATH", "/nowhere").env("XDG_CACHE_HOME", sandbox.path("cache"));
        Run::of(&mut command)
    }

    /// Runs the example, and checks its exit status and that it prints or writes something.
    fn assert_runs(&self) {
        // The test harness shows this line if the example fails.
        println!("$ {}", self.line);
        let sandbox = with_stand_ins();
        if self.has("--try") {
            sandbox.run("tailcost explain --emit hop.s").exits(0);
        }
        if self.has("--known-findings") {
            sandbox.write("known.json", sandbox.result("inspect pipeline.o").to_string());
        }
        let words = self.words();
        let output = words.iter().position(|word| ["-o", "--out", "--emit", "--write-setup"].contains(&word.as_str()));
        let output = output.map(|flag| sandbox.path(&words[flag + 1]));
        if let Some(stand_in) = output.as_ref().filter(|path| path.is_file()) {
            std::fs::remove_file(stand_in).unwrap();
        }
        // A self-check of replay that is cut short like this must not be kept as the machine's.
        let run = Run::of(sandbox.command("tailcost").args(&words[1..]).env("XDG_CACHE_HOME", sandbox.path("cache")));
        // Every new stand-in is slower than its old one.
        run.exits(if self.command() == "compare" { 1 } else { 0 });
        match output {
            Some(path) => assert!(path.exists(), "it did not write {}", path.display()),
            None if self.command() == "report" => assert!(sandbox.path("report.html").exists()),
            None => assert_eq!(run.stdout.is_empty(), self.has("--known-findings"), "only news is annotated"),
        }
    }
}

#[test]
fn every_example_without_sudo_runs() {
    for example in all_examples() {
        if !example.as_root && !example.is_remote() {
            example.assert_runs();
        }
    }
}

/// Each refusal comes only after the flags, the command after `--` and the files that it names have been checked.
#[test]
fn every_example_for_other_machines_gets_as_far_as_the_first_program_that_it_needs() {
    for example in all_examples() {
        if !example.is_remote() {
            continue;
        }
        println!("$ {}", example.line);
        let run = example.run_without_helpers();
        if example.command() == "fleet" {
            run.refuses("ansible-playbook is needed");
        } else if example.has("step") {
            run.exits(128).says("building kernels needs make");
        } else if example.has("--repo") || example.line.contains("git:") {
            run.refuses("building kernels needs make");
        } else if example.line.contains("debian:") || example.line.contains("apt:") {
            run.refuses("apt-get is needed for debian: and apt: kernels");
        } else {
            run.refuses("there is no such file; give an image");
        }
    }
}

#[test]
#[ignore = "needs root and iperf3"]
fn every_example_with_sudo_runs() {
    need_root();
    need_program("iperf3");
    for example in all_examples() {
        if example.as_root && !example.needs_running_program() && !example.is_remote() {
            example.assert_runs();
        }
    }
}

#[test]
#[ignore = "needs root"]
fn every_example_with_a_running_program_runs() {
    need_root();
    let sandbox = Sandbox::new();
    sandbox.compile_as("shares", &format!("-Done={}", running_program()), "running.o");
    let object = load(&sandbox, "running.o");
    let entry = object.progs_mut().find(|program| program.name() == running_program().as_str()).unwrap();
    let examples = std::thread::spawn(|| {
        for example in all_examples() {
            if example.as_root && example.needs_running_program() {
                example.assert_runs();
            }
        }
    });
    // This thread makes the traffic that `profile` samples.
    while !examples.is_finished() {
        entry.test_run(ProgramInput { data_in: Some(&[0; 64]), repeat: 10_000, ..Default::default() }).unwrap();
    }
    examples.join().unwrap();
}

#[test]
fn manual_pages_cover_the_commands() {
    let sandbox = Sandbox::new();
    sandbox.run("tailcost man --out man").exits(0);
    for &command in COMMANDS {
        assert!(sandbox.read(&format!("man/tailcost-{command}.1")).contains(".SH SYNOPSIS"), "{command}");
    }
}

/// Stands in for tailcost. It cuts each timing short, and then lets no noise decide a verdict.
const HURRIED: &str = r#"#!/bin/sh
case "$1 $*" in
    profile*--vs*) exec "$TAILCOST" "$@" --max-time 0.01 --threshold 1000000ns ;;
    profile* | tune*) exec "$TAILCOST" "$@" --max-time 0.01 ;;
    *) exec "$TAILCOST" "$@" ;;
esac
"#;

#[test]
#[ignore = "needs root, QEMU and Debian's kernels"]
fn the_tutorial_runs_from_an_empty_folder() {
    need_root();
    need_guests();
    let sandbox = Sandbox::new();
    for (name, script) in [("bin/tailcost", HURRIED), ("bin/sudo", "#!/bin/sh\nexec \"$@\"\n")] {
        std::fs::set_permissions(sandbox.write(name, script).path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let page = std::fs::read_to_string(format!("{ROOT}/docs/guides/tutorial.md")).unwrap();
    let script: String = page.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect();
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    let run = Run::of(sandbox.command("bash -ec").arg(script).env("PATH", path).env("TAILCOST", TAILCOST));
    run.exits(0)
        .says("warning: indirect-site")
        .says("Path: ingress → ipv4 → udp → reflect")
        .says("if (protocol == 17)");
    run.says("A run of guarded.o").says("XDP_TX (3) → XDP_DROP (1)").says("exit status 1");
    assert!(sandbox.read("pipeline/report.html").contains("The guard 17 in C"));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| -> String {
        let kept = heading.chars().filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    let mut linked = Vec::new();
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in
            text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0).filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{} links to {link}", page.display());
            let has_heading = || {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(heading.is_empty() || has_heading(), "{} links to {link}", page.display());
            linked.push(target.canonicalize().unwrap());
        }
    }
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        assert!(linked.contains(&page.canonicalize().unwrap()), "no page links to {}", page.display());
    }
}
