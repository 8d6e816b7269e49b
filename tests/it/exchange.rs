use serde_json::{Value, json};

use crate::compare::result;
use crate::support::*;

#[test]
fn format_1_files_open_whole() {
    let sandbox = Sandbox::new();
    let path = format!("{ROOT}/tests/fixtures/format-1.json");
    let written: Value = serde_json::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
    let results = tailcost::results::ResultFile::read(&path).unwrap();
    assert_eq!(serde_json::to_value(&results).unwrap(), written);
    assert_eq!(results.len(), 5);
    sandbox.run(&format!("tailcost compare '{path}' '{path}' --threshold 1000%")).exits(0);
    sandbox.run(&format!("tailcost report '{path}'")).exits(0);
    for of_each_result in [
        "In a chain of 32, a direct hop costs 13.27",
        "The spread of single runs",
        "Throughput under system calls",
        "Under traffic, in a chain of 32, a direct hop costs 10.39",
        "Where the time goes",
    ] {
        assert!(sandbox.read("report.html").contains(of_each_result), "{of_each_result}");
    }
}

#[test]
fn a_file_that_is_no_whole_result_is_named_as_what_it_is() {
    let sandbox = Sandbox::new();
    let whole = result("a", 4.0, 100.0).to_string();
    for (contents, cause) in [
        ("", "empty"),
        (&whole[..300], "cut off"),
        (r#"{"format": 2, "measurements": 7}"#, "format 2"),
        (r#"{"programs": []}"#, "no result file"),
        ("length,a\n", "tailcost import"),
        (&whole.replacen("4.0", "\"4\"", 1), "damaged"),
    ] {
        sandbox.write("file.json", contents).run("tailcost export file.json").refuses(cause);
    }
    let plain = sandbox.write("file.json", &whole).run("tailcost export file.json");
    plain.exits(0).says("per_hop");
    let utf16: Vec<u8> = format!("\u{feff}{whole}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(sandbox.write("file.json", utf16).run("tailcost export file.json").exits(0).stdout, plain.stdout);
}

#[test]
fn each_export_has_its_tools_shape() {
    let sandbox = Sandbox::new();
    sandbox.write("a.json", result("=cmd|x", 4.0, 100.0).to_string());
    let export = |format: &str| {
        sandbox.run(&format!("tailcost export --format {format} --metric per_hop a.json")).exits(0).clone()
    };
    assert_eq!(
        export("csv").stdout.lines().nth(1),
        Some("'=cmd|x,'=cmd|x,,A,Mitigation: IBRS,hardware,chain,per_hop,,ns,4,3.96,4.04,11,32,direct,tc,0")
    );
    export("markdown").says(r"| =cmd\|x | chain per_hop direct hops=32 | 4.00 ± 0.04 | ns |");
    sandbox.run("tailcost export --metric per_hop a.json -o table.MD").exits(0);
    assert_eq!(sandbox.read("table.MD"), export("markdown").stdout);
    sandbox.run("tailcost export a.json -o b.json").refuses("add --format bencher");
    let benchstat = export("benchstat");
    benchstat
        .says("BenchmarkTailcost/benchmark=chain/hops=32/kind=direct/prog_type=tc/work=0/metric=per_hop 1 3.98 ns/op");
    assert_eq!(benchstat.stdout.matches("Benchmark").count(), 11);
    assert_eq!(
        export("bencher").json(),
        json!({ "chain per_hop direct hops=32": { "latency": { "value": 4.0, "lower_value": 3.96, "upper_value": 4.04 } } })
    );
    assert_eq!(
        export("github-benchmark").json(),
        json!([{ "name": "chain per_hop direct hops=32", "unit": "ns", "value": 4.0, "extra": "=cmd|x", "range": "± 0.040" }])
    );
}

#[test]
fn an_import_stays_in_its_folder_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox
        .write("table.csv", "length;../up;b\r\n0;20;20\r\n32;116;336,8\r\n")
        .run("tailcost import table.csv --out out")
        .exits(0);
    assert_eq!(sandbox.json("out/up.json")["label"], "../up");
    sandbox.run("tailcost compare out/up.json out/b.json").exits(1).says("(3.3x) slower (no samples)");
    sandbox.run("tailcost import table.csv --out out").exits(0);
    sandbox.run("tailcost import table.csv --out out --kind indirect").refuses("--force");
}

#[test]
fn no_output_replaces_an_input() {
    let sandbox = Sandbox::new();
    sandbox.write("results/a.json", result("a", 4.0, 100.0).to_string()).write("a.o", "");
    for command in
        ["export results/a.json -o results/a.json", "export results -o results/a.json", "profile a.o -o ./a.o"]
    {
        sandbox.run(&format!("tailcost {command}")).refuses("would be lost");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sandbox
        .write("a.json", result("a", 4.0, 100.0).to_string())
        .command("tailcost export a.json")
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(0));
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}
