//! A loaded program's machine code, tied to its source lines and to the calls among its instructions.

use std::ops::Range;

use anyhow::Result;

use crate::bpf::insn::R2;
use crate::bpf::xlated::{self, Call, Callee, GivenMap, MapOrigin};
use crate::jit::{self, CallCode, Landmarks};
use crate::kernel::program::Program;
use crate::model::{Arch, Form, MapId};
use crate::object::Source;
use crate::target::described::{Described, Functions};

/// A record of BTF's, which holds until the next one.
pub(super) struct LineRecord {
    pub address: u64,
    insn: usize,
    pub line_col: u32,
    /// The compiler gives none to code that several lines share.
    pub source: Option<Source>,
    pub text: String,
}

pub(super) struct FunctionCode {
    pub name: String,
    pub code: Range<u64>,
    pub landmarks: Landmarks,
    pub records: Vec<LineRecord>,
    /// The instruction behind each of the landmarks' calls, and behind each of their sites, where that is certain.
    calls: Vec<Option<Call>>,
    sites: Vec<Option<Call>>,
}

/// A site as the JIT image has it.
#[derive(Clone, Debug)]
pub struct RunningSite {
    pub form: Form,
    /// Where a direct site jumps; none while its slot is empty.
    pub target: Option<u64>,
    pub array: Option<MapId>,
}

/// The first function is the main one.
pub struct ProgramCode {
    pub(super) functions: Vec<FunctionCode>,
}

/// The JIT keeps calls in their order, so they pair if both lists have the same kinds.
fn paired(jited: &[&CallCode], xlated: &[Call]) -> Option<Vec<Option<Call>>> {
    let is_alike =
        jited.iter().map(|call| call.is_inlined).eq(xlated.iter().map(|call| call.callee == Callee::InlinedLookup));
    is_alike.then(|| xlated.iter().copied().map(Some).collect())
}

impl FunctionCode {
    /// A JIT may inline a helper, or add a call of its own. The calls of the other lines then still pair.
    fn pair_calls(&mut self, xlated: &[Call]) {
        let jited: Vec<&CallCode> = self.landmarks.calls.iter().collect();
        let by_line = || {
            let mut pairs = Vec::new();
            for of_line in jited.chunk_by(|a, b| self.record_at(a.code.start) == self.record_at(b.code.start)) {
                let record = self.record_at(of_line[0].code.start);
                let insn_of = |record: Option<usize>| {
                    record.and_then(|record| self.records.get(record)).map(|record| record.insn)
                };
                let insns =
                    insn_of(record).unwrap_or(0)..insn_of(record.map(|record| record + 1)).unwrap_or(usize::MAX);
                let place = |insn| xlated.partition_point(|call| call.insn < insn);
                let xlated = &xlated[place(insns.start)..place(insns.end)];
                pairs.extend(paired(of_line, xlated).unwrap_or(vec![None; of_line.len()]));
            }
            pairs
        };
        self.calls = paired(&jited, xlated).unwrap_or_else(by_line);
    }

    pub fn record_at(&self, address: u64) -> Option<usize> {
        self.records.partition_point(|record| record.address <= address).checked_sub(1)
    }

    /// Whether an address has the same line record as a site.
    pub fn is_on_line_of_site(&self, address: u64) -> bool {
        self.landmarks.sites.iter().any(|site| self.record_at(site.code.start) == self.record_at(address))
    }

    /// The last call or inlined lookup that ends at or before an address.
    pub fn call_before(&self, address: u64) -> Option<(&CallCode, Call)> {
        let place = self.landmarks.calls.partition_point(|call| call.code.end <= address).checked_sub(1)?;
        Some((&self.landmarks.calls[place], self.calls[place]?))
    }

    /// The call or inlined lookup whose code holds an address, or is the next after it.
    pub fn call_from(&self, address: u64) -> Option<(&CallCode, Option<Call>)> {
        let place = self.landmarks.calls.partition_point(|call| call.code.end <= address);
        Some((self.landmarks.calls.get(place)?, self.calls[place]))
    }
}

impl ProgramCode {
    /// It has no function if the JIT is off, or the kernel hides the code.
    pub fn read(program: &Program) -> Result<ProgramCode> {
        let insns = program.translated()?;
        let debug_info = program.debug_info()?;
        let described = debug_info.as_ref().and_then(Described::parse);
        let starts = Functions::of(&insns, debug_info.as_ref()).starts;
        let calls = xlated::calls(&insns, &starts);
        let mut functions = Vec::new();
        for (nth, code) in program.code()?.unwrap_or_default().iter().enumerate() {
            let start_of = |nth: usize| starts.get(nth).copied().unwrap_or(insns.len());
            let own = start_of(nth)..start_of(nth + 1);
            let mut function = FunctionCode {
                name: format!("(function {nth})"),
                code: code.range(),
                landmarks: jit::landmarks(Arch::host(), code),
                records: Vec::new(),
                calls: Vec::new(),
                sites: Vec::new(),
            };
            if let (Some(info), Some(described)) = (&debug_info, &described) {
                function.name = described.function(own.start).map_or(function.name, |described| described.name);
                let lines = info.lines.iter().zip(info.line_addresses.iter().copied());
                function.records.extend(lines.filter(|(_, address)| function.code.contains(address)).map(
                    |(line, address)| LineRecord {
                        address,
                        insn: line.insn_off as usize,
                        line_col: line.line_col,
                        source: described.btf.source(line.file_name_off, line.line_col),
                        text: described.btf.string(line.line_off as usize).trim().to_owned(),
                    },
                ));
            }
            let (sites, calls): (Vec<Call>, Vec<Call>) =
                calls.iter().filter(|call| own.contains(&call.insn)).partition(|call| call.callee == Callee::TailCall);
            function.pair_calls(&calls);
            let jited_sites = function.landmarks.sites.len();
            function.sites = if sites.len() == jited_sites {
                sites.into_iter().map(Some).collect()
            } else {
                vec![None; jited_sites]
            };
            functions.push(function);
        }
        Ok(ProgramCode { functions })
    }

    pub(super) fn function_at(&self, address: u64) -> Option<usize> {
        self.functions.iter().position(|function| function.code.contains(&address))
    }

    /// Whether a sample with this outermost address fell on the way in: in a thunk, or in the main function's prologue.
    pub fn is_way_in(&self, outermost: u64) -> bool {
        let landmarks = &self.functions[0].landmarks;
        self.function_at(outermost).is_none()
            || landmarks.prologue.contains(&landmarks.previous(outermost).unwrap_or(outermost))
    }

    pub fn sites(&self) -> Vec<RunningSite> {
        let sites = self.functions.iter().flat_map(|function| function.landmarks.sites.iter().zip(&function.sites));
        let array = |call: &Option<Call>| match call.as_ref()?.map_in(R2)? {
            MapOrigin::One(GivenMap::Itself(array)) => Some(array),
            _ => None,
        };
        sites
            .map(|(placed, call)| RunningSite {
                form: placed.site.form,
                target: placed.site.target,
                array: array(call),
            })
            .collect()
    }
}
