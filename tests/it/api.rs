//! The library's public surface, as release 0.1.0 has it. Most of the checks are that this file compiles.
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
use tailcost::results::{
    Clock, CoreState, Cycles, Environment, Form, Measurement, Params, ResultFile, Skipped, Unit, Warning,
};

use crate::support::{ROOT, Sandbox};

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
    assert_traits!(Unit: Ord + Display + Serialize + DeserializeOwned);
}

#[test]
fn every_function_has_its_signature() {
    let _: fn() -> ExitCode = tailcost::cli::main;
    let _: fn(&Options) -> Result<ResultFile, tailcost::Error> = chain::run;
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
    assert!(format!("{error:#}").contains("512"), "{error:#}");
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
    assert!(ResultFile::read(sandbox.path("absent.json")).is_err());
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
