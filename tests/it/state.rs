//! Chains with state, rare paths and many packets. The path that is printed must be the one that was timed.
//!
//! The samples of the timed runs show which programs those ran. `guests.rs` checks the figures where they are counts,
//! and `bench/state.py` where they are times.

use serde_json::{Value, json};

use crate::support::*;

/// Checks that the timed runs went through `program`. It then has half of the samples or more, and otherwise none.
#[track_caller]
fn assert_was_timed(result: &Value, program: &str) {
    assert!(share_of(result, program) > 10.0, "few samples are in {program}: {result}");
}

/// Each path's programs, joined by spaces, with its share.
fn paths(result: &Value) -> Vec<(String, f64)> {
    let names =
        |path: &Value| list(&path["programs"]).iter().map(|name| name.as_str().unwrap()).collect::<Vec<_>>().join(" ");
    list(&result["paths"]).iter().map(|path| (names(path), path["weight"].as_f64().unwrap())).collect()
}

/// The chains of `state.c`.
struct Chains {
    sandbox: Sandbox,
}

impl Chains {
    fn new() -> Chains {
        need_root();
        Chains { sandbox: Sandbox::with_objects(&["state"]) }
    }

    #[track_caller]
    fn run(&self, benchmark: &str, entry: &str) -> Value {
        self.sandbox.result(&format!("{benchmark} state.o --entry {entry} {QUICK}"))
    }

    /// Writes `flows.txt`, with a packet for each of this many flows.
    fn write_flows(&self, count: u32) {
        let frame = |flow| {
            format!("020000000002020000000001 0800 4500001c00000000401100000a0000010a000002 {flow:08x} 00080000\n")
        };
        self.sandbox.write("flows.txt", (0..count).map(frame).collect::<String>());
    }
}

#[test]
#[ignore = "needs root"]
fn each_state_is_timed_on_its_own_path_and_points_to_the_other() {
    let chains = Chains::new();
    for entry in ["limits", "tracks"] {
        let steady = chains.run("profile", entry);
        assert_eq!(paths(&steady), [(entry.to_owned(), 1.0)]);
        assert!(share_of(&steady, "slow") == 0.0 && warns(&steady, "state-matters"), "{steady}");

        let [fresh, spread] = ["profile", "spread"].map(|name| chains.run(name, &format!("{entry} --state fresh")));
        for result in [&fresh, &spread] {
            assert_eq!(paths(result), [(format!("{entry} slow"), 1.0)]);
        }
        assert!(warns(&fresh, "state-matters") && figure(&fresh, "per_run", "object")["params"]["state"] == "fresh");
        assert_was_timed(&fresh, "slow");
    }
    let run = chains.sandbox.run(&format!("tailcost profile state.o --entry limits {QUICK}"));
    run.exits(0).says("State of the maps: steady").says("limits → slow").says("--state fresh` times that");
    assert!(!warns(&chains.run("profile", "always"), "state-matters"));
}

#[test]
#[ignore = "needs root"]
fn every_run_finds_a_fresh_packet_a_fresh_context_and_room_in_its_buffers() {
    let chains = Chains::new();
    for entry in ["fills_ring", "fills_perf_buffer", "marks_context", "marks_rarely", "ages"] {
        let [profile, spread] = ["profile", "spread"].map(|benchmark| chains.run(benchmark, entry));
        for result in [&profile, &spread] {
            assert_eq!(paths(result), [(format!("{entry} slow"), 1.0)]);
        }
        assert_was_timed(&profile, "slow");
    }
}

#[test]
#[ignore = "needs root"]
fn slow_runs_that_are_rare_or_come_in_bursts_are_timed_and_have_their_share() {
    let chains = Chains::new();
    for (entry, slow, true_share) in [("sweeps", "sweep", 1.0 / 1024.0), ("bursts", "slow", 0.25)] {
        let [profile, spread] = ["profile", "spread"].map(|benchmark| chains.run(benchmark, entry));
        for result in [&profile, &spread] {
            let paths = paths(result);
            let [_, (_, share)] = &paths[..] else { panic!("not two paths: {result}") };
            assert!(paths.iter().any(|(programs, _)| *programs == format!("{entry} {slow}")), "{paths:?}");
            assert!((0.25..2.0).contains(&(share / true_share)), "{paths:?}");
        }
        assert_was_timed(&profile, slow);
    }
}

