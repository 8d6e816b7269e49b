//! The longest path through a chain, and the findings about the limit of hops.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::analysis::Analysis;
use super::finding::{Code, Finding};
use super::sites;
use super::slots::is_unfilled;
use crate::model::Hops;
use crate::object::flow::{Arguments, Onward, Trail, Walker};
use crate::object::{FunctionIndex, MOST_FUNCTIONS};
use crate::util::text::some_names;

/// A path is listed no further than this. Only one that comes back to a program again and again is longer.
const MOST_STEPS: usize = MOST_FUNCTIONS;
const REMEDY: &str = "past 33 hops a tail call falls through in silence: bound the chain, and make the code after each \
                      site a safe default";

/// A program on a path.
#[derive(Clone, Copy)]
pub struct Step {
    pub program: FunctionIndex,
    /// The program that hops to it, if that is not the one before it, but one that has been returned to.
    pub back_in: Option<FunctionIndex>,
}

/// Why a path may be longer than it is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    UnknownTargets,
    Loop,
    Unfollowed,
}

/// The longest path, once every cycle is cut where it closes.
#[derive(Default)]
pub struct LongestPath {
    pub steps: Vec<Step>,
    pub gap: Option<Gap>,
}

/// For each program, the longest way on from it.
#[derive(Default)]
struct Routes {
    trails: BTreeMap<FunctionIndex, Trail>,
    unfollowed: bool,
}

impl Routes {
    /// A target that has no trail yet closes a cycle.
    fn longest_of(&self, targets: impl IntoIterator<Item = FunctionIndex>) -> Option<Onward> {
        let onward = |target| Some(Onward { target, hops: self.trails.get(&target)?.hops.saturating_add(1) });
        targets.into_iter().filter_map(onward).max_by_key(|onward| onward.hops)
    }

    fn add(&mut self, analysis: &Analysis, walker: &mut Walker, program: FunctionIndex) {
        let mut trail = Trail::default();
        if let Some(onward) = self.longest_of(analysis.graph.next(program)) {
            trail.push(onward);
        }
        // A hop from the main function is its last. Only hops from its functions come back, and add up.
        if trail.hops > 0 && analysis.flow.sites[&program].keys().any(|site| site.function != program) {
            let known = RefCell::new(BTreeMap::new());
            let onward = |site: &Arguments| {
                let longest = || self.longest_of(sites::targets(&analysis.object, site));
                *known.borrow_mut().entry((site.maps.clone(), site.index.clone())).or_insert_with(longest)
            };
            match walker.longest_trail(program, &onward) {
                Some(walked) => trail.join(&walked),
                None => self.unfollowed = true,
            }
        }
        self.trails.insert(program, trail);
    }

    fn path_from(&self, start: FunctionIndex) -> LongestPath {
        let mut path = LongestPath::default();
        let mut pending = vec![Step { program: start, back_in: None }];
        while let Some(step) = pending.pop() {
            let trail = &self.trails[&step.program];
            if trail.is_endless() || path.steps.len() == MOST_STEPS {
                path.gap = Some(Gap::Loop);
            }
            if path.steps.len() == MOST_STEPS {
                break;
            }
            path.steps.push(step);
            let later = trail.targets.iter().enumerate().rev();
            pending.extend(later.map(|(nth, &program)| Step { program, back_in: (nth > 0).then_some(step.program) }));
        }
        path
    }
}

fn has_unknown_targets(analysis: &Analysis, programs: &BTreeSet<FunctionIndex>) -> bool {
    analysis.sites.iter().filter(|site| site.programs.iter().any(|program| programs.contains(program))).any(|site| {
        let maps = &site.arguments.maps;
        site.cause.can_jump() && (maps.is_empty() || maps.iter().any(|map| is_unfilled(analysis.object.map(*map))))
    })
}

impl LongestPath {
    /// Gives the longest that begins at one of `starts`; of two that are as long, that of the earlier. Also gives the
    /// findings about the limit.
    pub fn with_findings(analysis: &Analysis, starts: &[FunctionIndex]) -> (LongestPath, Vec<Finding>) {
        let (mut routes, mut walker) = (Routes::default(), Walker::new(&analysis.object));
        for program in analysis.graph.post_order(starts.iter().copied()) {
            routes.add(analysis, &mut walker, program);
        }
        let start = starts.iter().rev().max_by_key(|start| routes.trails[*start].hops);
        let mut path = start.map(|start| routes.path_from(*start)).unwrap_or_default();
        let unknown_targets = has_unknown_targets(analysis, &routes.trails.keys().copied().collect());
        path.gap = path.gap.or(unknown_targets.then_some(Gap::UnknownTargets));
        path.gap = path.gap.or(routes.unfollowed.then_some(Gap::Unfollowed));

        let mut findings: Vec<Finding> = analysis.graph.cycles.iter().map(|cycle| of_cycle(analysis, cycle)).collect();
        // A program on a path that has its finding needs no other.
        let mut told = BTreeSet::new();
        for start in starts.iter().filter(|start| routes.trails[*start].hops > Hops::MAX.get()) {
            if !told.contains(start) {
                let too_long = routes.path_from(*start);
                told.extend(too_long.steps.iter().map(|step| step.program));
                findings.push(of_long_path(analysis, &too_long));
            }
        }
        (path, findings)
    }

    pub fn hops(&self) -> usize {
        self.steps.len().saturating_sub(1)
    }
}

fn of_cycle(analysis: &Analysis, cycle: &BTreeSet<FunctionIndex>) -> Finding {
    let mut members = analysis.object.names(cycle.iter().copied());
    let message =
        format!("a cycle through {} can pass {} hops", some_names(members.iter().map(String::as_str)), Hops::MAX);
    members.sort();
    Finding::new(Code::HopLimit, message, REMEDY)
        .with_subject(members.join(" "))
        .about(&analysis.object, cycle.iter().copied())
}

fn of_long_path(analysis: &Analysis, path: &LongestPath) -> Finding {
    let mut message = match path.gap {
        Some(Gap::Loop) => {
            format!("hops that return to a loop add up, and no bound was found that keeps them to {}", Hops::MAX)
        }
        _ => format!("the longest path from it takes {} hops", path.hops()),
    };
    if path.steps.iter().any(|step| step.back_in.is_some()) {
        message += "; since Linux 6.12, hops that return to a caller still count";
    }
    let finding = Finding::new(Code::HopLimit, message, REMEDY).with_subject("longest path");
    finding.about(&analysis.object, path.steps.iter().map(|step| step.program))
}
