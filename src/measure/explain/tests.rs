//! These run the code that ships, and assert on where it gets to and not on how fast.

use super::tried::{SourceFile, check_none_is_skipped};
use super::*;
use crate::replay::function::{Field, Function, Referent};
use crate::replay::tests::shipped;
use crate::replay::thunks::{JumpThunk, ReturnThunk};
use crate::util::files;
use crate::util::monitor::Silent;

fn each_hop() -> impl Iterator<Item = Chain> {
    ["6.1", "7.3"].into_iter().flat_map(|series| Kind::DEFAULT.map(|kind| shipped(series, JumpThunk::Retpoline, kind)))
}

#[test]
fn every_edit_still_enters_every_program_and_gets_to_the_end() {
    for chain in each_hop() {
        for (change, edited) in edit::edits_of(&chain).unwrap() {
            try_out(&edited).unwrap_or_else(|error| panic!("{change}: {error}"));
            if change == Change::All {
                check_none_is_skipped(&edited, &chain).unwrap();
            }
        }
    }
}

#[test]
fn an_emitted_hop_assembles_to_the_kernels_own_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hop.s");
    for chain in each_hop() {
        files::write(&path, source::assembly(&chain).unwrap().as_bytes()).unwrap();
        let assembled = SourceFile::read(&path).unwrap().assemble(&chain, &Silent).unwrap();
        for (own, kernels) in assembled.code.programs.iter().flatten().zip(chain.code.programs.iter().flatten()) {
            assert_eq!((&own.bytes, &own.references), (&kernels.bytes, &kernels.references), "{}", chain.kind);
        }
    }
}

#[test]
fn every_return_thunk_returns_and_ends_a_retpoline() {
    let thunks = [
        ("__x86_return_thunk", ReturnThunk::Shared),
        ("srso_alias_return_thunk", ReturnThunk::SafeRet),
        ("its_return_thunk", ReturnThunk::Aligned),
    ];
    for (name, returns) in thunks {
        for kind in [Kind::Indirect, Kind::Subprog] {
            let mut chain = shipped("7.3", JumpThunk::Retpoline, kind);
            let plain = chain.code.programs.clone();
            chain.code.thunks.returns = returns;
            for function in chain.code.programs.iter_mut().flatten() {
                let mut instructions = function.instructions().unwrap();
                for plain in instructions.iter_mut().filter(|instruction| instruction.line.mnemonic == "ret") {
                    plain.replace(vec![0xe9, 0, 0, 0, 0], Some((Field::Distance, Referent::Thunk(name.to_owned()), 0)));
                }
                *function = Function::of_instructions(&instructions).unwrap();
            }
            try_out(&chain).unwrap();
            let (_, edited) =
                edit::edits_of(&chain).unwrap().into_iter().find(|(change, _)| *change == Change::PlainReturn).unwrap();
            assert!(!edited.code.thunk_names().contains(&name) && chain.code.programs != plain);
            try_out(&edited).unwrap();
        }
    }
}

#[test]
fn an_edit_that_breaks_the_chain_is_named_and_not_timed() {
    let chain = shipped("7.3", JumpThunk::None, Kind::Direct);
    let mut broken = chain.clone();
    broken.code.programs[20][0] = Function::of_bytes(vec![0xcc; 32]);
    let mut plan = Plan::default();
    plan.add(0, chain, vec![(Change::NoCounter, broken)]).unwrap();
    assert!(plan.experiments[0].edits.is_empty());
    let reason = &plan.experiments[0].broken[0].reason;
    assert!(
        reason.starts_with("dropping the whole counter breaks") && reason.contains("13 hops ran into a trap"),
        "{reason}"
    );
}
