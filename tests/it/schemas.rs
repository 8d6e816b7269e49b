//! What the commands print fits the JSON Schemas in `docs/reference/schemas/`.

use serde_json::{Value, json};

use crate::support::*;

fn validate(schema: &str, documents: &[Value]) -> Run {
    need_program("jsonschema");
    let sandbox = Sandbox::new();
    let mut line = format!("jsonschema '{ROOT}/docs/reference/schemas/{schema}.json'");
    for (nth, document) in documents.iter().enumerate() {
        sandbox.write(&format!("{nth}.json"), document.to_string());
        line += &format!(" --instance {nth}.json");
    }
    sandbox.run(&line)
}

#[track_caller]
pub fn assert_fit(schema: &str, documents: &[Value]) {
    assert!(!documents.is_empty());
    validate(schema, documents).exits(0);
}

#[test]
#[ignore = "needs jsonschema"]
fn saved_results_and_what_is_made_of_them_fit_their_schemas() {
    let folder = format!("{ROOT}/tests/fixtures");
    let paths = std::fs::read_dir(format!("{folder}/results")).unwrap().map(|entry| entry.unwrap().path());
    let read = |path| serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert_fit("result", &Vec::from_iter(paths.chain([format!("{folder}/format-1.json").into()]).map(read)));
    let mut damaged = fixture("profile");
    damaged["measurements"][0]["value"] = json!("fast");
    validate("result", &[damaged]).exits(1);

    let sandbox = Sandbox::new();
    let printed = |line: &str| sandbox.run(&format!("tailcost {}", line.replace('@', &format!("{folder}/")))).json();
    let pairs = [("counted-6.1", "counted-6.12"), ("chain-cycles", "chain-cycles"), ("profile-paths", "profile-vs")];
    let compare =
        |(old, new)| printed(&format!("compare '@results/{old}.json' '@results/{new}.json' --ignore packet --json"));
    assert_fit("compare", &pairs.map(compare));
    let costs = "--arch x86_64 --costs '@results/chain-all.json' --json";
    assert_fit(
        "inspect",
        &["pipeline", "root", "agent"].map(|name| printed(&format!("inspect '@objects/{name}.o' {costs}"))),
    );
    assert_fit("doctor", &[printed("doctor --json")]);
    for format in ["bencher", "github-benchmark"] {
        assert_fit(format, &[printed(&format!("export --format {format} '@results/syscall.json'"))]);
    }
}

#[test]
#[ignore = "needs root, jsonschema and Debian's kernels"]
fn fresh_output_fits_its_schemas() {
    need_root();
    need_guests();
    let sandbox = Sandbox::with_objects(&["pipeline"]);
    let _running = crate::inspect::load(&sandbox, "pipeline.o");
    assert_fit("top", &[sandbox.result("top --duration 0.1")]);
    assert_fit("kernels", &[sandbox.result("matrix --list")]);
    let builds = format!("--vs pipeline.o --threshold {BEYOND_ANY_NOISE} --by map {QUICK}");
    assert_fit(
        "result",
        &[builds.as_str(), "--trace"].map(|flags| sandbox.result(&format!("profile pipeline.o {flags}"))),
    );
}
