//! One kind of built-in chain: its blueprint, its live loads, and the proof of its form.

use anyhow::{Context, Result, bail, ensure};

use super::engine::LoadIndex;
use crate::arch::Arch;
use crate::jit::{self, Code};
use crate::kernel::host;
use crate::kernel::load::Load;
use crate::kernel::privilege::{self, Capability};
use crate::kernel::program::{Program, Refusal};
use crate::results::{Clock, Form, Proof, ResultFile, Skipped};
use crate::units::Hops;
use crate::workload::blueprint::{Blueprint, Entry};
use crate::workload::frame::Frame;
use crate::workload::kind::Kind;

pub struct Variant {
    pub kind: Kind,
    pub plan: Blueprint,
    pub proof: Proof,
    loads: Vec<Load>,
    /// The load that the proof was read from, until it is needed as the first replicate.
    spare: Option<Load>,
}

/// The kinds that this kernel takes, and why it refused the others.
pub struct Variants {
    pub runnable: Vec<Variant>,
    pub skipped: Vec<Skipped>,
}

/// Other JITs than x86-64's build a map's address 16 bits at a time, and save an instruction where one part happens
/// to be zero. An exact count rests on one load, so there it is the longer of two.
fn first_load(plan: &Blueprint) -> Result<Load, Refusal> {
    let first = Load::new(plan)?;
    if Arch::host() == Arch::X86_64 || host::clock() == Clock::Hardware {
        return Ok(first);
    }
    let size = |load: &Load| {
        let code = load.program(plan.specimens[0]).code().ok().flatten().unwrap_or_default();
        code.iter().map(|function| jit::length(Arch::host(), function)).sum::<usize>()
    };
    Ok(std::cmp::max_by_key(Load::new(plan)?, first, size))
}

impl Variants {
    /// Finds out by loading each. It is an error if none is left.
    pub fn probe(kinds: &[Kind], frame: Frame, blueprint: impl Fn(Kind) -> Blueprint) -> Result<Variants> {
        frame.check()?;
        let mut variants = Variants { runnable: Vec::new(), skipped: Vec::new() };
        for kind in crate::text::distinct(kinds.iter().copied()) {
            let plan = blueprint(kind);
            match (first_load(&plan), kind.requirement()) {
                (Ok(load), _) => variants
                    .runnable
                    .push(Variant::prove(kind, plan, load).with_context(|| format!("no figure for {kind}"))?),
                (Err(refusal), Some(requirement)) if !refusal.is_shortage() => {
                    let reason = if refusal.log.contains("stack") && refusal.log.contains("oo large") {
                        format!("its frames are too large, so lower --stack; the kernel said: {refusal}")
                    } else {
                        format!("it needs {requirement}; the kernel said: {refusal}")
                    };
                    variants.skipped.push(Skipped { kind: kind.name(), reason });
                }
                (Err(refusal), _) => bail!("the kernel refused the {kind} chain: {refusal}; see `tailcost doctor`"),
            }
        }
        // In a guest, a kernel's refusal is the finding; on the host, a run that measured nothing has failed.
        if variants.runnable.is_empty() && std::env::var_os(host::CLOCK_VARIABLE).is_none() {
            let reasons: Vec<String> =
                variants.skipped.iter().map(|skip| format!("{}: {}", skip.kind, skip.reason)).collect();
            bail!(
                "nothing that was asked for can run here (`tailcost matrix` runs other kernels):\n{}",
                reasons.join("\n")
            );
        }
        Ok(variants)
    }

    pub fn add_load(&mut self) -> Result<()> {
        self.runnable.iter_mut().try_for_each(Variant::add_load)
    }

    /// Adds the proofs and the skips. `check` is how the benchmark showed that its runs were complete.
    pub fn record(&self, result: &mut ResultFile, check: &str) {
        result.skipped.extend(self.skipped.iter().cloned());
        for Variant { proof, .. } in &self.runnable {
            let checks = std::iter::once(check.to_owned()).chain(proof.checks.iter().cloned()).collect();
            result.proofs.push(Proof { checks, ..proof.clone() });
            match (proof.form, &proof.cause) {
                (Some(Form::Unknown), Some(cause)) => {
                    result.warn("form-unknown", format!("the form of the tail calls is unproven: {cause}"))
                }
                (_, Some(cause)) => {
                    result.warn("form-indirect", format!("constant indexes were compiled to indirect jumps: {cause}"))
                }
                _ => {}
            }
        }
    }
}

