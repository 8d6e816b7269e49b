use std::os::fd::{AsFd, AsRawFd};

use libbpf_rs::{MapCore, MapFlags, ProgramInput};
use serde_json::{Value, json};

use crate::inspect::{id_of, load};
use crate::support::*;

#[track_caller]
fn profile(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.result(&format!("profile {arguments} {QUICK}"))
}

/// Checks the shares of `shares.c`, in which each program does twice the work of the one before. `bench/shares.py` shows
/// how near they come.
#[track_caller]
fn assert_shares_follow_the_work(result: &Value) {
    let [one, two, four, eight] = ["one", "two", "four", "eight"].map(|program| share_of(result, program));
    assert!(0.0 < one && one < four && 0.0 < two && two < eight, "{one}, {two}, {four}, {eight}");
}

fn programs(result: &Value) -> Vec<&Value> {
    figures(result, "share").iter().map(|figure| &figure["params"]["program"]).collect()
}

#[test]
#[ignore = "needs root"]
fn objects_for_other_loaders_are_repaired_and_set_up() {
    need_root();
    let sandbox = Sandbox::with_objects(&["tagged", "old_style"]);
    sandbox.compile_as("old_style", "-g0 -DIPROUTE2", "iproute2.o");
    for (arguments, path, verdict) in [
        ("old_style.o", json!(["first", "last"]), "40"),
        ("iproute2.o --map settings:0=2", json!(["first", "last"]), "42"),
        ("old_style.o --skip-link-header", json!(["first"]), "drop (0)"),
        ("tagged.o", json!(["entry", "middle"]), "TC_ACT_SHOT (2)"),
        ("tagged.o --set enabled=1 --expect-return ok", json!(["entry", "middle", "optional"]), "TC_ACT_OK (0)"),
        ("tagged.o --ctx mark=1 --slot calls:6=optional", json!(["entry", "middle", "optional"]), "TC_ACT_OK (0)"),
    ] {
        let result = profile(&sandbox, arguments);
        assert_eq!(result["paths"][0]["programs"], path, "{arguments}");
        assert_eq!(result["paths"][0]["verdict"], verdict, "{arguments}");
        assert_eq!(value(&result, "hops_per_run", "object"), list(&path).len() as f64 - 1.0);
        assert!(!warns(&result, "fell-through") && !warns(&result, "fresh-packets"), "{arguments}");
    }
    assert_eq!(profile(&sandbox, "tagged.o --ctx mark=1")["paths"][0]["fell_through"], json!(["calls[6] in middle"]));
}

#[test]
#[ignore = "needs root"]
fn a_global_can_be_set_in_any_section() {
    need_root();
    let sandbox = Sandbox::with_objects(&["globals"]);
    let settings = "--set read_only=1 --set data=2 --set zeroed=4 --set named_read_only=8 --set named_data=16 \
                    --set named_zeroed=32 --set oddly_named=64";
    assert_eq!(profile(&sandbox, &format!("globals.o {settings}"))["paths"][0]["returned"], 127);
}

