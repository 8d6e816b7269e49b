//! The findings that a user forbids.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use strum::VariantNames;

use super::analysis::Analysis;
use super::finding::{Code, Finding, Severity};
use super::sites::{Cause, lack_of_direct_form};
use crate::object::{FunctionIndex, Object};
use crate::util::text::{did_you_mean, no_such};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Forbidden {
    Code(Code),
    /// This severity, and any that is graver.
    Severity(Severity),
}

/// A code or a severity that is forbidden anywhere, or in one function. It is written `CODE[:FUNCTION]`.
#[derive(Clone, Debug)]
pub struct Denial {
    forbidden: Forbidden,
    function: Option<String>,
}

impl FromStr for Denial {
    type Err = Error;

    fn from_str(text: &str) -> Result<Denial> {
        let (name, function) = match text.split_once(':') {
            Some((name, function)) => (name, Some(function.to_owned())),
            None => (text, None),
        };
        let Ok(forbidden) = name.parse().map(Forbidden::Code).or(name.parse().map(Forbidden::Severity)) else {
            let hint = did_you_mean(name, Code::VARIANTS.iter().chain(Severity::VARIANTS).copied());
            let (codes, severities) = (Code::VARIANTS.join(", "), Severity::VARIANTS.join(", "));
            bail!("unknown code {name:?}{hint}; the codes are {codes}, and the severities are {severities}");
        };
        Ok(Denial { forbidden, function })
    }
}

impl Denial {
    pub const WARNINGS: Denial = Denial { forbidden: Forbidden::Severity(Severity::Warning), function: None };

    pub(super) fn covers(&self, finding: &Finding, object: &Object) -> bool {
        let is_in = |name: &String| finding.concerns.iter().any(|function| object.function(*function).name == *name);
        self.forbids(finding) && self.function.as_ref().is_none_or(is_in)
    }

    /// Whoever forbids an indirect site wants it proven direct, so the other ways of not being so count too.
    fn forbids(&self, finding: &Finding) -> bool {
        let is_unknown = finding.code == Code::UnknownForm || finding.leaves_form_unknown;
        match self.forbidden {
            Forbidden::Severity(severity) => finding.severity <= severity,
            Forbidden::Code(Code::UnknownForm) => is_unknown,
            Forbidden::Code(Code::IndirectSite) => {
                is_unknown || matches!(finding.code, Code::IndirectSite | Code::ForcedIndirect | Code::SlotOutOfRange)
            }
            Forbidden::Code(code) => finding.code == code,
        }
    }

    /// Refuses a denial that could never fail. `functions` are those that are inspected.
    pub(super) fn check(&self, analysis: &Analysis, functions: &BTreeSet<FunctionIndex>) -> Result<()> {
        let object = &analysis.object;
        let names = || functions.iter().map(|function| object.function(*function).name.as_str());
        if let Some(name) = self.function.as_ref().filter(|name| names().all(|known| known != *name)) {
            let is_elsewhere = object.functions.iter().any(|function| function.name == *name);
            ensure!(!is_elsewhere, "--deny names {name}, which the entry does not lead to");
            bail!("--deny names no such function (was it inlined?): {}", no_such("function", name, names()));
        }
        if self.forbidden != Forbidden::Code(Code::IndirectSite) {
            return Ok(());
        }
        let says_nothing = "so --deny indirect-site says nothing";
        match lack_of_direct_form(analysis.arch, analysis.oldest_kernel) {
            None => Ok(()),
            Some(Cause::OldKernel(series)) => {
                bail!("every site is indirect on Linux {series}, {says_nothing}; give a later --target-kernel")
            }
            Some(_) => bail!("every site is indirect on {}, {says_nothing}; add --arch x86_64", analysis.arch),
        }
    }
}
