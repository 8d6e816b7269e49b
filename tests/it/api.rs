//! The library's public surface, as releases have it. Most of the checks are that this file compiles.
//!
//! Add to this file when the surface grows. A line that has to change is a break for the library's users.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tailcost::chain::{self, Hops, Kind, Options, ProgType};
use tailcost::error::{InvalidInput, NoFigure, PermissionDenied, Refused, UnexpectedReturn};
use tailcost::results::{
    Clock, CoreState, Cycles, Environment, Form, Measurement, Params, ResultFile, Skipped, Unit, Warning,
};
use tailcost::results::{HopTaken, PathTaken, Proof};
use tailcost::{CompareOptions, Comparison, Finding, Inspection, ProfileOptions, Setup, Severity, Site, Verdict};

use crate::support::{ROOT, Run, Sandbox, need_root};

/// Compiles only if the type has all of the traits, and those that every public type has.
macro_rules! assert_traits {
    ($type:ty: $($bounds:tt)*) => {{
        fn check<T: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static + $($bounds)*>() {}
        check::<$type>();
    }};
}

fn from_json<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

#[test]
fn every_type_has_its_traits() {
    assert_traits!(Options: Default);
    assert_traits!(Hops: Copy + Ord + Hash + Display + FromStr<Err = tailcost::Error>);
    assert_traits!(Kind: Copy + Ord + Display + ValueEnum);
    assert_traits!(ProgType: Copy + Eq + ValueEnum);
    assert_traits!(ResultFile: Default + PartialEq + Serialize + DeserializeOwned);
    assert_traits!(Environment: Default + PartialEq + Serialize + DeserializeOwned);
    assert_traits!(Params: Default + PartialEq + Serialize + DeserializeOwned);
    assert_traits!(Measurement: PartialEq + Serialize + DeserializeOwned);
    assert_traits!(Cycles: PartialEq + Serialize + DeserializeOwned);
    assert_traits!(CoreState: Copy + Eq + Display);
    assert_traits!(Warning: Eq + Serialize + DeserializeOwned);
    assert_traits!(Skipped: Eq + Serialize + DeserializeOwned);
    assert_traits!(Clock: Copy + Default + Ord + Display + Serialize + DeserializeOwned);
    assert_traits!(Form: Copy + Ord + Display + Serialize + DeserializeOwned);
    assert_traits!(Setup: Default);
    assert_traits!(ProfileOptions: Default);
    assert_traits!(CompareOptions: Default);
    assert_traits!(Inspection: Eq);
    assert_traits!(Site: Eq);
    assert_traits!(Finding: Eq);
    assert_traits!(Comparison: Eq + Display);
    assert_traits!(Severity: Copy + Ord + Display);
    assert_traits!(Verdict: Copy + Ord + Display);
    assert_traits!(PathTaken: PartialEq + Serialize + DeserializeOwned);
    assert_traits!(HopTaken: Ord + Serialize + DeserializeOwned);
    assert_traits!(Proof: PartialEq + Serialize + DeserializeOwned);
    assert_traits!(InvalidInput: std::error::Error);
    assert_traits!(PermissionDenied: std::error::Error);
    assert_traits!(Refused: std::error::Error);
    assert_traits!(UnexpectedReturn: std::error::Error);
    assert_traits!(NoFigure: std::error::Error);
    assert_traits!(Unit: Ord + Display + Serialize + DeserializeOwned);
}

#[test]
fn every_function_has_its_signature() {
    let _: fn() -> ExitCode = tailcost::cli::main;
    let _: fn(&Options) -> Result<ResultFile, tailcost::Error> = chain::run;
    let _: fn(&Setup) -> Result<Inspection, tailcost::Error> = tailcost::inspect;
    let _: fn(&Setup, &ProfileOptions) -> Result<ResultFile, tailcost::Error> = tailcost::profile;
    let _: fn(&ResultFile, &ResultFile, &CompareOptions) -> Result<Comparison, tailcost::Error> = tailcost::compare;
    let _: fn(&ResultFile) -> Vec<(String, ResultFile)> = ResultFile::scenarios;
    let _: fn(u32) -> Result<Hops, tailcost::Error> = Hops::new;
    let _: fn(Hops) -> u32 = Hops::get;
    let _: fn(&Environment) -> Option<CoreState> = Environment::core_state;
    let _: fn(Kind) -> String = Kind::name;
    let _: fn(&Params, &str) -> Option<String> = Params::text;
    let _: fn(&Params, &str) -> Option<u64> = Params::number;
    let _: fn(tailcost::Error) -> anyhow::Error = std::convert::identity;
}

