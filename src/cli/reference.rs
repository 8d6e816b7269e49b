//! The pages and the JSON Schemas of `docs/reference/` that are made from the code. Each test fails if its file is stale.

use clap::{Arg, Command, CommandFactory};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, json_schema};
use strum::{EnumMessage, VariantArray};

use super::matrix::ListedKernel;
use super::{Cli, overview};
use crate::bisect::answer::Answer;
use crate::compare::gate::Gate;
use crate::inspect::description::Description;
use crate::measure::doctor::Check;
use crate::measure::top::Overview;
use crate::model::{BenchmarkName, Clock, Direction, Metric, Target, WarningCode};
use crate::results::ResultFile;
use crate::results::file::to_json;
use crate::util::text::distinct;

const GENERATED: &str = "<!-- Made from the code by src/cli/reference.rs. Do not edit it here. -->\n";

fn assert_current(name: &str, text: &str) {
    let path = format!("{}/docs/reference/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        std::fs::write(&path, text).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).is_ok_and(|written| written == text);
    assert!(is_current, "docs/reference/{name} is stale; run `INSTA_UPDATE=always cargo test --lib reference`");
}

/// The texts are Markdown already, but for what would end a cell or be taken for emphasis.
fn row(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let cell =
        |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|").replace('*', "\\*");
    format!("| {} |\n", Vec::from_iter(cells.into_iter().map(|text| cell(text.as_ref()))).join(" | "))
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    row(headings) + &row(["---"; N]) + &rows.map(row).collect::<String>()
}

fn flag_row(arg: &Arg) -> [String; 2] {
    let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        let values = Vec::from_iter(arg.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())));
        help.extend(
            (!values.is_empty() && !arg.is_hide_possible_values_set()).then(|| format!(": {}", values.join(", "))),
        );
        let defaults = Vec::from_iter(arg.get_default_values().iter().map(|value| value.to_string_lossy()));
        help.extend((!defaults.is_empty()).then(|| format!(" [default: {}]", defaults.join(","))));
    }
    let short = arg.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    [format!("`{short}{arg}`"), help]
}

fn command_section(name: &str, command: &Command) -> String {
    let flags = command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
    let mut text = format!("\n## {name}\n\n{}.\n\n", command.get_about().unwrap());
    text += &table(["Argument", "Meaning"], flags.map(flag_row));
    text += &format!("\n```text\n{}\n```\n", command.get_after_help().unwrap());
    for inner in command.get_subcommands() {
        text += &command_section(&format!("{name} {}", inner.get_name()), inner);
    }
    text
}

#[test]
fn commands() {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let mut page = format!(
        "{GENERATED}# Commands\n\n`tailcost COMMAND --help` prints the same. With no command, tailcost runs `chain`.\n\n"
    );
    let commands = |names: &[&str]| Vec::from_iter(names.iter().filter_map(|name| root.find_subcommand(name)));
    let link = |command: &Command| format!("[`{0}`](#{0})", command.get_name());
    let questions = overview::QUESTIONS.map(|(question, names)| {
        [question.to_owned(), Vec::from_iter(commands(names).into_iter().map(link)).join(", ")]
    });
    page += &table(["Question", "Commands"], questions.into_iter());
    for command in overview::QUESTIONS.into_iter().flat_map(|(_, names)| commands(names)) {
        page += &command_section(command.get_name(), command);
    }
    assert_current("commands.md", &page);
}

fn meaning(variant: &impl EnumMessage) -> String {
    variant.get_documentation().expect("every variant has a doc comment").trim().trim_end_matches('.').to_owned()
}

