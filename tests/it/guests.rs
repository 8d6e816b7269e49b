//! What only other kernels can show. Each guest boots once, for all tests: to add a test, add its command to the
//! guest's list and ask for it by the same words.
//!
//! The name of a test that needs the arm64 build starts with `arm64_guest`, by which `make test` can leave it out.

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::support::*;

const ALL_KINDS: &str = "chain --kind all";
const SYSCALL: &str = "syscall";
const PROFILE: &str = "profile pipeline.o --vs merged.o";
const TUNE: &str = "tune tuning.o --entry first";
const SPREAD: &str = "spread --kind direct --long-share 50";
const STATE: [&str; 4] = [
    "profile state.o --entry limits --state fresh",
    "profile state.o --entry tosses",
    "profile state.o --entry sweeps",
    "spread state.o --entry sweeps",
];
const MORE_WORK: &str = "profile more.o --entry fills_ring --vs state.o";
const GROWN: &str = "profile inlined.o --entry to_functions --vs grown.o --threshold 50%";
const BY_LINE: &str = "profile pipeline.o --by line --max-time 1";
const SETUP: &str = "profile --setup lb/balancer.toml";
const AGENT: [&str; 2] =
    ["profile traced.o --entry on_raw_tracepoint", "syscall --object traced.o --entry on_raw_tracepoint"];
/// The commands that make the events come after `---`.
const HOOKS: [&str; 5] = [
    "profile traced.o --entry on_kprobe --- dd if=/init of=/copy bs=1 count=3000",
    "profile traced.o --entry on_fentry --- dd if=/init of=/copy bs=1 count=3000",
    "profile traced.o --entry on_lsm --- dd if=/init of=/copy bs=1 count=3000",
    "profile traced.o --entry on_cgroup --- sh -c 'for a in 1 2 3 4 5 6 7 8; do for b in 1 2 3 4 5 6; do : </dev/console; done; done'",
    "profile traced.o --entry signals --- dd if=/init of=/copy bs=1 count=3000",
];
/// The first leaves a dispatcher running, with an extension in it. It must come after all that count.
const EXTENSION: [&str; 4] = [
    "profile traced.o --entry on_raw_tracepoint --- ./extend",
    "profile --name dispatch --duration 0.1",
    "top --duration 0.5",
    "inspect --name dispatch",
];
/// It is only a way to run the loader of `refusals.rs`.
const LOADS: &str = "profile traced.o --entry on_raw_tracepoint --- ./load all";
const TIMERS: [&str; 4] = [
    "net --kind direct --timer clock",
    "net --kind direct --timer fexit",
    "net --kind direct --timer kprobe",
    "net --kind direct --timer stats",
];

struct Guest {
    flags: &'static str,
    commands: &'static [&'static str],
    replies: OnceLock<Vec<Value>>,
}

