//! The frames of a sampled stack.

use std::collections::BTreeMap;

use super::addresses::{Addresses, SampledStack};
use super::code::{FunctionCode, ProgramCode};
use super::helper_names::{LOOKUP, helper_name, is_thunk, map_argument};
use super::source_files::SourceFiles;
use crate::bpf::insn::Reg;
use crate::bpf::xlated::{Call, Callee, GivenMap, MapOrigin};
use crate::model::MapId;
use crate::object::Source;
use crate::object::inlining::Inlining;
use crate::results::{Frame, FrameKind};
use crate::util::files;

const UNKNOWN_MAP: &str = "(a map chosen at run time)";
/// The verifier gives a helper's address as its distance from this function's.
const CALL_BASE: &str = "__bpf_call_base";
const HALF_INLINED_LOOKUP: &str = "__htab_map_lookup_elem";

/// The instruction that a sample is charged to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Charge {
    /// An interrupt waits for the instruction under way, and then shows the next. So this is the one that took the time.
    Previous,
    Interrupted,
}

/// A program that samples fell in.
pub struct Subject<'a> {
    pub name: &'a str,
    pub code: ProgramCode,
    /// Whether hops lead to it, so that its prologue is part of their cost.
    pub is_hop_target: bool,
    pub inlining: Option<&'a Inlining>,
    pub map_names: &'a BTreeMap<MapId, String>,
}

/// It serves one build, in which no two programs have one name.
pub struct Symbolizer<'a> {
    addresses: &'a Addresses,
    call_base: Option<u64>,
    source_files: SourceFiles,
    /// The frames of each line record that has been asked for, by its program, its function and its place. All loads of a
    /// program have the same.
    of_records: BTreeMap<(String, usize, usize), Vec<Frame>>,
}

fn place_at(frame: &mut Frame, source: Option<&Source>, text: Option<String>) {
    frame.file = source.map(|source| files::name_of(source.file.as_ref()));
    frame.line = source.map(|source| source.line);
    frame.text = text.filter(|text| source.is_some() && !text.is_empty());
}

/// Without DWARF, a site can have the line of the assembly in its wrapper, which all sites share. No line says more.
fn drop_wrapper_line(frames: &mut Vec<Frame>) {
    let Some(last) = frames.last_mut() else { return };
    if last.file.as_ref().is_some_and(|file| file.ends_with(".h"))
        && last.text.as_ref().is_some_and(|text| text.starts_with("asm"))
    {
        place_at(last, None, None);
        frames.pop_if(|frame| frame.kind == FrameKind::Inlined);
    }
}

/// The map that a call is given in `reg`. `callers` are the calls that led to its function, from the outermost in.
fn map_of(call: Call, reg: Reg, callers: &[Option<Call>], names: &BTreeMap<MapId, String>) -> Option<String> {
    let name = |map| match map {
        GivenMap::Itself(map) => names.get(&map).cloned(),
        GivenMap::Inner(outer) => Some(format!("{}[*]", names.get(&outer)?)),
    };
    match call.map_in(reg)? {
        MapOrigin::One(map) => name(map),
        MapOrigin::Either([first, second]) => {
            let mut both = [name(first)?, name(second)?];
            both.sort();
            Some(both.join(" or "))
        }
        MapOrigin::Argument(reg) => {
            let (caller, outer) = callers.split_last()?;
            // A callback's arguments are the helper's to choose, and not its caller's.
            map_of(caller.filter(|caller| caller.callee == Callee::Function)?, reg, outer, names)
        }
    }
}

impl<'a> Symbolizer<'a> {
    pub fn new(addresses: &'a Addresses) -> Symbolizer<'a> {
        let call_base = addresses.kernel.code_of(|name| name == CALL_BASE).first().map(|code| code.start);
        Symbolizer { addresses, call_base, source_files: SourceFiles::default(), of_records: BTreeMap::new() }
    }

    /// A function's own frame at one of its line records, then those of the functions that were inlined there.
    fn of_record(&mut self, own: Frame, subject: &Subject, function: &FunctionCode, place: usize) -> Vec<Frame> {
        let record = &function.records[place];
        let with_lines =
            || function.records.iter().filter_map(|record| Some((record.source.as_ref()?, record.text.as_str())));
        let known: BTreeMap<&Source, &str> = with_lines().collect();
        let loaded: Vec<u32> = function.records.iter().map(|record| record.line_col).collect();
        let mut frames = vec![own];
        let (mut source, mut text) = (record.source.clone(), Some(record.text.clone()));
        if let Some(inlined) = subject.inlining.and_then(|inlining| inlining.in_function(&function.name, &loaded)) {
            let mut calls = inlined.around(place);
            // All sites would otherwise share the one line of their wrapper.
            while let Some(wrapper) = calls
                .pop_if(|call| call.is_of_wrapper() && source.as_ref().is_none_or(|source| source.file.ends_with(".h")))
            {
                let recorded = known.get(&wrapper.called_from).map(|text| (*text).to_owned());
                text = recorded.or_else(|| self.source_files.text(&wrapper.called_from, &known));
                text = text.or(Some(format!("{}(...)", wrapper.function)));
                source = Some(wrapper.called_from);
            }
            for call in calls {
                frames.last_mut().into_iter().for_each(|caller| place_at(caller, Some(&call.called_from), None));
                frames.push(Frame::new(FrameKind::Inlined, call.function));
            }
        } else if let (Some(source), Some((last, _))) = (&source, with_lines().next_back()) {
            let name = self.source_files.inlined_from(source, &function.name, last, &known);
            frames.extend(name.map(|name| Frame::new(FrameKind::Inlined, name)));
        }
        let innermost = frames.len() - 1;
        place_at(&mut frames[innermost], source.as_ref(), text);
        frames
    }

    fn of_address(&mut self, subject: &Subject, nth: usize, address: u64) -> Vec<Frame> {
        let function = &subject.code.functions[nth];
        let own = if nth == 0 {
            Frame::new(FrameKind::Program, subject.name)
        } else {
            // A name that is only a number must not stand for a function of another program too.
            Frame::new(FrameKind::Function, function.name.replace(')', &format!(" of {})", subject.name)))
        };
        // The first record covers the prologue too, though it may be of a function that was inlined.
        let record = function.record_at(address).filter(|_| !function.landmarks.prologue.contains(&address));
        let Some(place) = record else { return vec![own] };
        let key = (subject.name.to_owned(), nth, place);
        if !self.of_records.contains_key(&key) {
            let frames = self.of_record(own, subject, function, place);
            self.of_records.insert(key.clone(), frames);
        }
        self.of_records[&key].clone()
    }

    fn kernel_frame(&self, address: u64) -> Frame {
        Frame::new(FrameKind::Kernel, self.addresses.kernel.name_at(address).unwrap_or("(kernel)"))
    }

    fn symbol_called_by(&self, call: Call) -> Option<&'a str> {
        let Callee::Kernel(distance) = call.callee else { return None };
        self.addresses.kernel.name_at(self.call_base?.wrapping_add_signed(distance.into()))
    }

