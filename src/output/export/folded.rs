//! Stacks as flamegraph.pl, inferno and speedscope read them: a line for each, with its frames and its count.

use std::collections::BTreeMap;

use crate::results::TitledStacks;
use crate::util::text::printable;

pub fn text(all: &[TitledStacks]) -> String {
    let mut counts = BTreeMap::<String, u64>::new();
    for (titles, stacks) in all {
        for (frames, count) in stacks.summed() {
            let names = titles.iter().map(|title| (*title).to_owned()).chain(frames.iter().map(|frame| frame.label()));
            let mut names: Vec<String> = names.map(|name| printable(&name).replace(';', ",")).collect();
            // A number before the count would be read as the other count of a differential graph.
            if let Some(last) =
                names.last_mut().filter(|last| last.rsplit(' ').next().is_some_and(|word| word.parse::<f64>().is_ok()))
            {
                *last = last.replace(' ', "_");
            }
            *counts.entry(names.join(";")).or_default() += count;
        }
    }
    counts.into_iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
}
