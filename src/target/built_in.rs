//! One kind of built-in chain: its blueprint, its live loads, and the proof of its form.

use anyhow::{Context, Result, bail, ensure};

use crate::jit::{self, Code};
use crate::kernel::host;
use crate::kernel::load::LoadedChain;
use crate::kernel::privilege::{self, Capability};
use crate::kernel::program::{LoadError, Program};
use crate::model::{Arch, Clock, Form, Frame, Hops, Kind, LoadIndex, WarningCode};
use crate::results::{Proof, ResultFile, Skipped};
use crate::workload::spec::{ChainSpec, Entry};

pub struct BuiltInChain {
    pub kind: Kind,
    pub spec: ChainSpec,
    pub proof: Proof,
    loads: Vec<LoadedChain>,
    /// The load that the proof was read from, until it is needed as the first replicate.
    spare: Option<LoadedChain>,
}

/// The kinds that this kernel takes, and why it refused the others.
pub struct BuiltInChains {
    pub runnable: Vec<BuiltInChain>,
    pub skipped: Vec<Skipped>,
}

/// Other JITs than x86-64's build a map's address 16 bits at a time, and save an instruction where one part happens
/// to be zero. An exact count rests on one load, so there it is the longer of two.
fn first_load(spec: &ChainSpec) -> Result<LoadedChain, LoadError> {
    let first = LoadedChain::new(spec)?;
    if Arch::host() == Arch::X86_64 || host::clock() == Clock::Hardware {
        return Ok(first);
    }
    let size = |load: &LoadedChain| {
        let code = load.program(spec.hop_programs[0]).code().ok().flatten().unwrap_or_default();
        code.iter().map(|function| jit::length(Arch::host(), function)).sum::<usize>()
    };
    Ok(std::cmp::max_by_key(LoadedChain::new(spec)?, first, size))
}

impl BuiltInChains {
    /// Finds out by loading each. It is an error if none is left.
    pub fn probe(kinds: &[Kind], frame: Frame, spec: impl Fn(Kind) -> ChainSpec) -> Result<BuiltInChains> {
        frame.check()?;
        let mut variants = BuiltInChains { runnable: Vec::new(), skipped: Vec::new() };
        for kind in crate::util::text::distinct(kinds.iter().copied()) {
            let spec = spec(kind);
            match (first_load(&spec), kind.requirement()) {
                (Ok(load), _) => variants
                    .runnable
                    .push(BuiltInChain::prove(kind, spec, load).with_context(|| format!("no figure for {kind}"))?),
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
        self.runnable.iter_mut().try_for_each(BuiltInChain::add_load)
    }

    /// Adds the proofs and the skips. `check` is how the benchmark showed that its runs were complete.
    pub fn record(&self, result: &mut ResultFile, check: &str) {
        result.skipped.extend(self.skipped.iter().cloned());
        for BuiltInChain { proof, .. } in &self.runnable {
            let checks = std::iter::once(check.to_owned()).chain(proof.checks.iter().cloned()).collect();
            result.proofs.push(Proof { checks, ..proof.clone() });
            match (proof.form, &proof.cause) {
                (Some(Form::Unknown), Some(cause)) => {
                    result.warn(WarningCode::FormUnknown, format!("the form of the tail calls is unproven: {cause}"))
                }
                (_, Some(cause)) => result.warn(
                    WarningCode::FormIndirect,
                    format!("constant indexes were compiled to indirect jumps: {cause}"),
                ),
                _ => {}
            }
        }
    }
}

impl BuiltInChain {
    fn prove(kind: Kind, spec: ChainSpec, load: LoadedChain) -> Result<BuiltInChain> {
        let code_of = |load: &LoadedChain| -> Result<Option<Vec<Vec<Code>>>> {
            spec.hop_programs
                .iter()
                .map(|index| load.program(*index).code())
                .collect::<Result<_, _>>()
                .context("cannot read the JIT image")
        };
        let mut proof = Proof { kind: kind.name(), ..Proof::default() };
        let mut sites = None;
        if let Some(hop_programs) = code_of(&load)? {
            sites = jit::sites(Arch::host(), &hop_programs.concat());
            let twins = if sites.is_none() { code_of(&LoadedChain::new(&spec)?)? } else { None };
            for (nth, code) in hop_programs.iter().enumerate() {
                proof.code.extend(jit::listing(Arch::host(), code, twins.as_ref().map_or(&[], |twins| &twins[nth])));
            }
        }
        let written = spec
            .hop_programs
            .iter()
            .flat_map(|index| &spec.programs[index.0].insns)
            .filter(|insn| insn.is_tail_call())
            .count();
        let jited = load.program(spec.hop_programs[0]).info()?.jited;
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
                    (Some(Form::Unknown), Some(why_unknown(jited, &proof.code, sites.is_some())))
            }
        }
        if kind.claimed_form().is_some() {
            proof.checks.push("every slot of every load was read back".to_owned());
        }
        Ok(BuiltInChain { kind, spec, proof, loads: Vec::new(), spare: Some(load) })
    }

    fn add_load(&mut self) -> Result<()> {
        let load = match self.spare.take() {
            Some(load) => load,
            None => LoadedChain::new(&self.spec).with_context(|| {
                format!("cannot make load {} of {}; lower --max-time or --rounds", self.loads.len() + 1, self.kind)
            })?,
        };
        load.check_slots(&self.spec).with_context(|| format!("no figure for {}", self.kind))?;
        self.loads.push(load);
        Ok(())
    }

    pub fn load(&self, index: LoadIndex) -> &LoadedChain {
        &self.loads[index.0]
    }

    /// Readies one length of one load to be run.
    pub fn enter(&self, load: LoadIndex, hops: Hops) -> Result<(&Program, &Entry)> {
        let entry = &self.spec.entries[&hops];
        Ok((self.load(load).enter(entry)?, entry))
    }

    /// Refuses a run that did not get to the end of its chain.
    pub fn check_return(&self, hops: Hops, returned: u32) -> Result<()> {
        let expected = &self.spec.entries[&hops].returns;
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

fn why_unknown(jited: bool, listing: &[String], decoded: bool) -> String {
    if !jited {
        "there is no JIT image; set net.core.bpf_jit_enable=1".to_owned()
    } else if listing.is_empty() {
        HIDDEN_IMAGE.to_owned()
    } else if decoded {
        "this JIT writes tail calls in a way that tailcost does not know; read them with --show-jit".to_owned()
    } else {
        format!("there is no decoder for {}; --show-jit gives the bytes", Arch::host())
    }
}
