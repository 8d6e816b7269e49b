//! The gate on what a user's chain does: its verdicts, its output packets and its paths.

use serde_json::{Value, json};

use crate::support::*;

const ALLOW: &str = "--allow-changed-verdict";

/// A `profile` result of release 0.1.0, which has paths and no outputs. Its one path returns XDP_TX.
fn released() -> Value {
    returning(&[(3, 1.0)])
}

/// Such a result with these pairs of a return value and a weight.
fn returning(verdicts: &[(usize, f64)]) -> Value {
    let mut result = fixture("profile");
    result["warnings"] = json!([]);
    let mut paths = Vec::new();
    for &(returned, weight) in verdicts {
        let name = ["XDP_ABORTED", "XDP_DROP", "XDP_PASS", "XDP_TX"][returned];
        let mut path = result["paths"][0].clone();
        path["returned"] = json!(returned);
        path["verdict"] = json!(format!("{name} ({returned})"));
        path["weight"] = json!(weight);
        paths.push(path);
    }
    result["paths"] = json!(paths);
    result
}

fn compare(old: &Value, new: &Value, flags: &str) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write("old.json", old.to_string()).write("new.json", new.to_string());
    sandbox.run(&format!("tailcost compare old.json new.json --threshold {BEYOND_ANY_NOISE} {flags}"))
}

#[test]
fn the_verdicts_in_files_of_the_first_release_are_held_against_each_other() {
    let dropping = returning(&[(1, 1.0)]);
    for format in ["text", "markdown", "commit"] {
        compare(&released(), &dropping, &format!("--format {format}"))
            .exits(1)
            .says("The verdict changed: XDP_TX (3) → XDP_DROP (1).")
            .says(ALLOW);
    }
    let gate = compare(&released(), &dropping, "--json").exits(1).json();
    assert_eq!(gate["verdict"], "behaviour-changed");
    assert_eq!(
        gate["comparisons"][0]["behaviour"]["verdicts"],
        json!([{ "old": ["XDP_TX (3)"], "new": ["XDP_DROP (1)"], "packets": [] }])
    );
    compare(&released(), &dropping, ALLOW).exits(0).says("XDP_TX (3) → XDP_DROP (1)");
    // No packet of either side takes several paths, so even one in 40 is a change.
    compare(&released(), &returning(&[(3, 0.975), (1, 0.025)]), "").exits(1);
}

#[test]
fn a_share_of_verdicts_that_varies_is_no_change_until_a_verdict_comes_or_goes() {
    let varying = |verdicts: &[(usize, f64)]| {
        let mut result = returning(verdicts);
        result["warnings"] = json!([{ "code": "path-varies", "message": "it varies" }]);
        result
    };
    let coin = varying(&[(3, 0.55), (2, 0.45)]);
    compare(&coin, &varying(&[(2, 0.57), (3, 0.43)]), "").exits(0);
    compare(&released(), &varying(&[(3, 0.99), (1, 0.01)]), "").exits(0);
    compare(&coin, &varying(&[(1, 0.55), (2, 0.45)]), "").exits(1).says("XDP_TX (3) → XDP_DROP (1)");
}

#[test]
fn other_packets_may_have_other_verdicts() {
    let mut other = returning(&[(1, 1.0)]);
    for figure in other["measurements"].as_array_mut().unwrap() {
        figure["params"]["packet"] = json!("another");
    }
    compare(&released(), &other, "--ignore packet").exits(0).says("their verdicts and packets were not compared");
}

