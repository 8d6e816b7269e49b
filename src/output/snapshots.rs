//! Snapshots of the renderers that no command applies to a saved result. `tests/it/snapshots.rs` has the others.

use std::time::Duration;

use super::explain::{self, Extent};
use super::terminal::{self, Detail};
use super::{across, bisect, next_step, syscall};
use crate::bisect::Finding;
use crate::bisect::answer::{Answer, Level, Step, StepNote, StepSide};
use crate::compare::builds;
use crate::compare::code::code_changes;
use crate::results::{Clock, OtherBuild, ResultFile, Unit};
use crate::stats::Estimate;
use crate::util::testing::{assert_snapshot, result_fixture};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn results(name: &str) -> Vec<ResultFile> {
    ResultFile::read(result_fixture(name)).unwrap()
}

fn fixture(name: &str) -> ResultFile {
    results(name).remove(0)
}

#[test]
fn every_result_has_its_summary() {
    for entry in std::fs::read_dir(format!("{ROOT}/tests/fixtures/results")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let result = fixture(name);
        let next_step = next_step::of(&result).map(|step| format!("\n{step}\n")).unwrap_or_default();
        assert_snapshot(&format!("terminal-{name}"), &(terminal::result(&result, Detail::default()) + &next_step));
    }
}

#[test]
fn every_length_replaces_the_plot() {
    for name in ["chain", "chain-all", "counted-6.12"] {
        let text = terminal::result(&fixture(name), Detail { every_length: true, small_print: true, code: false });
        assert_snapshot(&format!("every-length-{name}"), &text);
    }
}

#[test]
fn machine_code_follows_the_summary() {
    for name in ["chain-all", "counted-6.1"] {
        let text = terminal::result(&fixture(name), Detail { code: true, ..Detail::default() });
        assert_snapshot(&format!("code-{name}"), &text);
    }
}

#[test]
fn a_benchmark_of_a_later_release_gets_a_plain_table() {
    let mut json = serde_json::to_value(fixture("chain-work")).unwrap();
    for measurement in json["measurements"].as_array_mut().unwrap() {
        measurement["benchmark"] = "later".into();
    }
    let result: ResultFile = serde_json::from_value(json).unwrap();
    assert_snapshot("unknown-benchmark", &terminal::result(&result, Detail::default()));
}

#[test]
fn an_unknown_metric_or_clock_shows_by_its_own_name() {
    let mut with_metric = fixture("chain-work");
    with_metric.measurements[1].metric = "cache_misses".to_owned();
    assert!(terminal::result(&with_metric, Detail::default()).contains("chain cache_misses direct"));

    let under = |clock: &str| {
        let mut json = serde_json::to_value(fixture("chain-work")).unwrap();
        json["environment"]["clock"] = clock.into();
        serde_json::from_value::<ResultFile>(json).unwrap()
    };
    let text = across::text(&[under("sundial"), under("hourglass")]);
    assert!(text.contains("in ns, by the sundial clock"), "{text}");
    assert!(text.contains("in ns, by the hourglass clock"), "{text}");
}

#[test]
fn many_results_share_a_table_for_each_clock() {
    let cases: [(&str, &[&str]); 7] = [
        ("one-length", &["syscall-bench"]),
        ("kernels", &["counted-6.1", "counted-6.1-hardened", "counted-6.12"]),
        ("clocks", &["chain", "chain-forced-indirect", "counted-6.12"]),
        ("one-column", &["profile-vs"]),
        ("benchmarks", &["spread-object", "net-object", "profile-live"]),
        ("tuned", &["tune", "tune-nothing"]),
        ("nothing-measured", &["profile-live-idle"]),
    ];
    for (case, names) in cases {
        let results: Vec<ResultFile> = names.iter().map(|name| fixture(name)).collect();
        assert_snapshot(&format!("across-{case}"), &across::text(&results));
    }
}

#[test]
fn the_table_of_many_results_has_the_verdict_on_the_other_build() {
    let mut results = Vec::new();
    for (label, drops) in [("web1", false), ("web2", true), ("web3", true)] {
        let mut result = fixture("profile-vs");
        let mut paths = result.paths.clone();
        if drops {
            paths[0].programs.pop();
            paths[0].returned = 1;
            paths[0].verdict = "XDP_DROP (1)".to_owned();
        }
        result.label = label.to_owned();
        result.warnings.clear();
        result.vs = Some(OtherBuild { paths, ..OtherBuild::default() });
        builds::store_verdict(&mut result);
        results.push(result);
    }
    assert_snapshot("across-verdicts", &across::text(&results));
}

#[test]
fn the_bench_format_has_intervals_and_a_summary() {
    let result = fixture("syscall-bench");
    let mut text = String::new();
    text += &syscall::bench_interval(0, Duration::from_nanos(1_000_071_500), 5_432_100, 1);
    text += &syscall::bench_interval(12, Duration::from_nanos(999_990_250), 21_000_000, 4);
    text += &syscall::bench_summary(&result, 1);
    text += &syscall::bench_summary(&result, 4);
    assert_snapshot("bench-format", &text);
}

/// A kernel that was booted once, with its instructions counted.
fn counted(label: &str, value: f64) -> Level {
    Level { label: label.to_owned(), figure: Some(Estimate { value, interval: None }), boots: 1 }
}

/// A kernel that was booted three times, and timed.
fn timed(label: &str, value: f64) -> Level {
    let interval = Some((value - 0.25, value + 0.25));
    Level { label: label.to_owned(), figure: Some(Estimate { value, interval }), boots: 3 }
}