#[test]
fn options_have_their_fields_and_defaults() {
    let options = Options::default();
    let kinds: Vec<Kind> = options.kinds;
    let hops: Vec<Hops> = options.hops;
    let prog_type: ProgType = options.prog_type;
    let stack_bytes: u32 = options.stack_bytes;
    let saved_regs: u32 = options.saved_regs;
    let work: u32 = options.work;
    let cpu: Option<u32> = options.cpu;
    let seed: Option<u64> = options.seed;
    let precision_percent: f64 = options.precision_percent;
    let max_time: Option<Duration> = options.max_time;

    assert_eq!(kinds, [Kind::Direct, Kind::Indirect, Kind::Subprog]);
    assert!(hops.iter().map(|hops| hops.get()).eq(0..=33));
    assert_eq!(prog_type, ProgType::Tc);
    assert_eq!([stack_bytes, saved_regs, work], [0, 0, 0]);
    assert_eq!(cpu, None);
    assert_eq!(seed, None);
    assert_eq!(precision_percent, 1.5);
    assert_eq!(max_time, None);
}

#[test]
fn run_refuses_bad_options() {
    let mut options = Options::default();
    options.stack_bytes = 513;
    let error = chain::run(&options).unwrap_err();
    assert!(format!("{error:#}").contains("512") && error.is::<InvalidInput>(), "{error:#}");
}

#[test]
fn hops_run_from_0_to_33() {
    const ENDS: [Hops; 2] = [Hops::ZERO, Hops::MAX];
    assert_eq!(ENDS.map(Hops::get), [0, 33]);
    assert!(Hops::ZERO < Hops::MAX);
    assert_eq!(Hops::new(33).unwrap(), Hops::MAX);
    assert!(Hops::new(34).is_err());
    let eight: Hops = " 8 ".parse().unwrap();
    assert_eq!(format!("{eight} {eight:>3} {eight:?}"), "8   8 Hops(8)");
    assert!("34".parse::<Hops>().is_err());
    assert!("eight".parse::<Hops>().is_err());
}

#[track_caller]
fn assert_value_enum<T: ValueEnum + PartialEq + Debug>(variant: T, position: usize, name: &str, help: &str) {
    assert_eq!(T::value_variants()[position], variant);
    assert_eq!(T::from_str(name, false).unwrap(), variant);
    assert_eq!(T::from_str(&name.to_uppercase(), true).unwrap(), variant);
    let possible = variant.to_possible_value().unwrap();
    assert_eq!(possible.get_name(), name);
    assert_eq!(possible.get_help().unwrap().to_string(), help);
}

#[test]
fn kinds_have_their_order_names_and_help() {
    let kinds = [
        (Kind::Direct, "direct", "A tail call with a constant index"),
        (Kind::Indirect, "indirect", "A tail call whose index is known only at run time"),
        (Kind::IndirectRandom, "indirect-random", "The same, with a target that changes unpredictably"),
        (Kind::Subprog, "subprog", "A tail call made inside a bpf2bpf function"),
        (Kind::Mixed, "mixed", "Runs alternate between direct and subprog"),
        (Kind::Inline, "inline", "No call: the next program's code follows"),
        (Kind::Call, "call", "A call to a static bpf2bpf function"),
        (Kind::Global, "global", "A call to a global function"),
        (Kind::Freplace, "freplace", "A call to a global function that an extension program replaces"),
        (Kind::Loop, "loop", "One round of the bpf_loop helper"),
        (Kind::Gotox, "gotox", "A jump through a jump table"),
        (Kind::Miss, "miss", "A tail call into an empty slot"),
    ];
    assert_eq!(Kind::value_variants().len(), kinds.len());
    assert!(Kind::value_variants().is_sorted());
    for (position, (kind, name, help)) in kinds.into_iter().enumerate() {
        assert_value_enum(kind, position, name, help);
        assert_eq!(usize::from(kind as u8), position);
        assert_eq!(kind.name(), name);
        assert_eq!(format!("{kind:>16}"), format!("{name:>16}"));
    }
}

#[test]
fn program_types_have_their_order_names_and_help() {
    let types = [
        (ProgType::Tc, "tc", "A traffic-control classifier"),
        (ProgType::Xdp, "xdp", "An XDP program"),
        (ProgType::Socket, "socket", "A socket filter"),
    ];
    assert_eq!(ProgType::value_variants().len(), types.len());
    for (position, (prog_type, name, help)) in types.into_iter().enumerate() {
        assert_value_enum(prog_type, position, name, help);
        assert_eq!(usize::from(prog_type as u8), position);
    }
}