const fn guest(flags: &'static str, commands: &'static [&'static str]) -> Guest {
    Guest { flags, commands, replies: OnceLock::new() }
}

static OLD: Guest = guest("--arch x86_64 --kernel debian:6.1", &[ALL_KINDS, SYSCALL, TIMERS[2], TUNE, LOADS]);
static STABLE: Guest = guest(
    "--arch x86_64 --kernel debian:6.12",
    &[ALL_KINDS, SYSCALL, PROFILE, SPREAD, STATE[0], STATE[1], STATE[2], STATE[3], MORE_WORK, SETUP, AGENT[0], GROWN],
);
/// The same kernel again, so that two cores share its commands.
static STABLE_HOOKS: Guest = guest(
    "--arch x86_64 --kernel debian:6.12",
    &[
        AGENT[1],
        HOOKS[0],
        HOOKS[1],
        HOOKS[2],
        HOOKS[3],
        HOOKS[4],
        LOADS,
        EXTENSION[0],
        EXTENSION[1],
        EXTENSION[2],
        EXTENSION[3],
    ],
);
static NEWEST: Guest = guest(
    "--arch x86_64 --kernel debian:latest",
    &[ALL_KINDS, BY_LINE, TIMERS[0], TIMERS[1], TIMERS[2], TIMERS[3], LOADS],
);
static HIDDEN: Guest = guest(
    "--arch x86_64 --kernel debian:6.1 --cmdline sysctl.kernel.kptr_restrict=2",
    &["chain --kind direct --hops 1"],
);
static ARM64: Guest = guest("--arch arm64 --kernel debian:6.12", &[ALL_KINDS, SYSCALL, PROFILE, TUNE]);

impl Guest {
    fn result(&self, command: &str) -> Value {
        serde_json::from_str(self.reply(command)["stdout"].as_str().unwrap()).unwrap()
    }

    fn reply(&self, command: &str) -> &Value {
        let replies = self.replies.get_or_init(|| {
            let sandbox = crate::setup::balancer();
            for name in ["pipeline", "state", "traced", "inlined", "tuning"] {
                sandbox.compile_as(name, "", &format!("{name}.o"));
            }
            sandbox.compile_as("pipeline", "-DMERGE_DISPATCH", "merged.o").compile_as("state", "-DCALLS=200", "more.o");
            sandbox.compile_as("inlined", "-DFIRST=237", "grown.o");
            if self.commands.contains(&EXTENSION[0]) {
                sandbox.compile_as("extension", "", "dispatcher.o").compile_as(
                    "extension",
                    "-DEXTENSION",
                    "extension.o",
                );
                sandbox.run(&format!("cc -O2 -Wa,-I. '{ROOT}/tests/programs/extend.c' -lbpf -o extend")).exits(0);
            }
            if self.commands.contains(&LOADS) {
                std::fs::copy(crate::refusals::loader(), sandbox.path("load")).unwrap();
            }
            let commands: Vec<String> = self
                .commands
                .iter()
                .map(|command| {
                    format!("-- {command} ").replacen(" --- ", " --json --- ", 1)
                        + if command.contains(" --- ") { "" } else { "--json" }
                })
                .collect();
            let flags = format!("{} --clock instructions --log console.log", self.flags);
            list(&sandbox.run(&format!("tailcost in-guest {flags} {}", commands.join(" "))).exits(0).json()).to_vec()
        });
        let position = self.commands.iter().position(|known| *known == command).expect("the guest lists the command");
        let reply = &replies[position];
        assert_eq!(reply["status"], 0, "{command}: {}", reply["stderr"]);
        reply
    }
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn a_direct_hop_is_11_instructions_on_6_1_and_17_on_6_12() {
    need_guests();
    for (guest, count) in [(&OLD, 11.0), (&STABLE, 17.0)] {
        let result = guest.result(ALL_KINDS);
        assert_eq!(value(&result, "per_hop", "direct"), count);
        assert_eq!(figure(&result, "per_hop", "direct")["unit"], "insns");
        assert_eq!(2.0 * value(&result, "per_hop", "mixed"), count + value(&result, "per_hop", "subprog"));
        assert_eq!(list(&result["skipped"]).iter().map(|skip| &skip["kind"]).collect::<Vec<_>>(), ["gotox"]);
    }
}

fn assert_system_calls_count_as_test_runs(guest: &Guest) {
    let calls = guest.result(SYSCALL);
    let chain = guest.result(ALL_KINDS);
    // The last program of these chains counts hits, so its frame is a few instructions longer.
    for (metric, slack) in [("per_hop", 0.5), ("first_hop", 16.0)] {
        for kind in ["direct", "subprog", "mixed"] {
            let in_calls = value(&calls, metric, kind);
            let in_test_runs = value(&chain, metric, kind);
            assert!(
                (in_calls - in_test_runs).abs() < slack,
                "{}: {metric} of {kind}: {in_calls}, {in_test_runs}",
                guest.flags
            );
        }
    }
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn hops_under_system_calls_count_as_under_a_test_run() {
    need_guests();
    assert_system_calls_count_as_test_runs(&OLD);
    assert_system_calls_count_as_test_runs(&STABLE);
}

#[test]
#[ignore = "needs QEMU, Debian's kernels and the arm64 build"]
fn arm64_guest_counts_hops_under_system_calls_as_under_a_test_run() {
    need_arm64_guests();
    assert_system_calls_count_as_test_runs(&ARM64);
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn the_newest_kernel_runs_every_kind() {
    need_guests();
    let result = NEWEST.result(ALL_KINDS);
    assert_eq!(figures(&result, "per_hop").len(), 12);
    assert!(value(&result, "per_hop", "freplace") > value(&result, "per_hop", "global"));
    assert!(value(&result, "per_hop", "gotox") > value(&result, "per_hop", "inline"));
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn all_four_timers_agree() {
    need_guests();
    let mut cases = Vec::new();
    for timer in TIMERS {
        cases.push((&NEWEST, timer));
    }
    cases.push((&OLD, TIMERS[2]));
    for (guest, timer) in cases {
        let result = guest.result(timer);
        let traffic = value(&result, "per_hop", "direct");
        let test_run = value(&result, "test_run_per_hop", "direct");
        assert!((traffic / test_run - 1.0).abs() < 0.05, "{timer}: {traffic} against {test_run}");
    }
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn an_object_and_a_mixture_are_counted() {
    need_guests();
    let profile = STABLE.result(PROFILE);
    assert!(value(&profile, "per_run", "object").fract() == 0.0 && value(&profile, "vs_difference", "object") < -20.0);
    // Half of the runs take 32 hops of 17 instructions, and the others none.
    let spread = STABLE.result(SPREAD);
    assert!(
        (value(&spread, "sd", "direct") / (16.0 * 17.0) - 1.0).abs() < 0.03
            && value(&spread, "noise_floor", "direct") == 0.0
    );
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn a_chain_with_state_is_counted_on_the_paths_that_it_takes() {
    need_guests();
    let [always, tosses, sweeps, spread] = STATE.map(|command| STABLE.result(command));
    let per_run = |result: &Value| value(result, "per_run", "object");
    let slow = per_run(&always);
    assert!(slow > 1000.0 && (0.45..0.6).contains(&(per_run(&tosses) / slow)), "{slow} and {tosses}");
    let mut path_costs: Vec<f64> =
        list(&tosses["paths"]).iter().map(|path| path["per_run"].as_f64().unwrap()).collect();
    path_costs.sort_by(f64::total_cmp);
    assert!(path_costs[0] < 0.1 * slow && (0.9..1.1).contains(&(path_costs[1] / slow)), "{path_costs:?} and {slow}");

    // A sweep makes a quarter of the slow path's calls for each run, and a loop goes round each call.
    for mean in [per_run(&sweeps), value(&spread, "mean", "object")] {
        assert!((0.25..0.5).contains(&(mean / slow)), "{mean} and {slow}");
    }
    let twice_the_calls = STABLE.result(MORE_WORK);
    let saved = -value(&twice_the_calls, "vs_difference", "object");
    assert!((0.9..1.0).contains(&(saved / slow)), "{saved} and {slow}");
}

#[test]
#[ignore = "needs root, QEMU and Debian's kernels"]
fn a_full_disk_is_blamed_and_not_the_kernel() {
    need_root();
    need_guests();
    let fill = "mkdir full && mount -t tmpfs -o size=4k none full && head -c 4096 /dev/zero >full/zeros";
    let matrix = "$0 matrix --kernel debian:6.1 --clock instructions --out full -- chain --kind direct --hops 1";
    Sandbox::new()
        .run(&format!("unshare --mount sh -c '{fill} && {matrix}' tailcost"))
        .exits(2)
        .says(".log: No space left");
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn with_the_image_hidden_the_figure_stands_and_its_form_is_unknown() {
    need_guests();
    let result = HIDDEN.result(HIDDEN.commands[0]);
    assert!(
        figure(&result, "per_hop", "direct")["form"] == "unknown"
            && value(&result, "per_hop", "direct") == 11.0
            && warns(&result, "form-unknown")
    );
}

#[test]
#[ignore = "needs QEMU, Debian's kernels and the arm64 build"]
fn arm64_guest_is_counted_decoded_and_named() {
    need_arm64_guests();
    let result = ARM64.result(ALL_KINDS);
    assert!(value(&result, "per_hop", "direct") == 24.0 && figure(&result, "per_hop", "direct")["form"] == "indirect");
    assert_eq!(result["environment"]["arch"], "aarch64");
    assert_eq!(result["environment"]["cpu"], "Arm Cortex-A72");
    // The direct kind has no constant but its map's address.
    let code = result["proofs"][0]["code"].to_string();
    assert!(code.contains("<address>") && !code.contains("movk    x") && !code.contains("0xffff8"), "{code}");
    assert_eq!(value(&ARM64.result(PROFILE), "hops_per_run", "object"), 3.0);
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn a_set_up_file_travels_with_its_objects_and_its_scenarios_share_a_boot() {
    need_guests();
    let result = STABLE.result(SETUP);
    let [known, new] = figures(&result, "per_run")[..] else { panic!("{result}") };
    assert_eq!([&known["params"]["scenario"], &new["params"]["scenario"]], ["known flow", "new flow"]);
    assert!(new["value"].as_f64() > known["value"].as_f64());
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn one_chain_counts_the_same_on_every_hook_and_under_every_driver() {
    need_guests();
    let exact = value(&STABLE.result(AGENT[0]), "per_run", "object");
    assert!((200.0..250.0).contains(&exact), "{exact}");
    // A tail call skips the start of a prologue, and a timer's tick may fall in any event.
    for command in [AGENT[1], HOOKS[0], HOOKS[1], HOOKS[2], HOOKS[3]] {
        let result = STABLE_HOOKS.result(command);
        let figure = figure(&result, "per_run", "object");
        let samples = list(&figure["samples"]).iter().map(|sample| sample.as_f64().unwrap());
        let nearest = samples.map(|count| (count - exact).abs()).fold(f64::INFINITY, f64::min);
        assert!(nearest < 15.0, "{command}: {figure}, and {exact} under a test run");
        assert_eq!(value(&result, "hops_per_run", "object"), 1.0);
    }
    assert!(crate::tracing::events(&STABLE_HOOKS.result(HOOKS[4])) > 6000);
}

/// Each program's count, by its name.
fn counts<'a>(result: &'a Value, metric: &str) -> Vec<(&'a str, f64)> {
    let count = |figure: &'a Value| (figure["params"]["program"].as_str().unwrap(), figure["value"].as_f64().unwrap());
    figures(result, metric).into_iter().map(count).collect()
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn added_instructions_are_counted_in_the_program_that_has_them() {
    need_guests();
    let result = STABLE.result(GROWN);
    let [entry, ("functions", worker)] = counts(&result, "self_time")[..] else { panic!("{result}") };
    assert!(entry.1 < 40.0 && (1400.0..1500.0).contains(&worker), "{entry:?}, {worker}");
    assert_eq!(counts(&result, "vs_self_time"), [entry, ("functions", worker + 37.0)]);
    for command in [PROFILE, STATE[0], STATE[1], STATE[2], MORE_WORK, AGENT[0]] {
        let result = STABLE.result(command);
        assert!(
            !warns(&result, "not-counted") && !counts(&result, "self_time").is_empty(),
            "{command}: {}",
            result["warnings"]
        );
    }
}

/// The dearest line is an indirect site, which has about an eighth of the chain's instructions.
#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn samples_in_a_counting_guest_pile_up_on_no_line() {
    need_guests();
    let result = NEWEST.result(BY_LINE);
    let lines = &result["breakdown"]["line"]["parts"];
    let samples: Vec<f64> = list(lines).iter().map(|line| line["samples"].as_f64().unwrap()).collect();
    assert!(samples.len() > 10 && samples[0] < 0.25 * samples.iter().sum::<f64>(), "{lines}");
}

#[test]
#[ignore = "needs QEMU, Debian's kernels and the arm64 build"]
fn arm64_guest_counts_each_program() {
    need_arm64_guests();
    let result = ARM64.result(PROFILE);
    let names: Vec<&str> = counts(&result, "self_time").into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["ingress", "ipv4", "udp", "reflect"], "{}", result["warnings"]);
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn an_extension_and_the_chain_that_it_starts_are_followed() {
    need_guests();
    let live = STABLE_HOOKS.result(EXTENSION[1]);
    assert!(share_of(&live, "worker") > 50.0, "{live}");
    assert!(live["proofs"].to_string().contains("slot0 of dispatch is replaced by the extension front"));
    assert!(crate::stacks::folded(&live).iter().any(|stack| stack == "dispatch;front;worker"));
    let top = STABLE_HOOKS.result(EXTENSION[2]);
    let [chain] = list(&top["chains"]) else { panic!("{top}") };
    assert_eq!((&chain["entry"], &chain["programs"][0]["name"]), (&"dispatch".into(), &"worker".into()));
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn inspect_follows_an_extension() {
    need_guests();
    let description = STABLE_HOOKS.result(EXTENSION[3]);
    assert_eq!(description["extensions"], json!([{ "program": "front", "target": "dispatch", "function": "slot0" }]));
    assert_eq!(description["longest_path"], json!(["dispatch", "worker"]));
    let [site] = list(&description["sites"]) else { panic!("{description}") };
    assert_eq!([&site["function"], &site["form"], &site["target"]], ["front", "direct", "worker"]);
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn a_case_is_refused_by_the_kernels_that_inspect_names() {
    need_guests();
    for guest in [&STABLE_HOOKS, &OLD, &NEWEST] {
        let release = guest.result(LOADS)["environment"]["kernel"].clone();
        let printed = guest.reply(LOADS)["stderr"].as_str().unwrap();
        crate::refusals::assert_kernel_agrees(release.as_str().unwrap(), printed, true);
    }
}

#[test]
#[ignore = "needs QEMU and Debian's kernels"]
fn savings_are_counted_exactly_add_up_and_recommend_nothing() {
    need_guests();
    let result = OLD.result(TUNE);
    let saving = |change: &str| {
        let figure =
            figures(&result, "saving").into_iter().find(|figure| figure["params"]["change"] == change).unwrap();
        assert_eq!(figure["unit"], "insns");
        figure["value"].as_f64().unwrap()
    };
    assert!(saving("guard") > 0.0 && saving("guard").fract() == 0.0 && saving("split") > 0.0, "{result}");
    assert_eq!(saving("together"), saving("guard") + saving("split"));
    assert!(list(&result["tuning"]["rewrites"]).iter().all(|rewrite| rewrite["recommended"] == false));
}

#[test]
#[ignore = "needs QEMU, Debian's kernels and the arm64 build"]
fn arm64_guest_is_offered_no_rewrite() {
    need_arm64_guests();
    let tuning = &ARM64.result(TUNE)["tuning"];
    assert!(
        list(&tuning["rewrites"]).is_empty() && tuning["no_direct_form"].to_string().contains("only x86-64"),
        "{tuning}"
    );
}
