use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use libbpf_rs::{MapCore, MapFlags, Object, ObjectBuilder};
use nix::mount::MsFlags;
use nix::sched::CloneFlags;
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
    for (name, flags) in [
        ("forms", "-mcpu=v1"),
        ("forms", "-mcpu=v3"),
        ("choices", ""),
        ("pipeline", ""),
        ("pipeline", "-DGUARD"),
        ("shares", ""),
    ] {
        // The kernel has no DWARF, so the lines compare only without it.
        sandbox.compile_as(name, flags, "object.o").run("sed -i s/debug_info/debug_none/g object.o").exits(0);
        let predicted = sandbox.result("inspect object.o");
        let object = load(&sandbox, "object.o");
        let mut seen = Vec::new();
        for program in object.progs() {
            let live = sandbox.result(&format!("inspect --id {}", id_of(&program)));
            seen.extend(list(&live["sites"]).iter().map(facts));
            // A program of forms.c or choices.c is named after the form that x86-64 gives its site.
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
    let priced = "tailcost inspect pipeline.o --arch x86_64 --costs costs.json";
    assert!(!sandbox.run(priced).exits(0).says("it would save 21.00 ns").stdout.contains("replaceable-hop"));
    sandbox.run(&format!("{priced} --all")).says("it would be slower by 5.00 ns");
}

#[test]
fn a_hop_is_priced_at_its_chains_length_and_a_call_is_advised_where_it_pays() {
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    let mut costs = Vec::new();
    for (kind, runs) in [("direct", [10, 15, 26, 330]), ("indirect", [10, 20, 60, 1000]), ("global", [10, 11, 14, 400])]
    {
        for (hops, value) in [0, 1, 5, 32].into_iter().zip(runs) {
            let params = json!({ "kind": kind, "hops": hops });
            costs.push(
                json!({ "benchmark": "chain", "metric": "per_run", "params": params, "unit": "ns", "value": value }),
            );
        }
    }
    sandbox.write("costs.json", json!({ "format": 1, "measurements": costs }).to_string());
    // Runs of three hops take 20.5, 40 and 12.5 ns, and those of two take 17.75 and 30.
    let priced = "tailcost inspect pipeline.o --arch x86_64 --costs costs.json";
    sandbox.run(priced).says("save 6.50 ns a hop, in a chain of 3 hops").says("could be a call").says("save 2.67 ns");
    sandbox.run(&format!("{priced} --entry ipv4")).says("save 6.12 ns a hop, in a chain of 2 hops");
}

#[test]
fn hops_that_return_add_up() {
    let sandbox = Sandbox::with_objects(&["returns"]);
    let whole = sandbox.result("inspect returns.o");
    let mut counted = 0;
    for name in column(&whole, "programs", "name").into_iter().map(|name| name.as_str().unwrap()) {
        let Some(Ok(hops)) = name.rsplit('_').next().map(str::parse::<usize>) else { continue };
        let run = sandbox.run(&format!("tailcost inspect returns.o --entry {name} --deny hop-limit --json"));
        let description = run.exits(i32::from(hops > 33)).json();
        assert_eq!(
            (list(&description["longest_path"]).len() - 1, &description["longest_path_known"]),
            (hops, &json!(true)),
            "{name}"
        );
        counted += 1;
    }
    assert_eq!(counted, 13);
    sandbox
        .run("tailcost inspect returns.o --entry in_long_loop --deny hop-limit")
        .exits(1)
        .says("too many rounds to count");
    sandbox
        .run("tailcost inspect returns.o --entry in_a_row_3")
        .says("→ counts, back in in_a_row_3 → goes_on → counts");
    // Each program that is over the limit has a finding, and not only the worst.
    sandbox.run("tailcost inspect returns.o --deny hop-limit:in_loop_34").exits(1);
    sandbox.run("tailcost inspect returns.o --deny hop-limit:in_loop_33").exits(0);
}

#[test]
fn with_unknown_targets_the_longest_path_is_unknown() {
    let sandbox = Sandbox::with_objects(&["root", "pipeline"]);
    sandbox.run("tailcost inspect root.o").says("Longest path: unknown");
    assert_eq!(
        ["root", "pipeline"].map(|name| sandbox.result(&format!("inspect {name}.o"))["longest_path_known"].clone()),
        [false, true]
    );
}

#[test]
fn a_merged_site_has_the_nearest_line() {
    let description = Sandbox::with_objects(&["choices"]).result("inspect choices.o --entry indirect_merged_calls");
    let [site] = list(&description["sites"]) else { panic!("{description}") };
    let text = std::fs::read_to_string(format!("{ROOT}/tests/bpf/choices.c")).unwrap();
    let start = text.lines().position(|line| line.contains("indirect_merged")).unwrap() as u64;
    assert!((start..start + 8).contains(&site["source"]["line"].as_u64().unwrap()), "{site}");
    assert_eq!(site["source_is_near"], true);
}

#[test]
#[ignore = "needs root"]
fn a_running_array_is_at_fault_if_it_is_wholly_empty_but_not_for_a_dispatchers_spare_slot() {
    need_root();
    let sandbox = Sandbox::with_objects(&["root", "pipeline"]);
    let (root, pipeline) = (load(&sandbox, "root.o"), load(&sandbox, "pipeline.o"));
    let program = |object: &Object, name| {
        object.progs().find(|program| program.name() == name).unwrap().as_fd().try_clone_to_owned().unwrap()
    };
    let deny = |program: &OwnedFd| sandbox.run(&format!("tailcost inspect --id {} --deny empty-slot", id_of(program)));
    let (dispatcher, by_protocol) = (program(&root, "xdp_root"), program(&pipeline, "ipv4"));
    deny(&dispatcher).exits(1).says("root_array is wholly empty");
    let array = root.maps().find(|map| map.name() == "root_array").unwrap();
    let leaf = program(&pipeline, "tcp");
    array.update(&1u32.to_ne_bytes(), &leaf.as_raw_fd().to_ne_bytes(), MapFlags::ANY).unwrap();
    deny(&dispatcher).exits(0);

    deny(&by_protocol).exits(0);
    drop(pipeline);
    eventually("the array is emptied", || deny(&by_protocol).status == 1);
    deny(&by_protocol).says("protocols is wholly empty").says("last descriptor or pin").says("pin the array");
}

#[test]
#[ignore = "needs root"]
fn a_pinned_array_stands_for_the_programs_that_use_it_and_are_in_it() {
    need_root();
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    // The mount is this thread's own, and goes with it.
    nix::sched::unshare(CloneFlags::CLONE_NEWNS).unwrap();
    nix::mount::mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
    std::fs::create_dir(sandbox.path("pins")).unwrap();
    nix::mount::mount(Some("bpf"), &sandbox.path("pins"), Some("bpf"), MsFlags::empty(), None::<&str>).unwrap();
    let mut object = load(&sandbox, "pipeline.o");
    object.maps_mut().find(|map| map.name() == "stages").unwrap().pin(sandbox.path("pins/stages")).unwrap();
    assert_eq!(
        sandbox.result("inspect --pinned pins/stages")["longest_path"],
        json!(["ingress", "ipv4", "udp", "reflect"])
    );
    sandbox.run("tailcost inspect --pinned pins/stages --entry udp").says("From udp: 2 programs");
    sandbox.run("tailcost inspect --pinned pins").refuses("is a folder; give one of its pins");
    sandbox.run("tailcost inspect --pinned pins/stgaes").refuses("did you mean stages?");
    sandbox.run("tailcost inspect --name ingres").refuses("did you mean ingress?");
    nix::mount::umount(&sandbox.path("pins")).unwrap();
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
    assert!(description["findings"].to_string().contains("rules out kernels before 6.0"));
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
