//! What the savings in the results of `explain` show: where a hop's time goes, and why two hops differ.

use crate::model::{Change, Metric, Param};
use crate::results::{Measurement, ResultFile, Setting};

/// An edit stands for a hop's cost if it saves this share of what the best single edit does.
const NEARLY_ALL: f64 = 0.8;
/// An edit accounts for a difference if it leaves no more than this share of it.
const LITTLE_LEFT: f64 = 0.25;

/// One kind in one result.
#[derive(Clone, Copy)]
pub struct Hop<'a> {
    pub result: &'a ResultFile,
    pub cost: &'a Measurement,
}

/// How two hops of one run differ.
pub struct Account<'a> {
    pub slower: Hop<'a>,
    pub faster: Hop<'a>,
    pub difference: Measurement,
    /// The smallest edit that, made to both where it applies, takes the difference away.
    pub edit: Option<Change>,
}

fn is_above_zero(figure: &Measurement) -> bool {
    figure.low.is_some_and(|low| low > 0.0)
}

impl<'a> Hop<'a> {
    /// The hop of one kind in each result that has it.
    pub fn all_of(results: &[&'a ResultFile], kind: &str) -> Vec<Hop<'a>> {
        let of_result = |result: &'a ResultFile| {
            let mut costs = result.figures(Metric::PerHop).filter(|figure| figure.is_explained());
            Some(Hop { result, cost: costs.find(|figure| figure.params.get(Param::Kind).as_deref() == Some(kind))? })
        };
        results.iter().copied().filter_map(of_result).collect()
    }

    /// What it is called in words, such as "direct hop".
    pub fn name(self) -> String {
        format!("{} hop", self.cost.params.get(Param::Kind).unwrap_or_default())
    }

    /// Each saving, with the name of its edit. A later release may have edits that this one does not know.
    pub fn savings(self) -> impl Iterator<Item = (String, &'a Measurement)> {
        let savings = self.result.figures(Metric::Saving);
        let own = savings.filter(move |saving| saving.params.without(Param::Change) == self.cost.params);
        own.filter_map(|saving| Some((saving.params.get(Param::Change)?, saving)))
    }

    pub fn saving(self, change: Change) -> Option<&'a Measurement> {
        self.savings().find(|(name, _)| name.parse() == Ok(change)).map(|(_, saving)| saving)
    }

    /// The smallest edit that saves about as much as any one does. There is none if no saving stands out of the noise.
    pub fn main_edit(self) -> Option<(Change, &'a Measurement)> {
        let savings = Change::single().filter_map(|change| Some((change, self.saving(change)?)));
        let clear: Vec<_> = savings.filter(|(_, saving)| is_above_zero(saving)).collect();
        let most = clear.iter().map(|(_, saving)| saving.value).reduce(f64::max)?;
        clear.into_iter().find(|(_, saving)| saving.value >= NEARLY_ALL * most)
    }

    /// A figure of this hop's run, from a value for each placement.
    fn figure_of(self, samples: &[f64]) -> Option<Measurement> {
        let figure = self.cost.clone().with_samples(samples)?.widened_for_difference(self.cost.value);
        Some(match self.result.core() {
            Some(core) => figure.with_clock(core),
            None => figure,
        })
    }

    /// What the hop cost in each placement, after an edit if that applies to it.
    fn samples_after(self, change: Change) -> Vec<f64> {
        match self.saving(change) {
            Some(saving) => differences(&self.cost.samples, &saving.samples),
            None => self.cost.samples.clone(),
        }
    }

    pub fn cost_after(self, change: Change) -> Option<Measurement> {
        self.figure_of(&self.samples_after(change))
    }

    /// Only hops whose batches were interleaved can be held against each other, placement by placement.
    fn is_of_same_run(self, other: Hop) -> bool {
        let run = |hop: Hop| (hop.result.method.clone(), hop.result.date.clone(), hop.cost.samples.len());
        self.result.method.as_ref().is_some_and(|method| method.boots == 1) && run(self) == run(other)
    }
}

fn differences(of: &[f64], less: &[f64]) -> Vec<f64> {
    of.iter().zip(less).map(|(of, less)| of - less).collect()
}

impl<'a> Account<'a> {
    pub fn of(one: Hop<'a>, other: Hop<'a>) -> Option<Account<'a>> {
        if !one.is_of_same_run(other) {
            return None;
        }
        let (slower, faster) = if one.cost.value >= other.cost.value { (one, other) } else { (other, one) };
        let difference = slower.figure_of(&differences(&slower.cost.samples, &faster.cost.samples))?;
        let takes_it_away = |&change: &Change| {
            let left = differences(&slower.samples_after(change), &faster.samples_after(change));
            let Some(left) = slower.figure_of(&left).map(|left| left.value) else { return false };
            // What only the slower hop has may cost more than the difference. What both have must cost just that much more.
            let left = if faster.saving(change).is_some() { left.abs() } else { left };
            slower.saving(change).is_some_and(is_above_zero) && left <= LITTLE_LEFT * difference.value
        };
        let edit = Change::single().find(takes_it_away);
        Some(Account { slower, faster, difference, edit })
    }

    pub fn is_clear(&self) -> bool {
        is_above_zero(&self.difference)
    }

    /// Whether the edit leaves the slower hop well ahead of the other.
    pub fn is_overshot(&self) -> bool {
        let saved = |hop: Hop| self.edit.and_then(|edit| hop.saving(edit)).map_or(0.0, |saving| saving.value);
        saved(self.slower) - saved(self.faster) > (1.0 + LITTLE_LEFT) * self.difference.value
    }
}

/// Each hop but the first, after the earlier one to hold it against: the nearest with its own thunks, or else the one
/// before. So kernels are compared under one mitigation, and mitigations on one kernel.
pub fn pairs<'a>(hops: &[Hop<'a>]) -> Vec<(Hop<'a>, Hop<'a>)> {
    let thunk = |hop: &Hop| hop.result.environment.setting(Setting::JumpThunk);
    let mut pairs = Vec::new();
    for (nth, later) in hops.iter().enumerate().skip(1) {
        let earlier = hops[..nth].iter().rfind(|earlier| thunk(earlier) == thunk(later)).unwrap_or(&hops[nth - 1]);
        pairs.push((*earlier, *later));
    }
    pairs
}
