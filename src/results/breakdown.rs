//! A chain's stacks, split by program, function, line, helper or map.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::stacks::{Frame, FrameKind, Interval, Stacks};
use crate::model::{Dimension, Unit};
use crate::stats::Estimate;
use crate::stats::share::Share;

/// The time that one program, function, line, helper or map takes. A program, a function and a line have that of the
/// helpers that they call, and not that of the user's other functions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Part {
    pub name: String,
    /// The source text of a line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// For a line that calls a helper, the map; for one that uses a map, the helper.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with: Option<String>,
    pub samples: u64,
    /// In percent of the chain's samples.
    pub share: Interval,
    pub time: Interval,
    /// The lines that call a helper, or that use a map.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Part>,
}

/// The parts of one dimension, from the dearest down. Those of helpers and of maps leave the rest of the time out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Breakdown {
    /// The unit of the times.
    pub unit: Unit,
    pub parts: Vec<Part>,
}

/// What tells one part from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    name: String,
    text: Option<String>,
    with: Option<String>,
}

fn named(name: &str) -> Key {
    Key { name: name.to_owned(), ..Key::default() }
}

/// The innermost frame of the user's source, and the one after it, which is a hop or a helper.
fn innermost<'a>(frames: &[&'a Frame]) -> Option<(&'a Frame, Option<&'a Frame>)> {
    let place = frames.iter().rposition(|frame| frame.is_source())?;
    Some((frames[place], frames.get(place + 1).copied()))
}

fn is_in_hop(frames: &[&Frame]) -> bool {
    frames.iter().any(|frame| frame.kind == FrameKind::Hop)
}

fn line_key(frames: &[&Frame]) -> Option<Key> {
    let (own, called) = innermost(frames)?;
    Some(match own.source() {
        Some(name) => Key { name, text: own.text.clone(), with: None },
        None if called.is_some_and(|frame| frame.name == Frame::LEAVING) => {
            named(&format!("(hop out of {})", own.name))
        }
        None if is_in_hop(frames) => named(&format!("(hop into {})", own.name)),
        None => named(&format!("(no line, in {})", own.name)),
    })
}

/// The part that a stack counts for and, under a helper or a map, its line.
fn keys(frames: &[&Frame], by: Dimension) -> Option<(Key, Option<Key>)> {
    let (own, called) = innermost(frames)?;
    let helper = called.filter(|frame| frame.kind == FrameKind::Helper);
    let line_with = |with: Option<&String>| Some(Key { with: with.cloned(), ..line_key(frames)? });
    Some(match by {
        Dimension::Program => (named(&frames.iter().rfind(|frame| frame.kind == FrameKind::Program)?.name), None),
        Dimension::Function if is_in_hop(frames) => (named("(hops)"), None),
        Dimension::Function => (named(&own.name), None),
        Dimension::Line => (line_key(frames)?, None),
        Dimension::Helper => (named(&helper?.name), line_with(helper?.map.as_ref())),
        Dimension::Map => (named(helper?.map.as_ref()?), line_with(Some(&helper?.name))),
    })
}

fn add(sums: &mut Vec<f64>, counts: &[u32]) {
    sums.resize(counts.len(), 0.0);
    sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += f64::from(*count));
}

impl Stacks {
    /// The samples of each replicate whose stacks are wanted.
    fn sums(&self, is_wanted: impl Fn(&[&Frame]) -> bool) -> Vec<f64> {
        let mut sums = vec![0.0; self.replicates()];
        self.iter().filter(|(frames, _)| is_wanted(frames)).for_each(|(_, counts)| add(&mut sums, counts));
        sums
    }

    /// For each program, the time of its samples in one part of a hop: [`Frame::LEAVING`] or [`Frame::ARRIVING`].
    pub fn times_in_hops(&self, part: &str) -> BTreeMap<&str, f64> {
        let time_of_sample = self.total.value.max(0.0) / self.count() as f64;
        let mut times = BTreeMap::new();
        for (frames, count) in self.summed() {
            if frames.iter().any(|frame| frame.kind == FrameKind::Hop && frame.name == part)
                && let Some(program) = frames.iter().rfind(|frame| frame.kind == FrameKind::Program)
            {
                *times.entry(program.name.as_str()).or_default() += count as f64 * time_of_sample;
            }
        }
        times
    }

    pub fn hop_share(&self) -> Share {
        Share::of(&self.sums(is_in_hop), &self.sums(|_| true))
    }
}

impl Part {
    /// `counts` and `all` have the samples of each replicate, and `total` is what all stand for.
    fn of(Key { name, text, with }: Key, counts: &[f64], all: &[f64], total: Estimate) -> Part {
        let share = Share::of(counts, all).estimate;
        let fraction = share.value / 100.0;
        let (low, high) = total.bounds();
        let time = share.scaled(total.value.max(0.0) / 100.0).widened_to(fraction * low, fraction * high);
        Part {
            name,
            text,
            with,
            samples: counts.iter().sum::<f64>() as u64,
            share: share.into(),
            time: time.map(|time| time.max(0.0)).into(),
            lines: Vec::new(),
        }
    }

    /// Whether it is of no name in the source, as the hops are.
    pub fn is_nameless(&self) -> bool {
        self.name.starts_with('(')
    }
}

fn dearest_first(parts: impl Iterator<Item = Part>) -> Vec<Part> {
    let mut parts: Vec<Part> = parts.collect();
    parts.sort_by_key(|part| std::cmp::Reverse(part.samples));
    parts
}

impl Breakdown {
    pub fn of(stacks: &Stacks, by: Dimension) -> Breakdown {
        let mut sums = BTreeMap::<Key, (Vec<f64>, BTreeMap<Key, Vec<f64>>)>::new();
        for (frames, counts) in stacks.iter() {
            let Some((key, line)) = keys(&frames, by) else { continue };
            let (own, lines) = sums.entry(key).or_default();
            add(own, counts);
            if let Some(line) = line {
                add(lines.entry(line).or_default(), counts);
            }
        }
        let all = stacks.sums(|_| true);
        let part = |key, counts: &[f64]| Part::of(key, counts, &all, stacks.total.estimate());
        let parts = sums.into_iter().map(|(key, (counts, lines))| Part {
            lines: dearest_first(lines.into_iter().map(|(key, counts)| part(key, &counts))),
            ..part(key, &counts)
        });
        Breakdown { unit: stacks.unit.clone(), parts: dearest_first(parts) }
    }

    /// The most points by which a part's share differs in `other`.
    pub fn largest_shift_to(&self, other: &Breakdown) -> f64 {
        let mut shifts = BTreeMap::<(&str, Option<&str>), f64>::new();
        for (breakdown, sign) in [(self, 1.0), (other, -1.0)] {
            for part in &breakdown.parts {
                *shifts.entry((&part.name, part.text.as_deref())).or_default() += sign * part.share.value;
            }
        }
        super::rounding::tidy(shifts.into_values().map(f64::abs).fold(0.0, f64::max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hop_with_no_line_is_named_by_its_direction() {
        let program = Frame::new(FrameKind::Program, "udp");
        let name = |hop| line_key(&[&program, &Frame::new(FrameKind::Hop, hop)]).unwrap().name;
        assert_eq!([name(Frame::LEAVING), name(Frame::ARRIVING)], ["(hop out of udp)", "(hop into udp)"]);
    }
}
