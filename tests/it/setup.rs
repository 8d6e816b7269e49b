//! Set-up files, several objects, `--trace`, and copies of a running chain's state.

use std::os::fd::{AsFd, AsRawFd};

use libbpf_rs::{MapCore, MapFlags, MapHandle, MapType, Object, ObjectBuilder};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use serde_json::{Value, json};

use crate::inspect::id_of;
use crate::support::*;

/// The example load balancer, in a folder of its own.
pub fn balancer() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("lb/balancer.toml", std::fs::read(format!("{ROOT}/examples/balancer.toml")).unwrap());
    sandbox.compile_as("root", "", "lb/root.o").compile_as("balancer", "", "lb/balancer.o");
    sandbox
}

fn without_scenarios(sandbox: &Sandbox) -> String {
    sandbox.read("lb/balancer.toml").split("[[scenarios]]").next().unwrap().to_owned()
}

fn returned(result: &Value) -> &Value {
    assert_eq!(list(&result["paths"]).len(), 1, "{result}");
    &result["paths"][0]["returned"]
}

#[test]
#[ignore = "needs clang"]
fn inspect_takes_several_objects_and_a_set_up_file() {
    let sandbox = balancer();
    let path = "xdp_root → balance → forward";
    sandbox.run("tailcost inspect --setup lb/balancer.toml").exits(0).says(path);
    sandbox.run("tailcost inspect lb/root.o lb/balancer.o --slot root_array:1=balancer.o:balance").exits(0).says(path);
    sandbox.run("tailcost inspect lb/root.o lb/root.o").refuses("two of the objects are named root.o");
    sandbox.run("tailcost inspect --setup lb/balancer.toml --scenario new").refuses("did you mean new flow?");

    // Both have a map named `jumps`, of different sizes, and a program named `front`.
    sandbox.compile_as("sections", "", "a.o").compile_as("sections", "", "b.o").compile_as("typed", "", "c.o");
    sandbox.run("tailcost inspect a.o b.o c.o").exits(0).says("b.o:front").says("named FILE:NAME: jumps");
}

#[test]
#[ignore = "needs root"]
fn the_example_balancer_forwards_in_each_of_its_scenarios() {
    need_root();
    let sandbox = balancer();
    let run = sandbox.run(&format!("tailcost profile --setup lb/balancer.toml {QUICK} -o old.json"));
    run.exits(0).says("Scenario: new flow").says("xdp_root → balance → forward, returning XDP_TX");
    let old = sandbox.json("old.json");
    let params: Vec<_> = figures(&old, "per_run")
        .iter()
        .map(|figure| json!([figure["params"]["scenario"], figure["params"]["state"]]))
        .collect();
    assert_eq!(params, [json!(["known flow", null]), json!(["new flow", "fresh"])]);

    // The second scenario alone now leaves the address as it is.
    sandbox.write("lb/balancer.toml", sandbox.read("lb/balancer.toml") + "globals.config.mode = \"MODE_DIRECT\"\n");
    sandbox.run(&format!("tailcost profile --setup lb/balancer.toml {QUICK} -o new.json")).exits(0);
    let compared =
        sandbox.run(&format!("tailcost compare old.json new.json --ignore setup --threshold {BEYOND_ANY_NOISE}"));
    compared.exits(1).says("The output changed for packet 1 in the scenario \"new flow\"");
    assert!(!compared.stdout.contains("in the scenario \"known flow\""));
    sandbox.write("pooled/a.json", old.to_string()).write("pooled/b.json", old.to_string());
    // A run whose core was busy for a part of it is inconclusive even against itself.
    let pooled = sandbox.run("tailcost compare pooled pooled --pool");
    let is_mixed = pooled.stdout.contains("the core was busy for only part of a run");
    pooled.exits(if is_mixed { 3 } else { 0 }).says("scenario=known flow").says("scenario=new flow").says("+0.0%");
    assert!(!pooled.stdout.contains("The output changed"));

    let spread = sandbox.result(&format!("spread --setup lb/balancer.toml --scenario 'known flow' {QUICK}"));
    assert_eq!(figures(&spread, "mean")[0]["params"]["scenario"], "known flow");
}

