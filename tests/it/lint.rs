//! `inspect` as a step of CI: one entry, known findings, and annotations.

use serde_json::json;

use crate::support::*;

const INSPECT: &str = "tailcost inspect chain.o --arch x86_64";
const ADDED_SITE: &str = "    bpf_tail_call(ctx, &stages, ctx->rx_queue_index);\n";

/// Builds the example pipeline in a repository's folder, after `edit` has changed its source.
fn build(sandbox: &Sandbox, edit: impl Fn(String) -> String) {
    let source = std::fs::read_to_string(format!("{ROOT}/examples/pipeline.c")).unwrap();
    sandbox.write(".git", "").write("bpf, v2/a b.c", edit(source));
    let include = format!("-I/usr/include/{}-linux-gnu", std::env::consts::ARCH);
    // The debug information then names a folder that is not here, as after a build in a container.
    let elsewhere = "-fdebug-compilation-dir=/build/src";
    sandbox.run(&format!("clang -O2 -g -target bpf {include} {elsewhere} -c 'bpf, v2/a b.c' -o chain.o")).exits(0);
}

fn with_site_in(function: &str) -> impl Fn(String) -> String {
    let start = format!("int {function}(struct xdp_md *ctx) {{\n");
    move |source| format!("\n\n{}", source.replace(&start, &format!("{start}{ADDED_SITE}")))
}

fn line_of(sandbox: &Sandbox, text: &str) -> usize {
    sandbox.read("bpf, v2/a b.c").lines().position(|line| line.ends_with(text.trim_end())).unwrap() + 1
}

#[test]
fn only_new_findings_are_denied_however_lines_move() {
    let sandbox = Sandbox::new();
    build(&sandbox, |source| source);
    let mut earlier = sandbox.run(&format!("{INSPECT} --json")).json();
    sandbox.write("known.json", earlier.to_string());
    for finding in earlier["findings"].as_array_mut().unwrap() {
        let as_first_released = ["code", "function", "source", "message", "remedy", "at_stake"];
        finding.as_object_mut().unwrap().retain(|field, _| as_first_released.contains(&field.as_str()));
    }
    sandbox.write("released.json", earlier.to_string());

    build(&sandbox, |source| format!("\n\n\n{source}"));
    sandbox.run(&format!("{INSPECT} --deny indirect-site")).exits(1);
    for known in ["known.json", "released.json"] {
        let run = sandbox.run(&format!("{INSPECT} --known-findings {known} --deny indirect-site,replaceable-hop"));
        run.exits(0).says("No new findings");
    }
    for function in ["tcp", "ipv4"] {
        build(&sandbox, with_site_in(function));
        sandbox.run(&format!("{INSPECT} --known-findings released.json --deny indirect-site")).exits(1);
        let run = sandbox.run(&format!("{INSPECT} --known-findings known.json"));
        run.exits(1).says(&format!("denied indirect-site: a b.c:{}, in {function}", line_of(&sandbox, ADDED_SITE)));
        assert!(!run.stderr.contains("protocols"), "{}", run.stderr);
    }
    for wrong in ["", "{\"format\": 1, \"measurements\": []}", "[[]]", "{\"findings\": [{}]}"] {
        sandbox
            .write("wrong.json", wrong)
            .run(&format!("{INSPECT} --known-findings wrong.json"))
            .refuses("inspect --json");
    }
}

#[test]
fn annotations_are_on_their_lines_in_the_repository() {
    let sandbox = Sandbox::new();
    build(&sandbox, |source| source);
    let line = line_of(&sandbox, "protocol);");
    let printed = sandbox.run(&format!("{INSPECT} --format github")).exits(0).stdout.clone();
    let start =
        format!("::warning file=bpf%2C v2/a b.c,line={line},title=tailcost indirect-site::In ipv4: the tail call");
    assert!(printed.starts_with(&start) && printed.lines().count() == 1, "{printed}");
    let from_below = "env -C 'bpf, v2' tailcost inspect ../chain.o --arch x86_64 --format github";
    assert_eq!(sandbox.run(from_below).stdout, printed);
    let denied = sandbox.run(&format!("{INSPECT} --format github --deny replaceable-hop:udp"));
    assert_eq!(denied.exits(1).stdout.matches("::error file=").count(), 1);

    let log = sandbox.run(&format!("{INSPECT} --format sarif")).exits(0).json();
    let [result] = list(&log["runs"][0]["results"]) else { panic!("{log}") };
    let place = json!({ "artifactLocation": { "uri": "bpf%2C%20v2/a%20b.c" }, "region": { "startLine": line } });
    assert_eq!(result["locations"][0]["physicalLocation"], place);
    assert!(list(&log["runs"][0]["tool"]["driver"]["rules"]).iter().any(|rule| rule["id"] == result["ruleId"]));
}

#[test]
fn an_entry_limits_what_is_shown_and_denied() {
    let sandbox = Sandbox::with_objects(&["hazards"]);
    let inspect = |flags: &str| sandbox.run(&format!("tailcost inspect hazards.o {flags}"));
    inspect("--deny warning --entry marks_packet")
        .exits(0)
        .says("From marks_packet: 2 programs, 1 program array, 1 site");
    inspect("--deny error --entry endless").exits(0);
    inspect("--deny warning --entry endless").exits(1);
    inspect("--deny error --entry deep_stack").exits(1);
    inspect("--deny error:hop --entry endless").refuses("which the entry does not lead to");
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    for (arguments, meant) in [
        ("inspect pipeline.o --entry ingres", "ingress"),
        ("inspect pipeline.o --deny indirect-sites", "indirect-site"),
        ("inspect pipeline.o --deny hop-limit:ip4", "ipv4"),
        ("inspect pipeline.o --slot stage:0=udp", "stages"),
        ("inspect pipeline.o --prog-type xpd", "xdp"),
        ("inspect pipeline.o --arch arm46", "arm64"),
        ("inspect pipeline.o --format serif", "sarif"),
        ("inspect pipeline.o --entyr udp", "--entry"),
        ("inspcet pipeline.o", "inspect"),
        ("profile pipeline.o --entry ingres", "ingress"),
        ("profile pipeline.o --expect-return XDP_PAS", "XDP_PASS"),
        ("chain --kind indirct", "indirect"),
        ("chain --prog-type xpd", "xdp"),
        ("explain --kind dirct", "direct"),
    ] {
        sandbox.run(&format!("tailcost {arguments}")).refuses(&format!("did you mean {meant}?"));
    }
}

#[test]
fn a_shared_function_is_judged_for_each_program_that_calls_it() {
    let sandbox = Sandbox::with_objects(&["returns"]);
    let inspect = |flags: &str| sandbox.run(&format!("tailcost inspect returns.o --arch x86_64 {flags}"));
    inspect("--deny indirect-site:in_a_row_3").exits(1).says("different constants (0, 1)");
    inspect("--deny unknown-form,indirect-site:in_loop_33").exits(0);
    assert_eq!(inspect("--entry in_loop_33 --json").json()["sites"][0]["form"], "direct");
}

#[test]
fn only_slots_that_are_tried_one_straight_after_another_may_be_spare() {
    let sandbox = Sandbox::with_objects(&["returns"]);
    for (entry, status) in [("dispatcher", 0), ("guarded", 1), ("with_default", 1)] {
        sandbox.run(&format!("tailcost inspect returns.o --entry {entry} --deny empty-slot")).exits(status);
    }
}
