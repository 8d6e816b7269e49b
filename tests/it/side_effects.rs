//! What a user's chain may take from the machine, and what it may not do to it.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

/// Runs a shell script in a new network namespace, which has a veth pair with the indexes 7 and 8. In the script,
/// `$0` is the binary under test.
fn beside_a_veth(sandbox: &Sandbox, script: &str) -> Run {
    need_root();
    need_program("ip");
    // With no address, an interface sends nothing by itself.
    let set_up = "ip link add near index 7 type veth peer far index 8 && \
                  ip link set near addrgenmode none up && ip link set far addrgenmode none up";
    sandbox.run(&format!("unshare --net sh -c '{set_up} && {script}' tailcost"))
}

#[test]
#[ignore = "needs root and iperf3"]
fn a_chain_that_sends_does_so_to_a_dummy_in_a_namespace_of_its_own() {
    need_program("iperf3");
    let sandbox = Sandbox::with_objects(&["state"]);
    let chain = "state.o --entry mirrors --set port=7 -o result.json";
    for command in [
        format!("profile {chain} {QUICK}"),
        format!("profile {chain} {QUICK} --vs state.o --threshold {BEYOND_ANY_NOISE}"),
        format!("spread {chain} {QUICK}"),
        format!("net --object {chain} --duration 0.1 {QUICK}"),
    ] {
        let run = beside_a_veth(&sandbox, &format!("$0 {command} >&2 && ip -json -statistics link show near"));
        assert_eq!(run.exits(0).json()[0]["stats64"]["tx"]["packets"], 0, "{command}");
        let result = sandbox.json("result.json");
        assert_eq!(result["paths"][0]["programs"], json!(["mirrors", "slow"]), "{command}");
        assert!(warns(&result, "own-namespace"));
    }
}

#[test]
#[ignore = "needs root"]
fn lookups_use_the_chosen_namespace_and_a_chain_that_sends_is_refused_there() {
    let sandbox = Sandbox::with_objects(&["state"]);
    // The command starts in a further namespace, which lacks the pair.
    let run = |flags: &str| {
        beside_a_veth(
            &sandbox,
            &format!("unshare --net $0 profile state.o --set port=7 {QUICK} --json {flags}; exit $?"),
        )
    };
    let programs = |flags| run(flags).exits(0).json()["paths"][0]["programs"].clone();
    assert_eq!(programs("--entry routes"), json!(["routes"]));
    assert_eq!(programs("--entry routes --netns /proc/$$/ns/net"), json!(["routes", "slow"]));
    run("--entry mirrors --netns /proc/$$/ns/net").refuses("bpf_clone_redirect");
    run("--entry routes --netns state.o").refuses("/run/netns/NAME");
}

#[test]
#[ignore = "needs root"]
fn loads_share_their_maps_and_stay_within_memory_and_descriptors() {
    need_root();
    let sandbox = Sandbox::with_objects(&["state"]);
    let profile = "profile state.o --entry reads_table --max-time 2 --precision 0.001";
    sandbox.run(&format!("tailcost {profile} --max-memory 50M")).refuses("the map table takes 64 MB");

    // The table takes 64 MB, so this has no room for a second one.
    let result = sandbox.result(&format!("{profile} --max-memory 100M"));
    assert!(result["method"]["loads"].as_u64().unwrap() > 1 && warns(&result, "fewer-loads"), "{result}");

    let run = sandbox.run(&format!("prlimit --nofile=100:100 tailcost {profile}"));
    run.exits(0).says("to stay within 100 descriptors");
    sandbox.run(&format!("prlimit --nofile=12:12 tailcost {profile}")).refuses("ulimit -n");
}

#[test]
#[ignore = "needs root"]
fn ctrl_c_ends_any_pass() {
    need_root();
    let sandbox = Sandbox::with_objects(&["state"]);
    // The first finds the chain being made ready, and the others find it in the survey or the timing.
    for programs_loaded in [1, 6, 20] {
        let child = sandbox.start("tailcost profile state.o --entry sweeps --max-time 100 --precision 0.001");
        eventually("it has loaded", || programs_of(&child).len() >= programs_loaded);
        signal(&child, Signal::SIGINT);
        Run::finished(child).exits(130);
    }
}
