//! `inspect`, for the library.

use anyhow::Result;

use super::setup::Setup;
use crate::inspect::analysis::Analysis;
use crate::inspect::compatibility::Prototypes;
use crate::inspect::description::{Description, SiteEntry};
use crate::inspect::finding::{Group, Severity};
use crate::inspect::inspection;
use crate::kernel::btf;
use crate::model::{Arch, Form};
use crate::target::settings::apply;
use crate::target::settings::request::Request;
use crate::util::error::InvalidInput;

/// What is true of a chain's tail calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inspection {
    /// Every tail-call instruction.
    pub sites: Vec<Site>,
    /// What is worth changing, with the gravest first.
    pub findings: Vec<Finding>,
    /// The programs of the path that takes the most hops. It is none if a cycle or an unknown slot leaves that open.
    pub longest_path: Option<Vec<String>>,
}

/// A tail-call instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// The program or the function that has it.
    pub function: String,
    /// What the JIT of this machine's architecture will make of it.
    pub form: Form,
    /// The one program that it leads to, if that is certain.
    pub target: Option<String>,
}

/// Something that a kernel refuses, that can never work, or that is slower than it need be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name, such as `indirect-site`.
    pub code: String,
    /// How grave it is.
    pub severity: Severity,
    /// The functions that have it. A line that was inlined has several.
    pub functions: Vec<String>,
    /// Where it is, and what is wrong.
    pub message: String,
    /// What to do.
    pub remedy: String,
}

fn describe(setup: &Setup) -> Result<Description> {
    let request = setup.plan()?.request(&Request::default());
    let analysis = Analysis::of(apply::object_of(&request)?, Arch::host(), None);
    let inspection = inspection::Inspection {
        entry: request.entry.as_ref().map(|entry| analysis.object.program_named(&entry.item)).transpose()?,
        overrides: request.overrides(),
        prototypes: Prototypes::new(btf::kernel_prototypes),
        ..Default::default()
    };
    inspection.describe(&analysis)
}

/// Reads a chain's objects, as `tailcost inspect` does. Nothing is loaded, so it needs no root.
///
/// # Errors
///
/// Every error is an [`InvalidInput`].
pub fn inspect(setup: &Setup) -> Result<Inspection> {
    let Description { sites, findings, longest_path, longest_path_known, .. } =
        describe(setup).map_err(InvalidInput::of)?;
    let finding = |group: &Group| Finding {
        code: group.first().code.to_string(),
        severity: group.first().severity,
        functions: group.functions().into_iter().map(str::to_owned).collect(),
        message: group.placed_message(),
        remedy: group.first().remedy.to_owned(),
    };
    Ok(Inspection {
        sites: sites
            .into_iter()
            .map(|SiteEntry { function, form, target, .. }| Site { function, form, target })
            .collect(),
        findings: Group::all(findings.iter().filter(|finding| finding.matters())).iter().map(finding).collect(),
        longest_path: longest_path_known.then_some(longest_path),
    })
}