#[test]
fn neither_drift_nor_a_vote_hides_a_changed_verdict() {
    let mut drifted = returning(&[(1, 1.0)]);
    drifted["reference"]["value"] = json!(2.0 * drifted["reference"]["value"].as_f64().unwrap());
    compare(&released(), &drifted, "").exits(1).says("Verdict: behaviour changed");

    let sandbox = Sandbox::new();
    for host in 0..8 {
        let new = if host == 5 { returning(&[(1, 1.0)]) } else { released() };
        sandbox.write(&format!("old/host{host}.json"), released().to_string());
        sandbox.write(&format!("new/host{host}.json"), new.to_string());
    }
    let fleet = |flags| sandbox.run(&format!("tailcost compare old new --threshold {BEYOND_ANY_NOISE} {flags}"));
    fleet("").exits(1).says("On host5:").says("XDP_TX (3) → XDP_DROP (1)");
    fleet(ALLOW).exits(0).says("On host5:");
}

/// Two builds of `answers.c`, which are held against each other both by `--vs` and by `compare`.
struct Builds {
    sandbox: Sandbox,
    input: &'static str,
}

impl Builds {
    fn of(old_flags: &str, new_flags: &str) -> Builds {
        let sandbox = Sandbox::new();
        sandbox.compile_as("answers", old_flags, "old.o").compile_as("answers", new_flags, "new.o");
        Builds { sandbox, input: "" }
    }

    /// Gives them this many different packets, which hold their own numbers in bytes 14 and 15.
    fn with_packets(self, count: usize) -> Builds {
        let frame = |number| format!("0000: {} {number:04x}\n0010: {}\n", ["0000"; 7].join(" "), ["0000"; 8].join(" "));
        self.sandbox.write("packets.txt", (0..count).map(frame).collect::<String>());
        Builds { input: "--packet packets.txt", ..self }
    }

    /// The runs of `--vs` and of `compare`.
    fn gates(&self, flags: &str) -> [Run; 2] {
        let Builds { sandbox, input } = self;
        for build in ["old", "new"] {
            let mut result = sandbox.result(&format!("profile {build}.o {input} {QUICK}"));
            // What the machine's speed did in between has no bearing here.
            result.as_object_mut().unwrap().remove("reference");
            result["environment"].as_object_mut().unwrap().remove("core_state");
            sandbox.write(&format!("{build}.json"), result.to_string());
        }
        let flags = format!("--threshold {BEYOND_ANY_NOISE} {flags}");
        [
            sandbox.run(&format!("tailcost profile old.o --vs new.o {input} {QUICK} {flags}")),
            sandbox.run(&format!("tailcost compare old.json new.json {flags}")),
        ]
    }

