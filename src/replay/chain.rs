//! A chain that is ready to be placed: a kernel's code, or a change of it, with the spec that it was made from.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::capture::{ChainCode, Request};
use super::function::Program;
use crate::model::{Kind, Slot};
use crate::workload::spec::{ChainSpec, ProgramIndex};

#[derive(Clone)]
pub struct Chain {
    pub kind: Kind,
    pub spec: Rc<ChainSpec>,
    pub code: ChainCode,
    /// The name of the user's file, if the code is from one.
    pub file: Option<String>,
}

impl Chain {
    /// `code` must have been captured for `request`.
    pub fn new(kind: Kind, request: &Request, code: &ChainCode) -> Result<Chain> {
        let spec = request.spec(kind);
        let is_whole = code.programs.len() == spec.programs.len() && !code.programs.iter().any(Vec::is_empty);
        ensure!(is_whole, "the captured code of {kind} is not that of this tailcost's chain");
        Ok(Chain { kind, spec: Rc::new(spec), code: code.clone(), file: None })
    }

    pub fn program_indexes(&self) -> impl Iterator<Item = ProgramIndex> + use<> {
        (0..self.code.programs.len()).map(ProgramIndex)
    }

    pub fn program(&self, index: ProgramIndex) -> &Program {
        &self.code.programs[index.0]
    }

    /// The program that stands for one hop.
    pub fn hop_program(&self) -> ProgramIndex {
        self.spec.hop_programs[0]
    }

    /// The one program that a program hops to. There is none after the last, or where the target varies.
    pub fn next_of(&self, program: ProgramIndex) -> Option<ProgramIndex> {
        let (slot, _) = self.spec.slots.iter().find(|(_, held)| **held == program)?;
        let has_one_row = matches!(self.kind, Kind::Direct | Kind::Indirect | Kind::Subprog);
        self.spec.slots.get(&Slot(slot.0 + 1)).copied().filter(|_| has_one_row)
    }
}
