//! Built-in chains made ready: the kinds that this kernel takes, their loads, and their proofs.

use anyhow::{Context, Result, bail, ensure};

use super::loadable::Loadable;
use super::{form_proof, too_new};
use crate::bpf::history;
use crate::jit;
use crate::kernel::host;
use crate::kernel::load_error::LoadError;
use crate::kernel::loaded_chain::LoadedChain;
use crate::kernel::map::Map;
use crate::kernel::program::Program;
use crate::model::{Arch, Clock, Frame, Hops, Kind, LoadIndex, Series};
use crate::results::{Proof, ResultFile, Skipped};
use crate::util::text::distinct;
use crate::workload::chain::HARNESS;
use crate::workload::spec::ChainSpec;

/// What a benchmark may claim in its proof if it puts every batch to [`BuiltInChains::check_return`].
pub const COMPLETE_RUNS: &str = "every batch returned the value that only a complete run returns";

const FIRST_WITH_LARGE_PROGRAMS: Series = Series(5, 2);

/// One kind at one length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChainId {
    pub kind: Kind,
    pub hops: Hops,
}

/// One kind of built-in chain. One load of it serves all its lengths.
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
    skipped: Vec<Skipped>,
}

/// The length of the machine code of one hop, or 0 if the kernel hides it.
fn hop_length(spec: &ChainSpec, load: &LoadedChain) -> usize {
    let functions = load.program(spec.hop_programs[0]).code().ok().flatten().unwrap_or_default();
    functions.iter().map(|function| jit::length(Arch::host(), function)).sum()
}

/// Makes the load that an exact count would rest on. JITs other than x86-64's build a map's address 16 bits at a time,
/// and save an instruction where one part happens to need none. So there it is the longer of two loads.
fn first_load(spec: &ChainSpec) -> Result<LoadedChain, LoadError> {
    let first = LoadedChain::new(spec)?;
    if Arch::host() == Arch::X86_64 || host::clock() == Clock::Hardware {
        return Ok(first);
    }
    let second = LoadedChain::new(spec)?;
    Ok(if hop_length(spec, &second) > hop_length(spec, &first) { second } else { first })
}

/// Why a kind is skipped. A refusal that no missing feature explains is an error.
fn skip(kind: Kind, spec: &ChainSpec, refusal: &LoadError) -> Result<Skipped> {
    let reason = match kind.requirement() {
        _ if refusal.is_too_large() && host::is_before(FIRST_WITH_LARGE_PROGRAMS) => {
            format!(
                "it needs programs of over 4,096 instructions (Linux {FIRST_WITH_LARGE_PROGRAMS}), or a lower --work"
            )
        }
        Some(_) if !refusal.is_shortage() && refusal.is_about_stack_size() => {
            format!("its frames are too large, so lower --stack; the kernel said: {refusal}")
        }
        Some(requirement) if !refusal.gives_reason() => format!("it needs {requirement}"),
        Some(requirement) if !refusal.is_shortage() => format!("it needs {requirement}; the kernel said: {refusal}"),
        _ => {
            let insns = spec.programs.iter().flat_map(|program| &program.insns);
            match too_new::among(insns.filter_map(history::of_instruction)) {
                Some(names) => bail!("the kernel refused the {kind} chain, which uses what came later: {names}"),
                None => bail!("the kernel refused the {kind} chain: {refusal}; see `tailcost doctor`"),
            }
        }
    };
    Ok(Skipped { kind: kind.name(), reason })
}

