//! Several runs of one thing as one result, with the run as the replicate.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::model::WarningCode;
use crate::results::{Identity, Measurement, Reference, ResultFile};
use crate::stats;
use crate::util::text::{counted, distinct};

pub fn pool(runs: &[ResultFile]) -> Result<ResultFile> {
    let first = runs.first().context("there is nothing to pool")?;
    let mut pooled = first.clone();
    if runs.len() == 1 {
        return Ok(pooled);
    }
    let one_clock = runs.iter().all(|run| run.environment.clock == first.environment.clock);
    ensure!(one_clock, "times and instruction counts cannot be pooled; keep them in separate folders");

    let all = || runs.iter().flat_map(|run| &run.measurements);
    let mut twins = BTreeMap::<Identity, Vec<&Measurement>>::new();
    all().for_each(|measurement| twins.entry(measurement.identity(&[])).or_default().push(measurement));
    let combine = |twins: Vec<&Measurement>| {
        let Measurement { benchmark, metric, params, unit, form, estimated, .. } = twins[0].clone();
        let values: Vec<f64> = twins.iter().map(|twin| twin.value).collect();
        let pooled =
            Measurement { form, estimated, ..Measurement::of_samples(&benchmark, &metric, params, unit, &values)? };
        let means: Option<Vec<f64>> = twins.iter().map(|twin| twin.mean).collect();
        Some(means.map_or(pooled.clone(), |means| pooled.with_mean(stats::mean(&means))))
    };
    pooled.measurements = all().filter_map(|measurement| combine(twins.remove(&measurement.identity(&[]))?)).collect();

    let references: Option<Vec<&Reference>> = runs.iter().map(|run| run.reference.as_ref()).collect();
    pooled.reference = references.filter(|all| all.iter().all(|one| one.name == all[0].name)).map(|all| {
        let samples: Vec<f64> = all.iter().map(|reference| reference.value).collect();
        Reference { name: all[0].name.clone(), value: stats::median(&samples), samples }
    });
    if let Some(method) = &mut pooled.method {
        let methods = || runs.iter().filter_map(|run| run.method.as_ref());
        method.estimator = format!("20% trimmed mean over {} of: {}", counted(runs.len(), "run"), method.estimator);
        method.boots = methods().map(|method| method.boots).sum();
        method.loads = methods().map(|method| method.loads).sum();
        method.seconds = methods().map(|method| method.seconds).sum();
    }
    pooled.partial = runs.iter().any(|run| run.partial);
    for warning in runs.iter().flat_map(|run| &run.warnings) {
        if !pooled.warnings.iter().any(|known| known.code == warning.code) {
            pooled.warnings.push(warning.clone());
        }
    }
    let machines =
        distinct(runs.iter().map(|run| (&run.environment.kernel, &run.environment.cpu, &run.environment.spectre_v2)));
    if machines.len() > 1 {
        pooled.warn(
            WarningCode::PooledUnlike,
            "the pooled runs differ in kernel, CPU or mitigation, so they are no replicates; pair them by name instead",
        );
    }
    Ok(pooled)
}
