use nix::sys::signal::Signal;

use crate::support::*;

#[test]
#[ignore = "needs root"]
fn the_default_run_has_every_length_with_its_proof_and_fits_a_screen() {
    need_root();
    let sandbox = Sandbox::new();
    let run = sandbox.run(&format!("tailcost {QUICK} -o result.json --label mine"));
    assert!(run.exits(0).says("95% interval").stdout.lines().count() <= 24);
    assert!(!run.stdout.contains("Estimator"), "the small print is behind --verbose");
    let result = sandbox.json("result.json");
    assert_eq!(figures(&result, "per_run").len(), 3 * 34);
    assert_eq!(result["label"], "mine");
    for (kind, form) in [("direct", CONSTANT_FORM), ("indirect", "indirect"), ("subprog", CONSTANT_FORM)] {
        let hop = figure(&result, "per_hop", kind);
        assert!(
            hop["form"] == form && hop["params"]["hops"] == 32 && hop["low"].is_f64() && hop["mean"].is_f64(),
            "{hop}"
        );
        assert_eq!(hop["samples"].as_array().unwrap().len(), result["method"]["loads"]);
        assert!(value(&result, "replicate_sd", kind) > 0.0);
    }
    assert!(result["reference"]["value"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "needs root"]
fn every_kind_runs_or_is_skipped_in_every_type_and_its_code_holds_no_address() {
    need_root();
    let sandbox = Sandbox::new();
    for prog_type in ["tc", "socket", "xdp"] {
        let line = format!(
            "chain --kind all --hops 33 --prog-type {prog_type} --stack 64 --saved-regs 4 --work 3 --repeat 100 --rounds 1"
        );
        let result = sandbox.result(&line);
        // A result has no `skipped` field if the kernel took every kind.
        let skipped = result["skipped"].as_array().cloned().unwrap_or_default();
        assert_eq!(figures(&result, "per_hop").len() + skipped.len(), 12);
        for skip in skipped {
            assert!(skip["kind"] == "freplace" || skip["kind"] == "gotox" || skip["kind"] == "loop", "{skip}");
        }
        // Each load has other addresses, so two listings are equal only if they hold none.
        assert!(!list(&result["proofs"][0]["code"]).is_empty());
        assert_eq!(proofs_but_for_returns(&result), proofs_but_for_returns(&sandbox.result(&line)));
    }
}

/// With the mitigation of Indirect Target Selection, a return is a `ret` or a jump to a thunk, by where it lands.
fn proofs_but_for_returns(result: &serde_json::Value) -> String {
    let mut proofs = result["proofs"].clone();
    for proof in proofs.as_array_mut().unwrap() {
        let is_of_a_return = |line: &str| ["ret", "int3", "jmp     <kernel>"].contains(&line.trim());
        if let Some(code) = proof["code"].as_array_mut() {
            code.retain(|line| !is_of_a_return(line.as_str().unwrap()));
        }
    }
    proofs.to_string()
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    for (arguments, cause) in [
        ("--hops 34", "33"),
        ("--hops 9..3", "reversed"),
        ("--kind sideways", "indirect-random"),
        ("--cpu 1000", "offline"),
        ("--stack 513", "512"),
        ("--max-time 0", "zero"),
        ("--precision NaN", "percentage"),
        ("-o missing/result.json", "cannot write"),
    ] {
        sandbox.run(&format!("tailcost chain {arguments}")).refuses(cause);
    }
}

#[test]
#[ignore = "needs root"]
fn missing_capabilities_are_named() {
    need_root();
    let sandbox = Sandbox::new();
    sandbox
        .run("setpriv --bounding-set=-all tailcost chain --hops 1")
        .says("CAP_BPF")
        .refuses(&format!("sudo {TAILCOST} chain --hops 1"));
    sandbox.run("setpriv --bounding-set=-all tailcost doctor").refuses("fail privileges");
    sandbox.run("tailcost doctor").exits(0).says("ok JIT on");
}

#[test]
#[ignore = "needs root"]
fn without_cap_perfmon_a_constant_index_is_indirect_and_says_why() {
    need_root();
    need(cfg!(target_arch = "x86_64"), "an x86-64 machine, since no other JIT has the direct form");
    need(
        !std::fs::read_to_string("/proc/cmdline").unwrap().contains("mitigations=off"),
        "a kernel that mitigates Spectre v1; boot without mitigations=off",
    );
    let sandbox = Sandbox::new();
    let weaker = format!("setpriv --bounding-set=-perfmon,-sys_admin tailcost chain --kind direct --hops 1 {QUICK}");
    sandbox.run(&weaker).exits(0).says("direct indirect*").says("CAP_PERFMON");
    sandbox.run(&format!("{weaker} --prog-type xdp")).exits(0).says("whole nanoseconds");
}

#[test]
#[ignore = "needs root"]
fn a_signal_loses_one_batch_and_ctrl_c_saves_what_is_complete() {
    need_root();
    let sandbox = Sandbox::new();
    let child = sandbox.start("tailcost chain --kind direct --hops 1 --repeat 1000000 --rounds 1000 -o partial.json");
    let loads_past = |count| eventually("more loads are made", || programs_of(&child).len() > count);
    loads_past(6);
    for _ in 0..5 {
        signal(&child, Signal::SIGSTOP);
        signal(&child, Signal::SIGCONT);
    }
    loads_past(programs_of(&child).len() + 4);
    signal(&child, Signal::SIGINT);
    Run::finished(child).exits(130);
    let result = sandbox.json("partial.json");
    assert_eq!(result["partial"], true);
    let loads = list(&figure(&result, "per_hop", "direct")["samples"]).len();
    assert!((2..1000).contains(&loads), "{loads}");
}

#[test]
#[ignore = "needs root"]
fn kill_9_leaves_nothing() {
    need_root();
    let child = Sandbox::new()
        .command("tailcost chain --prog-type xdp --precision 0.001 --max-time 100")
        .current_dir("/")
        .spawn()
        .unwrap();
    eventually("it has loaded chains", || programs_of(&child).len() > 200);
    leaves_nothing(child);
}

#[test]
#[ignore = "needs root and iperf3"]
fn statistics_that_someone_switched_on_are_noticed() {
    need_root();
    need_program("iperf3");
    let sandbox = Sandbox::new();
    let holder = sandbox.start("tailcost net --timer stats --duration 100");
    eventually("statistics are on", || children_of(&holder).len() == 2);
    assert!(warns(&sandbox.result(&format!("chain --hops 1 {QUICK}")), "stats-enabled"));
    leaves_nothing(holder);
}

#[test]
#[ignore = "needs root"]
fn the_library_measures_and_its_file_reads_back() {
    need_root();
    let sandbox = Sandbox::new();
    let mut options = tailcost::chain::Options::default();
    options.kinds = vec![tailcost::chain::Kind::Direct];
    options.hops = vec![tailcost::chain::Hops::new(2).unwrap()];
    options.precision_percent = 100.0;
    let result = tailcost::chain::run(&options).unwrap();
    assert_eq!(result.headlines().map(|figure| figure.params.number("hops")).collect::<Vec<_>>(), [Some(2)]);
    result.write(sandbox.path("result.json")).unwrap();
    assert_eq!(tailcost::results::ResultFile::read(sandbox.path("result.json")).unwrap(), [result]);
}
