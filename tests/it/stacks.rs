//! Where the time goes inside a chain. `bench/lines.py` shows how near the shares come.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use libbpf_rs::{MapCore, Object, ProgramInput};
use serde_json::{Value, json};

use crate::inspect::{id_of, load};
use crate::support::*;

/// With this many samples, chance hides no part of a twentieth, and does not put a part before one of twice its size.
const ENOUGH_SAMPLES: u64 = 500;

/// A profile with enough samples. On a crowded CPU, a brief one has only some dozens.
fn well_sampled(sandbox: &Sandbox, arguments: &str) -> Value {
    let profile = |seconds| sandbox.result(&format!("profile {arguments} --max-time {seconds}"));
    let mut results = [0.3, 2.0, 8.0, 30.0].into_iter().map(profile);
    results.find(|result| all_samples(result) >= ENOUGH_SAMPLES).expect("too few samples, even in 30 s")
}

fn samples_of(stack: &Value) -> u64 {
    list(&stack["counts"]).iter().map(|count| count.as_u64().unwrap()).sum()
}

fn all_samples(result: &Value) -> u64 {
    list(&result["stacks"]["samples"]).iter().map(samples_of).sum()
}

/// The names in each stack, joined as in a folded file.
pub fn folded(result: &Value) -> Vec<String> {
    let stacks = &result["stacks"];
    let name = |place: &Value| stacks["frames"][place.as_u64().unwrap() as usize]["name"].as_str().unwrap();
    let names = |stack: &Value| list(&stack["frames"]).iter().map(name).collect::<Vec<_>>().join(";");
    list(&stacks["samples"]).iter().map(names).collect()
}

#[track_caller]
fn part<'a>(result: &'a Value, by: &str, name: &str) -> &'a Value {
    let parts = list(&result["breakdown"][by]["parts"]);
    parts.iter().find(|part| part["name"] == name).unwrap_or_else(|| panic!("no {name} in {}", result["breakdown"][by]))
}

/// The names of the dearest parts, in order.
fn dearest<'a>(result: &'a Value, by: &str, count: usize) -> Vec<&'a str> {
    list(&result["breakdown"][by]["parts"]).iter().take(count).map(|part| part["name"].as_str().unwrap()).collect()
}

/// Does `work` while this thread's runs of one of an object's programs keep a CPU busy.
pub fn while_running<T: Send>(object: &Object, entry: &str, work: impl FnOnce(u32) -> T + Send) -> T {
    let entry = object.progs_mut().find(|program| program.name() == entry).unwrap();
    let (id, is_done) = (id_of(&entry), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let working = scope.spawn(|| (work(id), is_done.store(true, Ordering::Relaxed)).0);
        while !is_done.load(Ordering::Relaxed) && !working.is_finished() {
            entry.test_run(ProgramInput { data_in: Some(&[0; 64]), repeat: 30_000, ..Default::default() }).unwrap();
        }
        working.join().unwrap()
    })
}

#[test]
#[ignore = "needs root"]
fn inlined_functions_come_from_dwarf_or_the_source_or_the_lines_alone() {
    need_root();
    let sandbox = Sandbox::new();
    // The first object has its DWARF and no source, the second its source and no DWARF, and the third neither.
    sandbox
        .compile_as("inlined", &format!("'-fdebug-prefix-map={ROOT}=/gone'"), "dwarf.o")
        .compile_as("inlined", "", "source.o");
    for (from, to) in [("dwarf.o", "neither.o"), ("source.o", "source.o")] {
        let mut bytes = std::fs::read(sandbox.path(from)).unwrap();
        let name = bytes.windows(11).rposition(|word| word == b".debug_info").unwrap();
        bytes[name + 7] = b'u';
        sandbox.write(to, bytes);
    }
    let split = |object| well_sampled(&sandbox, &format!("{object} --entry to_functions --by function,line"));
    // clang takes a line's text from the file, so the first has none.
    for (object, text) in [("dwarf.o", None), ("source.o", Some("MULTIPLY(800, value);"))] {
        let result = split(object);
        assert_eq!(BTreeSet::from_iter(dearest(&result, "function", 3)), ["heavy", "middling", "light"].into());
        assert_eq!(result["breakdown"]["line"]["parts"][0]["text"].as_str(), text);
        assert!(folded(&result).contains(&"to_functions;functions;heavy".to_owned()));
        let has_way_in = result["breakdown"].to_string().contains("(no line, in to_functions)");
        assert!(!(object == "dwarf.o" && has_way_in), "the entry's prologue has a share");
    }
    let result = split("neither.o");
    let lines = dearest(&result, "line", 2).into_iter().map(|line| format!("functions, {line}"));
    assert_eq!(BTreeSet::from_iter(dearest(&result, "function", 2).into_iter().map(String::from)), lines.collect());
}