/// Checks that the variants are in order, and that each has its name in JSON and when it is printed.
#[track_caller]
fn assert_named<T: Ord + Debug + Display + Serialize + DeserializeOwned>(variants: &[(T, &str)]) {
    for (variant, name) in variants {
        assert_eq!(format!("{variant:>14}"), format!("{name:>14}"));
        assert_eq!(json!(variant), json!(name));
        assert_eq!(from_json::<T>(json!(name)), *variant);
    }
    assert!(variants.is_sorted_by(|earlier, later| earlier.0 < later.0));
}

#[test]
fn clocks_forms_and_units_have_their_order_and_names() {
    assert_named(&[(Clock::Hardware, "hardware"), (Clock::Instructions, "instructions")]);
    assert_eq!([Clock::Hardware as u8, Clock::Instructions as u8], [0, 1]);
    assert_eq!(Clock::default(), Clock::Hardware);

    assert_named(&[(Form::Direct, "direct"), (Form::Indirect, "indirect"), (Form::Unknown, "unknown")]);
    assert_eq!([Form::Direct as u8, Form::Indirect as u8, Form::Unknown as u8], [0, 1, 2]);
    assert_eq!(from_json::<Form>(json!("of a later release")), Form::Unknown);

    assert_named(&[
        (Unit::Nanoseconds, "ns"),
        (Unit::Instructions, "insns"),
        (Unit::OpsPerSecond, "ops/s"),
        (Unit::PacketsPerSecond, "packets/s"),
        (Unit::BitsPerSecond, "bits/s"),
        (Unit::Percent, "%"),
        (Unit::Count, "count"),
        (Unit::Other(String::from("cycles")), "cycles"),
    ]);
}

#[test]
fn a_result_has_its_fields() {
    let result: ResultFile = from_json(json!({
        "format": 1, "tool": "a tool", "label": "a label", "date": "2026-01-01T00:00:00Z", "partial": true,
        "environment": { "kernel": "6.1", "arch": "x86_64", "cpu": "a CPU", "spectre_v2": "IBRS", "clock": "instructions" },
        "measurements": [],
        "skipped": [{ "kind": "gotox", "reason": "a reason" }],
        "warnings": [{ "code": "a-later-code", "message": "a message" }],
    }));
    let texts: [String; 2] = [result.tool, result.label];
    let date: Option<String> = result.date;
    let partial: bool = result.partial;
    let measurements: Vec<Measurement> = result.measurements;
    assert_eq!(texts, ["a tool", "a label"]);
    assert_eq!(date.as_deref(), Some("2026-01-01T00:00:00Z"));
    assert!(partial);
    assert!(measurements.is_empty());

    let environment: Environment = result.environment;
    let texts: [String; 4] = [environment.kernel, environment.arch, environment.cpu, environment.spectre_v2];
    let clock: Clock = environment.clock;
    assert_eq!(texts, ["6.1", "x86_64", "a CPU", "IBRS"]);
    assert_eq!(clock, Clock::Instructions);

    let skipped: Vec<Skipped> = result.skipped;
    let texts: [&String; 2] = [&skipped[0].kind, &skipped[0].reason];
    assert_eq!(texts, ["gotox", "a reason"]);

    let warnings: Vec<Warning> = result.warnings;
    let texts: [&String; 2] = [&warnings[0].code, &warnings[0].message];
    assert_eq!(texts, ["a-later-code", "a message"]);
}