#[test]
#[ignore = "needs root"]
fn programs_keep_the_attach_type_and_the_flags_of_their_sections() {
    need_root();
    let sandbox = Sandbox::new();
    let compile = |entry: &str, last: &str, verdict: u32| {
        let flags = format!(r#"'-DENTRY_SECTION="{entry}"' '-DLAST_SECTION="{last}"' -DVERDICT={verdict}"#);
        sandbox.compile_as("hooks", &flags, "hooks.o");
    };
    let assert_runs = |benchmark: &str, verdict: u32| {
        let path = &sandbox.result(&format!("{benchmark} hooks.o {QUICK}"))["paths"][0];
        assert_eq!((&path["programs"], &path["returned"]), (&json!(["entry", "last"]), &json!(verdict)));
    };
    // The verifier lets a cgroup_skb program return 3 only at egress.
    compile("cgroup_skb/egress", "cgroup_skb/egress", 3);
    assert_runs("profile", 3);
    assert_runs("spread", 3);
    compile("cgroup_skb/ingress", "cgroup_skb/ingress", 3);
    sandbox.run("tailcost profile hooks.o").refuses("the verifier refused");

    for (entry, last) in [("tcx/egress", "tcx/egress"), ("xdp/devmap", "xdp/devmap")] {
        compile(entry, last, 2);
        assert_runs("spread", 2);
    }
    compile("tcx/ingress", "tcx/egress", 2);
    assert_runs("spread --prog-type tc", 2);

    compile("xdp.frags", "xdp.frags", 2);
    assert_runs("profile", 2);
    assert_runs("spread", 2);
    compile("xdp", "xdp.frags", 2);
    sandbox.run("tailcost profile hooks.o").refuses("differ in support for XDP fragments");
}

#[test]
#[ignore = "needs root"]
fn a_linked_object_with_a_duplicate_weak_function_runs() {
    need_root();
    let sandbox = Sandbox::with_objects(&["weak"]);
    sandbox.compile_as("weak", "-DSECOND", "second.o");
    let mut linker = libbpf_rs::Linker::new(sandbox.path("linked.o")).unwrap();
    for name in ["weak.o", "second.o"] {
        linker.add_file(sandbox.path(name)).unwrap();
    }
    linker.link().unwrap();
    assert_eq!(profile(&sandbox, "linked.o")["paths"][0]["returned"], 64 * 3 + 1);

    // A tc program sees no VLAN tag, so this frame of 22 bytes has 18.
    sandbox.write("tagged.txt", "020000000002 020000000001 8100 0005 88b5 01020304");
    let result = profile(&sandbox, "linked.o --packet tagged.txt");
    assert!(result["paths"][0]["returned"] == 18 * 3 + 1 && warns(&result, "vlan-tag-removed"));
}

#[test]
#[ignore = "needs root and iperf3"]
fn what_cannot_run_says_why() {
    need_root();
    need_program("iperf3");
    let sandbox = Sandbox::with_objects(&["hazards", "tagged"]);
    sandbox.compile_as("state", "-DNEEDS_MODULE", "state.o");
    sandbox.compile_as("pipeline", "-target bpfeb", "foreign.o");
    for (command, cause) in [
        ("profile hazards.o", "--entry"),
        ("profile hazards.o --entry no_test_run", "-- COMMAND"),
        ("profile hazards.o --entry deep_stack", "The whole log is in"),
        ("profile tagged.o --expect-return TC_ACT_OK", "returned TC_ACT_SHOT (2), not TC_ACT_OK (0)"),
        ("profile tagged.o --set disabled=1", "the globals are enabled"),
        ("profile foreign.o", "byte order"),
        ("profile state.o --entry needs_module", "--module"),
        ("profile tagged.o --prog-type xdp --ctx hex:00", "data_end"),
        ("net --object hazards.o --entry endless", "cut it short"),
    ] {
        sandbox.run(&format!("tailcost {command}")).refuses(cause);
    }
}

#[test]
#[ignore = "needs root"]
fn a_chain_that_changes_its_packet_gets_a_fresh_one_and_an_endless_one_is_cut_at_33() {
    need_root();
    let sandbox = Sandbox::with_objects(&["hazards"]);
    let marking = profile(&sandbox, "hazards.o --entry marks_packet");
    assert!(warns(&marking, "fresh-packets") && value(&marking, "hops_per_run", "object") == 1.0);
    let endless = profile(&sandbox, "hazards.o --entry endless");
    assert_eq!(endless["paths"][0]["fell_through"], json!(["jumps[0] in endless, at the limit of 33 hops"]));
    assert!(value(&endless, "hops_per_run", "object") == 33.0 && !warns(&endless, "fresh-packets"));
}

#[test]
#[ignore = "needs root"]
fn packets_are_weighted_and_broken_down_by_path() {
    need_root();
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    let packet = |protocol: u32, number: u32| {
        format!(
            "0000: 0200 0000 0002 0200 0000 0001 0800 4500\n0010: 0014 {number:04x} 0000 40{protocol:02x} 0000 0a00 0001 0a00\n0020: 0002\n"
        )
    };
    let mut packets = String::new();
    for number in 0..200 {
        let protocol = if number % 4 == 0 { libc::IPPROTO_TCP } else { libc::IPPROTO_UDP };
        packets += &packet(protocol as u32, number);
    }
    sandbox.write("mix.txt", packets);
    let result = profile(&sandbox, "pipeline.o --packet mix.txt");
    let mut paths = Vec::new();
    for path in list(&result["paths"]) {
        let percent = (100.0 * path["weight"].as_f64().unwrap()).round();
        paths.push((path["verdict"].as_str().unwrap(), percent));
    }
    assert_eq!(paths, [("XDP_TX (3)", 75.0), ("XDP_PASS (2)", 25.0)]);
    assert!(
        value(&result, "hops_per_run", "object") == 2.75
            && figure(&result, "tail_call_time", "object")["estimated"] == true
    );
}

#[test]
#[ignore = "needs root"]
fn two_builds_are_held_against_each_other() {
    need_root();
    let sandbox = Sandbox::with_objects(&["pipeline", "shares"]);
    sandbox.compile_as("pipeline", "-DMERGE_DISPATCH", "merged.o");
    let merged = profile(&sandbox, &format!("pipeline.o --vs merged.o --threshold {BEYOND_ANY_NOISE}"));
    assert!(
        value(&merged, "vs_hops_per_run", "object") == 2.0
            && !warns(&merged, "verdicts-differ")
            && !warns(&merged, "packets-differ")
    );
    // Thousands of multiplications against none: no noise turns that round.
    let unlike = sandbox.run("tailcost profile pipeline.o --vs shares.o --max-time 1");
    unlike.exits(1).says("returns XDP_TX (3) where the other returns XDP_PASS (2)").says("output packets differ");
}

#[test]
#[ignore = "needs root"]
fn a_running_chain_is_sampled_while_a_slot_is_replaced_and_an_idle_one_gives_no_figure() {
    need_root();
    let sandbox = Sandbox::with_objects(&["shares"]);
    let object = load(&sandbox, "shares.o");
    let twin = load(&sandbox, "shares.o");
    let entry = object.progs_mut().find(|program| program.name() == "one").unwrap();
    let old = object.progs().find(|program| program.name() == "eight").unwrap();
    let new = twin.progs().find(|program| program.name() == "eight").unwrap();
    sandbox
        .run(&format!("tailcost profile --id {} --duration 0.2", id_of(&entry)))
        .exits(3)
        .says("little or no traffic");
    sandbox.run("tailcost inspect --name eight").refuses("choose one by its id");

    let mut child = sandbox.start(&format!("tailcost profile --id {} --duration 3 --stats --json", id_of(&entry)));
    let sampling =
        || std::fs::read_to_string(format!("/proc/{}/maps", child.id())).unwrap().matches("perf_event").count() > 1;
    eventually("it samples", sampling);
    for turn in 0.. {
        entry.test_run(ProgramInput { data_in: Some(&[0; 64]), repeat: 10_000, ..Default::default() }).unwrap();
        if turn == 2 {
            let jumps = object.maps().find(|map| map.name() == "jumps").unwrap();
            jumps.update(&3u32.to_ne_bytes(), &new.as_fd().as_raw_fd().to_ne_bytes(), MapFlags::ANY).unwrap();
        }
        if child.try_wait().unwrap().is_some() {
            break;
        }
    }
    let result = Run::finished(child).exits(0).json();
    let names = [
        "one".to_owned(),
        "two".into(),
        "four".into(),
        format!("eight (id {})", id_of(&old)),
        format!("eight (id {})", id_of(&new)),
    ]
    .map(Value::from);
    assert_eq!(programs(&result), names.iter().collect::<Vec<_>>());
    assert!(warns(&result, "slots-changed") && value(&result, "per_run", "object") > 0.0);
    assert_shares_follow_the_work(&result);
}

#[test]
#[ignore = "needs root"]
fn shares_under_a_test_run_follow_the_work() {
    need_root();
    let sandbox = Sandbox::with_objects(&["shares"]);
    // So fine a precision is never reached, and so the samples of the whole time count.
    assert_shares_follow_the_work(&sandbox.result("profile shares.o --max-time 1.5 --precision 0.001"));
}

/// The runs in the bins of a histogram that start at `least` or above, and in none because they were longer.
fn runs_from(histogram: &Value, least: f64) -> f64 {
    let start = histogram["start"].as_f64().unwrap();
    let width = histogram["width"].as_f64().unwrap();
    let mut runs = histogram["beyond"].as_f64().unwrap() + histogram["interrupted"].as_f64().unwrap();
    for (bin, count) in list(&histogram["counts"]).iter().enumerate() {
        if start + bin as f64 * width >= least {
            runs += count.as_f64().unwrap();
        }
    }
    runs
}

#[test]
#[ignore = "needs root"]
fn spread_finds_both_paths_of_a_mixture_and_accounts_for_every_run() {
    need_root();
    // A quarter of the runs go through 34 programs and the others through one, so p50 is short and p90 is long.
    let result = Sandbox::new().result(&format!("spread --kind direct --hops 33 --work 200 --long-share 25 {QUICK}"));
    let short = value(&result, "p50", "direct");
    let long = value(&result, "p90", "direct");
    let mean = value(&result, "mean", "direct");
    assert!(short > 0.0 && long > 5.0 * short, "p50 is {short} and p90 {long}");
    assert!(mean > 0.1 * long && mean < 0.5 * long, "the mean is {mean} and p90 {long}");
    assert!(value(&result, "noise_floor", "direct") > 0.0);

    let histogram = &result["histograms"][0];
    let runs = runs_from(histogram, f64::NEG_INFINITY);
    let long_share = runs_from(histogram, long / 4.0) / runs;
    assert!((0.2..0.3).contains(&long_share), "{long_share} of the runs are long");
    let interrupted = 100.0 * histogram["interrupted"].as_f64().unwrap() / runs;
    assert!((value(&result, "interrupted", "direct") - interrupted).abs() < 1e-5);
}

#[test]
#[ignore = "needs root"]
fn spread_tells_a_heavy_object_from_a_light_one() {
    need_root();
    let sandbox = Sandbox::with_objects(&["tagged", "shares"]);
    // One chain has 6,000 multiplications in a row, and the other a dozen instructions.
    let heavy = value(&sandbox.result(&format!("spread shares.o {QUICK}")), "p50", "object");
    let light = value(&sandbox.result(&format!("spread tagged.o {QUICK}")), "p50", "object");
    assert!(heavy > 5.0 * light.abs(), "{heavy} against {light}");
}
