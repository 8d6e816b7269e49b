//! `explain` and the replay clock. They need an x86-64 machine.

#![cfg(target_arch = "x86_64")]

use std::io::Read;

use serde_json::Value;

use crate::support::*;

const WITHOUT_PRIVILEGE: &str = "setpriv --bounding-set=-all";
const INCREMENT: &str = "add qword ptr [rax], 1";

/// A sandbox with 7.3's hop of one kind in `hop.s`.
fn with_hop(kind: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!("tailcost explain --kernel shipped:7.3 --mitigations retpoline --kind {kind} --emit hop.s"))
        .exits(0);
    sandbox
}

/// Writes `edited.s`, and gives the number of the line that was changed.
fn edit(sandbox: &Sandbox, old: &str, new: &str) -> usize {
    let text = sandbox.read("hop.s");
    sandbox.write("edited.s", text.replacen(old, new, 1));
    text.lines().position(|line| line.contains(old)).expect("the hop has that") + 1
}

fn changes(result: &Value, kind: &str) -> Vec<String> {
    let savings = figures(result, "saving").into_iter().filter(|saving| saving["params"]["kind"] == kind);
    savings.map(|saving| saving["params"]["change"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn plain_explain_needs_no_other_program_and_lists_one_hop() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("tailcost explain {QUICK} -o all.json"));
    let run = Run::of(command.env("PATH", "/nowhere"));
    run.exits(0).says("Savings need not add up").says("what only kernel mode has");
    // The rows and the notes follow the CPU and the noise, so only the form is held here: one listing, of two kernels.
    assert_eq!(run.stdout.matches("jmp ").count() - run.stdout.matches("jmp .L").count(), 2, "{}", run.stdout);

    let results = sandbox.json("all.json");
    for (result, (label, thunk, indirect)) in list(&results).iter().zip([
        ("shipped:6.1 retpoline", "retpoline", 22.0),
        ("shipped:6.1 no-retpoline", "none", 19.0),
        ("shipped:7.3 retpoline", "retpoline", 28.0),
        ("shipped:7.3 no-retpoline", "none", 25.0),
    ]) {
        let machine = &result["environment"];
        assert!(
            result["label"] == label && machine["clock"] == "replay" && machine["jump_thunk"] == thunk,
            "{machine}"
        );
        assert!(!machine["cpu"].as_str().unwrap().contains("QEMU") && machine["speculation_store_bypass"].is_string());
        let hop = figure(result, "per_hop", "indirect");
        assert!(hop["benchmark"] == "explain" && hop["unit"] == "ns" && hop["instructions"] == indirect, "{hop}");
        assert_eq!(changes(result, "indirect").contains(&"plain-jump".to_owned()), thunk == "retpoline");
        assert_eq!(changes(result, "direct").contains(&"wide-store".to_owned()), label.contains("6.1"));
    }
    assert!(list(&results).len() >= 4);
    sandbox.run("tailcost report all.json").exits(0);
    assert!(sandbox.read("report.html").contains("<h2>Where the time of the indirect hop goes"));
}

#[test]
fn a_version_with_far_more_work_is_slower_however_its_file_was_saved() {
    let sandbox = with_hop("direct");
    edit(&sandbox, INCREMENT, &format!("{INCREMENT}\n.rept 300\nimul r8, r8\n.endr\n"));
    let text = format!("\u{feff}{}", sandbox.read("edited.s").replace('\n', "\r\n"));
    sandbox.write("edited.s", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    let result = sandbox.result(&format!("explain --try edited.s {QUICK}"));
    assert_eq!(changes(&result, "direct"), ["tried"]);
    assert_eq!(list(&result["proofs"][0]["tried"]), &["+ .rept 300", "+ imul r8, r8", "+ .endr"]);
    assert!(value(&result, "saving", "direct") < -value(&result, "per_hop", "direct"), "{result}");
}

#[test]
fn emit_replaces_only_what_can_be_emitted_again() {
    let sandbox = with_hop("direct");
    edit(&sandbox, INCREMENT, "nop");
    let edited = sandbox.read("edited.s");
    sandbox.run("tailcost explain --kernel shipped:6.1 --emit edited.s").refuses("would be lost");
    assert_eq!(sandbox.read("edited.s"), edited);
    sandbox.run("tailcost explain --kernel shipped:6.1 --emit hop.s").exits(0);
    assert!(sandbox.read("hop.s").contains("# kernel: shipped:6.1"));
    sandbox.run("tailcost explain --kernel 6.1").refuses("shipped:6.1, shipped:7.3 or `running`");
}

#[test]
fn a_bad_version_is_refused_by_its_line() {
    let sandbox = with_hop("direct");
    for (new, cause) in [
        ("frob rax", "no such instruction"),
        ("jmp nowhere", "`nowhere` is not defined"),
        ("ud2", "a run of 1 hop met an instruction that this CPU does not run"),
        ("mov rax, [0]", "a run of 1 hop used memory that is not there"),
        ("mov byte ptr [rip], 0", "a run of 1 hop used memory that is not there"),
        ("mov eax, 39; syscall", "a run of 1 hop made a system call"),
        ("mov eax, 1; mov edi, 1; syscall", "a run of 1 hop made a system call"),
        ("1: jmp 1b", "a run of 1 hop did not end within 2 s"),
    ] {
        let line = edit(&sandbox, INCREMENT, new);
        sandbox.run("tailcost explain --try edited.s").refuses(&format!("edited.s: line {line}: {cause}"));
    }
    for (old, new, cause) in [
        ("jae fall_through", "jb fall_through", "a site fell through after 0 hops"),
        ("mov eax, marker", "mov eax, 7", "returned 7"),
        ("    leave", "", "returned to where the chain has no code"),
        ("\nlanding:", "\n", "needs the label `landing:`"),
        (INCREMENT, ".fill 100000, 1, 0x90", "limit of 64 KiB"),
        (INCREMENT, ".fill 2000000000, 1, 0x90", "the assembler passed its limit"),
        (INCREMENT, ".data; .quad 0; .text", "section of data"),
        ("# kind: direct", "# kind: inline", "a hop to explain is"),
        // This returns the right marker, and takes no hop.
        ("\nentry:", "\nentry: mov eax, 1033; ret", "without taking hop 1 of 32"),
    ] {
        sandbox.write("edited.s", sandbox.read("hop.s").replacen(old, new, 1));
        sandbox.run("tailcost explain --try edited.s").refuses(cause);
    }
    sandbox.run("tailcost explain --try hop.s --kind indirect").refuses("holds the direct hop");
    sandbox.run("tailcost explain --try hop.s -o hop.s").refuses("would be lost");
}

#[test]
fn replayed_code_is_confined_and_dies_with_tailcost() {
    let sandbox = with_hop("indirect");
    edit(&sandbox, INCREMENT, "1: jmp 1b");
    let parent = sandbox.start("tailcost explain --try edited.s");
    let read = |pid: &str, name: &str| {
        let mut text = String::new();
        let _ = std::fs::File::open(format!("/proc/{pid}/{name}")).and_then(|mut file| file.read_to_string(&mut text));
        text
    };
    let field =
        |pid: &str, name: &str| read(pid, "status").lines().find(|line| line.starts_with(name)).map(str::to_owned);
    let own = parent.id().to_string();
    // Other children come and go before it. Only the one that runs the endless loop gets far in user mode.
    let is_looping = |pid: &String| {
        let user_ticks = read(pid, "stat").split(' ').nth(13).and_then(|ticks| ticks.parse::<u64>().ok());
        user_ticks.is_some_and(|ticks| ticks >= 20)
    };
    let mut confined = None;
    eventually("the child is confined", || {
        let is_confined = |pid: &String| {
            field(pid, "Seccomp_filters") != field(&own, "Seccomp_filters") && field(pid, "Name") == field(&own, "Name")
        };
        confined = children_of(&parent).into_iter().find(|pid| is_confined(pid) && is_looping(pid));
        confined.is_some()
    });
    let child = confined.unwrap();
    for pid in [&own, &child] {
        assert!(!read(pid, "maps").contains(" rwx"), "{}", read(pid, "maps"));
    }
    assert_eq!(std::fs::read_dir(format!("/proc/{child}/fd")).unwrap().count(), 1);
    assert_eq!(field(&child, "Speculation_Store_Bypass"), field(&own, "Speculation_Store_Bypass"));
    leaves_nothing(parent);
}

#[test]
#[ignore = "needs root"]
fn replay_checks_itself_against_the_running_kernel_and_a_kind_that_was_far_off_is_marked() {
    need_root();
    let sandbox = Sandbox::new();
    let run = |arguments: &str| {
        Run::of(sandbox.command(&format!("tailcost {arguments}")).env("XDG_CACHE_HOME", sandbox.path("cache")))
    };
    for flags in ["--kind all", "--kind indirect,subprog --prog-type xdp --stack 64 --saved-regs 2 --work 5"] {
        let result = run(&format!("chain --clock replay {flags} {QUICK} --json")).exits(0).json();
        assert_eq!(result["environment"]["clock"], "replay");
        assert_eq!(2 * figures(&result, "per_hop").len(), figures(&result, "test_run_per_hop").len());
        assert!(
            figure(&result, "replay_error", "indirect")["unit"] == "%"
                && figure(&result, "per_hop", "subprog")["unit"] == "ns"
        );
    }

    // Only a quiet core's outcome is remembered, so this writes one as such a run would.
    let result = run(&format!("explain --kernel running {QUICK} --json")).exits(0).json();
    let cpu = result["environment"]["cpu"].as_str().unwrap();
    let digest = <sha2::Sha256 as sha2::Digest>::digest([&(cpu.len() as u64).to_le_bytes(), cpu.as_bytes()].concat());
    let outcome =
        r#"{"direct": {"date": "9999", "percent_off": -16.0}, "indirect": {"date": "9999", "percent_off": 14.0}}"#;
    sandbox.write(&format!("cache/tailcost/replay-{}.json", hex::encode(&digest[..6])), outcome);
    let marked = run(&format!("explain {QUICK}"));
    marked.exits(0).says("off from the running kernel by -16% for direct, so").says("running");
    let costs: Vec<&str> = marked.stdout.lines().filter(|line| line.starts_with("ns, chain of 32")).collect();
    assert_eq!(costs.iter().map(|line| line.matches('!').count()).collect::<Vec<_>>(), [5, 0]);
}

#[test]
#[ignore = "needs root"]
fn with_no_privilege_plain_tailcost_points_to_explain_which_works() {
    need_root();
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{WITHOUT_PRIVILEGE} tailcost")).refuses("tailcost explain");
    let results = sandbox.run(&format!("{WITHOUT_PRIVILEGE} tailcost explain {QUICK} --json")).exits(0).json();
    assert_eq!(list(&results).len(), 4);
    sandbox.run(&format!("{WITHOUT_PRIVILEGE} tailcost explain --kernel running")).refuses("sudo");
}

fn shipped(name: &str) -> Value {
    let file = std::fs::File::open(format!("{ROOT}/src/replay/shipped/{name}.json.gz")).unwrap();
    serde_json::from_reader(flate2::read::GzDecoder::new(file)).unwrap()
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn what_ships_is_what_debians_kernels_write_and_one_capture_serves_every_command() {
    need_guests();
    let sandbox = Sandbox::new();
    let kernels = "--kernel debian:6.1 --kernel debian:7.3";
    let matrix = format!("tailcost matrix {kernels} --clock replay --mitigations retpoline,no-retpoline");
    sandbox
        .run(&format!("{matrix} -- chain --kind direct --hops 32 {QUICK}"))
        .exits(0)
        .says("by the replay clock")
        .says("insns");
    // With no time to boot, only the cache can answer.
    let cached = "--timeout 0.01";
    for series in ["6.1", "7.3"] {
        for (name, cmdline) in [("retpoline", "spectre_v2=retpoline"), ("no-retpoline", "nospectre_v2")] {
            let fresh = sandbox
                .run(&format!("tailcost capture --kernel debian:{series} --cmdline {cmdline} {cached}"))
                .exits(0)
                .json();
            let shipped = shipped(&format!("{series}-{name}"));
            let is_same = fresh["chains"] == shipped["chains"]
                && fresh["origin"]["measurements"] == shipped["origin"]["measurements"];
            assert!(is_same, "Debian's {series} has changed its code; run scripts/capture-kernels");
        }
    }

    let again = sandbox.run(&format!("{matrix} {cached} --json -- chain --kind indirect --hops 8 {QUICK}"));
    let counts: Vec<_> = list(&again.exits(0).json())
        .iter()
        .map(|result| figure(result, "per_hop", "indirect")["instructions"].clone())
        .collect();
    assert_eq!(counts, [22.0, 19.0, 28.0, 25.0]);
    assert!(!again.stderr.contains("booting"), "{}", again.stderr);

    let explain = format!("tailcost explain {kernels} --mitigations no-retpoline {cached} {QUICK}");
    sandbox.run(&explain).exits(0).says("mov eax, dword ptr [rbp - 4] | mov rax, qword ptr [rbp - 0x10]");
    let search =
        format!("--clock replay --cmdline nospectre_v2 --max-boots 2 --threshold {BEYOND_ANY_NOISE} --out search");
    let answer = sandbox
        .run(&format!("tailcost bisect {kernels} {search} {cached} --json -- chain --kind direct --hops 32 {QUICK}"));
    let answer = answer.exits(3).json();
    crate::schemas::assert_fit("bisect", std::slice::from_ref(&answer));
    assert!(answer["clock"] == "replay" && answer["unit"] == "ns" && answer["after"]["boots"] == 2, "{answer}");
}

#[test]
#[ignore = "needs QEMU, Debian's kernels and the arm64 build"]
fn arm64_guest_is_counted_under_replay_and_says_why() {
    need_arm64_guests();
    let sandbox = Sandbox::new();
    let flags = "--arch arm64 --kernel debian:6.12";
    let run = sandbox.run(&format!("tailcost matrix {flags} --clock replay --json -- chain --kind direct --hops 1"));
    let result = &run.exits(0).json()[0];
    assert!(result["environment"]["clock"] == "instructions" && warns(result, "not-replayed"), "{result}");
}
