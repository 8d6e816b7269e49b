//! The findings that a user forbids.

use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use strum::VariantArray;

use super::analysis::Analysis;
use super::finding::{Code, Finding};
use crate::util::text::some_names;

/// A code that is forbidden anywhere, or in one function. It is written `CODE[:FUNCTION]`.
#[derive(Clone, Debug)]
pub struct Denial {
    code: Code,
    function: Option<String>,
}

impl FromStr for Denial {
    type Err = Error;

    fn from_str(text: &str) -> Result<Denial> {
        let (name, function) = match text.split_once(':') {
            Some((name, function)) => (name, Some(function.to_owned())),
            None => (text, None),
        };
        let Ok(code) = name.parse() else {
            let known: Vec<String> = Code::VARIANTS.iter().map(Code::to_string).collect();
            bail!("unknown code {name:?}; the codes are {}", known.join(", "));
        };
        Ok(Denial { code, function })
    }
}

impl Denial {
    pub fn covers(&self, finding: &Finding) -> bool {
        self.covers_code(finding.code) && self.function.as_ref().is_none_or(|name| finding.concerns.contains(name))
    }

    /// Whoever forbids an indirect site wants it proven direct, so the other ways of not being so count too.
    fn covers_code(&self, code: Code) -> bool {
        let is_not_direct = matches!(code, Code::ForcedIndirect | Code::UnknownForm | Code::SlotOutOfRange);
        code == self.code || (self.code == Code::IndirectSite && is_not_direct)
    }

    /// Refuses a denial that could never fail.
    pub fn check(&self, analysis: &Analysis) -> Result<()> {
        let functions = &analysis.object.functions;
        if let Some(name) = &self.function {
            ensure!(
                functions.iter().any(|function| function.name == *name),
                "--deny names {name:?}, and there is no such function (was it inlined?); there are {}",
                some_names(functions.iter().map(|function| function.name.as_str()))
            );
        }
        let arch = analysis.arch;
        ensure!(
            self.code != Code::IndirectSite || arch.has_direct_form(),
            "every site is indirect on {arch}, so --deny indirect-site says nothing; add --arch x86_64"
        );
        Ok(())
    }
}
