//! From tallies of addresses to the stacks of a result.

use std::collections::BTreeMap;

use anyhow::Result;

use super::collector::Collector;
use super::tally::Tally;
use crate::model::{Dimension, ProgramId};
use crate::results::{Breakdown, Frame, Skid, Stacks};
use crate::target::symbols::{Charge, Routes, SampledStack, Subject, Symbolizer};

/// Each tally is a replicate. The samples of a program that is no subject are left out, and there are no stacks if that
/// leaves none.
pub fn stacks<'a>(
    tallies: &[Tally],
    collector: &Collector,
    routes: &Routes,
    mut subject_of: impl FnMut(ProgramId) -> Result<Option<Subject<'a>>>,
) -> Result<Option<Stacks>> {
    let mut by_program = BTreeMap::<ProgramId, Vec<(&SampledStack, usize, u32)>>::new();
    for (replicate, tally) in tallies.iter().enumerate() {
        for (stack, count) in &tally.stacks {
            by_program.entry(stack.program).or_default().push((stack, replicate, *count));
        }
    }
    let mut symbolizer = Symbolizer::new(&collector.addresses);
    let mut counts =
        [Charge::Previous, Charge::Interrupted].map(|charge| (charge, BTreeMap::<Vec<Frame>, Vec<u32>>::new()));
    for (program, sampled) in by_program {
        let Some(subject) = subject_of(program)? else { continue };
        let route = routes.before(subject.name);
        for (stack, replicate, count) in sampled {
            for (charge, counts) in &mut counts {
                let frames = [route.clone(), symbolizer.frames(&subject, stack, *charge)].concat();
                counts.entry(frames).or_insert(vec![0; tallies.len()])[replicate] += count;
            }
        }
    }
    let [mut stacks, moved] = counts.map(|(_, counts)| Stacks::new(collector.counter.name(), collector.hertz, counts));
    let shift = |by| Breakdown::of(&stacks, by).largest_shift_to(&Breakdown::of(&moved, by));
    stacks.skid = Skid { line: shift(Dimension::Line), function: shift(Dimension::Function) };
    Ok((stacks.count() > 0).then_some(stacks))
}