    fn helper_called_by(&self, call: Call) -> Option<&'a str> {
        if call.callee == Callee::InlinedLookup { Some(LOOKUP) } else { self.symbol_called_by(call).map(helper_name) }
    }

    /// The instruction that an interrupt at `sampled` is charged to. The verifier inlines the end of a hash map's lookup, as
    /// a test for NULL and the code that this skips. That counts for the call.
    fn charged(&self, function: &FunctionCode, sampled: u64, charge: Charge) -> u64 {
        if let Some((code, call)) = function.call_before(sampled)
            && code.branch_after.is_some_and(|end| sampled < end || (sampled == end && charge == Charge::Previous))
            && self.symbol_called_by(call).is_some_and(|symbol| symbol.starts_with(HALF_INLINED_LOOKUP))
        {
            return code.code.start;
        }
        match charge {
            Charge::Previous => function.landmarks.previous(sampled).unwrap_or(sampled),
            Charge::Interrupted => sampled,
        }
    }

    /// The frames from the program's own inwards.
    pub fn frames(&mut self, subject: &Subject, stack: &SampledStack, charge: Charge) -> Vec<Frame> {
        let program = Frame::new(FrameKind::Program, subject.name);
        let arrival = [program.clone(), Frame::new(FrameKind::Hop, Frame::ARRIVING)];
        let mut frames = Vec::new();
        let mut callers = Vec::new();
        for (depth, &sampled) in stack.addresses.iter().enumerate().rev() {
            let Some(nth) = subject.code.function_at(sampled) else {
                if frames.is_empty() {
                    frames.extend(arrival.clone());
                }
                // A caller's address is that after its call, which may be the next function's.
                let frame = self.kernel_frame(sampled - u64::from(depth > 0));
                match frames.last() {
                    Some(last) if last.is_source() && !is_thunk(&frame.name) => {
                        frames.push(Frame::new(FrameKind::Helper, helper_name(&frame.name)))
                    }
                    _ => {}
                }
                if frames.last().is_some_and(|last| last.name != frame.name) {
                    frames.push(frame);
                }
                continue;
            };
            let function = &subject.code.functions[nth];
            let address = if depth == 0 { self.charged(function, sampled, charge) } else { sampled - 1 };
            if nth == 0 {
                // A program that hops to itself from a function is on the stack twice.
                frames.clear();
                callers.clear();
                if subject.is_hop_target && function.landmarks.prologue.contains(&address) {
                    return arrival.to_vec();
                }
            } else if frames.is_empty() {
                frames.push(program.clone());
            }
            let is_in_site = function.landmarks.site_at(address).is_some();
            let found = function.call_from(address).filter(|(code, _)| !is_in_site && code.passing_from <= address);
            let helper = found.and_then(|(code, call)| {
                let (call, name) = (call?, self.helper_called_by(call?)?);
                let map = map_argument(name)
                    .map(|reg| map_of(call, reg, &callers, subject.map_names).unwrap_or(UNKNOWN_MAP.to_owned()));
                (code.code.contains(&address) || map.is_some())
                    .then(|| (code.code.start, Frame { map, ..Frame::new(FrameKind::Helper, name) }))
            });
            // The compiler may put what passes a map and a key under an earlier line than the call's.
            frames.extend(self.of_address(subject, nth, helper.as_ref().map_or(address, |(call, _)| *call)));
            if function.is_on_line_of_site(address) {
                drop_wrapper_line(&mut frames);
            }
            if is_in_site {
                frames.push(Frame::new(FrameKind::Hop, Frame::LEAVING));
                continue;
            }
            frames.extend(helper.map(|(_, frame)| frame));
            callers.push(found.and_then(|(_, call)| call));
        }
        frames
    }
}