#[test]
#[ignore = "needs root"]
fn rounds_of_write_setup_lead_from_empty_maps_to_the_forwarding_path() {
    need_root();
    let sandbox = balancer();
    let bare = sandbox.result(&format!("profile lb/root.o lb/balancer.o --entry xdp_root {QUICK}"));
    assert!(warns(&bare, "not-set-up") && bare["warnings"].to_string().contains("--write-setup"));

    let round = |fill_in: &dyn Fn(String) -> String| {
        sandbox.write("mine/s.toml", fill_in(sandbox.read("mine/s.toml")));
        sandbox.run("tailcost profile --setup mine/s.toml --write-setup mine/s.toml").exits(0).clone()
    };
    let uncomment = |text: String| {
        ["[[entries]]", "map =", "key =", "value ="]
            .iter()
            .fold(text, |text, start| text.replace(&format!("# {start}"), start))
    };
    sandbox.write("mine/other.txt", "");
    let first = sandbox.run("tailcost profile lb/root.o lb/balancer.o --entry xdp_root --set config.mode=MODE_NAT --write-setup mine/s.toml");
    first.exits(0).says("no hop root_array[1] is empty");
    round(&|text| text.replace("# \"root_array:1\" = \"\"", "\"root_array:1\" = \"balance\""))
        .says(r#"miss services { addr = "192.0.2.2", port = 9, proto = 17 }"#)
        .says("ran if (!service)")
        .says("return XDP_DROP");
    round(&uncomment).says("zeros rings").says("miss backends 0");
    round(&uncomment)
        .says("root.c:32 hop root_array[1] → balance")
        .says("config.mode == MODE_NAT")
        .says("return XDP_TX");

    let result = sandbox.result(&format!("profile --setup mine/s.toml --expect-return XDP_TX {QUICK}"));
    assert!(!warns(&result, "not-set-up"));
    sandbox.run("tailcost profile lb/root.o --write-setup mine/s.toml").refuses("would be lost");
}

#[test]
#[ignore = "needs root"]
fn a_trace_shows_a_later_way_too() {
    need_root();
    let sandbox = Sandbox::with_objects(&["state"]);
    let trace = &sandbox.result("profile state.o --entry limits --trace")["trace"];
    assert_eq!(list(trace).len(), 2, "{trace}");
    assert_eq!(list(&sandbox.result("profile state.o --entry limits --trace --state fresh")["trace"]).len(), 1);
    sandbox.run("tailcost profile state.o --entry limits --trace=2").refuses("there is no packet 2");
}

#[test]
#[ignore = "needs root"]
fn vs_setup_holds_a_feature_against_its_absence_and_vs_replaces_one_object() {
    need_root();
    let sandbox = balancer();
    let on = without_scenarios(&sandbox);
    sandbox.write("lb/on.toml", &on).write("lb/off.toml", on.replace("MODE_NAT", "MODE_DIRECT"));
    let profile = format!("tailcost profile --setup lb/on.toml {QUICK} --threshold {BEYOND_ANY_NOISE}");
    sandbox.run(&format!("{profile} --vs-setup lb/off.toml")).exits(1).says("The output changed");
    sandbox
        .run(&format!("{profile} --vs-setup lb/off.toml --set config.mode=MODE_NAT"))
        .exits(0)
        .says("the same objects and settings");
    sandbox.write("lb/other.hex", "00".repeat(64)).write("lb/other.toml", "packet = 'other.hex'");
    sandbox.run(&format!("{profile} --vs-setup lb/other.toml")).exits(0).says("The sides differ in `packet`");
    sandbox.compile_as("balancer", "-mcpu=v3", "next.o");
    sandbox
        .run(&format!("{profile} --vs next.o --slot root_array:1=balancer.o:balance"))
        .exits(0)
        .says("A run of next.o")
        .says("Verdict at a threshold");
}

/// `running.c`, loaded and set up as its own loader would.
struct Running {
    object: Object,
    inner: MapHandle,
}

impl Running {
    fn start(sandbox: &Sandbox) -> Running {
        let word = |number: u32| number.to_ne_bytes();
        let mut open = ObjectBuilder::default().open_file(sandbox.path("running.o")).unwrap();
        for mut map in open.maps_mut() {
            match map.name().to_str().unwrap().rsplit('.').next().unwrap() {
                "rodata" => map.initial_value_mut().unwrap().copy_from_slice(&word(4000)),
                "data" => map.initial_value_mut().unwrap()[4..].copy_from_slice(&word(300)),
                _ => {}
            }
        }
        let options = libbpf_sys::bpf_map_create_opts {
            sz: size_of::<libbpf_sys::bpf_map_create_opts>() as _,
            ..Default::default()
        };
        let inner = MapHandle::create(MapType::Hash, Some("inner"), 4, 4, 8, &options).unwrap();
        inner.update(&word(1), &word(7), MapFlags::ANY).unwrap();
        let running = Running { object: open.load().unwrap(), inner };
        let second = running.object.progs().find(|program| program.name() == "second").unwrap();
        let set = |map: &str, key: &[u8], value: i32| {
            running.map(map).update(key, &value.to_ne_bytes(), MapFlags::ANY).unwrap()
        };
        set("jumps", &word(3), second.as_fd().as_raw_fd());
        set("tables_with_a_long_name", &word(1), running.inner.as_fd().as_raw_fd());
        set("ports", &word(2), 1);
        set("waiting", &[], 9);
        let for_each_cpu = vec![word(20).to_vec(); libbpf_rs::num_possible_cpus().unwrap()];
        running.map("per_cpu").update_percpu(&word(1), &for_each_cpu, MapFlags::ANY).unwrap();
        running
    }

    fn map(&self, name: &str) -> libbpf_rs::Map<'_> {
        self.object.maps().find(|map| map.name() == name).unwrap()
    }

    fn id(&self) -> u32 {
        id_of(&self.object.progs().find(|program| program.name() == "first").unwrap())
    }

    /// Everything that its maps hold.
    fn contents(&self) -> Vec<String> {
        let of = |map: &dyn Fn(&[u8]) -> String, keys: Vec<Vec<u8>>| {
            keys.iter().map(|key| format!("{key:?} {}", map(key))).collect::<Vec<_>>()
        };
        let mut all = of(&|key| format!("{:?}", self.inner.lookup(key, MapFlags::ANY)), self.inner.keys().collect());
        for map in self.object.maps() {
            let keys = if map.key_size() == 0 { vec![Vec::new()] } else { map.keys().collect() };
            all.extend(of(
                &|key| {
                    format!(
                        "{:?} {:?}",
                        map.lookup(key, MapFlags::ANY).ok(),
                        map.lookup_percpu(key, MapFlags::ANY).ok()
                    )
                },
                keys,
            ));
        }
        all
    }
}

