//! The answer of a bisection.

use super::compare::Format;
use super::number;
use super::prose::{WIDTH, paragraph};
use super::table::{Cell, Table};
use crate::bisect::Finding;
use crate::bisect::answer::{Answer, Level};
use crate::util::text::counted;

pub fn text(answer: &Answer) -> String {
    let figure = |level: &Level| level.figure.map_or("-".to_owned(), |figure| number::estimate(figure, &answer.unit));
    let mut steps = Table::new(["tested", &answer.unit.to_string(), "side", ""]);
    for step in &answer.steps {
        steps.row([
            Cell::from(&step.level.label),
            Cell::figure(figure(&step.level)),
            step.side.into(),
            step.note.as_deref().unwrap_or_default().into(),
        ]);
    }
    let (before, after) = (&answer.before, &answer.after);
    let mut lines = vec![match answer.finding {
        Finding::Found => format!("First changed: {} {}", after.label, answer.subject.as_deref().unwrap_or_default()),
        Finding::EndsAlike => {
            "The ends do not differ by more than the noise and the threshold, so there is nothing to find.".to_owned()
        }
        Finding::Ambiguous => {
            format!("It is one of these, not all of which could be tested: {}", answer.suspects.join(", "))
        }
        Finding::Unconfirmed => format!(
            "The search led to {}, but that does not differ from its parent; raise --max-boots, or widen --path.",
            after.label
        ),
    }];
    lines.push(format!(
        "{}: {} before, {} {} after. It took {}.",
        answer.measurement,
        figure(before),
        figure(after),
        answer.unit,
        counted(answer.boots, "boot")
    ));
    lines.extend(answer.several_changes.then(|| {
        "A step was at neither end's level, so there is more than one change; search again on each side of it."
            .to_owned()
    }));
    let code = answer.code.iter().map(|change| format!("\n{}", Format::Text.code(change))).collect::<String>();
    format!("{}\n{}{code}", steps.text(), lines.iter().map(|line| paragraph(line, WIDTH)).collect::<String>())
}
