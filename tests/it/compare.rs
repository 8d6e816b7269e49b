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

/// Compares two results as `old.json` and `new.json`.
fn between(old: &Value, new: &Value, flags: &str) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write("old.json", old.to_string()).write("new.json", new.to_string());
    sandbox.run(&format!("tailcost compare old.json new.json {flags}"))
}

/// Compares two folders, which hold these pairs as `host0.json` and so on. A null is a missing file.
fn between_folders(pairs: &[[Value; 2]], flags: &str) -> Run {
    let sandbox = Sandbox::new();
    for (host, pair) in pairs.iter().enumerate() {
        for (side, result) in ["old", "new"].iter().zip(pair).filter(|(_, result)| !result.is_null()) {
            sandbox.write(&format!("{side}/host{host}.json"), result.to_string());
        }
    }
    sandbox.run(&format!("tailcost compare old new {flags}"))
}

fn keeping(mut result: Value, keep: impl Fn(&Value) -> bool) -> Value {
    result["measurements"].as_array_mut().unwrap().retain(keep);
    result
}

/// A running chain whose programs take these ns, at this many runs a second.
fn live(costs: [f64; 2], runs: f64, with_stats: bool) -> Value {
    let figure = |metric: &str, program: Option<&str>, unit: &str, value: f64| {
        let mut params = json!({ "kind": "object", "source": "live", "entry": "parse" });
        if let Some(program) = program {
            params["program"] = json!(program);
        }
        let samples: Vec<f64> = (0..11).map(|nth| value * (0.995 + 0.001 * f64::from(nth))).collect();
        json!({ "benchmark": "profile", "metric": metric, "params": params, "unit": unit, "value": value, "samples": samples })
    };
    let total = costs[0] + costs[1];
    let mut measurements = Vec::new();
    for (program, cost) in ["parse", "route"].into_iter().zip(costs) {
        measurements.push(figure("share", Some(program), "%", 100.0 * cost / total));
        measurements.push(figure("cpu_time", Some(program), "%", cost * runs / 1e7));
    }
    if with_stats {
        measurements.push(figure("per_run", None, "ns", total));
    }
    json!({ "format": 1, "measurements": measurements })
}

#[test]
fn a_running_chain_is_judged_on_its_time_and_not_on_shares() {
    for with_stats in [false, true] {
        let old = live([100.0, 300.0], 1e6, with_stats);
        between(&old, &live([100.0, 100.0], 1e6, with_stats), "").exits(0).says("-50.0%").says("Verdict: faster");
        // The shares stay as they were.
        between(&old, &live([200.0, 600.0], 1e6, with_stats), "").exits(1).says("+100.0%");
        // The faster chain gets more traffic, and so the unchanged program takes more CPU time.
        between(&old, &live([100.0, 100.0], 1.8e6, with_stats), "").exits(0);
        between(&old, &live([100.0, 100.0], 1e6, with_stats), "--metric share").exits(1);
    }
    // Only a time per run is free of the traffic.
    let old = live([100.0, 300.0], 1e6, true);
    between(&old, &live([100.0, 300.0], 2e6, true), "").exits(0).says("profile per_run parse");
    between(&old, &live([100.0, 300.0], 2e6, false), "").exits(1).says("measure both with --stats");
    between(&fixture("profile-live"), &fixture("profile-live-idle"), "").exits(3).says("little or no traffic");
}

#[test]
fn a_run_of_one_length_is_judged_on_the_cost_of_that() {
    let bench = fixture("syscall-bench");
    between(&bench, &bench, "--threshold 1000%").exits(0).says("syscall per_syscall");
    let no_hops = |result| keeping(result, |figure| figure["params"]["hops"] == 0);
    for (name, metric) in [("chain", "per_run"), ("syscall", "per_syscall"), ("net", "timer_cost")] {
        let result = no_hops(fixture(name));
        between(&result, &result, "--threshold 1000%").exits(0).says(&format!("{name} {metric} direct hops=0"));
    }
    let old = no_hops(result("old", 4.0, 100.0));
    let mut slower = old.clone();
    slower["measurements"][0] = result("new", 4.0, 100.0)["measurements"][11].clone();
    slower["measurements"][0]["params"]["hops"] = json!(0);
    between(&old, &slower, "").exits(1).says("+100.0%");
}