#[test]
#[ignore = "needs root"]
fn a_copy_of_a_running_chain_takes_its_path_and_leaves_it_as_it_was() {
    need_root();
    let sandbox = Sandbox::with_objects(&["running", "pipeline"]);
    sandbox.compile_as("running", "-DNEXT_BUILD", "next.o");
    let running = Running::start(&sandbox);
    let (id, before) = (running.id(), running.contents());

    let result = sandbox
        .result(&format!("profile running.o --maps-from {id} --vs next.o --threshold {BEYOND_ANY_NOISE} {QUICK}"));
    assert_eq!((returned(&result), returned(&result["vs"])), (&json!(4327), &json!(4327)));
    assert_eq!(result["paths"][0]["programs"], json!(["first", "second"]));
    let warnings = result["warnings"].to_string();
    assert!(
        warnings.contains("ports under 2, since they refer to devices")
            && warnings.contains("waiting, since reading would remove")
    );
    let overridden = sandbox.result(&format!("profile running.o --maps-from {id} --set bonus=0 --state fresh {QUICK}"));
    assert_eq!(returned(&overridden), 4027);
    assert_eq!(running.contents(), before);

    // The kernel's 15 letters of the two names are the same.
    sandbox.compile_as("running", "-Dtables_with_a_long_name=tables_with_a_lot_more", "renamed.o");
    let renamed = sandbox.result(&format!("profile renamed.o --maps-from {id} {QUICK}"));
    assert!(returned(&renamed) == 2 && renamed["warnings"].to_string().contains("tables_with_a_lot_more"));

    sandbox.run(&format!("tailcost profile pipeline.o --maps-from {id}")).refuses("none of the maps");
    sandbox
        .run(&format!("tailcost profile --id {id} -d 0.05 --packet any"))
        .exits(3)
        .says("ignores --packet")
        .says("--maps-from");
    sandbox
        .run(&format!("tailcost matrix --kernel debian:6.1 -- profile running.o --maps-from {id}"))
        .refuses("a guest has no running maps");
}