#[test]
fn a_measurement_has_its_fields_and_parameters() {
    let measurement: Measurement = from_json(json!({
        "benchmark": "chain", "metric": "per_hop", "params": { "kind": "direct", "hops": 32 }, "unit": "ns",
        "value": 4.0, "low": 3.0, "high": 5.0, "mean": 4.5, "samples": [3.5, 4.5], "form": "direct", "estimated": true,
        "cycles": { "value": 12.0, "low": 11.0, "high": 13.0 }, "busy": 6.0,
    }));
    let texts: [String; 2] = [measurement.benchmark, measurement.metric];
    let unit: Unit = measurement.unit;
    let value: f64 = measurement.value;
    let optional: [Option<f64>; 3] = [measurement.low, measurement.high, measurement.mean];
    let samples: Vec<f64> = measurement.samples;
    let form: Option<Form> = measurement.form;
    let estimated: bool = measurement.estimated;
    assert_eq!(texts, ["chain", "per_hop"]);
    assert_eq!(unit, Unit::Nanoseconds);
    assert_eq!(value, 4.0);
    assert_eq!(optional, [Some(3.0), Some(5.0), Some(4.5)]);
    assert_eq!(samples, [3.5, 4.5]);
    assert_eq!(form, Some(Form::Direct));
    assert!(estimated);

    let cycles: Cycles = measurement.cycles.unwrap();
    let in_cycles: (f64, Option<f64>, Option<f64>) = (cycles.value, cycles.low, cycles.high);
    let busy: Option<f64> = measurement.busy;
    assert_eq!(in_cycles, (12.0, Some(11.0), Some(13.0)));
    assert_eq!(busy, Some(6.0));

    let params: Params = measurement.params;
    assert_eq!(params.text("hops").as_deref(), Some("32"));
    assert_eq!(params.text("absent"), None);
    assert_eq!(params.number("hops"), Some(32));
    assert_eq!(params.number("kind"), None);
    let pairs: Vec<(&str, String)> = params.iter().collect();
    assert_eq!(pairs, [("hops", "32".to_owned()), ("kind", "direct".to_owned())]);
    assert_eq!(json!(params), json!({ "hops": 32, "kind": "direct" }));
}

#[test]
fn a_result_is_read_and_written_at_any_kind_of_path() {
    let read: Result<Vec<ResultFile>, tailcost::Error> =
        ResultFile::read(format!("{ROOT}/tests/fixtures/results/chain.json"));
    let results = read.unwrap();
    let sandbox = Sandbox::new();
    let path = sandbox.path("copy.json");
    let written: Result<(), tailcost::Error> = results[0].write(&path);
    written.unwrap();
    results[0].write(path.to_str().unwrap()).unwrap();
    assert_eq!(ResultFile::read(Path::new(&path)).unwrap(), results);
    assert!(ResultFile::read(sandbox.path("absent.json")).unwrap_err().is::<InvalidInput>());
}

#[test]
fn each_benchmark_has_its_headlines() {
    for (name, metric, count) in [
        ("chain", "per_hop", 3),
        ("spread", "mean", 2),
        ("syscall", "per_hop", 4),
        ("net", "per_hop", 2),
        ("net-object", "per_packet", 1),
        ("profile", "per_run", 1),
        ("profile-live-stats", "share", 4),
    ] {
        let results = ResultFile::read(format!("{ROOT}/tests/fixtures/results/{name}.json")).unwrap();
        let headlines: Vec<&Measurement> = results[0].headlines().collect();
        assert_eq!(headlines.len(), count, "{name}");
        for headline in headlines {
            assert_eq!(headline.metric, metric, "{name}");
        }
    }
}

fn saved(name: &str) -> ResultFile {
    ResultFile::read(format!("{ROOT}/tests/fixtures/results/{name}.json")).unwrap().remove(0)
}

fn quick_profile(setup: &Setup) -> Result<ResultFile, tailcost::Error> {
    let mut options = ProfileOptions::default();
    options.max_time = Some(Duration::from_millis(10));
    tailcost::profile(setup, &options)
}

#[test]
fn an_inspection_has_its_fields() {
    let mut setup = Setup::of_object(format!("{ROOT}/tests/fixtures/objects/pipeline.o"));
    let Inspection { sites, findings, longest_path, .. } = tailcost::inspect(&setup).unwrap();
    assert_eq!(longest_path.unwrap(), ["ingress", "ipv4", "udp", "reflect"]);
    let Site { function, form, target, .. } = sites.into_iter().find(|site| site.target.is_none()).unwrap();
    assert_eq!((function.as_str(), form, target), ("ipv4", Form::Indirect, None));
    if cfg!(target_arch = "x86_64") {
        let [Finding { code, severity, functions, message, remedy, .. }] = &findings[..] else {
            panic!("{findings:?}")
        };
        assert_eq!(
            (code.as_str(), *severity, &functions[..]),
            ("indirect-site", Severity::Warning, &["ipv4".to_owned()][..])
        );
        assert!(message.starts_with("pipeline.c:103") && remedy.contains("hot index"));
    }
    setup.entry = Some("absent".to_owned());
    for wrong in [setup, Setup::default(), Setup::of_file("absent.toml"), Setup::of_object(format!("{ROOT}/README.md"))]
    {
        assert!(tailcost::inspect(&wrong).unwrap_err().is::<InvalidInput>());
        assert!(quick_profile(&wrong).unwrap_err().is::<InvalidInput>());
    }
}

