//! The sites of a chain that could be direct and are not, as its source has them, and the rewrites to try at each.

use std::collections::{BTreeMap, BTreeSet};

use crate::inspect::sites::{Cause, Site};
use crate::model::{RewriteKind, Slot};
use crate::object::flow::Index;
use crate::object::{MapDefinitionIndex, NearestLine, elf};
use crate::results::{IndexShare, TunedSite};
use crate::target::guards::Cases;
use crate::target::index_counts::{IndexCounts, SiteCounts};
use crate::target::rewrite::Rewrite;
use crate::target::setup::Setup;
use crate::util::text::distinct;

/// A split makes up to this many sites. With more constants, only the hot ones get a guard.
const MOST_CASES: usize = 32;
/// A result file lists this many of a site's indexes.
const INDEXES_KEPT: usize = 64;

/// One site in the source. An edit there changes every copy that the compiler has inlined, so a rewrite does too.
pub struct SourceSite<'a> {
    setup: &'a Setup,
    name: String,
    /// There is at least one. All have the same line and arrays, and if they are merged, the same constants.
    copies: Vec<&'a Site>,
    line: Option<&'a NearestLine>,
    /// Its own line's text.
    pub text: Option<String>,
    counts: SiteCounts,
}

fn could_become_direct(site: &Site) -> bool {
    matches!(
        site.cause,
        Cause::RuntimeIndex
            | Cause::MergedIndexes
            | Cause::MergedMaps
            | Cause::DiffersByProgram
            | Cause::LeftToLoader
            | Cause::Unfollowed
    )
}

/// The constants of a site that the compiler merged.
fn constants(site: &Site) -> Option<&BTreeSet<u64>> {
    match (&site.arguments.index, site.cause) {
        (Index::Constants(constants), Cause::MergedIndexes | Cause::MergedMaps) => Some(constants),
        _ => None,
    }
}

/// The most reached comes first.
pub fn source_sites<'a>(setup: &'a Setup, counts: &IndexCounts) -> Vec<SourceSite<'a>> {
    let analysis = &setup.analysis;
    let is_in_chain = |site: &&Site| site.programs.iter().any(|program| setup.programs.contains(program));
    let mut alike = BTreeMap::<_, Vec<&Site>>::new();
    for site in analysis.sites.iter().filter(is_in_chain).filter(|site| could_become_direct(site)) {
        let line = analysis.line(site.at).map(|line| &line.source).ok_or(site.at);
        alike.entry((line, &site.arguments.maps, constants(site))).or_default().push(site);
    }
    let mut sites: Vec<SourceSite> = Vec::new();
    for copies in alike.into_values() {
        let (first, mut sum) = (copies[0].at, SiteCounts::default());
        copies.iter().filter_map(|copy| counts.sites.get(&copy.at)).for_each(|counts| sum.absorb(counts));
        let (line, place) = (analysis.line(first), format!("{}+{}", setup.name(first.function), first.insn));
        let name = match line.map(|line| line.source.to_string()) {
            Some(line) if sites.iter().any(|site| site.name == line) => format!("{line} ({place})"),
            line => line.unwrap_or(place),
        };
        let file = &setup.files[setup.object().function(first.function).file.0];
        let text = line.filter(|line| line.is_own).and_then(|line| elf::line_text(&file.bytes, &line.source));
        sites.push(SourceSite { setup, name, copies, line, text, counts: sum });
    }
    sites.sort_by(|a, b| b.counts.total.total_cmp(&a.counts.total));
    sites
}

impl SourceSite<'_> {
    fn arrays(&self) -> &BTreeSet<MapDefinitionIndex> {
        &self.copies[0].arguments.maps
    }

    pub fn array_names(&self) -> Vec<String> {
        self.arrays().iter().map(|array| self.setup.map(*array).name.clone()).collect()
    }

    /// Whether its line is only the nearest, as that of merged calls is.
    pub fn is_near(&self) -> bool {
        self.line.is_some_and(|line| !line.is_own)
    }

    /// A constant past the end of its array gives no direct site.
    fn can_be_direct(&self, slot: Slot) -> bool {
        let fits = |array: &MapDefinitionIndex| !self.setup.shape(*array).is_out_of_range(slot.0.into());
        i32::try_from(slot.0).is_ok() && (self.arrays().is_empty() || self.arrays().iter().any(fits))
    }

    fn rewrite(&self, kind: RewriteKind, slots: &[Slot]) -> Rewrite {
        let arrays = Vec::from_iter(self.arrays().iter().copied().filter(|_| self.arrays().len() > 1));
        let cases = Cases { slots: slots.to_vec(), arrays };
        Rewrite {
            kind,
            site: self.name.clone(),
            guards: self.copies.iter().map(|copy| (copy.at, cases.clone())).collect(),
        }
    }

    /// The simplest comes first. There are none if no run reached it with an index that can be direct.
    pub fn rewrites(&self) -> Vec<Rewrite> {
        let hot: Vec<Slot> =
            self.counts.shares().into_iter().map(|(slot, _)| slot).filter(|slot| self.can_be_direct(*slot)).collect();
        match constants(self.copies[0]).filter(|constants| constants.len() * self.arrays().len() <= MOST_CASES) {
            Some(constants) if !hot.is_empty() => {
                let cold =
                    constants.iter().map(|constant| Slot(*constant as u32)).filter(|slot| self.can_be_direct(*slot));
                vec![self.rewrite(RewriteKind::Split, &distinct(hot.iter().copied().chain(cold)))]
            }
            _ => RewriteKind::GUARDS
                .into_iter()
                .zip(1..=hot.len())
                .map(|(kind, count)| self.rewrite(kind, &hot[..count]))
                .collect(),
        }
    }

    /// The site as a result file has it, where its counts are of this many `runs`.
    pub fn record(&self, runs: f64) -> TunedSite {
        let object = self.setup.object();
        let programs =
            self.copies.iter().flat_map(|copy| &copy.programs).filter(|program| self.setup.programs.contains(program));
        let array = self.copies[0].arguments.only_map().map(|array| object.map(array));
        let index_share = |(slot, weight): (Slot, f64)| {
            let content = array.and_then(|array| array.slots.get(&slot));
            IndexShare {
                index: slot.0,
                target: content.map(|content| self.setup.name(content.program).to_owned()),
                weight,
            }
        };
        TunedSite {
            name: self.name.clone(),
            near: self.is_near(),
            text: self.text.clone(),
            programs: object.names(distinct(programs.copied())),
            arrays: self.array_names(),
            reason: self.copies[0].reason(),
            per_run: self.counts.total / runs.max(1.0),
            index_count: self.counts.by_index.len(),
            indexes: self.counts.shares().into_iter().take(INDEXES_KEPT).map(index_share).collect(),
        }
    }
}
