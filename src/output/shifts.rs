//! The table of where a difference lies.

use super::breakdown::time_heading;
use super::number;
use super::table::{Cell, Table};
use crate::compare::shifts::Shift;

/// `sides` are the headings of the old side and the new. There is no table if nothing has shifted.
pub fn table(shifts: &[Shift], [old, new]: [&str; 2]) -> Option<Table> {
    let change = format!("change, {}", time_heading(&shifts.first()?.unit));
    let mut table = Table::new(["where it differs", "scenario", old, new, &change]);
    for Shift { by, name, scenario, unit, old, new, change } in shifts {
        table.row([
            format!("{by} {name}").into(),
            scenario.as_ref().map_or(Cell::missing(), Cell::from),
            Cell::figure(number::value(*old, unit)),
            Cell::figure(number::value(*new, unit)),
            Cell::figure(number::signed(*change, unit)),
        ]);
    }
    Some(table.without_empty("scenario"))
}
