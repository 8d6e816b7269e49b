//! The script behind `action.yml`, on a repository that holds the example pipeline.

use std::path::Path;

use crate::support::*;

const COMMIT: &str = "git -c user.name=test -c user.email=test@localhost commit --quiet --allow-empty --message";

/// A repository whose first commit has no chain, and whose second has the pipeline.
fn repository() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("git init --quiet").exits(0);
    sandbox.run(&format!("{COMMIT} empty")).exits(0);
    sandbox.write("my bpf/pipeline.c", &sandbox.run("tailcost example pipeline.c").exits(0).stdout);
    sandbox.run("git add .").exits(0);
    sandbox.run(&format!("{COMMIT} pipeline")).exits(0);
    sandbox
}

/// Runs the gate on the pipeline with one text replaced. It gives the run, with the summary at the end of its stdout.
fn gate(sandbox: &Sandbox, (old, new): (&str, &str), settings: &[(&str, &str)]) -> Run {
    sandbox.run("git checkout .").exits(0);
    let source = sandbox.read("my bpf/pipeline.c");
    assert!(source.contains(old));
    sandbox.write("my bpf/pipeline.c", source.replacen(old, new, 1)).write("summary.md", "");
    let path = format!("{}:{}", Path::new(TAILCOST).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let build =
        "clang -O2 -g -target bpf -I/usr/include/x86_64-linux-gnu -c 'my bpf/pipeline.c' -o 'my bpf/pipeline.o'";
    let mut command = sandbox.command(&format!("'{ROOT}/action/gate'"));
    command.env("PATH", path).env("GITHUB_STEP_SUMMARY", sandbox.path("summary.md"));
    command.envs([("GATE_BUILD", build), ("GATE_OBJECTS", "my bpf/pipeline.o\n"), ("GATE_BASE", "HEAD")]);
    let run = Run::of(command.env("GATE_KERNEL", "debian:6.12").envs(settings.iter().copied()));
    Run { stdout: run.stdout.clone() + &sandbox.read("summary.md"), ..run }
}

const NO_CHANGE: (&str, &str) = ("// A small", "// Every line has moved.\n// A small");

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn the_gate_passes_no_change() {
    need_guests();
    gate(&repository(), NO_CHANGE, &[]).exits(0).says("No new error or warning").says("Verdict: no change");
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn the_gate_fails_a_slow_down_and_names_its_program() {
    need_guests();
    let slow_down = ("*count += 1;", "for (volatile int i = 0; i < 20; i++) *count += 1;");
    gate(&repository(), slow_down, &[]).exits(1).says("Verdict: regression").says("| program udp |");
}

/// That takes fewer instructions, and gives `inspect` nothing new.
#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn the_gate_fails_the_loss_of_a_guard() {
    need_guests();
    let sandbox = repository();
    sandbox.write("my bpf/pipeline.c", format!("#define GUARD\n{}", sandbox.read("my bpf/pipeline.c")));
    sandbox.run(&format!("{COMMIT} guard --all")).exits(0);
    let run = gate(&sandbox, ("#define GUARD", ""), &[]);
    run.exits(1).says("No new error or warning").says("from ipv4 to udp was direct, and is now indirect");
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn the_gate_fails_a_drop_though_it_comes_with_new_packets() {
    need_guests();
    let sandbox = repository();
    sandbox.write("new.pcap", udp_capture(&[1024]));
    let run = gate(&sandbox, ("return XDP_TX;", "return XDP_DROP;"), &[("GATE_PACKET", "new.pcap")]);
    run.exits(1).says("Verdict: behaviour changed").says("XDP_TX (3) → XDP_DROP (1)").says("little of it is gated");
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn the_gate_annotates_a_new_finding_and_says_that_a_base_without_the_chain_was_not_compared() {
    need_guests();
    let run = gate(&repository(), NO_CHANGE, &[("GATE_BASE", "HEAD~")]);
    run.exits(1).says("::error file=my bpf/pipeline.c").says("denied indirect-site").says("nothing was compared");
}

#[test]
fn the_gate_gives_the_cause_when_it_cannot_run() {
    let sandbox = repository();
    gate(&sandbox, NO_CHANGE, &[("GATE_BASE", "")]).refuses("outside a pull request, give `base`");
    gate(&sandbox, NO_CHANGE, &[("GATE_BASE", "--help")]).refuses("the base commit cannot be checked out");
    gate(&sandbox, NO_CHANGE, &[("GATE_OBJECTS", "/a.o")]).refuses("absolute path");
    gate(&sandbox, ("return XDP_TX;", "return"), &[]).says("error: expected").refuses("the build failed");
    gate(&sandbox, NO_CHANGE, &[("GATE_OBJECTS", "other.o")]).refuses("the objects cannot be inspected");
}
