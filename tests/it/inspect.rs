use std::os::fd::AsFd;

use libbpf_rs::{Object, ObjectBuilder};
use serde_json::{Value, json};

use crate::support::*;

pub fn load(sandbox: &Sandbox, name: &str) -> Object {
    ObjectBuilder::default().open_file(sandbox.path(name)).unwrap().load().unwrap()
}

pub fn id_of(program: &impl AsFd) -> u32 {
    libbpf_rs::Program::id_from_fd(program.as_fd()).unwrap()
}

/// One field of every row of a list in the description.
fn column<'a>(description: &'a Value, table: &str, field: &str) -> Vec<&'a Value> {
    list(&description[table]).iter().map(|row| &row[field]).collect()
}

/// What a file and a running program must agree on. Only a direct site's target can be read from a JIT image.
fn facts(site: &Value) -> Value {
    let target = if site["form"] == "direct" { &site["target"] } else { &Value::Null };
    json!([site["form"], site["source"], target])
}

#[test]
#[ignore = "needs root"]
fn every_predicted_form_is_the_one_that_the_jit_image_shows() {
    need_root();
    let sandbox = Sandbox::new();
    for (name, flags) in
        [("forms", "-mcpu=v1"), ("forms", "-mcpu=v3"), ("pipeline", ""), ("pipeline", "-DGUARD"), ("shares", "")]
    {
        // The kernel has no DWARF, so the lines compare only without it.
        sandbox.compile_as(name, flags, "object.o").run("sed -i s/debug_info/debug_none/g object.o").exits(0);
        let predicted = sandbox.result("inspect object.o");
        let object = load(&sandbox, "object.o");
        let mut seen = Vec::new();
        for program in object.progs() {
            let live = sandbox.result(&format!("inspect --id {}", id_of(&program)));
            seen.extend(list(&live["sites"]).iter().map(facts));
            // A program of forms.c is named after the form that x86-64 gives its site.
            let program_name = program.name().to_str().unwrap();
            if program_name.starts_with("direct_") {
                assert_eq!(live["sites"][0]["form"], CONSTANT_FORM, "{program_name}");
            } else if program_name.starts_with("indirect_") {
                assert_eq!(live["sites"][0]["form"], "indirect", "{program_name}");
            }
        }
        assert!(!list(&predicted["sites"]).is_empty(), "{name} {flags}");
        for site in list(&predicted["sites"]) {
            assert!(site["form"] != "unknown" && seen.contains(&facts(site)), "{name} {flags}: {site}");
        }
    }
}

#[test]
fn a_site_inside_a_wrapper_has_the_line_that_calls_the_wrapper() {
    let sandbox = Sandbox::new();
    let text = std::fs::read_to_string(format!("{ROOT}/examples/pipeline.c")).unwrap();
    for flags in ["-gdwarf-4", "-gdwarf-5", "-target bpfeb"] {
        let description = sandbox.compile_as("pipeline", flags, "object.o").result("inspect object.o");
        for (function, call) in [("ingress", "STAGE_IPV4);"), ("udp", "STAGE_REFLECT);"), ("ipv4", "protocol);")] {
            let source =
                &list(&description["sites"]).iter().find(|site| site["function"] == function).unwrap()["source"];
            assert_eq!(source["file"], format!("{ROOT}/examples/pipeline.c"));
            let line = text.lines().nth(source["line"].as_u64().unwrap() as usize - 1).unwrap();
            assert!(line.contains("bpf_tail_call") && line.ends_with(call), "{flags}: {line}");
        }
    }
}

#[test]
fn slots_are_found_by_every_convention_in_either_byte_order_with_or_without_btf() {
    let sandbox = Sandbox::new();
    for (name, flags, origin, target) in [
        ("pipeline", "", "initialiser", "ipv4"),
        ("pipeline", "-target bpfeb", "initialiser", "ipv4"),
        ("tagged", "", "declaration-tag", "optional"),
        ("old_style", "", "section-name", "last"),
        ("old_style", "-g0 -DIPROUTE2", "section-name", "last"),
        ("old_style", "-g0 -target bpfeb", "section-name", "last"),
    ] {
        let description = sandbox.compile_as(name, flags, "object.o").result("inspect object.o --arch x86_64");
        assert_eq!(description["maps"][0]["slots"][0]["origin"], origin, "{name} {flags}");
        assert!(column(&description, "sites", "target").contains(&&json!(target)), "{name} {flags}");
        assert_eq!(description["sites"][0]["source"].is_null(), flags.contains("-g0"));
    }
}

