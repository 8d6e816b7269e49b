//! Chains with state, rare paths and many packets. The path that is printed must be the one that was timed.

use serde_json::{Value, json};

use crate::support::*;

/// The slow path costs some fifty times the quick one, so no noise takes a figure across this factor.
const FACTOR: f64 = 2.5;

fn per_run(result: &Value) -> f64 {
    value(result, "per_run", "object")
}

#[track_caller]
fn assert_near(figure: f64, truth: f64, what: &str) {
    assert!((truth / FACTOR..truth * FACTOR).contains(&figure), "{what}: {figure} against {truth}");
}

/// Each path's programs, joined by spaces, with its share.
fn paths(result: &Value) -> Vec<(String, f64)> {
    let names =
        |path: &Value| list(&path["programs"]).iter().map(|name| name.as_str().unwrap()).collect::<Vec<_>>().join(" ");
    list(&result["paths"]).iter().map(|path| (names(path), path["weight"].as_f64().unwrap())).collect()
}

/// `state.c`, and what a run costs that takes its slow path.
struct Chains {
    sandbox: Sandbox,
    slow: f64,
}

impl Chains {
    fn new() -> Chains {
        need_root();
        let sandbox = Sandbox::with_objects(&["state"]);
        let slow = per_run(&sandbox.result(&format!("profile state.o --entry always {QUICK}")));
        Chains { sandbox, slow }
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
        assert!(per_run(&steady) < chains.slow / FACTOR && warns(&steady, "state-matters"), "{steady}");

        let fresh = chains.run("profile", &format!("{entry} --state fresh"));
        assert_eq!(paths(&fresh), [(format!("{entry} slow"), 1.0)]);
        assert!(warns(&fresh, "state-matters") && figure(&fresh, "per_run", "object")["params"]["state"] == "fresh");
        assert_near(per_run(&fresh), chains.slow, entry);
        assert_near(
            value(&chains.run("spread", &format!("{entry} --state fresh")), "mean", "object"),
            chains.slow,
            entry,
        );
    }
    let run = chains.sandbox.run(&format!("tailcost profile state.o --entry limits {QUICK}"));
    run.exits(0).says("State of the maps: steady").says("limits → slow").says("--state fresh times that");
    assert!(!warns(&chains.run("profile", "always"), "state-matters"));
}

#[test]
#[ignore = "needs root"]
fn every_run_finds_a_fresh_packet_a_fresh_context_and_room_in_its_buffers() {
    let chains = Chains::new();
    for entry in ["fills_ring", "fills_perf_buffer", "marks_context", "marks_rarely", "ages"] {
        for (benchmark, metric) in [("profile", "per_run"), ("spread", "mean")] {
            let result = chains.run(benchmark, entry);
            assert_eq!(paths(&result), [(format!("{entry} slow"), 1.0)]);
            assert_near(value(&result, metric, "object"), chains.slow, entry);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn rare_slow_runs_are_in_the_mean() {
    let chains = Chains::new();
    for (benchmark, metric) in [("profile", "per_run"), ("spread", "mean")] {
        let result = chains.run(benchmark, "sweeps");
        let [_, (rare, share)] = &paths(&result)[..] else { panic!("not two paths: {result}") };
        assert!(rare == "sweeps sweep" && (0.5..2.0).contains(&(share * 1024.0)), "{rare}: {share}");
        assert_near(value(&result, metric, "object"), chains.slow / 4.0, benchmark);
    }
}

#[test]
#[ignore = "needs root"]
fn slow_runs_that_come_in_bursts_are_in_the_mean_and_the_deviation() {
    let chains = Chains::new();
    assert_near(per_run(&chains.run("profile", "bursts")), chains.slow / 4.0, "profile");
    let spread = chains.run("spread", "bursts");
    assert_near(value(&spread, "mean", "object"), chains.slow / 4.0, "the mean");
    assert_near(value(&spread, "sd", "object"), chains.slow * 0.43, "the deviation");
}

#[test]
#[ignore = "needs root"]
fn a_chain_that_follows_the_clock_is_timed_and_traced_at_one_rate() {
    let chains = Chains::new();
    let result = chains.run("profile", "polices");
    let hops = value(&result, "hops_per_run", "object");
    assert!(hops > 0.15 && (hops == 1.0 || warns(&result, "follows-clock")), "{result}");
    assert_near(per_run(&result), hops * chains.slow, "the paths that are printed");
}

#[test]
#[ignore = "needs root"]
fn a_chain_that_changes_its_context_only_later_is_measured_again() {
    let result = Chains::new().run("profile", "marks_later");
    let is_of_slow = |figure: &&Value| figure["params"]["program"] == "slow";
    let share = figures(&result, "share").into_iter().find(is_of_slow).unwrap()["value"].as_f64().unwrap();
    assert!(share > 80.0, "{result}");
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
        let cost = |path: usize| result["paths"][path]["per_run"].as_f64().unwrap();
        assert!(cost(0) < chains.slow / 4.0, "{result}");
        assert_near(cost(1), chains.slow, "the slow path");
        assert_near(per_run(&result), chains.slow / 4.0, "the mean");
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
fn more_work_on_a_path_that_needs_its_state_is_slower() {
    let chains = Chains::new();
    chains.sandbox.compile_as("state", "-DCALLS=800", "more.o");
    for entry in ["fills_ring", "tosses --set one_in=64", "limits --state fresh"] {
        let flags = format!("--vs more.o --threshold {BEYOND_ANY_NOISE}");
        let result = chains.run("profile", &format!("{entry} {flags}"));
        assert!(value(&result, "vs_per_run", "object") > 1.5 * per_run(&result), "{entry}: {result}");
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
fn the_hops_of_a_loop_cost_less_than_its_run() {
    let result = Chains::new().run("profile", "walk");
    assert_eq!(value(&result, "hops_per_run", "object"), 29.0);
    assert!((1.0..per_run(&result)).contains(&value(&result, "tail_call_time", "object")), "{result}");
}

#[test]
#[ignore = "needs root"]
fn fresh_state_holds_for_large_maps_for_keys_taken_at_random_and_for_counters_that_go_round() {
    let chains = Chains::new();
    chains.write_flows(1000);
    chains.sandbox.compile_as("state", "-DFLOWS=1048576", "large.o");
    for (file, entry, packets) in [
        ("large.o", "tracks", "--packet flows.txt"),
        ("state.o", "writes_table", ""),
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
    let result = chains.sandbox.result("net --object state.o --entry fills_perf_buffer --duration 0.2");
    assert_eq!(paths(&result)[0].0, "fills_perf_buffer slow");
    assert!(value(&result, "per_packet", "object") > chains.slow / FACTOR, "{result}");
    let result = chains.sandbox.result("net --object state.o --entry limits --duration 0.2");
    assert_eq!(paths(&result), [("limits".to_owned(), 1.0)]);
}
