//! Reading the code of the built-in chains out of the running kernel.

use std::cell::LazyCell;

use anyhow::{Context, Result};

use super::form_proof::why_no_image;
use crate::jit::Code;
use crate::kernel::kallsyms;
use crate::kernel::loaded_chain::LoadedChain;
use crate::replay::capture::{Capture, Request};
use crate::replay::lift::lift;
use crate::results::{ResultFile, Skipped};
use crate::workload::spec::ProgramIndex;

/// Captures each kind of the request that `origin` has a proof of. One that cannot be replayed joins its skipped kinds.
pub fn read(request: &Request, mut origin: ResultFile) -> Result<Capture> {
    // The list of symbols is long, and code with no thunks needs none of it.
    let thunks = LazyCell::new(kallsyms::thunks);
    let thunk_names = |address| thunks.get(&address).cloned().unwrap_or_default();
    let mut chains = Vec::new();
    for &kind in &request.kinds {
        if origin.proof_of_kind(kind.as_str()).is_none() {
            continue;
        }
        let spec = request.spec(kind);
        let load = LoadedChain::with_every_program_open(&spec).with_context(|| format!("cannot load {kind}"))?;
        load.check_slots(&spec)?;
        let programs = (0..spec.programs.len()).map(|index| load.program(ProgramIndex(index)).code());
        let lifted = match programs.collect::<std::io::Result<Option<Vec<Vec<Code>>>>>()? {
            Some(jited) => lift(kind, &spec, &jited, &thunk_names).map_err(|reason| format!("{reason:#}")),
            None => Err(why_no_image(load.program(ProgramIndex(0)))?.to_owned()),
        };
        match lifted {
            Ok(code) => chains.push(code),
            Err(reason) => {
                origin.proofs.retain(|proof| proof.kind != kind.as_str());
                origin.skipped.push(Skipped { kind: kind.name(), reason: format!("it cannot be replayed: {reason}") });
            }
        }
    }
    Ok(Capture { origin, chains })
}
