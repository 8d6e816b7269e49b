//! The hops of a user's chain, each with its form, how often it is taken, and the time that was sampled in it.

use std::collections::BTreeMap;

use crate::model::Form;
use crate::results::{Frame, FrameKind, ResultFile};
use crate::util::text::distinct;

/// The hop from one program to another, whichever sites make it.
#[derive(Clone, Debug)]
pub struct HopCost {
    pub from: String,
    pub to: String,
    /// There is none if the result does not say, and there are several if its sites differ.
    pub forms: Vec<Form>,
    /// How often a run takes it, on average. That is not known of a running chain.
    pub per_run: Option<f64>,
    /// Whether other programs may lie between the two, as they may in a running chain.
    pub has_gap: bool,
    /// The least and the most of a run's time that it can have. They differ where samples cannot tell it from other hops.
    pub time: Option<(f64, f64)>,
}

impl HopCost {
    fn new(from: &str, to: &str) -> HopCost {
        HopCost {
            from: from.to_owned(),
            to: to.to_owned(),
            forms: Vec::new(),
            per_run: None,
            has_gap: false,
            time: None,
        }
    }

    /// The commonest come first.
    pub fn all(result: &ResultFile) -> Vec<HopCost> {
        let mut hops = if result.paths.is_empty() { in_stacks(result) } else { in_paths(result) };
        let mut forms = BTreeMap::<(&str, &str), Vec<Form>>::new();
        result.hops.iter().for_each(|hop| forms.entry((&hop.from, &hop.to)).or_default().push(hop.form));
        for hop in hops.iter_mut().filter(|hop| !hop.has_gap) {
            hop.forms = forms.get(&(hop.from.as_str(), hop.to.as_str())).cloned().unwrap_or_default();
        }
        let Some(stacks) = &result.stacks else { return hops };
        let (leaving, arriving) = (stacks.times_in_hops(Frame::LEAVING), stacks.times_in_hops(Frame::ARRIVING));
        let (mut out_of, mut into) = (BTreeMap::<&str, Sharers>::new(), BTreeMap::<&str, Sharers>::new());
        for hop in &hops {
            out_of.entry(&hop.from).or_default().add(hop);
            into.entry(&hop.to).or_default().add(hop);
        }
        // A site that falls through takes time too, and is no hop.
        let fell_through = distinct(result.paths.iter().flat_map(|path| &path.fell_through));
        for (program, sharers) in &mut out_of {
            let place = format!(" in {program}");
            sharers.has_others |=
                fell_through.iter().any(|site| site.split(',').next().unwrap_or(site).ends_with(&place));
        }
        let time = |hop: &HopCost| {
            let sampled = |times: &BTreeMap<&str, f64>, program: &str| times.get(program).copied().unwrap_or(0.0);
            let out = out_of[hop.from.as_str()].part_of(sampled(&leaving, &hop.from), hop);
            let arrival = into[hop.to.as_str()].part_of(sampled(&arriving, &hop.to), hop);
            (!hop.has_gap).then_some((out.0 + arrival.0, out.1 + arrival.1))
        };
        hops.iter().map(|hop| HopCost { time: time(hop), ..hop.clone() }).collect()
    }
}

/// The hops that leave one program, or that lead into it. Their samples cannot be told apart.
#[derive(Default)]
struct Sharers {
    count: usize,
    per_run: f64,
    forms: Vec<Form>,
    has_others: bool,
}

impl Sharers {
    fn add(&mut self, hop: &HopCost) {
        self.count += 1;
        self.per_run += hop.per_run.unwrap_or(0.0);
        self.forms = distinct(self.forms.iter().chain(&hop.forms).copied());
        self.has_others |= hop.has_gap;
    }

    /// The least and the most of `time` that is `hop`'s. Hops of one form share it by how often each is taken.
    fn part_of(&self, time: f64, hop: &HopCost) -> (f64, f64) {
        let is_one_form = matches!(self.forms[..], [Form::Direct | Form::Indirect]) && self.per_run > 0.0;
        match hop.per_run {
            _ if self.has_others => (0.0, time),
            _ if self.count == 1 => (time, time),
            Some(per_run) if is_one_form => (time * per_run / self.per_run, time * per_run / self.per_run),
            _ => (0.0, time),
        }
    }
}

