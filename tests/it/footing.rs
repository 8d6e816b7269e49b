//! `compare` holds like against like: one CPU model, one state of its core, one estimator.

use serde_json::{Value, json};

use crate::compare::result;
use crate::support::*;

const MEDIAN: &str = "20% trimmed mean over loads of each load's median batch";
const TENTH: &str = "20% trimmed mean over loads of each load's 10th-percentile batch";

/// A result whose hop costs `cycles` on a core in `state`, at `ghz`.
fn probed(cycles: f64, ghz: f64, state: &str) -> Value {
    let level = if state == "busy" { 2.0 } else { 1.0 };
    let mut file = result("k", cycles / ghz, 300.0 * level / ghz);
    file["environment"]["core_state"] = json!(state);
    file["method"] =
        json!({ "estimator": MEDIAN, "boots": 1, "core": { "ghz": ghz, "probe": "nops-1", "level": level } });
    for figure in file["measurements"].as_array_mut().unwrap() {
        let value = figure["value"].as_f64().unwrap() * ghz;
        figure["cycles"] = json!({ "value": value, "low": value * 0.99, "high": value * 1.01 });
    }
    file
}

fn with(mut file: Value, pointer: &str, value: Value) -> Value {
    *file.pointer_mut(pointer).unwrap() = value;
    file
}

fn compare(old: &Value, new: &Value, flags: &str) -> Run {
    Sandbox::new()
        .write("old.json", old.to_string())
        .write("new.json", new.to_string())
        .run(&format!("tailcost compare old.json new.json {flags}"))
}

#[test]
fn one_cpu_model_is_judged_in_cycles_whatever_its_clock() {
    let old = probed(12.0, 3.0, "quiet");
    compare(&old, &probed(12.0, 2.6, "quiet"), "").exits(0).says("no change").says("cycles");
    // It is as fast as before in ns, but only by a faster clock.
    let slower = probed(13.2, 3.3, "quiet");
    let json = compare(&old, &slower, "--json").exits(1).json();
    let row = &json["comparisons"][0]["measurements"][0];
    assert_eq!((&row["unit"], &row["old"]["value"]), (&json!("ns"), &json!(4.0)));
    assert_eq!(row["cycles"]["old"]["value"], 12.0);
    assert!((row["change"]["value"].as_f64().unwrap() - 0.4).abs() < 1e-6, "{row}");
    compare(&old, &slower, "--threshold 0.3ns").exits(1);
    compare(&old, &slower, "--threshold 0.5ns").exits(0);
}

#[test]
fn a_rate_is_judged_at_one_clock() {
    let with_rate = |per_cycle: f64, ghz: f64| {
        let mut file = probed(12.0, ghz, "quiet");
        let rate = json!({ "benchmark": "chain", "metric": "throughput", "unit": "ops/s", "value": per_cycle * ghz });
        file["measurements"].as_array_mut().unwrap().push(rate);
        file
    };
    compare(&with_rate(1e6, 3.0), &with_rate(1e6, 2.6), "--metric throughput").exits(0);
    compare(&with_rate(1e6, 3.0), &with_rate(0.9e6, 3.3), "--metric throughput").exits(1);
}

#[test]
fn other_cpu_models_and_core_types_are_judged_in_ns() {
    let old = probed(12.0, 3.0, "quiet");
    let slow_clock = with(probed(12.0, 2.0, "quiet"), "/reference/value", json!(100.0));
    compare(&old, &with(slow_clock.clone(), "/environment/cpu", json!("B")), "").exits(1).says("+50.0%");
    let mut small_core = slow_clock;
    small_core["environment"]["core_type"] = json!("efficiency");
    compare(&old, &small_core, "").exits(1).says("+50.0%");
}

#[test]
fn only_cores_in_one_state_are_compared() {
    let (quiet, busy) = (probed(12.0, 3.0, "quiet"), probed(17.0, 3.0, "busy"));
    compare(&quiet, &busy, "").exits(3).says("measure the new side again");
    compare(&busy, &quiet, "").exits(3).says("measure the old side again");
    compare(&busy, &busy, "").exits(0);
    compare(&busy, &probed(24.0, 3.0, "busy"), "").exits(1);
    compare(&with(busy.clone(), "/method/core/level", json!(1.5)), &busy, "").exits(3).says("a probe of it differed");
}

