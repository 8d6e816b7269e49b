//! `syscall` and `net`.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::*;

#[test]
#[ignore = "needs root"]
fn hits_match_the_calls_in_a_pid_namespace_with_several_producers_and_another_caller() {
    need_root();
    let sandbox = Sandbox::new();
    let other = sandbox.start("tailcost syscall --format bench -d 100");
    for launcher in ["", "unshare --pid --fork --mount-proc"] {
        for attach in ["tracepoint", "raw-tracepoint"] {
            let result = sandbox
                .run(&format!(
                    "{launcher} tailcost syscall -w 0 -d 0.1 -p 2 --kind mixed --hops 33 --attach {attach} {QUICK} --json"
                ))
                .exits(0)
                .json();
            assert_eq!(figures(&result, "per_syscall").len(), 3);
            assert_eq!(figures(&result, "throughput").len(), 3);
            assert_eq!(figure(&result, "per_hop", "mixed")["params"]["producers"], 2);
        }
    }
    leaves_nothing(other);
}

#[test]
#[ignore = "needs root"]
fn the_bench_format_is_the_selftests() {
    need_root();
    let run = Sandbox::new().run("tailcost syscall --format bench -w 1 -d 1 --isolate -q");
    let shapes: Vec<String> = run
        .exits(0)
        .stdout
        .lines()
        .map(|line| line.replace(|c: char| c.is_ascii_digit() || c == ' ' || c == '-', ""))
        .collect();
    let iteration = "Iter(.us):hits.M/s(.M/prod)";
    assert_eq!(shapes, [iteration, iteration, iteration, "Summary:throughput.±.Mops/s(.Mops/prod),latency.ns/op"]);
}

#[test]
fn impossible_requests_are_refused() {
    let sandbox = Sandbox::new();
    for (command, cause) in [
        ("tailcost syscall -a -p 1000", "cannot each be pinned"),
        ("tailcost syscall -d 0", "zero"),
        ("tailcost syscall --kind inline", "unknown kind"),
        ("tailcost net --packet-size 2000", "fragments"),
        ("tailcost net --prog-type socket", "tc and xdp"),
        ("env PATH=/nowhere tailcost net", "sudo apt install iperf3"),
    ] {
        sandbox.run(command).refuses(cause);
    }
}

#[test]
#[ignore = "needs root and iperf3"]
fn two_runs_at_once_each_prove_their_packets() {
    need_root();
    need_program("iperf3");
    let sandbox = Sandbox::new();
    let children = ["--prog-type xdp", "--traffic tcp"]
        .map(|flags| sandbox.start(&format!("tailcost net --kind direct --duration 0.1 {QUICK} {flags} --json")));
    for child in children {
        let result = Run::finished(child).exits(0).json();
        assert!(result["proofs"][0]["checks"][0].as_str().unwrap().ends_with("as many reached their end"));
        for metric in ["per_hop", "per_packet", "timer_cost", "throughput", "bit_rate", "test_run_per_hop"] {
            assert!(figure(&result, metric, "direct")["low"].is_f64(), "{metric}");
        }
    }
}

#[test]
#[ignore = "needs root and iperf3"]
fn an_object_is_timed_if_it_passes_its_traffic_and_refused_if_it_drops_it() {
    need_root();
    need_program("iperf3");
    let sandbox = Sandbox::with_objects(&["hazards"]);
    let result = sandbox.result(&format!("net --object hazards.o --entry leaf --duration 0.1 {QUICK}"));
    assert_eq!(figure(&result, "per_packet", "object")["params"]["entry"], "leaf");
    for traffic in ["udp", "tcp"] {
        sandbox
            .run(&format!("tailcost net --object hazards.o --entry drops --duration 0.1 --traffic {traffic}"))
            .refuses("drops or redirects");
    }
}

#[test]
#[ignore = "needs root and iperf3"]
fn the_wrapper_takes_the_hook_and_the_flags_of_its_object() {
    need_root();
    need_program("iperf3");
    let sandbox = Sandbox::new();
    for (section, pass) in [("tcx/egress", 0), ("xdp.frags", 2)] {
        sandbox.compile_as("hooks", &format!(r#"'-DENTRY_SECTION="{section}"' -DVERDICT={pass}"#), "hooks.o");
        let result = sandbox.result(&format!("net --object hooks.o --duration 0.1 {QUICK}"));
        assert_eq!(result["paths"][0]["programs"], serde_json::json!(["entry", "last"]));
    }
}

#[test]
#[ignore = "needs root and iperf3"]
fn the_death_of_iperf3_is_reported() {
    need_root();
    need_program("iperf3");
    let sandbox = Sandbox::new();
    let child = sandbox.start("tailcost net --duration 100");
    eventually("iperf3 runs", || children_of(&child).len() == 2);
    kill(Pid::from_raw(children_of(&child)[1].parse().unwrap()), Signal::SIGKILL).unwrap();
    Run::finished(child).refuses("iperf3 ended early");
}
