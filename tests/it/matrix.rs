//! `matrix` and `bisect`, which boot guests of their own.

use std::path::{Path, PathBuf};

use crate::support::*;

const COUNT: &str = "--clock instructions";
const DIRECT: &str = "-- chain --kind direct --hops 32";

fn quoted(path: &Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned()
}

/// The cached image of a series. A boot that is given no time only downloads it.
pub fn image(sandbox: &Sandbox, series: &str) -> PathBuf {
    sandbox
        .run(&format!("tailcost matrix --kernel debian:{series} {COUNT} --timeout 0.01"))
        .refuses("did not reach init");
    let caches = match std::env::var_os("XDG_CACHE_HOME") {
        Some(folder) => PathBuf::from(folder),
        None => std::env::home_dir().unwrap().join(".cache"),
    };
    let cache = caches.join("tailcost");
    let found = sandbox.run(&format!("find {} -path '*-{series}.*-amd64/vmlinuz'", quoted(&cache)));
    found.exits(0).stdout.lines().max().unwrap().into()
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn kernels_fail_alone_boots_are_replicates_and_a_rerun_resumes() {
    need_guests();
    let sandbox = Sandbox::new();
    sandbox.write("junk", "no kernel");
    let matrix =
        |flags: &str| sandbox.run(&format!("tailcost matrix --kernel debian:6.1 {COUNT} --out out {flags} {DIRECT}"));
    let first = matrix(
        "--kernel junk --kernel debian:2.6 --mitigations harden --cmdline rdinit=/missing --cmdline sysctl.no.such=1 --boots 2",
    );
    first
        .says("junk harden: it is no kernel")
        .says("no kernel of series \"2.6\"")
        .says("out/debian_6.1_rdinit=_missing.log")
        .says("this kernel has no sysctl no.such")
        .refuses("indirect [1]");
    let hardened = sandbox.json("out/debian_6.1_harden.json");
    let hop = figure(&hardened, "per_hop", "direct");
    assert_eq!(hop["form"], "indirect");
    assert_eq!(list(&hop["samples"]), [hop["value"].clone(), hop["value"].clone()]);
    assert_eq!(hardened["method"]["boots"], 2);
    assert!(hardened["proofs"][0]["cause"].as_str().unwrap().contains("hardening"));
    assert_eq!(hardened["environment"]["bpf_jit_harden"], 2);
    assert_eq!(hardened["proofs"][0]["ending"], "thunk");
    assert_eq!(hardened["environment"]["indirect_ending"], "thunk");
    // A boot that failed leaves the kernel's messages, from the first on.
    assert!(sandbox.read("out/debian_6.1_rdinit=_missing.log").contains("Linux version 6.1"));

    let elsewhere = format!("--mirror file:{}", quoted(&sandbox.path("no-mirror")));
    let mut unreachable = sandbox.command(&format!(
        "tailcost matrix --kernel debian:6.1 {COUNT} --out out --mitigations harden --boots 2 {elsewhere} {DIRECT}"
    ));
    Run::of(unreachable.env("XDG_CACHE_HOME", sandbox.path("cache")))
        .says("cannot fetch it")
        .refuses("result stays in");

    let again = matrix("--mitigations harden --boots 2 --json");
    assert_eq!(again.exits(0).json()[0], hardened);
    assert!(!again.stderr.contains("booting"));
    // With other inputs the old result is set aside, even though no new one comes.
    matrix("--mitigations harden --timeout 0.01").says("booting").exits(2);
    assert!(!sandbox.path("out/debian_6.1_harden.json").exists());
    assert!(sandbox.path("out/debian_6.1_harden.json.old").exists());
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn the_verdict_of_vs_is_shown_and_is_the_exit_status_also_when_pooled_or_reused() {
    need_guests();
    let sandbox = Sandbox::new();
    sandbox.compile_as("answers", "-DSHORTCUT", "short.o").compile_as("answers", "", "long.o");
    let matrix = |flags: &str| {
        let inner = "profile short.o --vs long.o";
        sandbox.run(&format!("tailcost matrix --kernel debian:6.1 {COUNT} --out out --boots 2 {flags} -- {inner}"))
    };
    matrix("").exits(1).says("other build verdict").says("% slower").says("entry → last 0.0% 100.0%");
    let reused = matrix("--json");
    let result = &reused.exits(1).says("keeping debian:6.1").json()[0];
    assert_eq!(result["verdict"], "slower");
    assert_eq!(result["outputs"][0]["runs"], 128);
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn a_guests_error_is_quoted_without_a_second_tag() {
    need_guests();
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    let run = sandbox
        .run(&format!("tailcost matrix --kernel debian:6.1 {COUNT} --out out -- profile pipeline.o --entry missing"));
    run.says("debian:6.1: in the guest: ").refuses("no program named");
    assert_eq!(run.stderr.matches("error: ").count(), 1, "{}", run.stderr);
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn no_qemu_outlives_the_command() {
    need_guests();
    let sandbox = Sandbox::new();
    let child = sandbox.start(&format!(
        "tailcost matrix --kernel {} {COUNT} --cmdline 'rdinit=/missing panic=0'",
        quoted(&image(&sandbox, "6.1"))
    ));
    let is_qemu =
        |pid: &String| std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.starts_with("qemu"));
    eventually("QEMU runs", || children_of(&child).iter().any(is_qemu));
    leaves_nothing(child);
}

#[test]
fn a_folder_that_another_run_uses_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("out/.lock", "").write("hosts.ini", "");
    let lock = std::fs::File::open(sandbox.path("out/.lock")).unwrap();
    lock.lock().unwrap();
    for command in ["matrix --kernel a", "bisect --kernel a --kernel b", "fleet -i hosts.ini"] {
        sandbox.run(&format!("tailcost {command} --out out")).refuses("another run is using");
    }
}

#[test]
fn mistakes_are_refused_before_any_boot() {
    let sandbox = Sandbox::new();
    sandbox.write("Image", [&[0; 0x38][..], b"ARM\x64"].concat());
    for (command, cause) in [
        ("tailcost matrix --kernel Image -- chain --hops 99", "in the command after --"),
        ("tailcost matrix --kernel Image -- compare a b", "measures nothing"),
        ("tailcost matrix --kernel Image -- profile missing.o", "missing.o"),
        ("tailcost matrix --kernel Image --arch x86_64", "not the architecture that was asked for"),
        ("tailcost matrix --kernel Image --arch riscv64 --clock hardware", "needs KVM"),
        ("env PATH=/nowhere tailcost matrix --kernel Image", "sudo apt install qemu-system-arm"),
        ("tailcost bisect --kernel Image --out search", "at least two"),
        ("tailcost matrix --kernel Image --clock replay -- syscall", "times only `chain`"),
        ("tailcost bisect --kernel Image --clock replay -- chain --repeat 5", "times only `chain`"),
        ("tailcost matrix --kernel Image -- explain", "takes kernels itself"),
        ("tailcost matrix --kernel Image --config Image", "no --kernel is git:PATH@REV"),
        ("tailcost explain --kernel Image", "x86"),
    ] {
        sandbox.run(command).refuses(cause);
    }
    sandbox.run("tailcost bisect step --no-such-flag").exits(128);
    sandbox.run("tailcost bisect step --baseline missing.json").exits(128);
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn git_bisection_skips_a_broken_commit_names_the_culprit_and_leaves_the_checkout_alone() {
    need_guests();
    let sandbox = Sandbox::new();
    let old = image(&sandbox, "6.1");
    let new = image(&sandbox, "6.12");
    let git = |arguments: &str| {
        sandbox
            .run(&format!("git -C repo -c user.name=t -c user.email=t@example.invalid {arguments}"))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    };
    for (number, kernel) in [&old, &old, &new, &"broken".into(), &new].iter().enumerate() {
        sandbox.write("repo/kernel", kernel.to_str().unwrap()).write("repo/number", number.to_string());
        git("init -q");
        git("add .");
        git(&format!("commit -qm 'Change {number}'"));
    }
    sandbox.write("repo/number", "not committed");
    let build = format!(r#"{COUNT} --build-command 'cp "$(cat kernel)" "$TAILCOST_IMAGE"'"#);
    let search = |good: &str, flags: &str| {
        sandbox
            .run(&format!("tailcost bisect --repo repo --good {good} --bad HEAD --out search {build} {flags} {DIRECT}"))
    };

    let answer = search("HEAD~4", "--json").exits(0).json();
    assert_eq!(answer["first_changed"], git("rev-parse HEAD~2"));
    assert_eq!(answer["before"]["value"], 11.0);
    assert_eq!(answer["after"]["value"], 17.0);
    search("HEAD~4", "").exits(0).says("Change 2").says("It took 0 boots").says("+ cmp rax, 0x21");
    search("HEAD~2", "").exits(3).says("do not differ");
    search("HEAD~1", "").refuses("does not build");
    search("HEAD~4", "--metric per_run").refuses("--param hops=0");
    assert_eq!(git("status --porcelain"), "M number");
    assert_eq!(git("worktree list").lines().count(), 1);
    assert!(!sandbox.path("repo/.git/BISECT_START").exists());

    let baseline = format!("../search/{}_boot_1.json", git("rev-parse HEAD~4"));
    let step = || {
        Run::of(
            sandbox
                .command(&format!("tailcost bisect step --baseline {baseline} --out ../step {build} {DIRECT}"))
                .current_dir(sandbox.path("repo")),
        )
    };
    step().exits(1);
    sandbox.write("repo/kernel", "broken");
    step().exits(125);
}
