//! What a user's chain uses that came after this kernel.
//!
//! It is asked only once the kernel has refused the chain, since a vendor's kernel may have more than its version says.

use std::collections::BTreeSet;

use anyhow::Error;

use super::setup::Setup;
use crate::bpf::history::{self, Feature};
use crate::bpf::opcode::Opcode;
use crate::bpf::prog_type::BpfProgType;
use crate::kernel::host;
use crate::kernel::libbpf::VerifierRefusal;
use crate::model::{Arch, Series};
use crate::object::{Function, Link, placement};
use crate::util::error::Refused;
use crate::util::text::some_names;

fn of_function(function: &Function) -> Vec<Feature> {
    let mut features: Vec<Feature> = function.insns.iter().filter_map(history::of_instruction).collect();
    for (at, link) in &function.links {
        let is_call = function.insns.get(*at).is_some_and(|insn| insn.opcode == Opcode::CALL);
        features.extend(match link {
            Link::Variable | Link::ReadOnly { .. } => Some(Feature::new("global data", Series(5, 2))),
            Link::Function(_) if !is_call => Some(Feature::new("callbacks", Series(5, 13))),
            Link::Loader if is_call => Some(Feature::new("kfuncs", Series(5, 13))),
            _ => None,
        });
    }
    if placement::takes_fragments(&function.section) {
        features.push(Feature::new("XDP fragments", Series(5, 18)));
    }
    features
}

fn of_chain(setup: &Setup) -> Vec<Feature> {
    let object = setup.object();
    let mut features = Vec::new();
    features.extend(setup.used_maps().into_iter().flat_map(|map| history::of_map(setup.shape(map))));
    for &program in &setup.programs {
        let functions = Vec::from_iter(object.with_callees(program).into_iter().map(|at| object.function(at)));
        features.extend(functions.iter().flat_map(|function| of_function(function)));
        if functions.len() > 1 && functions.iter().any(|function| function.has_sites()) {
            let since = Arch::host().mixes_calls_since();
            features.extend(since.map(|since| Feature::new("tail calls in a program with functions", since)));
        }
    }
    features
}

/// The features that came after this kernel, newest first, if there are any.
pub fn among(features: impl IntoIterator<Item = Feature>) -> Option<String> {
    let later: BTreeSet<Feature> = features.into_iter().filter(|feature| host::is_before(feature.since)).collect();
    let names: Vec<String> = later.iter().rev().map(Feature::to_string).collect();
    (!names.is_empty()).then(|| some_names(names.iter().map(String::as_str)))
}

/// The field of the context that the verifier would not let the program touch, if that is its objection.
fn of_refused_field(refusal: &str, prog_type: BpfProgType) -> Option<Feature> {
    let (_, rest) = refusal.split_once("invalid bpf_context access off=")?;
    history::of_context_field(prog_type, rest.split(' ').next()?.parse().ok()?)
}

/// Names what is too new, in place of a refusal that gives only a number. The verifier's own words are kept.
pub fn explain(refusal: Error, setup: &Setup) -> Error {
    let field = of_refused_field(&refusal.to_string(), setup.prog_type);
    let Some(names) = among(of_chain(setup).into_iter().chain(field)) else {
        return Refused(format!("{refusal:#}")).into();
    };
    let cause = format!("Linux {} refused the chain, which uses what came later: {names}", host::release());
    Refused(if refusal.is::<VerifierRefusal>() { format!("{cause}\n{refusal:#}") } else { cause }).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_field_of_the_context_is_dated() {
        let log = "0: (61) r0 = *(u32 *)(r1 +176)\ninvalid bpf_context access off=176 size=4";
        let field = of_refused_field(log, BpfProgType::TC).unwrap();
        assert_eq!(field.to_string(), "the context's gso_size (Linux 5.7)");
        assert_eq!(of_refused_field(log, BpfProgType::XDP), None);
    }
}
