use serde_json::{Value, json};

use crate::support::*;

/// A result whose hop costs `cost`, give or take half a percent, on a machine whose reference reads `reference`.
pub fn result(label: &str, cost: f64, reference: f64) -> Value {
    let figure = |metric, hops: u32, value: f64| {
        let samples: Vec<f64> = (0..11).map(|nth| value * (0.995 + 0.001 * f64::from(nth))).collect();
        let params = json!({ "kind": "direct", "prog_type": "tc", "hops": hops, "work": 0 });
        json!({ "benchmark": "chain", "metric": metric, "params": params, "unit": "ns", "value": value, "low": value * 0.99, "high": value * 1.01, "samples": samples })
    };
    let mut measurements = vec![figure("per_hop", 32, cost)];
    for hops in 0..=32 {
        measurements.push(figure("per_run", hops, 40.0 + cost * f64::from(hops)));
    }
    json!({
        "format": 1, "label": label, "environment": { "kernel": label, "cpu": "A", "spectre_v2": "Mitigation: IBRS", "clock": "hardware" },
        "reference": { "name": "jumps-1", "value": reference }, "measurements": measurements,
    })
}

fn against(new: &Value, flags: &str) -> Run {
    Sandbox::new()
        .write("old.json", result("old", 4.0, 100.0).to_string())
        .write("new.json", new.to_string())
        .run(&format!("tailcost compare old.json new.json {flags}"))
}

#[test]
fn the_exit_status_is_the_verdict() {
    against(&result("new", 4.0, 101.0), "").exits(0).says("kernel: old → new").says("no change");
    against(&result("new", 4.1, 100.0), "").exits(0).says("slower, under threshold");
    against(&result("new", 4.1, 100.0), "--threshold 2%").exits(1);
    against(&result("new", 4.5, 100.0), "").exits(1).says("+12.5%");
    against(&result("new", 4.5, 100.0), "--threshold 2ns").exits(0);
    against(&result("new", 3.0, 100.0), "").exits(0).says("Verdict: faster");
    against(&result("new", 4.5, 104.0), "").exits(3).says("a reference loop ran 4.0% slower");
    assert_eq!(
        against(&result("new", 4.5, 100.0), "--json").exits(1).json()["comparisons"][0]["measurements"][0]["change"]["value"],
        0.5
    );
}

#[test]
fn a_change_counts_only_beyond_what_the_machine_did_within_a_run() {
    let unsteady = |cost: f64, boots: u32| {
        let mut new = result("new", cost, 100.0);
        new["reference"]["samples"] = json!([100, 100, 150, 100]);
        new["warnings"] = json!([{ "code": "machine-drift", "message": "it moved" }]);
        new["method"] = json!({ "boots": boots });
        against(&new, "")
    };
    unsteady(4.5, 1).exits(3).says("a reference loop moved by 50");
    unsteady(3.0, 1).exits(3);
    unsteady(4.0, 1).exits(0);
    unsteady(6.5, 1).exits(1);
    unsteady(4.5, 5).exits(1);
}

#[test]
fn only_headlines_decide_unless_a_metric_is_named() {
    let mut new = result("new", 4.0, 100.0);
    new["measurements"][5] = result("new", 40.0, 100.0)["measurements"][5].clone();
    new["measurements"].as_array_mut().unwrap().pop();
    against(&new, "").exits(0).says("Only on the old side, and not judged: chain per_run direct hops=32");
    against(&new, "--metric per_run").exits(1);
    against(&new, "--metric p99").refuses("nothing in common");
}

#[test]
fn what_cannot_be_compared_says_so() {
    let mut new = result("new", 4.5, 100.0);
    new["measurements"][0]["params"]["work"] = json!(16);
    against(&new, "").refuses("--ignore work");
    against(&new, "--ignore work").exits(1);
    new["environment"]["clock"] = json!("instructions");
    against(&new, "").refuses("times and instruction counts cannot be compared");
}

#[test]
fn a_commit_message_keeps_to_72_columns_and_markdown_keeps_labels_as_text() {
    let new = result(&format!("a|b <img> {}", "long ".repeat(30)), 4.5, 100.0);
    let commit = against(&new, "--format commit --all");
    for line in commit.exits(1).says("long long").stdout.lines() {
        assert!(line.chars().count() <= 72, "{line}");
    }
    against(&new, "--format markdown").exits(1).says(r"a\|b &lt;img&gt;").says("| --- |");
}

#[test]
fn hosts_vote_by_cpu_model_and_one_noisy_host_fails_nothing() {
    let fleet = |cost_on_b: f64| {
        let sandbox = Sandbox::new();
        for host in 0..12 {
            // Host 0 is the noisy one. Hosts 8 to 11 are of model B.
            let new_cost = match host {
                0 => 9.0,
                8.. => cost_on_b,
                _ => 4.0,
            };
            for (side, cost) in [("old", 4.0), ("new", new_cost)] {
                let mut one = result(side, cost, 100.0);
                one["environment"]["cpu"] = json!(if host >= 8 { "B" } else { "A" });
                sandbox.write(&format!("{side}/host{host}.json"), one.to_string());
            }
        }
        sandbox.write("old/gone.json", result("old", 4.0, 100.0).to_string()).run("tailcost compare old new")
    };
    fleet(4.0).exits(0).says("host0 chain per_hop direct hops=32 +125.0%").says("not judged: gone");
    fleet(5.0).exits(1).says("B chain per_hop direct hops=32 4 0 +25.0% slower");
}

#[test]
fn pooled_files_are_the_replicates() {
    let sandbox = Sandbox::new();
    for (boot, cost) in [3.0, 4.0, 5.0].iter().enumerate() {
        sandbox.write(&format!("old/a{boot}.json"), result("old", *cost, 100.0).to_string());
        sandbox.write(&format!("new/b{boot}.json"), result("new", cost + 0.5, 100.0).to_string());
    }
    sandbox.run("tailcost compare old new").refuses("--pool");
    // Each file is tight, but the boots differ by more than the sides do.
    sandbox.run("tailcost compare old new --pool").exits(3).says("too wide");
}
