//! The numbers in a table, whose decimal mark may be a point or a comma.

use anyhow::{Context, Result, ensure};

use super::sweep::PLAUSIBLE_NS;

const MARKS: [char; 2] = ['.', ','];
/// A thousands separator sets off groups of this many digits.
const GROUP_DIGITS: usize = 3;

/// How one table writes its numbers.
pub struct NumberFormat {
    /// It is none if the table shows neither mark to be its decimal one, or shows both to be.
    decimal_mark: Option<char>,
}

impl NumberFormat {
    /// Finds the decimal mark from the cells in which it cannot be a thousands separator.
    pub fn of(cells: &[&str], delimiter: u8) -> NumberFormat {
        let is_decimal =
            |mark: char| cells.iter().any(|cell| cell.contains(mark) && !could_be_grouped(without_unit(cell), mark));
        let decimal_mark = match (is_decimal('.'), is_decimal(',')) {
            (true, false) => Some('.'),
            (false, true) => Some(','),
            // Spreadsheets separate cells by commas only where the decimal mark is a point.
            (false, false) if delimiter == b',' => Some('.'),
            _ => None,
        };
        NumberFormat { decimal_mark }
    }

    pub fn parse(&self, cell: &str) -> Result<f64> {
        let digits = without_unit(cell);
        for mark in MARKS {
            ensure!(
                !could_be_grouped(digits, mark) || self.decimal_mark == Some(mark),
                "in {cell:?} the {mark:?} could mark decimals or thousands; \
                 save the numbers with no thousands separator, and not with three decimals"
            );
        }
        let number = digits.replace(',', ".").parse().ok().filter(|ns| PLAUSIBLE_NS.contains(ns));
        number.with_context(|| {
            format!("{cell:?} is not a number of ns; write it with no thousands separator, or leave the cell empty")
        })
    }
}

/// Whether `mark` could as well separate thousands, as it could in `1,234` or `1.234`.
fn could_be_grouped(digits: &str, mark: char) -> bool {
    let Some((before, after)) = digits.split_once(mark) else { return false };
    (1..=GROUP_DIGITS).contains(&before.len()) && !before.starts_with('0') && after.len() == GROUP_DIGITS
}

fn without_unit(cell: &str) -> &str {
    cell.strip_suffix("ns").unwrap_or(cell).trim_end()
}