#[test]
#[ignore = "needs root"]
fn entries_come_from_a_dump_a_pinned_map_or_a_list() {
    need_root();
    let sandbox = Sandbox::with_objects(&["running"]);
    let running = Running::start(&sandbox);
    let start = "objects = 'running.o'\nentry = 'second'\n[[entries]]\nmap = 'per_cpu'\nfrom = 'dump.json'\n[[entries]]\nmap = 'tables_with_a_long_name'\n";
    let bytes = |number: u32| number.to_ne_bytes().map(|byte| format!("{byte:#04x}"));
    sandbox.write("dump.json", json!([{ "key": bytes(1), "values": [{ "cpu": 0, "value": bytes(50) }] }]).to_string());
    sandbox.write("listed.toml", format!("{start}keys = '0..3'\nvalue = [{{ keys = '1..2', value = 600 }}]"));
    assert_eq!(returned(&sandbox.result(&format!("profile --setup listed.toml {QUICK}"))), 651);

    let later = "\n[[entries]]\nmap = 'tables_with_a_long_name'\nkey = 1\nvalue = [{ key = 3, value = 1 }]";
    sandbox.write("listed.toml", sandbox.read("listed.toml") + later);
    assert_eq!(returned(&sandbox.result(&format!("profile --setup listed.toml {QUICK}"))), 651);

    // The pin is in a namespace that ends with this thread.
    sandbox.write("pinned.toml", format!("{start}from = 'pins/tables'"));
    std::fs::create_dir(sandbox.path("pins")).unwrap();
    let mut map = MapHandle::try_from(&running.map("tables_with_a_long_name")).unwrap();
    let with_pin = || {
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>).unwrap();
        mount(Some("bpf"), &sandbox.path("pins"), Some("bpf"), MsFlags::empty(), None::<&str>).unwrap();
        map.pin(sandbox.path("pins/tables")).unwrap();
        sandbox.result(&format!("profile --setup pinned.toml {QUICK}"))
    };
    let result = std::thread::scope(|scope| scope.spawn(with_pin).join().unwrap());
    assert_eq!(returned(&result), 58);
    assert_eq!(running.inner.keys().count(), 1);
}

#[test]
#[ignore = "needs root"]
fn code_in_any_text_section_loads_and_so_does_a_skeleton_or_a_compressed_object() {
    need_root();
    let sandbox = Sandbox::new();
    let verdict = |file: &str| returned(&sandbox.result(&format!("profile {file} --prog-type tc {QUICK}"))).clone();
    for flags in ["", "-ffunction-sections", "-DNO_SECTIONS", "-DNO_SECTIONS -ffunction-sections"] {
        sandbox.compile_as("sections", flags, "sections.o");
        assert_eq!(verdict("sections.o"), 42, "{flags}");
    }
    sandbox.run("tailcost profile sections.o --prog-type tc --trace").exits(0).says("ran return forty + ctx->mark;");

    let escaped = |byte: &u8| if *byte == 0 { r"\0".to_owned() } else { format!(r"\x{byte:02x}") };
    let object = std::fs::read(sandbox.path("sections.o")).unwrap();
    let lines: Vec<String> = object.chunks(20).map(|line| line.iter().map(escaped).collect()).collect();
    sandbox.write("sections.skel.h", format!("static const char data[] = \"\\\n{}\";\n", lines.join("\\\n")));
    sandbox.run("gzip sections.o").exits(0);
    assert_eq!([verdict("sections.skel.h"), verdict("sections.o.gz")], [42, 42]);
}

#[test]
#[ignore = "needs root"]
fn an_old_style_map_of_maps_holds_what_its_file_or_its_user_says() {
    need_root();
    let sandbox = Sandbox::with_objects(&["old_nested"]);
    sandbox.compile_as("old_nested", "-DIPROUTE2", "iproute2.o");
    assert_eq!(returned(&sandbox.result(&format!("profile iproute2.o --map inner:0=7 {QUICK}"))), 7);
    sandbox.run("tailcost profile old_nested.o").refuses("with --map outer:0=MAP");
    assert_eq!(
        returned(&sandbox.result(&format!("profile old_nested.o --map outer:1=inner --map inner:0=7 {QUICK}"))),
        7
    );
}

#[test]
fn a_map_of_several_objects_goes_by_any_of_their_names_and_moved_fields_are_told() {
    let sandbox = Sandbox::with_objects(&["typed"]);
    sandbox.compile_as("typed", "-DANOTHER", "another.o");
    let inspect = |setting: &str| {
        sandbox.write("s.toml", format!("objects = ['typed.o', 'another.o']\n[max_entries]\n{setting}"));
        sandbox.run("tailcost inspect --setup s.toml")
    };
    inspect("'another.o:table' = 5").exits(0).says("share the map table, but place its fields differently");
    inspect("ports = 5").refuses("write typed.o:ports or another.o:ports");
}