#[test]
#[ignore = "needs root"]
fn a_lookup_is_charged_to_its_map_when_it_is_inlined_or_inner_or_passed_on() {
    need_root();
    let sandbox = Sandbox::with_objects(&["inlined", "pipeline"]);
    let object = load(&sandbox, "inlined.o");
    let live = while_running(&object, "to_nested", |id| {
        sandbox.result(&format!("profile --id {id} --by map,helper --duration 1 --frequency 9973"))
    });
    for result in [well_sampled(&sandbox, "inlined.o --entry to_nested --by map,helper"), live] {
        assert_eq!(part(&result, "map", "tables[*]")["lines"][0]["text"], "bpf_map_lookup_elem(table, &key);");
        for map in ["flows_by_their_address", "settings"] {
            let lines = list(&part(&result, "map", map)["lines"]);
            assert!(lines.iter().any(|line| line["text"] == "return bpf_map_lookup_elem(map, &key) != NULL;"), "{map}");
        }
        for map in ["settings or tables[*]", "(a map chosen at run time)"] {
            assert_eq!(part(&result, "map", map)["lines"][0]["text"], "bpf_map_lookup_elem(chosen, &key);");
        }
        assert_eq!(dearest(&result, "helper", 5), ["bpf_map_lookup_elem", "bpf_probe_read_kernel"]);
        assert_eq!(part(&result, "helper", "bpf_probe_read_kernel")["lines"][0]["with"], Value::Null);
        for line in list(&part(&result, "helper", "bpf_map_lookup_elem")["lines"]) {
            assert!(line["text"].as_str().is_none_or(|text| text.contains("bpf_map_lookup_elem(")), "{line}");
        }
    }
    // The line has nothing but the lookup, whose end the verifier inlines.
    let hashed = well_sampled(&sandbox, "inlined.o --entry to_maps --by map,line");
    let of_map = &part(&hashed, "map", "flows_by_their_address")["lines"][0];
    let of_line = part(&hashed, "line", of_map["name"].as_str().unwrap());
    assert!(of_map["samples"].as_f64().unwrap() >= 0.95 * of_line["samples"].as_f64().unwrap(), "{of_map}, {of_line}");
    let pipeline = sandbox.result("profile pipeline.o --by map --max-time 1");
    assert_eq!(dearest(&pipeline, "map", 5), ["answered"]);
    assert!(folded(&pipeline).contains(&"ingress;ipv4;udp;answer;bpf_map_lookup_elem".to_owned()));
}

#[test]
#[ignore = "needs root"]
fn a_difference_is_traced_to_its_program_and_its_function() {
    need_root();
    let sandbox = Sandbox::with_objects(&["inlined"]);
    sandbox.compile_as("inlined", "-DFIRST=3000", "next-inlined.o");
    let run = sandbox.run("tailcost profile inlined.o --entry to_functions --vs next-inlined.o --max-time 1");
    run.says("where it differs inlined.o next-inlined.o").says("program functions").says("function light");
    assert!(!run.stdout.contains("program to_functions"), "{}", run.stdout);
}

