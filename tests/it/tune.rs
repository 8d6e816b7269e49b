//! `tune`, on the real kernel. What a rewrite saves is for `bench/tune.py` and the counting guests to show.

use serde_json::{Value, json};

use crate::support::*;

const EVENTS: &str = "dd if=/dev/zero of=/dev/null bs=1 count=5000 status=none";

/// `tuning.o`, and `ports.pcap` with a packet from each of these source ports.
fn with_ports(ports: &[u16]) -> Sandbox {
    let sandbox = Sandbox::with_objects(&["tuning"]);
    sandbox.write("ports.pcap", udp_capture(ports));
    sandbox
}

fn rewrites(result: &Value) -> &[Value] {
    list(&result["tuning"]["rewrites"])
}

fn saving<'a>(result: &'a Value, rewrite: &Value) -> Option<&'a Value> {
    let is_its = |figure: &&Value| ["change", "site"].iter().all(|key| figure["params"][key] == rewrite[key]);
    figures(result, "saving").into_iter().find(is_its)
}

/// Each index of a site, with its target and its share.
fn histogram(site: &Value) -> Value {
    list(&site["indexes"]).iter().map(|index| json!([index["index"], index["target"], index["weight"]])).collect()
}

#[test]
#[ignore = "needs root and clang"]
fn the_hottest_indexes_get_guards_and_each_is_timed() {
    need_root();
    let sandbox = with_ports(&[5, 9, 5, 3, 5, 9, 5, 12]);
    let result = sandbox.result(&format!("tune tuning.o --entry even --packet ports.pcap {QUICK}"));
    let [site] = list(&result["tuning"]["sites"]) else { panic!("{result}") };
    let expected =
        json!([[5, "target_5", 0.5], [9, "target_9", 0.25], [3, "target_3", 0.125], [12, "target_12", 0.125]]);
    assert_eq!((histogram(site), &site["per_run"]), (expected, &json!(1.0)));
    assert_eq!(site["text"], "bpf_tail_call(skb, &targets, index);");
    let tried: Value = rewrites(&result).iter().map(|rewrite| json!([rewrite["change"], rewrite["indexes"]])).collect();
    assert_eq!(tried, json!([["guard", [5]], ["guard-2", [5, 9]], ["guard-3", [5, 9, 3]]]));
    for rewrite in rewrites(&result) {
        let figure = saving(&result, rewrite).unwrap();
        assert!(
            figure["benchmark"] == "tune" && figure["params"]["entry"] == "even" && figure["low"].is_f64(),
            "{figure}"
        );
    }
    assert_eq!(figure(&result, "per_run", "object")["benchmark"], "tune");
    assert!(result["proofs"].to_string().contains("more direct sites in its JIT images"));
}

#[test]
#[ignore = "needs root and clang"]
fn the_c_compiles_gives_direct_sites_and_does_the_same() {
    need_root();
    let sandbox = with_ports(&[1, 2, 4, 210]);
    sandbox.compile_as("pipeline", "", "pipeline.o");
    let include = format!("-I{ROOT}/tests/bpf -I/usr/include/x86_64-linux-gnu");
    for (source, entry, direct_sites) in [
        ("examples/pipeline", "ipv4", 1),
        ("tests/bpf/tuning", "even", 3),
        ("tests/bpf/tuning", "two_arrays", 2),
        ("tests/bpf/tuning", "second", 2),
    ] {
        let object = format!("{}.o", source.rsplit('/').next().unwrap());
        let flags = format!("--entry {entry} --packet ports.pcap {QUICK}");
        let result = sandbox.result(&format!("tune {object} {flags}"));
        let rewrite = rewrites(&result).last().unwrap();
        let line: usize = rewrite["site"].as_str().unwrap().split_once(':').unwrap().1.parse().unwrap();
        let text = std::fs::read_to_string(format!("{ROOT}/{source}.c")).unwrap();
        let mut lines: Vec<&str> = text.lines().collect();
        lines.splice(line - 1..line, list(&rewrite["code"]).iter().map(|line| line.as_str().unwrap()));
        sandbox.write("written.c", lines.join("\n"));
        sandbox.run(&format!("clang -O2 -g -target bpf -Werror {include} -c written.c")).exits(0);
        let direct = |object: &str| {
            list(&sandbox.result(&format!("inspect {object}"))["sites"])
                .iter()
                .filter(|site| site["form"] == "direct")
                .count()
        };
        assert_eq!(direct("written.o") - direct(&object), direct_sites, "{rewrite}");
        sandbox.result(&format!("profile {object} --vs written.o {flags} --threshold {BEYOND_ANY_NOISE}"));
    }
}

