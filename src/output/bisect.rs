//! The answer of a bisection.

use super::compare::Format;
use super::prose::{WIDTH, paragraph};
use super::table::{Cell, Table};
use super::{number, replay};
use crate::bisect::Finding;
use crate::bisect::answer::{Answer, Level};
use crate::compare::change::Verdict;
use crate::model::{Clock, Unit};
use crate::results::Measurement;
use crate::util::text::counted;

fn figure(level: &Level, unit: &Unit) -> String {
    match level.figure {
        Some(figure) => number::estimate(figure, unit),
        None => "-".to_owned(),
    }
}

fn steps(answer: &Answer) -> Table {
    let mut table = Table::new(["tested", &answer.unit.to_string(), "side", ""]);
    for step in &answer.steps {
        let note = step.note.as_ref().map(ToString::to_string).unwrap_or_default();
        let cost = Cell::figure(figure(&step.level, &answer.unit));
        table.row([Cell::from(&step.level.label), cost, step.side.to_string().into(), note.into()]);
    }
    table
}

fn finding(answer: &Answer) -> String {
    let last_suspect = &answer.after.label;
    match answer.finding {
        Finding::Found => format!("First changed: {last_suspect} {}", answer.subject.as_deref().unwrap_or_default()),
        Finding::EndsAlike => {
            "The ends do not differ by more than the noise and the threshold, so there is nothing to find.".to_owned()
        }
        Finding::Ambiguous => {
            format!("It is one of these, not all of which could be tested: {}", answer.suspects.join(", "))
        }
        Finding::Unconfirmed => format!(
            "The search led to {last_suspect}, but that does not differ from its parent; raise --max-boots, or widen \
             --path."
        ),
    }
}

pub fn text(answer: &Answer) -> String {
    let levels = format!(
        "{}: {} before, {} {} after. It took {}.",
        answer.measurement,
        figure(&answer.before, &answer.unit),
        figure(&answer.after, &answer.unit),
        answer.unit,
        counted(answer.boots, if answer.clock == Clock::Replay { "replay" } else { "boot" })
    );
    let mut text = steps(answer).text() + "\n";
    text += &paragraph(&finding(answer), WIDTH);
    text += &paragraph(&levels, WIDTH);
    if answer.clock == Clock::Replay {
        text += &paragraph(replay::CAVEAT, WIDTH);
    }
    if answer.several_changes {
        text += &paragraph(
            "A step was at neither end's level, so there is more than one change; search again on each side of it.",
            WIDTH,
        );
    }
    if let Some(change) = &answer.code {
        text += &format!("\n{}", Format::Text.code(change));
    }
    text
}

/// The line that `bisect step` prints.
pub fn step_text(baseline: &Measurement, new: &Measurement, verdict: Verdict) -> String {
    let new_figure = number::figure_with_unit(new);
    let old_figure = number::figure_with_unit(baseline);
    format!("{}: {new_figure} against {old_figure}: {verdict}\n", new.name())
}
