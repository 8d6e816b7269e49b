//! A finding: something that is worth changing in a chain. `docs/reference/findings.md` explains each code.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use strum::{Display, EnumString, VariantArray, VariantNames};

use super::analysis::Analysis;
use super::costs::Stake;
use super::kernels::Kernels;
use crate::object::flow::SiteAt;
use crate::object::{FunctionIndex, NearestLine, Object, Source};
use crate::util::text::{counted, distinct, listed};

/// A finding names at most this many of the functions that have its line.
const MOST_FUNCTIONS: usize = 3;

/// Findings of one severity are listed in the order of their codes: what is wrong comes before what is slow.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumString, VariantArray, VariantNames,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Code {
    IncompatiblePrograms,
    RefusedSite,
    StackRule,
    SlotOutOfRange,
    EmptySlot,
    HopLimit,
    IndirectSite,
    ForcedIndirect,
    UnknownForm,
    UnfilledArray,
    MixedCalls,
    ReplaceableHop,
}

/// How grave a finding is. The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumString, VariantNames)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Severity {
    /// A kernel refuses it, or it can never work.
    Error,
    /// It can fall through, or is slower than it need be.
    Warning,
    /// It is worth knowing.
    Note,
}

impl Code {
    pub fn usual_severity(self) -> Severity {
        match self {
            Code::IncompatiblePrograms | Code::RefusedSite | Code::StackRule | Code::SlotOutOfRange => Severity::Error,
            Code::UnfilledArray | Code::MixedCalls | Code::ReplaceableHop => Severity::Note,
            _ => Severity::Warning,
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Code::IncompatiblePrograms => "Programs that cannot share a program array",
            Code::RefusedSite => "A tail call that the verifier refuses",
            Code::StackRule => "A tail call below too much stack",
            Code::SlotOutOfRange => "A tail call past the end of its array",
            Code::EmptySlot => "A tail call to an empty slot",
            Code::HopLimit => "A chain that can pass 33 hops",
            Code::IndirectSite => "A tail call that is an indirect jump",
            Code::ForcedIndirect => "A constant index that the kernel made indirect",
            Code::UnknownForm => "A tail call whose form is unknown",
            Code::UnfilledArray => "A program array whose slots are unknown",
            Code::MixedCalls => "Tail calls and functions in one program",
            Code::ReplaceableHop => "A tail call that could be a call",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub function: Option<String>,
    pub source: Option<Source>,
    /// Whether `source` is only the nearest line to a site that has none.
    pub source_is_near: bool,
    /// What tells it from others of its code in its function, wherever its line moves.
    pub subject: String,
    pub message: String,
    pub remedy: &'static str,
    /// The series of the kernels that refuse it.
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    pub refused_by: Option<Kernels>,
    pub at_stake: Option<Stake>,
    /// Whether `--known-findings` has it.
    pub known: bool,
    /// Whether `--deny` fails on it.
    pub denied: bool,
    /// The function, and the programs that it is part of.
    #[serde(skip)]
    pub concerns: Vec<FunctionIndex>,
    /// Whether it is about a site that has no form, because it has no program array.
    #[serde(skip)]
    pub leaves_form_unknown: bool,
}

impl Finding {
    pub(super) fn new(code: Code, message: String, remedy: &'static str) -> Finding {
        Finding {
            code,
            severity: code.usual_severity(),
            function: None,
            source: None,
            source_is_near: false,
            subject: String::new(),
            message,
            remedy,
            refused_by: None,
            at_stake: None,
            known: false,
            denied: false,
            concerns: Vec::new(),
            leaves_form_unknown: false,
        }
    }

    /// One that these kernels will not load. The message goes on to name them.
    pub(super) fn refused(code: Code, cause: &str, remedy: &'static str, kernels: Kernels) -> Finding {
        let finding = Finding::new(code, format!("{cause}; {}", kernels.refuse_it()), remedy);
        Finding { severity: Severity::Error, refused_by: Some(kernels), ..finding }
    }

    pub(super) fn with_subject(self, subject: impl Into<String>) -> Finding {
        Finding { subject: subject.into(), ..self }
    }

    /// Says which functions it concerns. It is shown under the first, and at that one's first line.
    pub(super) fn about(self, object: &Object, functions: impl IntoIterator<Item = FunctionIndex>) -> Finding {
        let concerns = distinct(functions);
        let first = concerns.first().map(|first| object.function(*first));
        let (function, source) =
            (first.map(|first| first.name.clone()), first.and_then(|first| first.first_line.clone()));
        Finding { function, source, concerns, ..self }
    }

    /// Places it at a site, which is part of these programs.
    pub(super) fn at(self, analysis: &Analysis, site: SiteAt, programs: &[FunctionIndex]) -> Finding {
        let finding = self.about(&analysis.object, [site.function].into_iter().chain(programs.iter().copied()));
        match analysis.line(site).cloned() {
            Some(NearestLine { source, is_own }) => {
                Finding { source: Some(source), source_is_near: !is_own, ..finding }
            }
            None => finding,
        }
    }

    /// A hop that could be a call is worth a reader's time only if that would surely pay.
    pub fn is_worth_telling(&self) -> bool {
        self.code != Code::ReplaceableHop || self.at_stake.as_ref().is_some_and(|stake| stake.saving.bounds().0 > 0.0)
    }

    /// Whether it is shown unasked.
    pub fn matters(&self) -> bool {
        self.denied || (!self.known && self.is_worth_telling())
    }

    /// Findings that agree in this are copies of one, as a line gives that is inlined in several functions.
    fn gist(&self) -> (Severity, Code, Option<Source>, String) {
        (self.severity, self.code, self.source.clone(), self.message.clone())
    }
}

/// Findings that say the same of one line.
pub struct Group<'a>(Vec<&'a Finding>);

impl<'a> Group<'a> {
    /// The groups keep the order of their first findings.
    pub fn all(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Group<'a>> {
        let (mut groups, mut places) = (Vec::<Group>::new(), BTreeMap::new());
        for finding in findings {
            let place = *places.entry((finding.gist(), finding.known, finding.denied)).or_insert(groups.len());
            match groups.get_mut(place) {
                Some(group) => group.0.push(finding),
                None => groups.push(Group(vec![finding])),
            }
        }
        groups
    }