#[test]
#[ignore = "needs root"]
fn a_chain_that_follows_the_clock_is_timed_and_traced_at_one_rate() {
    let result = Chains::new().run("profile", "polices");
    let hops = value(&result, "hops_per_run", "object");
    assert!(hops > 0.15 && (hops == 1.0 || warns(&result, "follows-clock")), "{result}");
    assert_was_timed(&result, "slow");
}

#[test]
#[ignore = "needs root"]
fn a_chain_that_changes_its_context_only_later_is_measured_again() {
    let result = Chains::new().run("profile", "marks_later");
    assert!(share_of(&result, "slow") > 50.0, "{result}");
}

#[test]
#[ignore = "needs root"]
fn paths_that_vary_each_have_their_own_share_and_cost() {
    let chains = Chains::new();
    chains.write_flows(1000);
    for packets in ["", "--packet flows.txt"] {
        let result = chains.run("profile", &format!("tosses --set one_in=4 {packets}"));
        let [(_, _), (slow, share)] = &paths(&result)[..] else { panic!("not two paths: {result}") };
        assert!(slow == "tosses slow" && (0.2..0.3).contains(share) && warns(&result, "path-varies"));
        assert!(list(&result["paths"]).iter().all(|path| path["per_run"].is_f64()), "{result}");
        assert_was_timed(&result, "slow");
    }
}

#[test]
#[ignore = "needs root"]
fn a_capture_runs_whole_and_in_order_so_flows_that_outnumber_their_table_stay_new() {
    let chains = Chains::new();
    for (flows, path) in [(1000, "tracks"), (10_000, "tracks slow")] {
        chains.write_flows(flows);
        let result = chains.run("profile", "tracks --packet flows.txt");
        let (commonest, share) = &paths(&result)[0];
        assert!(commonest == path && *share > 0.99 && !warns(&result, "packets-sampled"), "{result}");
    }
}

#[test]
#[ignore = "needs root"]
fn hops_in_functions_return_to_their_caller() {
    let chains = Chains::new();
    let path = &chains.run("profile", "hops_in_functions")["paths"][0];
    assert_eq!(
        (&path["programs"], &path["hops_from"]),
        (&json!(["hops_in_functions", "first", "second"]), &json!([0, 0]))
    );
    assert_eq!((&path["fell_through"], &path["returned"]), (&json!(["jumps[5] in hops_in_functions"]), &json!(3)));
    let run = chains.sandbox.run(&format!("tailcost profile state.o --entry hops_in_functions {QUICK}"));
    run.exits(0).says("hops_in_functions → first, hops_in_functions → second");
}

#[test]
#[ignore = "needs root"]
fn the_hops_of_a_loop_cost_no_more_than_its_run() {
    let result = Chains::new().run("profile", "walk");
    assert_eq!(value(&result, "hops_per_run", "object"), 29.0);
    assert!(value(&result, "tail_call_time", "object") <= value(&result, "per_run", "object"), "{result}");
}

#[test]
#[ignore = "needs root"]
fn fresh_state_holds_for_large_maps_for_keys_taken_at_random_and_for_counters_that_go_round() {
    let chains = Chains::new();
    chains.write_flows(1000);
    chains.sandbox.compile_as("state", "-DFLOWS=1048576 -DTABLE=65536", "large.o");
    for (file, entry, packets) in [
        ("large.o", "tracks", "--packet flows.txt"),
        ("large.o", "writes_table", ""),
        ("state.o", "picks_port", ""),
        ("state.o", "takes_turns", ""),
    ] {
        let result = chains.sandbox.result(&format!("profile {file} --entry {entry} {packets} --state fresh {QUICK}"));
        assert_eq!(paths(&result), [(format!("{entry} slow"), 1.0)]);
        assert!(!warns(&result, "packets-sampled"));
    }
    let run = chains.sandbox.run("tailcost profile large.o --entry picks_port --state fresh --json");
    assert!(run.exits(3).says("no figure").says("smaller flows").stdout.is_empty());
    let run = chains.sandbox.run(&format!("tailcost profile state.o --entry makes_timer --state fresh {QUICK}"));
    run.exits(3).says("makes_timer → slow").says("such as a timer");
}

#[test]
#[ignore = "needs root and iperf3"]
fn traffic_is_traced_too_and_its_buffers_are_read() {
    need_program("iperf3");
    let chains = Chains::new();
    let run = |entry| chains.run("net --duration 0.2 --object", entry);
    assert_eq!(paths(&run("fills_perf_buffer"))[0].0, "fills_perf_buffer slow");
    assert_eq!(paths(&run("limits")), [("limits".to_owned(), 1.0)]);
}
