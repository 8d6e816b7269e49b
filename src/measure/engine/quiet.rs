//! Whether a run has seen enough of a quiet core, and so which state its figures describe.

use super::core::Floor;
use super::readings::{Readings, Selection};
use crate::model::{CoreState, Level, LoadIndex};

/// A cell needs 1/3 of its planned batches to be quiet. A few between two quiet probes are disturbed all the same, and
/// the median must outvote them.
const QUIET_BATCH_DIVISOR: usize = 3;
/// It takes this many for a median to outvote one, so a cell that was planned to have them needs at least them.
const FEWEST_QUIET_BATCHES: usize = 3;
/// A run that was cut short is called busy only if fewer than this share of its batches were quiet.
pub(super) const MOSTLY_QUIET: f64 = 0.5;

/// Whether each of these cells of a load has enough quiet batches.
pub(super) fn has_enough<C: Copy + Ord, R>(
    readings: &Readings<C, R>,
    load: LoadIndex,
    cells: &[C],
    floor: Level,
) -> bool {
    cells.iter().all(|&cell| {
        let taken = readings.taken(load, cell);
        let planned = taken.iter().filter(|batch| !batch.is_retake).count();
        let needed = planned.div_ceil(QUIET_BATCH_DIVISOR).max(planned.clamp(1, FEWEST_QUIET_BATCHES));
        taken.iter().filter(|batch| batch.is_quiet(floor)).count() >= needed
    })
}

/// The share of the planned batches that were quiet, from 0 to 1.
pub(super) fn quiet_share<C: Copy + Ord, R>(readings: &Readings<C, R>, floor: Floor) -> f64 {
    let Some(level) = floor.level() else { return f64::from(floor == Floor::NoSibling) };
    let planned = || readings.all_taken().filter(|batch| !batch.is_retake);
    planned().filter(|batch| batch.is_quiet(level)).count() as f64 / planned().count().max(1) as f64
}

/// Selects the quiet batches if `fewest_loads` have enough of them in all of their `cells`, and otherwise every
/// batch. It gives the state that the selected ones are of.
pub(super) fn select<C: Copy + Ord, R>(
    readings: &mut Readings<C, R>,
    cells: &[Vec<C>],
    floor: Floor,
    fewest_loads: usize,
) -> CoreState {
    readings.select(Selection::All);
    let level = match floor {
        Floor::NoSibling => return CoreState::Quiet,
        Floor::Unseen => return CoreState::Unknown,
        Floor::Known(level) | Floor::Guessed(level) => level,
    };
    let is_known = floor.known().is_some();
    let loads: Vec<LoadIndex> =
        readings.loads().filter(|load| has_enough(readings, *load, &cells[load.0], level)).collect();
    // Some cells are timed only in the first wave.
    let has_every_cell = |load: &&LoadIndex| cells[load.0].len() == cells[0].len();
    if loads.iter().filter(has_every_cell).count() >= fewest_loads {
        readings.select(Selection::Quiet { floor: level, loads });
        return if is_known { CoreState::Quiet } else { CoreState::Unknown };
    }
    if is_known && quiet_share(readings, floor) < MOSTLY_QUIET { CoreState::Busy } else { CoreState::Unknown }
}