impl Variant {
    fn prove(kind: Kind, plan: Blueprint, load: Load) -> Result<Variant> {
        let code_of = |load: &Load| -> Result<Option<Vec<Vec<Code>>>> {
            plan.specimens
                .iter()
                .map(|index| load.program(*index).code())
                .collect::<Result<_, _>>()
                .context("cannot read the JIT image")
        };
        let mut proof = Proof { kind: kind.name(), ..Proof::default() };
        let mut sites = None;
        if let Some(specimens) = code_of(&load)? {
            sites = jit::sites(Arch::host(), &specimens.concat());
            let twins = if sites.is_none() { code_of(&Load::new(&plan)?)? } else { None };
            for (nth, code) in specimens.iter().enumerate() {
                proof.code.extend(jit::listing(Arch::host(), code, twins.as_ref().map_or(&[], |twins| &twins[nth])));
            }
        }
        let written = plan
            .specimens
            .iter()
            .flat_map(|index| &plan.programs[index.0].insns)
            .filter(|insn| insn.is_tail_call())
            .count();
        let jitted = load.program(plan.specimens[0]).info()?.jitted;
        match (kind.claimed_form(), sites) {
            (None, Some(sites)) => {
                ensure!(sites.is_empty(), "its JIT image holds a tail call");
                proof.checks.push("the JIT image holds no tail call".to_owned());
            }
            (None, None) => {}
            (Some(claimed), Some(sites)) if sites.len() == written => {
                let form = sites[0].form;
                ensure!(sites.iter().all(|site| site.form == form), "its sites were compiled to different forms");
                ensure!(form == claimed || claimed == Form::Direct, "its run-time index was compiled to a direct jump");
                let wired =
                    |site: &jit::Site| site.form != Form::Direct || site.target.is_some() == kind.takes_tail_calls();
                ensure!(sites.iter().all(wired), "a direct jump in its JIT image does not match its slot");
                proof.checks.push(format!("the JIT image shows the {form} form"));
                (proof.form, proof.cause) = (Some(form), (form != claimed).then(why_indirect));
            }
            (Some(_), sites) => {
                (proof.form, proof.cause) =
                    (Some(Form::Unknown), Some(why_unknown(jitted, &proof.code, sites.is_some())))
            }
        }
        if kind.claimed_form().is_some() {
            proof.checks.push("every slot of every load was read back".to_owned());
        }
        Ok(Variant { kind, plan, proof, loads: Vec::new(), spare: Some(load) })
    }

    fn add_load(&mut self) -> Result<()> {
        let load = match self.spare.take() {
            Some(load) => load,
            None => Load::new(&self.plan).with_context(|| {
                format!("cannot make load {} of {}; lower --max-time or --rounds", self.loads.len() + 1, self.kind)
            })?,
        };
        load.check_slots(&self.plan).with_context(|| format!("no figure for {}", self.kind))?;
        self.loads.push(load);
        Ok(())
    }

    pub fn load(&self, index: LoadIndex) -> &Load {
        &self.loads[index.0]
    }

    /// Readies one length of one load to be run.
    pub fn enter(&self, load: LoadIndex, hops: Hops) -> Result<(&Program, &Entry)> {
        let entry = &self.plan.entries[&hops];
        Ok((self.load(load).enter(entry)?, entry))
    }

    /// Refuses a run that did not get to the end of its chain.
    pub fn check_return(&self, hops: Hops, returned: u32) -> Result<()> {
        let expected = &self.plan.entries[&hops].returns;
        ensure!(
            expected.contains(&returned),
            "no figure for {}: a run of {hops} hops stopped short. It returned {returned}, and a complete one returns {}. \
             This kernel may allow fewer hops; try a lower --hops",
            self.kind,
            expected[0]
        );
        Ok(())
    }
}

/// Why a constant index did not give a direct jump on this machine.
pub fn why_indirect() -> String {
    if !Arch::host().has_direct_form() {
        format!("the {} JIT has no direct form; only x86-64's has", Arch::host())
    } else if host::sysctl("net.core.bpf_jit_harden") == Some(2) {
        "JIT hardening blinds constants (net.core.bpf_jit_harden=2); set it to 0 or 1 for direct jumps".to_owned()
    } else if !privilege::has(Capability::Perfmon) {
        "the program array was made without CAP_PERFMON; run with sudo".to_owned()
    } else {
        "this JIT does not patch direct jumps, which came with Linux 5.5".to_owned()
    }
}

pub const HIDDEN_IMAGE: &str = "the kernel hides JIT images; that takes CAP_SYSLOG and kernel.kptr_restrict below 2";

fn why_unknown(jitted: bool, listing: &[String], decoded: bool) -> String {
    if !jitted {
        "there is no JIT image; set net.core.bpf_jit_enable=1".to_owned()
    } else if listing.is_empty() {
        HIDDEN_IMAGE.to_owned()
    } else if decoded {
        "this JIT writes tail calls in a way that tailcost does not know; read them with --show-jit".to_owned()
    } else {
        format!("there is no decoder for {}; --show-jit gives the bytes", Arch::host())
    }
}
