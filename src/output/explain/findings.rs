//! Conclusions in words. Each is made of figures from the run, and says no more than they do.

use super::listing;
use crate::compare::explanation::{Account, Hop};
use crate::model::{Change, Percent};
use crate::output::number::{self, figure_with_unit};

fn name(hop: Hop) -> String {
    format!("the {} of {}", hop.name(), hop.result.label)
}

fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).chain(['.']).collect()).unwrap_or_default()
}

fn of_tried(hop: Hop) -> Option<String> {
    let saving = hop.saving(Change::Tried)?;
    let cost = figure_with_unit(&hop.cost_after(Change::Tried)?);
    let share = Percent::of(saving.value.abs(), hop.cost.value);
    let outcome = match saving.value {
        _ if saving.estimate().spans_zero() || saving.low.is_none() => "which this run cannot tell from".to_owned(),
        0.0.. => format!("{share:.0} less than"),
        _ if share > Percent(100.0) => format!("{:.1} times as much as", 1.0 + share.fraction()),
        _ => format!("{share:.0} more than"),
    };
    Some(sentence(&format!("your version costs {cost} a hop, {outcome} {}", name(hop))))
}

/// Where one hop's time goes.
pub fn of_hop(hop: Hop) -> Option<String> {
    if hop.saving(Change::Tried).is_some() {
        return of_tried(hop);
    }
    hop.savings().next()?;
    let mut text = match hop.main_edit() {
        Some((change, saving)) => {
            format!("{} saves {:.0} of {}", change.label(), Percent::of(saving.value, hop.cost.value), name(hop))
        }
        None => format!("no single edit clearly speeds up {}", name(hop)),
    };
    if let Some(left) = hop.saving(Change::All).and_then(|_| hop.cost_after(Change::All)) {
        text += &format!("; with every edit, {} is left", figure_with_unit(&left));
    }
    Some(sentence(&text))
}

/// Which edit accounts for the difference between two hops.
pub fn of_pair(earlier: Hop, later: Hop) -> Option<String> {
    let account = Account::of(earlier, later)?;
    let Account { slower, faster, difference, edit } = &account;
    let faster_label = &faster.result.label;
    let has_same_code = listing::lines(earlier) == listing::lines(later);
    if has_same_code && !account.is_clear() {
        return Some(sentence(&format!(
            "{} has the same instructions as that of {}",
            name(later),
            earlier.result.label
        )));
    }
    if !account.is_clear() {
        return Some(sentence(&format!("this run cannot tell {} from that of {faster_label}", name(*slower))));
    }
    let gap =
        sentence(&format!("{} costs {} more than that of {faster_label}", name(*slower), figure_with_unit(difference)));
    if has_same_code {
        return Some(format!("{gap} Their instructions are the same."));
    }
    let Some(edit) = *edit else { return Some(format!("{gap} No single edit accounts for that.")) };
    let in_faster = match faster.saving(edit) {
        Some(saving) => format!("{} in the other", number::figure(saving)),
        None => "has nothing to change in the other".to_owned(),
    };
    let saved = figure_with_unit(slower.saving(edit)?);
    let accounts = if account.is_overshot() { "more than accounts" } else { "accounts" };
    Some(format!(
        "{gap} {}",
        sentence(&format!("{} {accounts} for that: it saves {saved} there, and {in_faster}", edit.label()))
    ))
}