#[test]
fn a_busy_core_raises_no_false_alarm() {
    let busy = probed(17.0, 3.0, "busy");
    compare(&busy, &probed(19.0, 3.0, "busy"), "").exits(3).says("up to 15");
    let mut partly = probed(14.0, 3.0, "busy");
    partly["method"]["core"]["quiet_share"] = json!(0.37);
    compare(&partly, &busy, "").exits(3).says("only part of a run");

    // A run that was partly quiet has a quiet core's reference.
    let released = result("k", 4.0, 200.0);
    compare(&released, &busy, "").exits(3).says("up to 60");
    compare(&released, &probed(24.0, 3.0, "busy"), "").exits(1);
}

#[test]
fn a_busy_result_is_marked_in_reports_and_exports() {
    let sandbox = Sandbox::new();
    sandbox.write("busy.json", probed(17.0, 3.0, "busy").to_string());
    sandbox.run("tailcost export --format bencher busy.json").exits(0).says("of a busy core");
    sandbox.run("tailcost report busy.json").exits(0);
    assert!(sandbox.read("report.html").contains("ns with a busy core"));
}

#[test]
fn an_inconclusive_vote_names_the_hosts_to_measure_again() {
    let sandbox = Sandbox::new();
    for host in 0..6 {
        let new = if host < 4 { probed(17.0, 3.0, "busy") } else { probed(12.0, 3.0, "quiet") };
        sandbox.write(&format!("old/h{host}.json"), probed(12.0, 3.0, "quiet").to_string());
        sandbox.write(&format!("new/h{host}.json"), new.to_string());
    }
    sandbox.run("tailcost compare old new").exits(3).says("Inconclusive on h0, h1, h2, h3: the old figures");
}

#[test]
fn an_unknown_state_goes_by_the_level_of_the_probe() {
    let unknown = probed(12.0, 3.0, "unknown");
    compare(&unknown, &probed(12.0, 2.7, "unknown"), "").exits(0).says("cycles");
    compare(&unknown, &probed(14.0, 3.0, "quiet"), "").exits(1);
    compare(&unknown, &probed(17.0, 3.0, "busy"), "").exits(3);
}

#[test]
fn a_file_with_no_core_state_is_judged_in_ns_by_its_reference() {
    let mut old = result("k", 4.0, 100.0);
    compare(&old, &probed(13.2, 3.0, "quiet"), "").exits(1).says("+10.0%");
    compare(&old, &probed(12.0, 2.7, "quiet"), "").exits(3).says("a reference loop ran");

    old["method"] = json!({ "estimator": TENTH });
    compare(&old, &probed(12.3, 3.0, "quiet"), "").exits(0);
    compare(&old, &probed(13.2, 3.0, "quiet"), "").exits(3).says("the estimators differ");
    compare(&old, &probed(18.0, 3.0, "quiet"), "").exits(1);

    let mut pooled = result("k", 4.4, 100.0);
    pooled["method"] = json!({ "estimator": format!("20% trimmed mean over 3 runs of: {TENTH}") });
    compare(&old, &pooled, "").exits(1);
}

#[test]
fn the_reference_in_a_net_result_decides_nothing() {
    let under_traffic = |cost, reference| {
        let mut file = result("k", cost, reference);
        file["measurements"].as_array_mut().unwrap().truncate(1);
        with(file, "/measurements/0/benchmark", json!("net"))
    };
    compare(&under_traffic(8.0, 100.0), &under_traffic(16.0, 140.0), "").exits(1);
}

#[test]
fn pooled_runs_keep_their_cycles_and_leave_out_the_busy_ones() {
    let side = |cycles: f64, clocks: [f64; 3]| {
        let unknown = with(probed(1.4 * cycles, 3.0, "unknown"), "/method/core/level", json!(1.9));
        let mut runs = vec![probed(1.5 * cycles, 3.0, "busy"), unknown];
        runs.extend(clocks.iter().zip([0.999, 1.0, 1.001]).map(|(ghz, noise)| probed(cycles * noise, *ghz, "quiet")));
        json!(runs)
    };
    let old = side(12.0, [3.0, 3.3, 3.6]);
    compare(&old, &side(12.0, [2.6, 2.8, 3.0]), "--pool").exits(0).says("12.00 ±").says("leave out 2 runs");
    compare(&old, &side(13.0, [3.3, 3.6, 3.9]), "--pool").exits(1).says("+8.3%");
}