#[test]
#[ignore = "needs root"]
fn a_running_chain_names_its_hops_its_targets_and_an_array_that_was_emptied() {
    need_root();
    let sandbox = Sandbox::with_objects(&["shares"]);
    let object = load(&sandbox, "shares.o");
    let sample = |id| sandbox.run(&format!("tailcost profile --id {id} --duration 0.5 --frequency 9973 -o live.json"));
    while_running(&object, "one", sample).exits(0).says("in the hops and their thunks").says("Array jumps: [3] eight");
    let result = sandbox.json("live.json");
    assert_eq!(result["arrays"][0]["slots"], json!({"1": "two", "2": "four", "3": "eight"}));
    if CONSTANT_FORM == "direct" {
        assert!(folded(&result).contains(&"one;two;four;eight".to_owned()));
    }
    assert!(!result["stacks"].to_string().contains("bpf_helpers.h"), "a site has the line of its wrapper");
    sandbox.run("tailcost export live.json --format folded").exits(0).says(";eight");

    let jumps = object.maps().find(|map| map.name() == "jumps").unwrap();
    (1..4u32).for_each(|slot| jumps.delete(&slot.to_ne_bytes()).unwrap());
    while_running(&object, "one", sample).exits(0).says("the array jumps is empty");
}

#[test]
fn a_comparison_says_where_the_difference_lies_and_names_its_sides_by_their_files() {
    let sandbox = Sandbox::new();
    let mut grown = fixture("profile-stacks");
    // The dearest stack gets as many samples again, and the run as much longer as they stand for.
    let all = all_samples(&grown);
    let samples = grown["stacks"]["samples"].as_array_mut().unwrap();
    let dearest = samples.iter_mut().max_by_key(|stack| samples_of(stack)).unwrap();
    let factor = 1.0 + samples_of(dearest) as f64 / all as f64;
    dearest["counts"] = list(&dearest["counts"]).iter().map(|count| 2 * count.as_u64().unwrap()).collect();
    fn scale(value: &mut Value, factor: f64) {
        match value {
            Value::Number(number) => *value = json!(number.as_f64().unwrap() * factor),
            Value::Array(items) => items.iter_mut().for_each(|item| scale(item, factor)),
            Value::Object(fields) => {
                fields.iter_mut().filter(|(name, _)| *name != "params").for_each(|(_, field)| scale(field, factor))
            }
            _ => {}
        }
    }
    scale(&mut grown["stacks"]["total"], factor);
    scale(&mut grown["measurements"][0], factor);
    sandbox.write("before/a.json", fixture("profile-stacks").to_string()).write("after/a.json", grown.to_string());
    sandbox.run("tailcost compare before after").exits(1).says("Old: before/a.json. New: after/a.json.");
    let gate = sandbox.run("tailcost compare before after --json").json();
    let shifts: Vec<_> =
        list(&gate["comparisons"][0]["shifts"]).iter().map(|shift| [&shift["by"], &shift["name"]]).collect();
    assert_eq!(json!(shifts), json!([["program", "maps"], ["function", "maps"], ["map", "flows_by_their_address"]]));
    assert!(sandbox.run("tailcost compare before before --json").json()["comparisons"][0]["shifts"].is_null());
}

#[test]
fn names_stay_text_in_every_picture_and_damaged_stacks_are_refused() {
    let sandbox = Sandbox::new();
    let mut result = fixture("profile-stacks");
    let frames = result["stacks"]["frames"].as_array_mut().unwrap();
    for frame in frames.iter_mut().filter(|frame| frame["kind"] == "program") {
        frame["name"] = json!("a;b\n\"><i> 7");
    }
    sandbox.write("odd.json", result.to_string());
    let text = sandbox.run("tailcost export odd.json --format folded").exits(0).stdout.clone();
    assert!(text.lines().all(|line| line.starts_with("a,b\\n\"><i>")) && text.contains("<i>_7 "), "{text}");
    sandbox.run("tailcost report odd.json").exits(0);
    assert!(sandbox.read("report.html").contains("a;b\\n&quot;&gt;&lt;i&gt; 7</button>"));

    for (field, damaged) in [("frames", json!([99_999])), ("frames", json!([])), ("counts", json!([1]))] {
        let mut result = result.clone();
        result["stacks"]["samples"][0][field] = damaged;
        sandbox
            .write("bad.json", result.to_string())
            .run("tailcost report bad.json")
            .refuses("its `stacks` are damaged");
    }
    sandbox
        .write("plain.json", fixture("chain").to_string())
        .run("tailcost export plain.json --format pprof")
        .refuses("no stacks");
}