#[test]
fn a_mistyped_metric_is_refused_with_the_nearest_name() {
    let new = result("new", 4.0, 100.0);
    against(&new, "--metric per_hop,per_rnu").refuses(r#""per_rnu", which is no metric; did you mean per_run?"#);
    against(&new, "--metric P99").refuses("did you mean p99?");
    // One list may serve several benchmarks.
    against(&new, "--metric per_hop,p99").exits(0).says("--metric p99 matches nothing");
}

#[test]
fn a_deciding_figure_that_the_new_side_lacks_is_inconclusive() {
    let old = fixture("counted-6.12");
    let direct = keeping(old.clone(), |figure| figure["params"]["kind"] == "direct");
    between(&old, &direct, "").exits(3).says("the new side lacks `chain per_hop indirect hops=32`");
    between(&old, &direct, "--metric first_hop").exits(3);
    assert_eq!(
        between(&old, &direct, "--json").json()["comparisons"][0]["lacking"][0],
        "chain per_hop indirect hops=32"
    );
    between(&direct, &old, "").exits(0);
    // What is known to be slower stays so.
    between(&fixture("counted-6.1"), &direct, "").exits(1);
    between(&old, &keeping(old.clone(), |figure| figure["metric"] != "per_hop"), "").exits(3);
    between(&old, &keeping(old.clone(), |_| false), "").exits(3);

    let mut refused = keeping(old.clone(), |figure| figure["params"]["kind"] != "direct");
    refused["skipped"] = json!([{ "kind": "direct", "reason": "it needs a later kernel" }]);
    between(&direct, &refused, "").exits(3).says("skipped direct: it needs a later kernel");
}

#[test]
fn a_missing_result_is_inconclusive_unless_a_like_one_was_compared() {
    let on = |kernel| result(kernel, 4.0, 100.0);
    let folders = |missing| [[on("6.1"), on("6.1")], [on("6.6"), on("6.6")], [on(missing), Value::Null]];
    between_folders(&folders("6.12"), "").exits(3).says("the new side has no result like host2");
    between_folders(&folders("6.6"), "").exits(0).says("not judged: host2");
}

#[test]
fn a_host_that_lacks_a_headline_casts_an_inconclusive_vote() {
    let fleet = |lacking: usize| {
        let mut pairs = vec![[result("6.1", 4.0, 100.0), result("6.1", 4.0, 100.0)]; 6];
        for [_, new] in &mut pairs[..lacking] {
            new["measurements"] = json!([]);
        }
        between_folders(&pairs, "")
    };
    fleet(1).exits(0).says("On host0: - Only on the old side, and not judged: chain per_hop");
    fleet(4).exits(3).says("chain per_hop direct hops=32 6 4");
}

#[test]
fn only_like_hosts_vote() {
    // Each edit parts six hosts into three sets of two. The cost doubles in the last set.
    type Edit = fn(&mut Value, usize);
    let edits: [(Edit, &str); 5] = [
        (|result, set| result["environment"]["kernel"] = json!(format!("6.{set}")), "kernel 6.2"),
        (|result, set| result["environment"]["cmdline"] = json!(format!("x={set}")), "cmdline x=2"),
        (|result, set| result["environment"]["bpf_jit_harden"] = json!(set), "bpf_jit_harden 2"),
        (|result, set| result["measurements"][0]["params"]["packet"] = json!(set), "packet 2"),
        (|result, set| result["proofs"] = json!([{ "checks": [format!("the object's digest is {set}")] }]), "object 2"),
    ];
    for (edit, distinction) in edits {
        let mut pairs = Vec::new();
        for set in [0, 0, 1, 1, 2, 2] {
            let mut pair = [result("6", 4.0, 100.0), result("6", if set == 2 { 8.0 } else { 4.0 }, 100.0)];
            for side in &mut pair {
                edit(side, set);
            }
            pairs.push(pair);
        }
        between_folders(&pairs, "")
            .exits(1)
            .says(&format!("A, {distinction} chain per_hop direct hops=32 2 0 +100.0%"));
    }

    // Hosts that now run one kernel are unlike if they came from different ones.
    let mut pairs = vec![[result("6.6", 4.0, 100.0), result("6.12", 4.0, 100.0)]; 5];
    pairs.push([result("6.1", 2.0, 100.0), result("6.12", 4.0, 100.0)]);
    let gate = between_folders(&pairs, "--json").exits(1).json();
    assert_eq!(gate["groups"][1]["differs_in"], json!({ "kernel": "6.1 → 6.12" }));
}

#[test]
fn a_hop_that_turns_indirect_is_named_and_fails_only_where_that_is_asked_for() {
    let sandbox = Sandbox::new();
    let mut direct = fixture("pipeline");
    direct["hops"].as_array_mut().unwrap().iter_mut().for_each(|hop| hop["form"] = json!("direct"));
    sandbox.write("direct.json", direct.to_string()).write("indirect.json", fixture("pipeline").to_string());
    let compare = |arguments: &str| sandbox.run(&format!("tailcost compare {arguments} --threshold 50%"));
    let sentence = "The hop from ipv4 to udp was direct, and is now indirect.";
    compare("direct.json indirect.json").exits(0).says(sentence);
    compare("direct.json indirect.json --deny-indirect-hops").exits(1).says(sentence);
    for sides in ["indirect.json direct.json", "indirect.json indirect.json"] {
        assert!(!compare(&format!("{sides} --deny-indirect-hops")).exits(0).stdout.contains("now indirect"));
    }
}
