//! Proving from the JIT's image that a built-in chain has the form that its kind claims.

use anyhow::{Context, Result, ensure};

use crate::bpf::prog_type::BpfProgType;
use crate::jit::{self, Code, Site};
use crate::kernel::host;
use crate::kernel::loaded_chain::LoadedChain;
use crate::kernel::privilege::{self, Capability};
use crate::kernel::program::Program;
use crate::model::{Arch, Form, Frame, Hops, Kind, Series};
use crate::results::Proof;
use crate::workload;
use crate::workload::spec::ChainSpec;

const FIRST_WITH_DIRECT_JUMPS: Series = Series(5, 5);

pub const HIDDEN_IMAGE: &str = "the kernel hides JIT images; that takes CAP_SYSLOG and kernel.kptr_restrict below 2";

pub fn why_no_image(program: &Program) -> Result<&'static str> {
    Ok(if program.info()?.jited { HIDDEN_IMAGE } else { "there is no JIT image; set net.core.bpf_jit_enable=1" })
}

/// The machine code of each program that stands for one hop. It is none if the kernel shows none.
fn hop_code(spec: &ChainSpec, load: &LoadedChain) -> Result<Option<Vec<Vec<Code>>>> {
    let mut programs = Vec::new();
    for index in &spec.hop_programs {
        match load.program(*index).code().context("cannot read the JIT image")? {
            Some(functions) => programs.push(functions),
            None => return Ok(None),
        }
    }
    Ok(Some(programs))
}

/// Reads the proof from one load. A chain that is not what its kind claims is an error. One whose form cannot be
/// read, or whose constant indexes this machine makes indirect, gets a proof with the cause.
pub fn prove(kind: Kind, spec: &ChainSpec, load: &LoadedChain) -> Result<Proof> {
    let mut proof = Proof { kind: kind.name(), ..Proof::default() };
    let mut sites = None;
    if let Some(programs) = hop_code(spec, load)? {
        sites = jit::sites(Arch::host(), &programs.concat());
        // With no decoder, a second load shows which bytes are addresses.
        let second_load = if sites.is_none() { hop_code(spec, &LoadedChain::new(spec)?)? } else { None };
        for (nth, functions) in programs.iter().enumerate() {
            let in_second_load = second_load.as_ref().map_or(&[][..], |programs| &programs[nth]);
            proof.code.extend(jit::listing(Arch::host(), functions, in_second_load));
        }
    }
    let Some(claimed) = kind.claimed_form() else {
        if let Some(sites) = sites {
            ensure!(sites.is_empty(), "its JIT image holds a tail call");
            proof.checks.push("the JIT image holds no tail call".to_owned());
        }
        return Ok(proof);
    };
    match &sites {
        Some(sites) if sites.len() == written_sites(spec) => {
            let form = check_sites(kind, claimed, sites)?;
            proof.checks.push(format!("the JIT image shows the {form} form"));
            proof.form = Some(form);
            proof.ending = sites[0].ending;
            if form != claimed {
                proof.cause = Some(why_indirect());
            }
        }
        _ => {
            proof.form = Some(Form::Unknown);
            proof.cause = Some(if proof.code.is_empty() {
                why_no_image(load.program(spec.hop_programs[0]))?.to_owned()
            } else if sites.is_some() {
                "this JIT writes tail calls in a way that tailcost does not know; `tailcost chain --show-jit` prints them".to_owned()
            } else {
                format!("there is no decoder for {}; `tailcost chain --show-jit` gives the bytes", Arch::host())
            });
        }
    }
    proof.checks.push("every slot of every load was read back".to_owned());
    Ok(proof)
}

/// What this kernel's JIT makes of a site of this kind. It is none if the kernel loads no program, or shows no code.
pub fn site_here(kind: Kind) -> Option<Site> {
    let spec = workload::spec_of(kind, BpfProgType::SOCKET, Frame::default(), &[Hops::ZERO, Hops::ONE]);
    let programs = hop_code(&spec, &LoadedChain::new(&spec).ok()?).ok()??;
    jit::sites(Arch::host(), &programs.concat())?.pop()
}

/// How many tail calls the programs that stand for one hop were written with.
fn written_sites(spec: &ChainSpec) -> usize {
    let insns = spec.hop_programs.iter().flat_map(|index| &spec.programs[index.0].insns);
    insns.filter(|insn| insn.is_tail_call()).count()
}

/// Gives the one form that all the sites have.
fn check_sites(kind: Kind, claimed: Form, sites: &[Site]) -> Result<Form> {
    let form = sites[0].form;
    ensure!(
        sites.iter().all(|site| site.form == form && site.ending == sites[0].ending),
        "its sites were compiled to different forms"
    );
    ensure!(form == claimed || claimed == Form::Direct, "its run-time index was compiled to a direct jump");
    if form == Form::Direct {
        // A direct site has a target just when its slot is filled.
        let slots_are_filled = kind.takes_tail_calls();
        ensure!(
            sites.iter().all(|site| site.target.is_some() == slots_are_filled),
            "a direct jump in its JIT image does not match its slot"
        );
    }
    Ok(form)
}

/// Why a constant index did not give a direct jump on this machine.
pub fn why_indirect() -> String {
    if !Arch::host().has_direct_form() {
        return format!("the {} JIT has no direct form; only x86-64's has", Arch::host());
    }
    let is_too_old = host::is_before(FIRST_WITH_DIRECT_JUMPS);
    cause_of_indirect(is_too_old, host::jit_hardened(), privilege::has(Capability::Perfmon)).to_owned()
}

/// An old kernel may have had direct jumps backported, so there the settings are named too, but no remedy is promised.
fn cause_of_indirect(is_too_old: bool, is_hardened: bool, has_perfmon: bool) -> &'static str {
    match (is_too_old, is_hardened, has_perfmon) {
        (true, true, _) => {
            "direct jumps came with Linux 5.5, and JIT hardening (net.core.bpf_jit_harden=2) rules them out too"
        }
        (true, _, false) => "direct jumps came with Linux 5.5, and they take sudo too",
        (false, true, _) => {
            "JIT hardening blinds constants (net.core.bpf_jit_harden=2); set it to 0 or 1 for direct jumps"
        }
        (false, _, false) => "the program array was made without CAP_PERFMON; run with sudo",
        (_, false, true) => "this JIT does not patch direct jumps, which came with Linux 5.5",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_that_has_direct_jumps_is_promised_them() {
        for (is_hardened, has_perfmon) in [(true, true), (true, false), (false, false)] {
            let old = cause_of_indirect(true, is_hardened, has_perfmon);
            let new = cause_of_indirect(false, is_hardened, has_perfmon);
            assert!(old.contains("5.5") && !old.contains(';'), "{old}");
            assert!(!new.contains("5.5") && new.contains(';'), "{new}");
        }
    }
}
