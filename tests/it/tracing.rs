//! Tracing chains, on the hooks that any kernel has. `guests.rs` has the others.

use serde_json::{Value, json};

use crate::support::*;

/// Each byte is one read and one write.
pub fn copying(bytes: usize) -> String {
    format!("dd if=/dev/zero of=/dev/null bs=1 count={bytes} status=none")
}

/// The events that a result's proof counts.
pub fn events(result: &Value) -> usize {
    let check = result["proofs"][0]["checks"][0].as_str().unwrap();
    check
        .split(" made ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next()?.parse().ok())
        .unwrap_or_else(|| panic!("{check}"))
}

fn timed(sandbox: &Sandbox, flags: &str, command: &str) -> Value {
    sandbox.run(&format!("tailcost profile {flags} --json -- {command}")).exits(0).json()
}

#[test]
#[ignore = "needs root"]
fn a_raw_tracepoint_takes_its_arguments_from_ctx() {
    need_root();
    let sandbox = Sandbox::with_objects(&["agent"]);
    let programs = |number: i64| {
        sandbox.result(&format!("profile agent.o --ctx arg1={number} {QUICK}"))["paths"][0]["programs"].clone()
    };
    assert_eq!(programs(libc::SYS_read), json!(["on_syscall", "count"]));
    assert_eq!(programs(libc::SYS_openat), json!(["on_syscall", "count", "report"]));
    assert_eq!(figures(&sandbox.result(&format!("spread agent.o {QUICK}")), "mean").len(), 1);
    sandbox.run("tailcost profile agent.o --packet agent.o").refuses("takes no packet");
}

#[test]
#[ignore = "needs root"]
fn only_the_commands_process_tree_reaches_the_chain() {
    need_root();
    let sandbox = Sandbox::with_objects(&["traced"]);
    let mut stranger = sandbox.start(&format!("timeout 60 {}", copying(1 << 30)));
    let result =
        timed(&sandbox, "traced.o --entry on_tracepoint", &format!("sh -c '{0} & ({0}); wait'", copying(3000)));
    assert!(stranger.try_wait().unwrap().is_none());
    signal(&stranger, nix::sys::signal::Signal::SIGTERM);
    stranger.wait().unwrap();

    assert_eq!(events(&result), 6000);
    assert_eq!(
        result["paths"],
        json!([{ "programs": ["on_tracepoint", "on_tracepoint_work"], "fell_through": [], "returned": 0, "verdict": "0", "weight": 1.0 }])
    );
    let params = &figures(&result, "per_run")[0]["params"];
    assert_eq!([&params["attach"], &params["command"]], ["tracepoint/syscalls/sys_enter_write", "sh"]);
    sandbox.run("tailcost profile traced.o --entry on_tracepoint -- true").exits(3).says("true made 0 events");
}

/// The events take less time than one phase of sampling, in which none is timed.
#[test]
#[ignore = "needs root"]
fn a_command_whose_events_all_come_at_once_is_timed_whenever_that_is() {
    need_root();
    let sandbox = Sandbox::with_objects(&["traced"]);
    for delay in [0.008, 0.014, 0.02, 0.026] {
        let command = format!("sh -c 'sleep {delay}; exec {}'", copying(500));
        assert_eq!(events(&timed(&sandbox, "traced.o --entry on_tracepoint", &command)), 500);
    }
}

#[test]
#[ignore = "needs root"]
fn uprobes_and_timers_run_a_chain_too() {
    need_root();
    let sandbox = Sandbox::with_objects(&["traced"]);
    let source = "volatile long total; __attribute__((noinline)) void step(void) { for (int i = 0; i < 50000; i++) total++; }\n\
                  int main(void) { for (int i = 0; i < 2000; i++) step(); }";
    sandbox.write("steps.c", source).run("cc -O1 steps.c -o steps").exits(0);
    assert_eq!(events(&timed(&sandbox, "traced.o --entry on_uprobe --attach-to ./steps:step", "./steps")), 2000);
    assert_eq!(
        value(&timed(&sandbox, "traced.o --entry on_timer --attach-to 9973", "./steps"), "hops_per_run", "object"),
        1.0
    );
    sandbox
        .run("tailcost profile traced.o --entry on_uprobe --attach-to ./steps:stepp -- ./steps")
        .refuses("did you mean step?");
    sandbox.run("tailcost profile traced.o --entry on_uprobe -- ./steps").refuses("--attach-to");
    sandbox
        .run("tailcost profile traced.o --entry on_tracepoint --attach-to sched/none -- true")
        .refuses("has no tracepoint/sched/none");
    sandbox.run("tailcost profile traced.o --entry on_tracepoint").refuses("traced.o -- COMMAND");
}

#[test]
#[ignore = "needs root"]
fn the_command_runs_once_as_the_user_who_called_sudo_and_keeps_off_the_json() {
    need_root();
    let sandbox = Sandbox::with_objects(&["agent"]);
    let line = format!("tailcost profile agent.o --json -- sh -c 'echo $(id -u):$(id -G); {}; exit 3'", copying(3000));
    let run = Run::of(sandbox.command(&line).env("SUDO_UID", "54321").env("SUDO_GID", "54322"));
    assert_eq!(run.exits(0).stderr.matches("54321:54322\n").count(), 1, "{}", run.stderr);
    assert!(warns(&run.json(), "command-failed"));
    sandbox.run("tailcost profile agent.o -- ./missing").refuses("cannot run ./missing");
}

#[test]
#[ignore = "needs root"]
fn two_builds_take_turns_and_a_trace_shows_the_longest_way() {
    need_root();
    let sandbox = Sandbox::with_objects(&["agent"]);
    sandbox.compile_as("agent", "-DTHOROUGH", "thorough.o");
    let result = timed(&sandbox, &format!("agent.o --vs thorough.o --threshold {BEYOND_ANY_NOISE}"), &copying(20_000));
    assert!(result["verdict"].is_string());
    assert_eq!(result["vs"]["paths"][0]["programs"], json!(["on_syscall", "count"]));
    assert_eq!(list(&figures(&result, "vs_difference")[0]["samples"]).len(), 10);
    sandbox.run("tailcost profile agent.o --trace -- cat agent.o --version").exits(0).says("hop handlers[1] → report");
}

#[test]
#[ignore = "needs root"]
fn syscall_drives_an_agent_that_its_calls_reach() {
    need_root();
    let sandbox = Sandbox::with_objects(&["agent", "traced"]);
    let result = sandbox.result(&format!("syscall --object agent.o -w 0 -d 0.1 {QUICK}"));
    assert_eq!((list(&result["paths"]).len(), value(&result, "hops_per_run", "object")), (1, 1.0));
    // A load that found the core busy is left out, so their number varies.
    let replicates = list(&figure(&result, "per_run", "object")["samples"]).len();
    assert!(replicates > 1 && replicates == result["method"]["loads"], "{result}");
    sandbox
        .run("tailcost syscall --object traced.o --entry on_tracepoint -w 0")
        .refuses("calls of getpgid made 0 events");
    sandbox.run("tailcost syscall --entry on_syscall").refuses("--object");
}

#[test]
#[ignore = "needs clang"]
fn what_could_change_the_host_is_refused_before_anything_is_loaded() {
    let sandbox = Sandbox::with_objects(&["traced", "pipeline"]);
    for (arguments, cause) in [
        ("profile traced.o --entry signals", "signals calls bpf_send_signal"),
        ("profile traced.o --entry signals -- true", "signals calls bpf_send_signal"),
        ("profile traced.o --entry signals --trace", "signals calls bpf_send_signal"),
        ("syscall --object traced.o --entry signals", "signals calls bpf_send_signal"),
        ("profile traced.o --entry on_lsm -- true", "lsm/file_permission"),
        ("profile traced.o --entry on_cgroup -- true", "cgroup/dev"),
        ("profile traced.o --entry on_fentry --attach-to fmod_ret/security_file_open -- true", "could change"),
    ] {
        sandbox.run(&format!("tailcost {arguments}")).says(cause).refuses("tailcost matrix --kernel");
    }
    sandbox.run("tailcost profile pipeline.o -- true").refuses("net --object");
}

#[test]
#[ignore = "needs root"]
fn a_running_chain_is_sampled_for_as_long_as_the_command_runs() {
    need_root();
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    let object = crate::inspect::load(&sandbox, "pipeline.o");
    let id = crate::inspect::id_of(&object.progs().find(|program| program.name() == "ingress").unwrap());
    let result =
        sandbox.run(&format!("tailcost profile --id {id} --json -- sh -c 'sleep 0.3; touch done'")).exits(3).json();
    assert!(sandbox.path("done").exists() && result["method"]["seconds"].as_f64().unwrap() >= 0.3);
}

#[test]
#[ignore = "needs root"]
fn a_killed_run_leaves_no_program_and_no_command() {
    need_root();
    let sandbox = Sandbox::with_objects(&["agent"]);
    let child = sandbox.start("tailcost profile agent.o -- sh -c 'touch started; exec sleep 60'");
    eventually("the command has started", || sandbox.path("started").exists());
    leaves_nothing(child);
}