#[test]
#[ignore = "needs root and clang"]
fn merged_calls_are_split_under_test_runs_and_on_a_command_s_events() {
    need_root();
    let sandbox = with_ports(&[1, 2, 3, 4]);
    sandbox.compile_as("tuning_agent", "", "agent.o");
    let on_packets = sandbox.result(&format!("tune tuning.o --entry merged --packet ports.pcap {QUICK}"));
    let on_events = sandbox.run(&format!("tailcost tune agent.o --json -- {EVENTS}")).exits(0).json();
    for (result, array) in [(&on_packets, "few"), (&on_events, "calls")] {
        let [split] = rewrites(result) else { panic!("{result}") };
        assert!(split["change"] == "split" && saving(result, split).is_some(), "{result}");
        assert_eq!(split["code"], json!([1, 2].map(|index| format!("bpf_tail_call_static(ctx, &{array}, {index});"))));
    }
    assert_eq!(histogram(&on_packets["tuning"]["sites"][0]), json!([[1, "target_1", 0.75], [2, "target_2", 0.25]]));
    // dd reads and writes in turn.
    let weight = on_events["tuning"]["sites"][0]["indexes"][0]["weight"].as_f64().unwrap();
    assert!((0.5..0.55).contains(&weight) && on_events["proofs"].to_string().contains("maps after the same 10"));
    sandbox.run("tailcost tune agent.o").refuses("tailcost tune agent.o -- COMMAND");
}

#[test]
#[ignore = "needs root and clang"]
fn time_and_chance_in_maps_and_packets_withhold_nothing() {
    need_root();
    let result = with_ports(&[]).result(&format!("tune tuning.o --entry first --ctx mark=1 {QUICK}"));
    let [guard] = rewrites(&result) else { panic!("{result}") };
    assert!(saving(&result, guard).is_some(), "{guard}");
    assert!(!result["proofs"].to_string().contains("but for what differs"), "{}", result["proofs"]);
    assert_eq!(result["tuning"]["sites"][1]["per_run"], 0.0);
}

#[test]
#[ignore = "needs root and clang"]
fn where_nothing_can_be_gained_it_says_why() {
    need_root();
    let sandbox = with_ports(&[]);
    let tune = |flags: &str| sandbox.run(&format!("tailcost tune tuning.o {flags} {QUICK}"));
    tune(&format!("--entry laborious --threshold {BEYOND_ANY_NOISE}")).exits(0).says("Nothing is worth a patch");
    tune("--entry crowded").exits(0).says("up to 1024 direct sites").says("No rewrite was timed");
    tune("--entry first --ctx mark=9").exits(0).says("past the end of the array");
    tune("--entry target_1").exits(0).says("the chain has no indirect site");
    tune("--entry even --threshold 2insns").refuses("--threshold must be in % or in ns");
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 2, "it wrote a file");
}

#[test]
#[ignore = "needs root and clang"]
fn the_final_has_the_memory_that_the_heats_had() {
    need_root();
    let result = with_ports(&[]).result(&format!("tune tuning.o --entry even --max-memory 36M {QUICK}"));
    assert!(warns(&result, "fewer-loads") && result["method"]["loads"].as_u64() >= Some(3), "{}", result["method"]);
}

#[test]
#[ignore = "needs root and clang"]
fn each_scenario_has_its_own_hot_index() {
    need_root();
    let sandbox = with_ports(&[7]);
    let scenarios = "[[scenarios]]\nname = 'seven'\npacket = 'ports.pcap'\n[[scenarios]]\nname = 'usual'\n";
    sandbox.write("s.toml", format!("objects = ['tuning.o']\nentry = 'even'\n{scenarios}"));
    let run = sandbox.run(&format!("tailcost tune --setup s.toml -o s.json {QUICK}"));
    run.exits(0).says("if (index == 7)").says("if (index == 0)");
    assert_eq!(figures(&sandbox.json("s.json"), "saving").len(), 2);
    sandbox.run("tailcost report s.json").exits(0);
    assert!(["guard 7 at tuning.c", "guard 0 at tuning.c"].iter().all(|bar| sandbox.read("report.html").contains(bar)));
}