fn step(level: Level, side: StepSide, note: Option<StepNote>) -> Step {
    Step { level, side, note }
}

/// An answer that names no commit and has no steps.
fn answer(finding: Finding, unit: Unit, before: Level, after: Level) -> Answer {
    Answer {
        finding,
        first_changed: None,
        subject: None,
        suspects: Vec::new(),
        measurement: "chain per_hop direct hops=32".to_owned(),
        unit,
        boots: before.boots + after.boots,
        before,
        after,
        steps: Vec::new(),
        clock: Clock::Instructions,
        several_changes: false,
        code: None,
    }
}

/// Pins what `bisect` prints with and without `--json`.
fn assert_answer(name: &str, answer: &Answer) {
    assert_snapshot(&format!("bisect-{name}"), &bisect::text(answer));
    assert_snapshot(&format!("bisect-{name}-json"), &(serde_json::to_string_pretty(answer).unwrap() + "\n"));
}

#[test]
fn a_bisection_names_the_first_changed_commit() {
    let mut found = answer(Finding::Found, Unit::Instructions, counted("bbbb", 11.0), counted("cccc", 17.0));
    found.first_changed = Some("cccc".to_owned());
    found.subject = Some("Count tail calls through a pointer".to_owned());
    found.steps = vec![
        step(counted("aaaa", 11.0), StepSide::Old, None),
        step(counted("dddd", 17.0), StepSide::New, None),
        step(counted("bbbb", 11.0), StepSide::Old, None),
        step(counted("cccc", 17.0), StepSide::New, None),
    ];
    found.boots = 4;
    found.code = Some(code_changes(&fixture("counted-6.1"), &fixture("counted-6.12")).remove(0));
    assert_answer("found", &found);
}

#[test]
fn a_bisection_says_that_its_ends_are_alike() {
    let mut alike = answer(Finding::EndsAlike, Unit::Nanoseconds, timed("aaaa", 4.0), timed("dddd", 4.1));
    alike.steps = vec![step(timed("aaaa", 4.0), StepSide::Old, None), step(timed("dddd", 4.1), StepSide::New, None)];
    assert_answer("ends-alike", &alike);
}

#[test]
fn a_bisection_lists_the_suspects_that_it_could_not_test() {
    let mut ambiguous = answer(Finding::Ambiguous, Unit::Instructions, counted("aaaa", 11.0), counted("cccc", 17.0));
    ambiguous.suspects = vec!["bbbb".to_owned(), "cccc".to_owned()];
    ambiguous.steps = vec![
        step(counted("aaaa", 11.0), StepSide::Old, None),
        step(counted("cccc", 17.0), StepSide::New, None),
        step(
            Level { label: "bbbb".to_owned(), figure: None, boots: 0 },
            StepSide::Skipped,
            Some(StepNote::NoFigure("it does not build".to_owned())),
        ),
    ];
    assert_answer("ambiguous", &ambiguous);
}

#[test]
fn a_bisection_says_that_its_result_is_unconfirmed() {
    let mut unconfirmed = answer(Finding::Unconfirmed, Unit::Nanoseconds, timed("bbbb", 4.9), timed("cccc", 5.1));
    unconfirmed.steps = vec![
        step(timed("aaaa", 4.0), StepSide::Old, None),
        step(timed("dddd", 6.0), StepSide::New, None),
        step(timed("bbbb", 4.9), StepSide::Old, Some(StepNote::AtNeitherEnd)),
        step(timed("cccc", 5.1), StepSide::New, Some(StepNote::Unclear)),
    ];
    unconfirmed.several_changes = true;
    unconfirmed.boots = 12;
    assert_answer("unconfirmed", &unconfirmed);
}

fn explained(results: &[ResultFile], extent: Extent) -> String {
    explain::text(&results.iter().collect::<Vec<_>>(), extent, false)
}

#[test]
fn hops_are_explained_briefly_in_full_and_beside_a_users_version() {
    assert_snapshot("explain-brief", &explained(&results("explain"), Extent::Brief));
    assert_snapshot("explain-full", &explained(&results("explain"), Extent::Full));
    assert_snapshot("explain-one", &explained(&results("explain")[..1], Extent::Full));
    assert_snapshot("explain-tried", &explained(&results("explain-tried"), Extent::Full));
}

#[test]
fn no_conclusion_is_drawn_that_the_figures_do_not_hold() {
    let says = |change: &dyn Fn(&mut ResultFile), words: &str| {
        let mut pair: Vec<ResultFile> = results("explain").into_iter().step_by(2).take(2).collect();
        change(&mut pair[0]);
        explained(&pair, Extent::Full).split_whitespace().collect::<Vec<_>>().join(" ").contains(words)
    };
    let without_savings = |result: &mut ResultFile| {
        for saving in result.measurements.iter_mut().filter(|figure| figure.metric == "saving") {
            *saving = saving.clone().with_samples(&vec![0.0; saving.samples.len()]).unwrap();
        }
    };
    assert!(says(&|_| {}, "Widening the store accounts for that"));
    // Both kernels gain far more from a plain jump than they differ by.
    assert!(!says(&|_| {}, "Jumping with no thunk accounts"));
    assert!(says(&without_savings, "No single edit accounts for that"));
    assert!(says(&without_savings, "No single edit clearly speeds up the direct hop of shipped:6.1"));
    let of_another_run = |result: &mut ResultFile| result.method.as_mut().unwrap().seed.push('0');
    assert!(!says(&of_another_run, "more than that of"));
}

#[test]
fn replayed_kernels_have_their_counts_beside_their_times() {
    assert_snapshot("across-replayed", &across::text(&results("replayed")));
}
