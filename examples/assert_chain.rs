//! Tests that hold a chain to what its author meant. Copy this file to a project's `tests/`, and name your own source.
//!
//! `cargo test --example assert_chain` runs the first. The others need root: `make test ARGS='--example assert_chain'`.

#![cfg(test)]

use std::process::Command;
use std::time::Duration;

use tailcost::results::{Form, ResultFile};
use tailcost::{CompareOptions, ProfileOptions, Setup, Severity, Verdict};
use tempfile::TempDir;

/// Compiles the example pipeline into `folder`.
fn pipeline(folder: &TempDir, flags: &[&str]) -> Setup {
    let object = folder.path().join(format!("pipeline{}.o", flags.concat()));
    let headers = format!("-I/usr/include/{}-linux-gnu", std::env::consts::ARCH);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/pipeline.c");
    let mut clang = Command::new("clang");
    clang.args(["-O2", "-g", "-target", "bpf", &headers, "-c", source]).args(flags).arg("-o").arg(&object);
    assert!(clang.status().expect("clang runs").success());
    Setup::of_object(object)
}

fn profile(setup: &Setup) -> Result<ResultFile, tailcost::Error> {
    let mut options = ProfileOptions::default();
    options.max_time = Some(Duration::from_millis(100));
    tailcost::profile(setup, &options)
}

#[test]
fn no_kernel_refuses_it_and_it_is_far_from_the_hop_limit() -> Result<(), tailcost::Error> {
    let inspection = tailcost::inspect(&pipeline(&TempDir::new()?, &[]))?;
    let errors: Vec<_> = inspection.findings.iter().filter(|finding| finding.severity == Severity::Error).collect();
    assert!(errors.is_empty(), "{errors:#?}");
    assert!(inspection.longest_path.is_some_and(|programs| programs.len() <= 8));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn udp_is_answered_by_direct_hops_alone() -> Result<(), tailcost::Error> {
    let result = profile(&pipeline(&TempDir::new()?, &["-DGUARD"]))?;
    assert_eq!(result.paths[0].programs, ["ingress", "ipv4", "udp", "reflect"]);
    assert_eq!(result.paths[0].verdict, "XDP_TX (3)");
    // Only x86-64 has the direct form.
    let form = if cfg!(target_arch = "x86_64") { Form::Direct } else { Form::Indirect };
    assert_eq!(Vec::from_iter(result.hops.iter().map(|hop| hop.form)), [form; 3]);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn merging_a_stage_changes_no_packet() -> Result<(), tailcost::Error> {
    let folder = TempDir::new()?;
    let old = profile(&pipeline(&folder, &[]))?;
    let new = profile(&pipeline(&folder, &["-DMERGE_REFLECT"]))?;
    let comparison = tailcost::compare(&old, &new, &CompareOptions::default())?;
    // This holds on any machine. On a quiet one of your own, allow the default time, and rule out Verdict::Slower too.
    assert_ne!(comparison.verdict, Verdict::BehaviourChanged, "{comparison}");
    Ok(())
}
