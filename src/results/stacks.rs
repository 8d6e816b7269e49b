//! Sample counts by stack. They are no measurements, so no gate trips on them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::rounding::{LARGEST_READING, tidy};
use crate::model::Unit;
use crate::stats::{self, Estimate};
use crate::util::text::distinct;

/// No stack is deeper: the kernel gives 127 frames, and each can have had functions inlined.
const MOST_FRAMES: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FrameKind {
    /// A program's main function. All but the last of a stack's are the way that hops took to that one.
    Program,
    /// It stands for programs that only some of the ways pass through.
    Gap,
    Function,
    Inlined,
    /// A site's code, or the thunk and the prologue that it jumps to.
    Hop,
    /// A helper or a kfunc.
    Helper,
    #[default]
    #[serde(other)]
    Kernel,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Frame {
    pub kind: FrameKind,
    pub name: String,
    /// The line that was running in it, or that made the next frame's call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The map that a helper was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map: Option<String>,
}

impl Frame {
    /// The names of a hop's frames: in its site, and in the thunk or the prologue that this jumps to.
    pub const LEAVING: &str = "(hop)";
    pub const ARRIVING: &str = "(arrival of a hop)";

    pub fn new(kind: FrameKind, name: impl Into<String>) -> Frame {
        Frame { kind, name: name.into(), ..Frame::default() }
    }

    /// Whether it is of the user's own source.
    pub fn is_source(&self) -> bool {
        matches!(self.kind, FrameKind::Program | FrameKind::Function | FrameKind::Inlined)
    }

    pub fn source(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }

    /// Its name in a flame graph.
    pub fn label(&self) -> String {
        match &self.map {
            Some(map) => format!("{} [{map}]", self.name),
            None => self.name.clone(),
        }
    }
}

/// A value, and its 95% interval where it has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Interval {
    pub value: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub low: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub high: Option<f64>,
}

impl Interval {
    pub fn estimate(self) -> Estimate {
        Estimate { value: self.value, interval: self.low.zip(self.high) }
    }
}

impl From<Estimate> for Interval {
    fn from(estimate: Estimate) -> Interval {
        let (low, high) = estimate.map(tidy).interval.unzip();
        Interval { value: tidy(estimate.value), low, high }
    }
}

/// The most points by which any line's share, and any function's, changes if every sample moves by one instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Skid {
    pub line: f64,
    pub function: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Stack {
    /// Places in [`Stacks::frames`], from the outermost in.
    frames: Vec<usize>,
    /// Its samples in each replicate.
    counts: Vec<u32>,
}

/// The samples that fell in one chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Stacks {
    /// What perf calls the event that took the samples.
    pub event: String,
    pub hertz: u64,
    /// What all samples together stand for: a part of a run, or in `%` a part of one CPU.
    pub total: Interval,
    pub unit: Unit,
    #[serde(default)]
    pub skid: Skid,
    frames: Vec<Frame>,
    samples: Vec<Stack>,
}

/// Stacks, under the words that tell them from others.
pub(crate) type TitledStacks<'a> = (Vec<&'a str>, &'a Stacks);

impl Stacks {
    /// Each stack has a count for every replicate. The total is still to be set.
    pub fn new(event: &str, hertz: u64, counts: BTreeMap<Vec<Frame>, Vec<u32>>) -> Stacks {
        let empty = Stacks {
            event: event.to_owned(),
            hertz,
            total: Interval::default(),
            unit: Unit::Percent,
            skid: Skid::default(),
            frames: Vec::new(),
            samples: Vec::new(),
        };
        empty.with_counts(counts)
    }

    fn with_counts(&self, counts: BTreeMap<Vec<Frame>, Vec<u32>>) -> Stacks {
        let frames = distinct(counts.keys().flatten().cloned());
        let places: BTreeMap<&Frame, usize> = frames.iter().zip(0..).collect();
        let stack = |(stack, counts): (Vec<Frame>, _)| Stack {
            frames: stack.iter().map(|frame| places[frame]).collect(),
            counts,
        };
        let samples = counts.into_iter().map(stack).collect();
        Stacks { frames, samples, event: self.event.clone(), unit: self.unit.clone(), ..*self }
    }

    pub fn with_total(self, total: Estimate, unit: Unit) -> Stacks {
        Stacks { total: total.into(), unit, ..self }
    }

    /// Each stack from the outermost frame in, with its samples in each replicate.
    pub fn iter(&self) -> impl Iterator<Item = (Vec<&Frame>, &[u32])> {
        let frames = |stack: &Stack| stack.frames.iter().map(|place| &self.frames[*place]).collect();
        self.samples.iter().map(move |stack| (frames(stack), &stack.counts[..]))
    }

    /// Each stack with all of its samples.
    pub fn summed(&self) -> impl Iterator<Item = (Vec<&Frame>, u64)> {
        self.iter().map(|(frames, counts)| (frames, counts.iter().copied().map(u64::from).sum()))
    }

    pub fn count(&self) -> u64 {
        self.summed().map(|(_, count)| count).sum()
    }

    pub fn replicates(&self) -> usize {
        self.samples.first().map_or(0, |stack| stack.counts.len())
    }

    /// The stacks of several runs, each of which is then one replicate.
    pub fn pooled(runs: &[&Stacks]) -> Option<Stacks> {
        let mut counts = BTreeMap::<Vec<Frame>, Vec<u32>>::new();
        for (run, stacks) in runs.iter().enumerate() {
            for (frames, count) in stacks.summed() {
                let counts = counts.entry(frames.into_iter().cloned().collect()).or_insert(vec![0; runs.len()]);
                counts[run] = counts[run].saturating_add(count.try_into().unwrap_or(u32::MAX));
            }
        }
        let first = runs.first()?;
        if runs.len() == 1 {
            return Some((*first).clone());
        }
        let totals: Vec<f64> = runs.iter().map(|stacks| stacks.total.value).collect();
        Some(first.with_counts(counts).with_total(stats::trimmed_mean(&totals), first.unit.clone()))
    }

    /// Refuses stacks that would be misread.
    pub(super) fn check(&self) -> Result<()> {
        let is_whole = |stack: &Stack| {
            (1..=MOST_FRAMES).contains(&stack.frames.len())
                && stack.frames.iter().all(|place| *place < self.frames.len())
                && stack.counts.len() == self.replicates()
        };
        let is_reading = |number: &f64| number.abs() < LARGEST_READING;
        let Interval { value, low, high } = self.total;
        ensure!(
            self.samples.iter().all(is_whole)
                && self.count() > 0
                && self.hertz > 0
                && [Some(value), low, high].iter().flatten().all(is_reading),
            "its `stacks` are damaged; measure again, or remove that field"
        );
        Ok(())
    }
}