    #[track_caller]
    fn assert_gates(&self, flags: &str, status: i32, text: &str) {
        for run in self.gates(flags) {
            run.exits(status).says(text);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_changed_verdict_or_packet_fails_both_gates_unless_it_is_allowed() {
    need_root();
    for (new_flags, text) in [
        ("-DVERDICT=XDP_DROP", "The verdict changed for packet 1: XDP_TX (3) → XDP_DROP (1)."),
        ("-DBYTE=2", "The output changed for packet 1, within bytes 16-31."),
        ("-DGROW=1", "The output changed for packet 1, within bytes 64-79."),
    ] {
        let builds = Builds::of("", new_flags);
        builds.assert_gates("", 1, text);
        builds.assert_gates(ALLOW, 0, text);
    }
    for run in Builds::of("", "-DBYTE=2").gates("--json") {
        assert_eq!(run.exits(1).json()["verdict"], "behaviour-changed");
    }
}

#[test]
#[ignore = "needs root"]
fn a_changed_path_is_shown_and_passes() {
    need_root();
    Builds::of("", "-DSHORTCUT").assert_gates("", 0, "entry → last 100.0% 0.0% entry 0.0% 100.0%");
}

#[test]
#[ignore = "needs root"]
fn what_differs_between_two_runs_of_one_build_is_no_change() {
    need_root();
    for flags in [
        "'-DSTAMP=bpf_ktime_get_ns()'",
        // These milliseconds mostly stand still through one run's record, and never until the next run.
        "'-DSTAMP=bpf_ktime_get_ns()/1000000'",
        "'-DSTAMP=bpf_get_prandom_u32()'",
        "-DSTAMP=runs",
        "'-DSTAMP=remembered_bit()'",
        "'-DVERDICT=XDP_PASS+bpf_get_prandom_u32()%2'",
        "'-DVERDICT=XDP_PASS+(bpf_get_prandom_u32()%100==7)' '-DSTAMP=bpf_get_prandom_u32()%100==7'",
    ] {
        Builds::of(flags, flags).assert_gates("", 0, "Verdict");
    }
    let remembered = "'-DSTAMP=remembered_bit()'";
    let builds = Builds::of(remembered, remembered);
    let outputs = &builds.sandbox.result(&format!("profile old.o {QUICK}"))["outputs"];
    assert_eq!(outputs[0]["varying_bytes"], json!([{ "start": 24, "end": 25 }]));
}

#[test]
#[ignore = "needs root"]
fn a_change_shows_beside_what_varies() {
    need_root();
    let stamp = "'-DSTAMP=bpf_ktime_get_ns()'";
    Builds::of(stamp, &format!("{stamp} -DBYTE=2")).assert_gates("", 1, "within bytes 16-31");
    Builds::of("'-DVERDICT=XDP_PASS+bpf_get_prandom_u32()%2'", "-DVERDICT=XDP_DROP").assert_gates("", 1, "→ XDP_DROP");
}

#[test]
#[ignore = "needs root"]
fn one_packet_among_many_is_enough_and_so_is_a_swap() {
    need_root();
    let one_dropped = "'-DVERDICT=(packet[14]==2&&packet[15]==0?XDP_DROP:XDP_TX)'";
    let text = "The verdict changed among packets 513-528: XDP_TX (3) → XDP_DROP (1).";
    Builds::of("", one_dropped).with_packets(1000).assert_gates("", 1, text);
    let swapped = Builds::of("'-DVERDICT=XDP_PASS+packet[15]%2'", "'-DVERDICT=XDP_TX-packet[15]%2'").with_packets(2);
    swapped.assert_gates("", 1, "for packet 2: XDP_TX (3) → XDP_PASS (2)");
}

#[test]
#[ignore = "needs root and iperf3"]
fn the_results_of_spread_and_net_are_gated_too() {
    need_root();
    need_program("iperf3");
    // The traffic must get through, so only a packet as short as the test packet is changed.
    let builds = Builds::of("-DVERDICT=XDP_PASS -DSHORT_ONLY", "-DVERDICT=XDP_PASS -DSHORT_ONLY -DBYTE=2");
    for benchmark in ["spread", "net --duration 0.5 --object"] {
        for build in ["old", "new"] {
            builds.sandbox.run(&format!("tailcost {benchmark} {build}.o {QUICK} -o {build}.json")).exits(0);
        }
        builds.sandbox.run("tailcost compare old.json new.json").exits(1).says("The output changed for packet 1");
    }
}

#[test]
#[ignore = "needs root"]
fn the_file_has_the_verdict_of_vs_and_the_command_less_its_folders() {
    need_root();
    let Builds { sandbox, .. } = Builds::of("", "").with_packets(1);
    let packets = sandbox.path("packets.txt").display().to_string();
    let flags = format!("--label a/b {QUICK} --threshold {BEYOND_ANY_NOISE}");
    let result = sandbox.result(&format!("profile ./old.o --vs ./new.o '--packet={packets}' {flags}"));
    let words: Vec<&str> = list(&result["command"]).iter().map(|word| word.as_str().unwrap()).collect();
    assert_eq!(words.join(" "), format!("profile old.o --vs new.o --packet=packets.txt {flags} --json"));
    let passing = ["no-change", "faster-under-threshold", "slower-under-threshold"];
    assert!(passing.contains(&result["verdict"].as_str().unwrap()), "{}", result["verdict"]);
    assert_eq!(sandbox.result(&format!("profile old.o {QUICK}")).get("verdict"), None);
}
