use std::os::fd::{AsFd, AsRawFd};

use libbpf_rs::{MapCore, MapFlags, ProgramInput};
use serde_json::{Value, json};

use crate::inspect::{id_of, load};
use crate::support::*;

fn profile(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.run(&format!("tailcost profile {arguments} {QUICK} --json")).json()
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
        assert_eq!(
            (&result["paths"][0]["programs"], &result["paths"][0]["verdict"]),
            (&path, &json!(verdict)),
            "{arguments}"
        );
        assert_eq!(value(&result, "hops_per_run", "object"), list(&path).len() as f64 - 1.0);
        assert!(!warns(&result, "fell-through") && !warns(&result, "fresh-packets"), "{arguments}");
    }
    assert_eq!(profile(&sandbox, "tagged.o --ctx mark=1")["paths"][0]["fell_through"], json!(["calls[6] in middle"]));
}

#[test]
#[ignore = "needs root"]
fn what_cannot_run_says_why() {
    need_root();
    let sandbox = Sandbox::with_objects(&["hazards", "tagged"]);
    sandbox.compile_as("pipeline", "-target bpfeb", "foreign.o");
    for (command, cause) in [
        ("profile hazards.o", "--entry"),
        ("profile hazards.o --entry no_test_run", "live mode"),
        ("profile hazards.o --entry deep_stack", "The whole log is in"),
        ("profile tagged.o --expect-return TC_ACT_OK", "returned TC_ACT_SHOT (2), not TC_ACT_OK (0)"),
        ("profile tagged.o --set disabled=1", "the globals are enabled"),
        ("profile foreign.o", "byte order"),
        ("profile tagged.o --prog-type xdp --ctx hex:00", "data_end"),
        ("spread hazards.o --entry endless", "cut it short"),
        ("spread hazards.o --entry marks_packet", "changes its packet"),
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
    sandbox.write(
        "mix.txt",
        (0..200).map(|number| packet(if number % 4 == 0 { 6 } else { 17 }, number)).collect::<String>(),
    );
    let result = profile(&sandbox, "pipeline.o --packet mix.txt");
    let paths: Vec<_> = list(&result["paths"])
        .iter()
        .map(|path| (path["verdict"].as_str().unwrap(), (100.0 * path["weight"].as_f64().unwrap()).round()))
        .collect();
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
    let merged = profile(sandbox.compile_as("pipeline", "-DMERGE_DISPATCH", "merged.o"), "pipeline.o --vs merged.o");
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
    let (object, twin) = (load(&sandbox, "shares.o"), load(&sandbox, "shares.o"));
    let [entry, old, new] = [(&object, "one"), (&object, "eight"), (&twin, "eight")]
        .map(|(object, name)| object.progs_mut().find(|program| program.name() == name).unwrap());
    sandbox
        .run(&format!("tailcost profile --id {} --duration 0.2", id_of(&entry)))
        .exits(3)
        .says("little or no traffic");
    sandbox.run("tailcost inspect --name eight").refuses("choose one with --id");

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
    assert!(
        (figures(&result, "share").iter().map(|share| share["value"].as_f64().unwrap()).sum::<f64>() - 100.0).abs()
            < 0.01
    );
}

#[test]
#[ignore = "needs root"]
fn spread_accounts_for_every_run() {
    need_root();
    let sandbox = Sandbox::with_objects(&["tagged"]);
    for (arguments, kind) in [("--kind direct --hops 33", "direct"), ("tagged.o", "object")] {
        let result = sandbox.result(&format!("spread {arguments} {QUICK}"));
        let quantiles = ["p50", "p90", "p99", "p999"].map(|metric| value(&result, metric, kind));
        assert!(quantiles.is_sorted() && value(&result, "noise_floor", kind) > 0.0, "{quantiles:?}");
        let histogram = &result["histograms"][0];
        let runs = list(&histogram["counts"])
            .iter()
            .chain([&histogram["beyond"], &histogram["interrupted"]])
            .map(|count| count.as_f64().unwrap())
            .sum::<f64>();
        assert!(
            (value(&result, "interrupted", kind) - 100.0 * histogram["interrupted"].as_f64().unwrap() / runs).abs()
                < 1e-5
        );
    }
}