    pub fn first(&self) -> &'a Finding {
        self.0[0]
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn functions(&self) -> Vec<&'a str> {
        distinct(self.0.iter().filter_map(|finding| finding.function.as_deref()))
    }

    /// The first few of those, in words.
    pub fn some_functions(&self) -> Option<String> {
        let mut names: Vec<String> = self.functions().into_iter().map(str::to_owned).collect();
        if names.len() > MOST_FUNCTIONS {
            let rest = names.split_off(MOST_FUNCTIONS - 1).len();
            names.push(counted(rest, "more function"));
        }
        (!names.is_empty()).then(|| listed(names))
    }

    /// Its message, after its line and its functions where it has them.
    pub fn placed_message(&self) -> String {
        let Finding { source, source_is_near, message, .. } = self.first();
        let near = if *source_is_near { "near " } else { "" };
        match (source, self.some_functions()) {
            (Some(source), Some(functions)) => format!("{near}{source}, in {functions}: {message}"),
            (None, Some(functions)) => format!("{functions}: {message}"),
            (_, None) => message.clone(),
        }
    }
}

/// Puts first what is gravest, then what would save most, and then the line that has most copies.
pub(super) fn rank(findings: &mut [Finding]) {
    let mut copies = BTreeMap::<_, usize>::new();
    findings.iter().for_each(|finding| *copies.entry(finding.gist()).or_default() += 1);
    findings.sort_by_cached_key(|finding| Reverse(copies[&finding.gist()]));
    let saving = |finding: &Finding| finding.at_stake.as_ref().map_or(0.0, |stake| stake.saving.value);
    findings.sort_by(|a, b| (a.severity, a.code).cmp(&(b.severity, b.code)).then(saving(b).total_cmp(&saving(a))));
}
