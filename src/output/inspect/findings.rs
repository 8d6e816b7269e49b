//! The words for findings, which all formats share.

use crate::inspect::costs::Stake;
use crate::inspect::description::Description;
use crate::inspect::finding::{Finding, Group};
use crate::output::number;
use crate::util::checkout::Checkout;
use crate::util::text::{counted, printable};

/// The findings that matter, or else `all`.
pub fn shown(description: &Description, all: bool) -> Vec<Group<'_>> {
    Group::all(description.findings.iter().filter(|finding| all || finding.matters()))
}

/// The remedy, and what it would save if that is known.
pub fn advice(finding: &Finding) -> impl Iterator<Item = String> {
    [format!("Remedy: {}.", finding.remedy)].into_iter().chain(finding.at_stake.as_ref().map(stake_sentence))
}

fn stake_sentence(Stake { saving, unit, hops }: &Stake) -> String {
    let (verb, size) = if saving.value < 0.0 { ("be slower by", saving.negated()) } else { ("save", *saving) };
    let length = hops.map(|hops| format!(", in a chain of {}", counted(hops, "hop"))).unwrap_or_default();
    format!("At stake: it would {verb} {} {unit} a hop{length}.", number::estimate(size, unit))
}

/// All that there is to say of a group on its line, as one line.
pub fn annotation(group: &Group) -> String {
    let finding = group.first();
    let near = if finding.source_is_near { ", near this line" } else { "" };
    let place = group.some_functions().map(|functions| format!("In {functions}{near}: ")).unwrap_or_default();
    let sentences = [format!("{place}{}.", finding.message)].into_iter().chain(advice(finding));
    printable(&Vec::from_iter(sentences).join(" "))
}

/// Gives a finding a place in a repository.
pub struct Locator {
    pub checkout: Checkout,
    /// The file that stands for a finding that has no line.
    pub object: Option<String>,
}

impl Locator {
    pub(super) fn file(&self, finding: &Finding) -> Option<String> {
        let file = finding.source.as_ref().map(|source| &source.file).or(self.object.as_ref())?;
        Some(self.checkout.path_of(file))
    }
}