#[test]
fn findings_have_their_codes_and_can_be_denied() {
    let sandbox = Sandbox::with_objects(&["forms", "hazards", "pipeline"]);
    let deny = |object: &str, code: &str, function: &str| {
        sandbox.run(&format!("tailcost inspect {object}.o --arch x86_64 --deny {code}:{function}"))
    };
    for (object, code, function, clean) in [
        ("forms", "indirect-site", "indirect_merged", "direct_after_test"),
        ("forms", "indirect-site", "indirect_in_global_function", "direct_in_function"),
        ("forms", "slot-out-of-range", "indirect_out_of_range", "direct_empty_slot"),
        ("forms", "empty-slot", "direct_empty_slot", "direct_constant"),
        ("hazards", "hop-limit", "endless", "marks_packet"),
        ("hazards", "stack-rule", "hop", "marks_packet"),
        ("hazards", "mixed-calls", "deep_stack", "endless"),
        ("hazards", "replaceable-hop", "marks_packet", "endless"),
    ] {
        deny(object, code, function).exits(1);
        deny(object, code, clean).exits(0);
    }
    sandbox.run("tailcost inspect forms.o --deny indirect-site:misspelt").refuses("no such function");
    sandbox
        .run("tailcost inspect pipeline.o --arch x86_64 --format dot")
        .exits(0)
        .says(r#""ipv4" -> "udp" [style=dashed"#);
    assert_eq!(sandbox.result("inspect pipeline.o")["longest_path"], json!(["ingress", "ipv4", "udp", "reflect"]));
}

#[test]
fn findings_are_priced_from_the_users_own_costs() {
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    let mut costs = Vec::new();
    for (kind, value) in [("direct", 4.0), ("indirect", 25.0), ("global", 9.0)] {
        let params = json!({ "kind": kind });
        costs
            .push(json!({ "benchmark": "chain", "metric": "per_hop", "params": params, "unit": "ns", "value": value }));
    }
    sandbox.write("costs.json", json!({ "format": 1, "measurements": costs }).to_string());
    sandbox
        .run("tailcost inspect pipeline.o --arch x86_64 --costs costs.json")
        .exits(0)
        .says("it would save 21.00 ns")
        .says("it would be slower by 5.00 ns");
}

#[test]
fn on_arm64_no_site_is_direct_and_the_advice_follows() {
    let sandbox = Sandbox::with_objects(&["forms"]);
    sandbox.write(
        "costs.json",
        json!({ "format": 1, "environment": { "arch": "x86_64" }, "measurements": [] }).to_string(),
    );
    sandbox.run("tailcost inspect forms.o --arch arm64 --costs costs.json").refuses("say nothing of aarch64");
    let description = sandbox.result("inspect forms.o --arch arm64");
    let forms = column(&description, "sites", "form");
    assert!(!forms.is_empty() && forms.iter().all(|form| *form == "indirect"), "{forms:?}");
    assert!(!column(&description, "findings", "code").contains(&&json!("indirect-site")));
    assert!(description["findings"].to_string().contains("Linux 6.0 or later"));
}

#[test]
fn what_is_no_bpf_object_gets_a_message() {
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    sandbox.write("cut.o", &std::fs::read(sandbox.path("pipeline.o")).unwrap()[..3000]).write("text.o", "int main;");
    sandbox.run("tailcost inspect --pinned pipeline.o").refuses("not in a BPF file system");
    for (file, cause) in [("cut.o", "cut off"), ("text.o", "not an ELF"), ("/bin/sh", "not for BPF"), (".", "folder")] {
        sandbox.run(&format!("tailcost inspect {file}")).refuses(cause);
    }
}

#[test]
fn sites_that_an_unoptimised_build_hides_are_a_finding() {
    let sandbox = Sandbox::new();
    sandbox.compile_as("weak", "", "plain.o").run("tailcost inspect plain.o --deny unknown-form").exits(0);
    sandbox.compile_as("old_style", "-O0", "slow.o");
    sandbox.run("tailcost inspect slow.o --deny indirect-site").exits(1).says("through a register").says("-O2");
}
