//! The results of `explain`: each hop's code, what each edit saves, and what that shows.

mod findings;
mod listing;
mod savings;

use super::prose::{WIDTH, join_blocks, paragraph, paragraphs};
use super::table::Table;
use super::{core, replay, terminal};
use crate::compare::explanation::{self, Hop};
use crate::model::{Change, CoreState, Param};
use crate::results::ResultFile;
use crate::util::text::distinct;

pub use self::savings::edit_label;

/// This goes with every table of savings.
const KEY: &str = "* is the smallest edit that saves about as much as any. Savings need not add up: the parts of a hop overlap in the CPU.";
/// The one edit whose name does not say what it does.
const WIDE_STORE: &str = "The counter is stored as 4 bytes and popped as 8; \"wide store\" stores all 8.";

/// How to read the savings of one kind.
pub fn key(results: &[&ResultFile], kind: &str) -> Vec<String> {
    let hops = Hop::all_of(results, kind);
    let has_several = hops.iter().any(|hop| hop.savings().count() > 1);
    let has_wide_store = hops.iter().any(|hop| hop.saving(Change::WideStore).is_some());
    let notes = [has_several.then_some(KEY), has_wide_store.then_some(WIDE_STORE)];
    notes.into_iter().flatten().map(str::to_owned).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// One difference for each kind, and the code and every edit only for the first.
    Brief,
    Full,
}

/// All that is shown of one kind.
pub struct Section {
    pub kind: String,
    pub listings: Vec<Table>,
    pub savings: Table,
    pub findings: Vec<String>,
}

pub fn kinds(results: &[&ResultFile]) -> Vec<String> {
    let figures = results.iter().flat_map(|result| &result.measurements).filter(|figure| figure.is_explained());
    distinct(figures.filter_map(|figure| figure.params.get(Param::Kind)))
}

fn section(hops: &[Hop], kind: &str, extent: Extent, is_first: bool) -> Section {
    let mut pairs = explanation::pairs(hops);
    let mut singled_out = hops.to_vec();
    if extent == Extent::Brief && hops.len() > 1 {
        pairs.retain(|(earlier, later)| listing::lines(*earlier) != listing::lines(*later));
        pairs.truncate(1);
        singled_out.clear();
    }
    let mut findings: Vec<String> = singled_out.into_iter().filter_map(findings::of_hop).collect();
    findings.extend(pairs.iter().filter_map(|(earlier, later)| findings::of_pair(*earlier, *later)));
    let is_whole = is_first || extent == Extent::Full;
    let listings = if is_whole { listing::tables(hops, &pairs) } else { Vec::new() };
    Section { kind: kind.to_owned(), listings, savings: savings::table(hops, kind, is_whole), findings }
}

/// A section for each kind that was explained. Other results have no part in them.
pub fn sections(results: &[&ResultFile], extent: Extent) -> Vec<Section> {
    let kinds = kinds(results).into_iter().enumerate();
    kinds.map(|(nth, kind)| section(&Hop::all_of(results, &kind), &kind, extent, nth == 0)).collect()
}

fn notes(results: &[&ResultFile], has_small_print: bool) -> Vec<String> {
    let mut notes = Vec::new();
    for result in results {
        notes.extend(
            result.skipped.iter().map(|skipped| format!("{}, {}: {}", result.label, skipped.kind, skipped.reason)),
        );
    }
    notes.extend(distinct(kinds(results).iter().flat_map(|kind| key(results, kind))));
    notes.extend(replay::notes(results));
    // All results are of one run.
    let first = &results[0];
    let has_plain_state = first.environment.core_state() == Some(CoreState::Quiet);
    let state = core::notes(first).into_iter().next().filter(|_| !has_plain_state);
    notes.extend(state);
    let method = first.method.as_ref().filter(|_| has_small_print);
    notes.extend(method.into_iter().flat_map(|method| terminal::small_print(method, first.environment.clock)));
    notes
}

/// `results` are those of one run, and there is at least one.
pub fn text(results: &[&ResultFile], extent: Extent, has_small_print: bool) -> String {
    let first = &results[0];
    let clock = first.core().map(|core| format!(" at {}", core.ghz)).unwrap_or_default();
    let mut blocks =
        vec![paragraph(&format!("Replayed on {}{clock}; ± is a 95% interval.", first.environment.cpu), WIDTH)];
    for section in sections(results, extent) {
        blocks.extend(section.listings.iter().map(Table::text));
        blocks.push(section.savings.text() + &paragraphs(&section.findings));
    }
    blocks.push(paragraphs(&notes(results, has_small_print)));
    join_blocks(blocks)
}