fn in_paths(result: &ResultFile) -> Vec<HopCost> {
    let mut counts = BTreeMap::<(&str, &str), f64>::new();
    for path in &result.paths {
        for (before, to) in path.programs.iter().skip(1).enumerate() {
            if let Some(from) = path.programs.get(path.hops_from.get(before).copied().unwrap_or(before)) {
                *counts.entry((from, to)).or_default() += path.weight;
            }
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by(|a, b| b.1.total_cmp(&a.1));
    counts.into_iter().map(|((from, to), count)| HopCost { per_run: Some(count), ..HopCost::new(from, to) }).collect()
}

/// A running chain has no paths, but each of its stacks starts with the way to its program.
fn in_stacks(result: &ResultFile) -> Vec<HopCost> {
    let mut samples = BTreeMap::<(&str, &str, bool), u64>::new();
    for (frames, count) in result.stacks.iter().flat_map(|stacks| stacks.summed()) {
        let (mut from, mut has_gap) = (None, false);
        for frame in frames {
            match frame.kind {
                FrameKind::Gap => has_gap = true,
                FrameKind::Program => {
                    if let Some(from) = from {
                        *samples.entry((from, &frame.name, has_gap)).or_default() += count;
                    }
                    (from, has_gap) = (Some(frame.name.as_str()), false);
                }
                _ => {}
            }
        }
    }
    let mut samples = Vec::from_iter(samples);
    samples.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    samples.into_iter().map(|((from, to, has_gap), _)| HopCost { has_gap, ..HopCost::new(from, to) }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Unit;
    use crate::results::{HopTaken, PathTaken, Stacks};
    use crate::stats::Estimate;

    /// `a` hops to `b` in three runs of four and else to `c`. Of 100 ns, 40 are in its sites and 10 in arriving at each.
    fn fork(form_to_c: Form) -> ResultFile {
        let path =
            |to: &str, weight| PathTaken { programs: vec!["a".into(), to.into()], weight, ..PathTaken::default() };
        let stack = |programs: &[&str], hop: Option<&str>, count| {
            let programs = programs.iter().map(|name| Frame::new(FrameKind::Program, *name));
            (programs.chain(hop.map(|name| Frame::new(FrameKind::Hop, name))).collect(), vec![count])
        };
        let counts = [
            stack(&["a"], None, 40),
            stack(&["a"], Some(Frame::LEAVING), 40),
            stack(&["a", "b"], Some(Frame::ARRIVING), 10),
            stack(&["a", "c"], Some(Frame::ARRIVING), 10),
        ];
        let hop = |to: &str, form| HopTaken { from: "a".into(), to: to.into(), form };
        ResultFile {
            paths: vec![path("b", 0.75), path("c", 0.25)],
            hops: vec![hop("b", Form::Indirect), hop("c", form_to_c)],
            stacks: Some(
                Stacks::new("cpu-clock", 1, counts.into()).with_total(Estimate::bare(100.0), Unit::Nanoseconds),
            ),
            ..ResultFile::default()
        }
    }

    fn times(result: &ResultFile) -> Vec<(f64, f64)> {
        HopCost::all(result).iter().map(|hop| hop.time.unwrap()).collect()
    }

    #[test]
    fn hops_of_one_form_share_their_sites_by_how_often_they_are_taken() {
        assert_eq!(times(&fork(Form::Indirect)), [(40.0, 40.0), (20.0, 20.0)]);
    }

    #[test]
    fn time_that_may_be_another_hops_or_a_fall_throughs_makes_a_range() {
        assert_eq!(times(&fork(Form::Direct)), [(10.0, 50.0); 2]);
        let mut result = fork(Form::Indirect);
        result.paths[0].fell_through.push("jumps[3] in a".to_owned());
        assert_eq!(times(&result), [(10.0, 50.0); 2]);
    }
}