#[test]
fn a_comparison_has_its_verdict_and_its_terms() {
    let (old, new) = (saved("counted-6.1"), saved("counted-6.12"));
    let mut options = CompareOptions::default();
    let comparison = tailcost::compare(&old, &new, &options).unwrap();
    assert!(comparison.verdict == Verdict::Slower && comparison.to_string().ends_with("Verdict: regression.\n"));
    (options.threshold_percent, options.allow_changed_verdict) = (Some(100.0), true);
    assert_eq!(tailcost::compare(&old, &new, &options).unwrap().verdict, Verdict::SlowerUnderThreshold);
    assert!(tailcost::compare(&old, &saved("chain"), &options).unwrap_err().is::<InvalidInput>());
    options.threshold_percent = Some(f64::NAN);
    assert!(tailcost::compare(&old, &new, &options).unwrap_err().is::<InvalidInput>());
}

#[test]
fn a_result_has_its_proofs_paths_and_hops() {
    let result = saved("pipeline");
    let PathTaken { programs, fell_through, returned, verdict, weight, per_run, .. } = result.paths[0].clone();
    assert_eq!(programs, ["ingress", "ipv4", "udp", "reflect"]);
    assert_eq!((fell_through.len(), returned, verdict.as_str(), weight), (0, 3u32, "XDP_TX (3)", 1.0));
    assert!(per_run.is_some_and(|ns: f64| ns > 0.0));
    let HopTaken { from, to, form, .. } = &result.hops[result.hops.iter().position(|hop| hop.from == "ipv4").unwrap()];
    assert_eq!((from.as_str(), to.as_str(), *form), ("ipv4", "udp", Form::Indirect));
    let Proof { kind, form, cause, checks, code, .. } = saved("chain").proofs.remove(0);
    assert_eq!((kind.as_str(), form, cause), ("direct", Some(Form::Direct), None::<String>));
    assert!(checks.iter().any(|check| check.contains("JIT image")) && !code.is_empty());
}

#[test]
#[ignore = "needs root"]
fn profile_tells_its_errors_apart_and_leaves_its_caller_as_it_was() {
    need_root();
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    let of_file = |text: &str| quick_profile(&Setup::of_file(sandbox.write("s.toml", text).path("s.toml")));
    let place = || {
        (
            std::fs::read_link("/proc/thread-self/ns/net").unwrap(),
            nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(0)),
        )
    };
    let before = place();
    let scenarios = "objects = ['pipeline.o']\n[[scenarios]]\nname = 'a'\n[[scenarios]]\nname = 'b'\nentry = 'udp'";
    let paths =
        of_file(scenarios).unwrap().scenarios().into_iter().map(|(name, part)| (name, part.paths[0].programs.len()));
    assert_eq!(Vec::from_iter(paths), [("a".to_owned(), 4), ("b".to_owned(), 2)]);
    assert_eq!(place(), before);

    assert!(of_file("objects = ['pipeline.o']\nexpect_return = 'XDP_DROP'").unwrap_err().is::<UnexpectedReturn>());
    sandbox.write("bad.c", "__attribute__((section(\"xdp\"))) int bad(int *ctx) { return ctx[100]; }");
    sandbox.run("clang -O2 -g -target bpf -c bad.c").exits(0);
    assert!(of_file("objects = ['bad.o']").unwrap_err().is::<Refused>());
}

/// It runs itself again without capabilities, and with nothing between the library and the terminal.
#[test]
#[ignore = "needs root"]
fn the_library_prints_nothing_and_says_when_it_lacks_privileges() {
    const NAME: &str = "api::the_library_prints_nothing_and_says_when_it_lacks_privileges";
    if let Ok(may_load) = std::env::var("MAY_LOAD") {
        print!("[");
        let outcome = quick_profile(&Setup::of_object(format!("{ROOT}/tests/fixtures/objects/pipeline.o")));
        print!("]");
        match outcome {
            Ok(result) => assert!(may_load == "yes" && !result.warnings.is_empty()),
            Err(error) => assert!(may_load == "no" && error.is::<PermissionDenied>(), "{error:#}"),
        }
        return;
    }
    need_root();
    let test = format!("'{}' {NAME} --exact --ignored --nocapture", std::env::current_exe().unwrap().display());
    for (may_load, wrapper) in [("yes", "env"), ("no", "setpriv --bounding-set -all --inh-caps -all")] {
        let sandbox = Sandbox::new();
        let run = Run::of(sandbox.command(&format!("{wrapper} {test}")).env("MAY_LOAD", may_load));
        assert!(run.exits(0).stdout.contains("[]") && run.stderr.is_empty(), "{run:?}");
    }
}
