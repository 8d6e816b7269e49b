//! The table of what each edit saves, with a column for each kernel.

use crate::compare::explanation::Hop;
use crate::model::Change;
use crate::output::table::{Cell, Table};
use crate::output::{number, replay};
use crate::util::text::distinct;

/// The words for an edit whose name a result holds.
pub fn edit_label(name: &str) -> &str {
    name.parse().map_or(name, |change: Change| change.label())
}

/// Figures are flush right, so those with no mark are padded to stay in line.
fn marked(text: String, mark: &str) -> Cell {
    Cell::figure(format!("{text}{mark:2}"))
}

fn row(table: &mut Table, heading: &str, hops: &[Hop], cell: impl Fn(Hop) -> Cell) {
    table.row(std::iter::once(heading.into()).chain(hops.iter().map(|hop| cell(*hop))));
}

pub fn table(hops: &[Hop], kind: &str) -> Table {
    // The row of thunks says what the name of a mitigation would.
    let short_label = |hop: &Hop| {
        hop.result.label.trim_end_matches("no-retpoline").trim_end_matches("retpoline").trim_end().to_owned()
    };
    let headings = std::iter::once(format!("{kind} hop")).chain(hops.iter().map(|hop| short_label(hop) + "  "));
    let mut table = Table::new(headings);
    row(&mut table, "thunks", hops, |hop| marked(replay::thunks(&hop.result.environment), ""));
    if hops.iter().any(|hop| hop.cost.instructions.is_some()) {
        row(&mut table, "instructions", hops, |hop| marked(replay::count_cell(Some(hop.cost)).text().to_owned(), ""));
    }
    let length = hops.first().and_then(|hop| hop.cost.params.hops()).unwrap_or_default();
    row(&mut table, &format!("ns, in a chain of {length}"), hops, |hop| {
        marked(number::figure(hop.cost), replay::mark(hop.result, hop.cost))
    });

    let mut names = distinct(hops.iter().flat_map(|hop| hop.savings().map(|(name, _)| name)));
    names.sort_by_key(|name| name.parse::<Change>().map_err(drop));
    for (nth, name) in names.iter().enumerate() {
        let heading = format!("{}{}", if nth == 0 { "saved by " } else { "  " }, edit_label(name));
        row(&mut table, &heading, hops, |hop| {
            let is_main = hop.main_edit().is_some_and(|(change, _)| name.parse() == Ok(change));
            let saving = hop.savings().find(|(own, _)| own == name).map(|(_, saving)| saving);
            marked(number::cell(saving).text().to_owned(), if is_main { " *" } else { "" })
        });
    }
    table
}
