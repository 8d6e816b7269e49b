//! The table of what each edit saves, with a column for each kernel.

use crate::compare::explanation::Hop;
use crate::model::Change;
use crate::output::table::{Cell, Table};
use crate::output::{number, replay};
use crate::util::text::distinct;

/// The words for an edit in a table or a chart, from its name in a result.
pub fn edit_label(name: &str) -> String {
    match name.parse() {
        Ok(Change::All) => "every edit".to_owned(),
        Ok(Change::Tried) => Change::Tried.label().to_owned(),
        _ => name.replace('-', " "),
    }
}

fn is_main_edit(hop: Hop, name: &str) -> bool {
    hop.savings().count() > 1 && hop.main_edit().is_some_and(|(change, _)| name.parse() == Ok(change))
}

/// Figures are flush right, so those with no mark are padded to stay in line.
fn marked(text: String, mark: &str) -> Cell {
    Cell::figure(format!("{text}{mark:2}"))
}

fn row(table: &mut Table, heading: &str, hops: &[Hop], cell: impl Fn(Hop) -> Cell) {
    table.row(std::iter::once(heading.into()).chain(hops.iter().map(|hop| cell(*hop))));
}

/// The row of thunks says what the names of these two mitigations would.
fn heading(label: &str) -> &str {
    label.strip_suffix(" retpoline").or(label.strip_suffix(" no-retpoline")).unwrap_or(label)
}

/// Unless it `has_every_edit`, it has only those that are some hop's main one.
pub fn table(hops: &[Hop], kind: &str, has_every_edit: bool) -> Table {
    let headings = std::iter::once(format!("{kind} hop"))
        .chain(hops.iter().map(|hop| format!("{}  ", heading(&hop.result.label))));
    let mut table = Table::new(headings);
    row(&mut table, "thunks", hops, |hop| marked(replay::thunks(&hop.result.environment), ""));
    if hops.iter().any(|hop| hop.cost.instructions.is_some()) {
        row(&mut table, "instructions", hops, |hop| marked(replay::count_cell(Some(hop.cost)).text().to_owned(), ""));
    }
    let length = hops.first().and_then(|hop| hop.cost.params.hops()).unwrap_or_default();
    row(&mut table, &format!("ns, chain of {length}"), hops, |hop| {
        marked(number::figure(hop.cost), replay::mark(hop.result, hop.cost))
    });

    let mut names = distinct(hops.iter().flat_map(|hop| hop.savings().map(|(name, _)| name)));
    names.sort_by_key(|name| name.parse::<Change>().map_err(drop));
    names.retain(|name| has_every_edit || hops.iter().any(|hop| is_main_edit(*hop, name)));
    row(&mut table, "ns saved by", hops, |_| Cell::figure(""));
    for name in &names {
        row(&mut table, &format!("  {}", edit_label(name)), hops, |hop| {
            let saving = hop.savings().find(|(own, _)| own == name).map(|(_, saving)| saving);
            marked(number::cell(saving).text().to_owned(), if is_main_edit(hop, name) { " *" } else { "" })
        });
    }
    table
}
