//! Pooling what a user's chain did in several runs: its paths, its verdicts and its output packets.

use std::cmp::Reverse;

use crate::model::WarningCode;
use crate::results::{OtherBuild, Output, PathTaken, ResultFile, Stacks};
use crate::stats;
use crate::util::ranges::merged;
use crate::util::text::distinct;

pub fn pool(runs: &[ResultFile], pooled: &mut ResultFile) {
    let traced: Vec<&ResultFile> = runs.iter().filter(|run| !run.paths.is_empty()).collect();
    let paths: Vec<&[PathTaken]> = traced.iter().map(|run| run.paths.as_slice()).collect();
    let outputs: Vec<&[Output]> = traced.iter().map(|run| run.outputs.as_slice()).collect();
    pooled.paths = pool_paths(&paths);
    pooled.hops = distinct(runs.iter().flat_map(|run| run.hops.iter().cloned()));
    pooled.outputs = pool_outputs(&outputs);
    if differ_in_paths(&paths) && !pooled.warnings.iter().any(|warning| warning.is(WarningCode::PathVaries)) {
        pooled.warn(WarningCode::PathVaries, "the pooled runs took different paths, so the figures are of a mixture");
    }
    pooled.vs = pool_other_builds(runs);
}

fn pool_other_builds(runs: &[ResultFile]) -> Option<OtherBuild> {
    let builds: Vec<&OtherBuild> = runs.iter().filter_map(|run| run.vs.as_ref()).collect();
    let first = (*builds.first()?).clone();
    let paths: Vec<&[PathTaken]> = builds.iter().map(|build| build.paths.as_slice()).collect();
    let outputs: Vec<&[Output]> = builds.iter().map(|build| build.outputs.as_slice()).collect();
    Some(OtherBuild {
        paths: pool_paths(&paths),
        path_varies: builds.iter().any(|build| build.path_varies) || differ_in_paths(&paths),
        outputs: pool_outputs(&outputs),
        stacks: Stacks::pooled(&builds.iter().filter_map(|build| build.stacks.as_ref()).collect::<Vec<_>>()),
        ..first
    })
}

/// What identifies a path: its programs and hops, the sites that fell through, and its return value.
fn identity(path: &PathTaken) -> (&[String], &[usize], &[String], u32) {
    (&path.programs, &path.hops_from, &path.fell_through, path.returned)
}

fn differ_in_paths(runs: &[&[PathTaken]]) -> bool {
    let all = distinct(runs.iter().copied().flatten().map(identity));
    runs.iter().any(|paths| paths.len() < all.len())
}

/// Every run has the same weight, and the commonest path comes first.
fn pool_paths(runs: &[&[PathTaken]]) -> Vec<PathTaken> {
    let all: Vec<&PathTaken> = runs.iter().copied().flatten().collect();
    let mut pooled = Vec::new();
    for wanted in distinct(all.iter().map(|path| identity(path))) {
        let taken: Vec<&PathTaken> = all.iter().copied().filter(|path| identity(path) == wanted).collect();
        let costs: Vec<f64> = taken.iter().filter_map(|path| path.per_run).collect();
        pooled.push(PathTaken {
            weight: taken.iter().map(|path| path.weight).sum::<f64>() / runs.len() as f64,
            per_run: if costs.is_empty() { None } else { Some(stats::trimmed_mean(&costs).value) },
            ..taken[0].clone()
        });
    }
    pooled.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    pooled
}

/// There are none unless all runs have outputs for the same packets.
fn pool_outputs(runs: &[&[Output]]) -> Vec<Output> {
    let Some((first, others)) = runs.split_first() else { return Vec::new() };
    let mut pooled = first.to_vec();
    for outputs in others {
        if !Output::are_for_same_packets(first, outputs) {
            return Vec::new();
        }
        for (pooled, output) in pooled.iter_mut().zip(*outputs) {
            add_verdicts(pooled, output);
            add_blocks(pooled, output);
        }
    }
    pooled
}

fn add_verdicts(pooled: &mut Output, other: &Output) {
    pooled.runs = pooled.runs.saturating_add(other.runs);
    for count in &other.verdicts {
        match pooled.verdicts.iter_mut().find(|known| known.returned == count.returned) {
            Some(known) => known.runs = known.runs.saturating_add(count.runs),
            None => pooled.verdicts.push(count.clone()),
        }
    }
    pooled.verdicts.sort_by_key(|count| Reverse(count.runs));
    if pooled.verdict_digest != other.verdict_digest {
        pooled.verdict_digest = None;
    }
}

/// A digest does not show which of its bytes differ between the runs, so its whole block counts as varying.
fn add_blocks(pooled: &mut Output, other: &Output) {
    let mut varying = pooled.varying_bytes.clone();
    for (place, block) in Output::blocks().into_iter().enumerate() {
        let digests_differ = pooled.block_digests.get(place) != other.block_digests.get(place);
        if digests_differ || pooled.varying_in(&block) != other.varying_in(&block) {
            varying.push(block);
        }
    }
    pooled.varying_bytes = merged(varying);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::behaviour::Changes;
    use crate::results::ReturnCount;

    fn path(last: &str, weight: f64, per_run: f64) -> PathTaken {
        PathTaken { programs: vec![last.to_owned()], weight, per_run: Some(per_run), ..PathTaken::default() }
    }

    fn pooled(runs: &[ResultFile]) -> ResultFile {
        let mut pooled = ResultFile::default();
        pool(runs, &mut pooled);
        pooled
    }

    #[test]
    fn paths_get_their_mean_weight_and_cost_and_one_of_a_later_run_is_kept() {
        let run = |paths| ResultFile { paths, ..ResultFile::default() };
        let result = pooled(&[run(vec![path("a", 1.0, 10.0)]), run(vec![path("b", 0.5, 50.0), path("a", 0.5, 20.0)])]);
        assert_eq!(result.paths, [path("a", 0.75, 15.0), path("b", 0.25, 50.0)]);
        assert!(result.warnings[0].is(WarningCode::PathVaries));
    }

    /// A run whose one packet gets this verdict, and has these digests for its first two blocks.
    fn run(returned: u32, digests: [&str; 2]) -> ResultFile {
        let output = Output {
            packets: 0..1,
            runs: 64,
            verdicts: vec![ReturnCount { returned, verdict: returned.to_string(), runs: 64 }],
            verdict_digest: Some(returned.to_string()),
            varying_bytes: Vec::new(),
            block_digests: digests.map(String::from).to_vec(),
        };
        ResultFile { paths: vec![path("a", 1.0, 10.0)], outputs: vec![output], ..ResultFile::default() }
    }

    #[test]
    fn what_differs_between_the_runs_is_no_change_and_the_rest_is() {
        let old = pooled(&[run(3, ["same", "a"]), run(3, ["same", "b"])]);
        let fails = |runs: &[ResultFile]| Changes::of_results(&old, &pooled(runs)).fail_the_gate();
        assert!(!fails(&[run(3, ["same", "c"]), run(3, ["same", "d"])]));
        assert!(fails(&[run(3, ["other", "c"]), run(3, ["other", "d"])]));
        assert!(fails(&[run(3, ["same", "a"]), run(1, ["same", "b"])]));
    }
}