fn metric_row(&metric: &Metric) -> [String; 5] {
    let drivers = [(BenchmarkName::Chain, Clock::Hardware), (BenchmarkName::Net, Clock::Instructions)];
    let units = distinct(drivers.map(|(benchmark, clock)| format!("`{}`", metric.unit(benchmark, clock))));
    let better = if metric.direction() == Direction::HigherIsBetter { "higher" } else { "lower" };
    let headline = |(benchmark, target): &(BenchmarkName, Target)| match target {
        Target::BuiltIn => format!("`{benchmark}`"),
        Target::Object => format!("`{benchmark}` on an object"),
        Target::Live => format!("`{benchmark}` on a running chain"),
    };
    let headlines = Vec::from_iter(metric.headline_of().iter().map(headline));
    [format!("`{metric}`"), meaning(&metric), units.join(" or "), better.to_owned(), headlines.join(", ")]
}

#[test]
fn metrics() {
    let intro = "These are the names in a [result file](results.md), and in `--metric`. A cost is in `insns` where a guest counts \
                 instructions.\nA benchmark's headline is what [`compare`](../guides/compare.md#what-decides) gates on.";
    let table = table(["Metric", "Meaning", "Unit", "Better", "Headline of"], Metric::VARIANTS.iter().map(metric_row));
    assert_current("metrics.md", &format!("{GENERATED}# Metrics\n\n{intro}\n\n{table}"));
}

#[test]
fn warnings() {
    let intro = "Each warning in a [result file](results.md) has one of these codes, which never change, and a message with the \
                 remedy.\nA report shows a doubt beside its answer, and a remark with its method.";
    let row = |code: &WarningCode| {
        [format!("`{code}`"), meaning(code), if code.is_remark() { "remark" } else { "doubt" }.to_owned()]
    };
    let table = table(["Code", "Meaning", "It is a"], WarningCode::VARIANTS.iter().map(row));
    assert_current("warnings.md", &format!("{GENERATED}# Warnings\n\n{intro}\n\n{table}"));
}

fn schema_of<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
}

/// It is of what is read, so that the files of earlier releases fit it too.
fn schema_of_results() -> Schema {
    let mut generator = SchemaSettings::draft2020_12().for_deserialize().into_generator();
    let result = generator.subschema_for::<ResultFile>();
    json_schema!({
        "$schema": generator.settings().meta_schema,
        "anyOf": [result, { "type": "array", "items": result }],
        "$defs": generator.take_definitions(true),
    })
}

#[test]
fn schemas() {
    let dialect = SchemaSettings::draft2020_12().meta_schema;
    let (text, number) = (json_schema!({ "type": "string" }), json_schema!({ "type": "number" }));
    let bencher = json_schema!({
        "$schema": dialect,
        "description": "Each figure by its name, and under that by its measure.",
        "type": "object",
        "additionalProperties": { "type": "object", "additionalProperties": {
            "type": "object",
            "properties": { "value": number, "lower_value": number, "upper_value": number },
            "required": ["value"],
            "additionalProperties": false,
        } },
    });
    let github = json_schema!({
        "$schema": dialect,
        "type": "array",
        "items": {
            "type": "object",
            "properties": { "name": text, "unit": text, "value": number, "extra": text, "range": text },
            "required": ["name", "unit", "value", "extra"],
            "additionalProperties": false,
        },
    });
    for (name, printed_by, mut schema) in [
        ("result", "A result, or an array of results", schema_of_results()),
        ("inspect", "tailcost inspect --json", schema_of::<Description>()),
        ("compare", "tailcost compare --json", schema_of::<Gate>()),
        ("bisect", "tailcost bisect --json", schema_of::<Answer>()),
        ("top", "tailcost top --json", schema_of::<Overview>()),
        ("doctor", "tailcost doctor --json", schema_of::<Vec<Check>>()),
        ("kernels", "tailcost matrix --list --json", schema_of::<Vec<ListedKernel>>()),
        ("bencher", "tailcost export --format bencher", bencher),
        ("github-benchmark", "tailcost export --format github-benchmark", github),
    ] {
        schema.insert("title".to_owned(), printed_by.into());
        assert_current(&format!("schemas/{name}.json"), &to_json(&schema));
    }
}