impl BuiltInChains {
    /// Finds out which kinds run by loading each. `spec_of` gives a kind's programs, which have the shape `frame`.
    pub fn probe(kinds: &[Kind], frame: Frame, spec_of: impl Fn(Kind) -> ChainSpec) -> Result<BuiltInChains> {
        frame.check()?;
        let mut chains = BuiltInChains { runnable: Vec::new(), skipped: Vec::new() };
        for kind in distinct(kinds.iter().copied()) {
            let spec = spec_of(kind);
            match first_load(&spec) {
                Ok(load) => {
                    let proof =
                        form_proof::prove(kind, &spec, &load).with_context(|| format!("no figure for {kind}"))?;
                    chains.runnable.push(BuiltInChain { kind, spec, proof, loads: Vec::new(), spare: Some(load) });
                }
                Err(refusal) => chains.skipped.push(skip(kind, &spec, &refusal)?),
            }
        }
        // In a guest, a kernel's refusal is the finding. On the host, a run that measured nothing has failed.
        if chains.runnable.is_empty() && !host::is_own_guest() {
            let reasons: Vec<String> =
                chains.skipped.iter().map(|skip| format!("{}: {}", skip.kind, skip.reason)).collect();
            bail!(
                "nothing that was asked for can run here (`tailcost matrix` runs other kernels):\n{}",
                reasons.join("\n")
            );
        }
        Ok(chains)
    }

    pub fn kinds(&self) -> Vec<Kind> {
        self.runnable.iter().map(|chain| chain.kind).collect()
    }

    /// Each kind that runs, at each of these lengths.
    pub fn at_lengths(&self, lengths: &[Hops]) -> Vec<ChainId> {
        let mut ids = Vec::new();
        for chain in &self.runnable {
            ids.extend(lengths.iter().map(|&hops| ChainId { kind: chain.kind, hops }));
        }
        ids
    }

    /// The chain of a kind that runs.
    pub fn of_kind(&self, kind: Kind) -> &BuiltInChain {
        self.runnable.iter().find(|chain| chain.kind == kind).expect("only kinds that run are asked for")
    }

    /// The map that the harness round a load writes to.
    pub fn harness_map(&self, load: LoadIndex, kind: Kind) -> &Map {
        self.of_kind(kind).load(load).map(HARNESS)
    }

    /// What a complete run returns: one value for each path.
    pub fn returns(&self, id: ChainId) -> &[u32] {
        &self.of_kind(id.kind).spec.entries[&id.hops].returns
    }

    /// Refuses a run that did not get to the end of its chain.
    pub fn check_return(&self, id: ChainId, returned: u32) -> Result<()> {
        let expected = self.returns(id);
        ensure!(
            expected.contains(&returned),
            "no figure for {}: a run of {} hops stopped short. It returned {returned}, and a complete one returns {}. \
             This kernel may allow fewer hops; try a lower --hops",
            id.kind,
            id.hops,
            expected[0]
        );
        Ok(())
    }

    /// Adds the proofs and the skips. `check` is how the benchmark showed that its runs were complete.
    pub fn record(&self, result: &mut ResultFile, check: &str) {
        result.skipped.extend(self.skipped.iter().cloned());
        for chain in &self.runnable {
            let mut proof = chain.proof.clone();
            proof.checks.insert(0, check.to_owned());
            result.add_proof(proof);
        }
    }
}

impl Loadable for BuiltInChains {
    type Entry = ChainId;

    /// Makes one more load of every kind.
    fn add_load(&mut self) -> Result<()> {
        for chain in &mut self.runnable {
            chain.add_load()?;
        }
        Ok(())
    }

    fn enter(&self, load: LoadIndex, id: ChainId) -> Result<&Program> {
        let chain = self.of_kind(id.kind);
        chain.load(load).enter(&chain.spec.entries[&id.hops])
    }
}

impl BuiltInChain {
    fn add_load(&mut self) -> Result<()> {
        let load = match self.spare.take() {
            Some(load) => load,
            None => LoadedChain::new(&self.spec).with_context(|| {
                format!(
                    "cannot make load {} of {}; ask for fewer loads, with a lower --max-time",
                    self.loads.len() + 1,
                    self.kind
                )
            })?,
        };
        load.check_slots(&self.spec).with_context(|| format!("no figure for {}", self.kind))?;
        self.loads.push(load);
        Ok(())
    }

    pub fn load(&self, index: LoadIndex) -> &LoadedChain {
        &self.loads[index.0]
    }
}
