//! A file from a later release may hold metrics, units and clocks that this one has no name for.

use serde_json::{Value, json};
use tailcost::results::{Clock, ResultFile, Unit};

use crate::compare::result;
use crate::support::*;

/// A `chain` result under `clock` that also counts `misses` of the cache, which is no metric of this release.
fn later_result(label: &str, clock: &str, misses: f64) -> Value {
    let mut file = result(label, 4.0, 100.0);
    file["environment"]["clock"] = json!(clock);
    file["measurements"].as_array_mut().unwrap().push(json!({
        "benchmark": "chain",
        "metric": "cache_misses",
        "params": { "kind": "direct" },
        "unit": "misses",
        "value": misses,
    }));
    file
}

/// Three results that all count in ns, each by another clock.
fn with_three_clocks() -> Sandbox {
    let sandbox = Sandbox::new();
    for (label, clock) in [("a", "sundial"), ("b", "hourglass"), ("c", "hardware")] {
        sandbox.write(&format!("all/{label}.json"), later_result(label, clock, 7.0).to_string());
    }
    sandbox
}

#[test]
fn the_library_writes_back_what_it_does_not_know() {
    let sandbox = Sandbox::new();
    let written = later_result("a", "sundial", 7.0);
    sandbox.write("a.json", written.to_string());

    let read = ResultFile::read(sandbox.path("a.json")).unwrap().remove(0);
    assert_eq!(read.environment.clock, Clock::Unknown);
    let misses = read.measurements.last().unwrap();
    assert_eq!(misses.metric, "cache_misses");
    assert_eq!(misses.unit, Unit::Other("misses".to_owned()));
    assert!(read.headlines().all(|figure| figure.metric == "per_hop"));

    read.write(sandbox.path("again.json")).unwrap();
    let again = sandbox.json("again.json");
    assert_eq!(again["environment"]["clock"], "sundial");
    assert_eq!(again["measurements"], written["measurements"]);
    assert_eq!(ResultFile::read(sandbox.path("again.json")).unwrap(), [read]);
}

#[test]
fn an_unknown_metric_is_compared_by_name_and_gates_only_when_asked() {
    let sandbox = with_three_clocks();
    sandbox.write("worse.json", later_result("worse", "sundial", 14.0).to_string());
    sandbox
        .run("tailcost compare all/a.json worse.json --all")
        .exits(0)
        .says("chain cache_misses direct misses 7.00 14.00 +100.0%");
    let gated = sandbox.run("tailcost compare all/a.json worse.json --metric cache_misses --json").exits(1).json();
    let row = list(&gated["comparisons"][0]["measurements"]).last().unwrap();
    assert_eq!(row["metric"], "cache_misses");
    assert_eq!(row["unit"], "misses");
    assert_eq!(row["gates"], true);
}

#[test]
fn unknown_clocks_are_neither_compared_nor_pooled_with_others() {
    let sandbox = with_three_clocks();
    sandbox.run("tailcost compare all/a.json all/b.json").refuses("a has the sundial clock and b the hourglass clock");
    sandbox.run("tailcost compare all/c.json all/a.json").refuses("c has the hardware clock and a the sundial clock");
    sandbox
        .run("tailcost compare all all --pool")
        .refuses("the sundial clock and the hourglass clock cannot be pooled");
}

#[test]
fn every_export_names_an_unknown_metric_and_those_with_a_clock_name_that_too() {
    let sandbox = with_three_clocks();
    let export = |format: &str| sandbox.run(&format!("tailcost export all --metric cache_misses --format {format}"));
    export("csv").exits(0).says(",sundial,chain,cache_misses,,misses,7,").says(",hourglass,chain,cache_misses,");
    export("markdown").exits(0).says("| a | chain cache_misses direct | 7.00 | misses |");
    export("bencher").exits(0).says("a: chain cache_misses direct");
    export("github-benchmark").exits(0).says("a: chain cache_misses direct");

    let benchstat = export("benchstat");
    benchstat.exits(0).says("/metric=cache_misses 1 7 misses");
    let clocks: Vec<&str> = benchstat.stdout.lines().filter_map(|line| line.strip_prefix("clock: ")).collect();
    assert_eq!(clocks, ["sundial", "hourglass", "hardware"]);
}

#[test]
fn a_report_draws_each_clock_apart_and_under_its_name() {
    let sandbox = with_three_clocks();
    sandbox.run("tailcost report all").exits(0);
    let page = sandbox.read("report.html");
    for suffix in [", by the sundial clock", ", by the hourglass clock", ""] {
        assert_eq!(page.matches(&format!("<h2>Cost against chain length{suffix}</h2>")).count(), 1, "{suffix}");
    }
    assert!(page.contains("In a chain of 32, by the sundial clock, a direct hop costs 4.00&nbsp;±&nbsp;0.04 ns"));
    assert!(page.contains("In a chain of 32, a direct hop costs 4.00&nbsp;±&nbsp;0.04 ns"));
    assert_eq!(
        page.matches("<td>cache misses (direct hop)</td>").count(),
        3,
        "one bar is no chart, so the table has them"
    );

    sandbox
        .write("d.json", later_result("d", "sundial", 9.0).to_string())
        .run("tailcost report all/a.json d.json")
        .exits(0);
    assert!(sandbox.read("report.html").contains("<h2>cache misses, by the sundial clock</h2>"));

    sandbox.run("tailcost report all/a.json -o plot.svg").exits(0);
    let plot = sandbox.read("plot.svg");
    assert!(plot.contains("by the sundial clock"));
    assert!(plot.contains("ns per run"));
}
