//! The top of a page about costs: those of hops on one kernel or on many, or those of several chains.

use super::lead::Lead;
use super::names::{Named, joined};
use super::words::{self, Workloads, capitalised};
use crate::model::{Metric, Param, Target};
use crate::output::explain::{self, Extent};
use crate::output::number::{self, figure_with_unit};
use crate::output::replay;
use crate::results::{Measurement, Params, ResultFile};
use crate::util::text::{counted, distinct, listed, names_by_text};

const MOST_SENTENCES: usize = 3;
/// One sentence gives the cost of at most this many workloads.
const MOST_LISTED: usize = 3;

#[derive(Clone, Copy)]
struct Cost<'a> {
    named: &'a Named<'a>,
    figure: &'a Measurement,
}

impl<'a> Cost<'a> {
    /// The same hop in a chain as short as most real ones.
    fn in_short_chain(self) -> Option<Cost<'a>> {
        let workload = self.figure.params.without(Param::Hops);
        let mut figures = self.named.result.figures(Metric::ShortChainHop);
        Some(Cost { figure: figures.find(|figure| figure.params.without(Param::Hops) == workload)?, ..self })
    }

    /// Costs that agree in this can share a sentence.
    fn setting(self) -> String {
        let (figure, machine) = (self.figure, &self.named.result.environment);
        let like_real = if figure.is(Metric::ShortChainHop) { "like most real ones" } else { "" };
        let clock =
            if machine.clock.needs_naming() { format!("by the {} clock", machine.clock_name()) } else { String::new() };
        joined([&words::setting(&figure.benchmark, figure.params.hops()), like_real, &clock])
    }

    fn value(self) -> String {
        let Named { result, .. } = self.named;
        let busy = if result.is_of_busy_core() { " with a busy core" } else { "" };
        let (Measurement { unit, .. }, (low, high)) = (self.figure, self.figure.estimate().bounds());
        let value = if low < 0.0 && high > 0.0 {
            format!("too little to resolve, under {} {unit}", number::value(high.max(-low), unit))
        } else {
            figure_with_unit(self.figure)
        };
        format!("{value}{}{busy}", replay::mark(result, self.figure))
    }

    fn value_and_name(self) -> String {
        format!("{} ({})", self.value(), self.named.name())
    }
}

/// The least and the most that one workload costs. There is at least one cost.
fn range(mut costs: Vec<Cost>) -> String {
    costs.sort_by(|a, b| a.figure.value.total_cmp(&b.figure.value));
    let (lowest, highest) = (costs[0], costs[costs.len() - 1]);
    let Measurement { value, unit, .. } = lowest.figure;
    if costs.len() == 1 {
        return lowest.value();
    }
    if *value == highest.figure.value {
        return format!("{} {unit} in all {} results", number::value(*value, unit), costs.len());
    }
    let range = format!("from {} to {}", lowest.value_and_name(), highest.value_and_name());
    let (lowest, highest) = (lowest.figure.estimate(), highest.figure.estimate());
    match highest.value / lowest.value {
        _ if lowest.bounds().1 >= highest.bounds().0 => format!("{range}, whose intervals overlap"),
        _ if lowest.bounds().0 <= 0.0 => range,
        ratio @ 1.5.. => format!("{range}, {ratio:.1} times as much"),
        ratio => format!("{range}, {:.1}% more", 100.0 * (ratio - 1.0)),
    }
}

/// The sentences of costs that have one setting. Ranges get one each, and the costs of one result share one.
/// Each is told from `all` that its benchmark gave.
fn sentences(costs: &[Cost], all: &[Cost]) -> Vec<String> {
    let Some(first) = costs.first() else { return Vec::new() };
    let sentence = |clause: String| capitalised(&joined([first.setting(), clause])) + ".";
    let of_benchmark = all.iter().filter(|cost| cost.figure.benchmark == first.figure.benchmark);
    let workloads = Workloads::among(of_benchmark.map(|cost| &cost.figure.params));
    let subjects =
        names_by_text(costs.iter().map(|cost| (*cost, workloads.subject(&cost.figure.metric, &cost.figure.params))));
    if subjects.len() < costs.len() {
        let ranges = subjects.into_iter().map(|(subject, costs)| format!("{subject} costs {}", range(costs)));
        let said = |(nth, range)| if nth == 0 { sentence(range) } else { capitalised(&format!("{range}.")) };
        return ranges.enumerate().map(said).collect();
    }
    let is_one_result = costs.iter().all(|cost| std::ptr::eq(cost.named, first.named));
    let clause = |(nth, (subject, costs)): (usize, &(String, Vec<Cost>))| {
        let value = if is_one_result { costs[0].value() } else { costs[0].value_and_name() };
        format!("{subject} {}{value}", if nth == 0 { "costs " } else { "" })
    };
    let clauses = listed(subjects.iter().take(MOST_LISTED).enumerate().map(clause));
    let is_among_others = is_one_result && !all.iter().all(|cost| std::ptr::eq(cost.named, first.named));
    vec![sentence(if is_among_others { format!("{clauses} ({})", first.named.name()) } else { clauses })]
}

/// What there is to add to the costs of one result: how slow its slow runs are, or what its whole run takes.
fn second_sentence(costs: &[Cost]) -> Option<String> {
    let Cost { named, figure } = costs.first()?;
    let like = |metric| named.result.figures(metric).find(|other| other.params == figure.params).map(figure_with_unit);
    let of_first = if costs.len() > 1 { " of the first" } else { "" };
    match figure.known_metric()? {
        _ if costs.iter().any(|cost| !std::ptr::eq(cost.named, *named)) => None,
        Metric::Mean => Some(format!("One run in a hundred{of_first} takes over {}.", like(Metric::P99)?)),
        Metric::PerHop => {
            let mut wholes = [(Metric::PerRun, "run"), (Metric::PerSyscall, "system call")].into_iter();
            wholes.find_map(|(metric, whole)| Some(format!("A whole {whole}{of_first} takes {}.", like(metric)?)))
        }
        _ => None,
    }
}

/// What the main figures are, in up to three sentences.
pub fn answer(results: &[Named]) -> Vec<String> {
    let mut costs = Vec::new();
    for named in results {
        let figures = named.result.main_figures().into_iter().filter(|figure| !figure.is(Metric::Share));
        let mut figures: Vec<&Measurement> = figures.collect();
        if figures.is_empty() {
            figures.extend(named.result.figures(Metric::PerRun));
        }
        costs.extend(figures.into_iter().map(|figure| Cost { named, figure }));
    }
    // Like figures go side by side, so that a sentence which is cut short still sets the results against each other.
    let kinds = distinct(costs.iter().map(|cost| cost.figure.params.get(Param::Kind)));
    costs.sort_by_key(|cost| kinds.iter().position(|kind| *kind == cost.figure.params.get(Param::Kind)));
    let settings = names_by_text(
        costs.iter().map(|cost| (*cost, format!("{} {} {}", cost.figure.benchmark, cost.setting(), cost.figure.unit))),
    );
    let mut answer = Vec::new();
    if let [(_, costs)] = &settings[..] {
        let short = sentences(&Vec::from_iter(costs.iter().filter_map(|cost| cost.in_short_chain())), costs);
        answer.extend(sentences(costs, costs).into_iter().take(MOST_SENTENCES - short.len().min(1)));
        answer.extend(short);
        if answer.len() == 1 {
            answer.extend(second_sentence(costs));
        }
    } else {
        answer.extend(settings.iter().filter_map(|(_, own)| sentences(own, &costs).into_iter().next()));
    }
    let explained = explain::sections(&Vec::from_iter(results.iter().map(|named| named.result)), Extent::Brief);
    if let Some(finding) = explained.into_iter().flat_map(|section| section.findings).next() {
        answer.truncate(1);
        answer.push(finding);
    }
    answer.truncate(MOST_SENTENCES);
    if answer.is_empty() && results.iter().all(|named| named.result.measurements.is_empty()) {
        answer.push("Nothing was measured.".to_owned());
    }
    answer
}

/// Such as "on 3 kernels, under 2 mitigations".
fn place(results: &[Named]) -> String {
    let releases = distinct(results.iter().map(|named| named.result.environment.kernel.as_str()));
    let mitigations = distinct(results.iter().map(|named| &named.mitigation)).len();
    let kernels = match releases[..] {
        [""] => String::new(),
        [only] => format!("on Linux {only}"),
        _ => format!("on {}", counted(releases.len(), "kernel")),
    };
    let variety = match (mitigations, results.len()) {
        (2.., _) => format!("under {mitigations} mitigations"),
        (_, count) if count > releases.len() => format!("in {count} runs"),
        _ => String::new(),
    };
    joined([kernels, variety])
}

pub fn lead(results: &[Named]) -> Lead {
    let main: Vec<&Params> =
        results.iter().flat_map(|named| ResultFile::main_figures(named.result)).map(|figure| &figure.params).collect();
    let entries = distinct(main.iter().filter_map(|params| params.get(Param::Entry)));
    let subject = match &entries[..] {
        _ if main.is_empty() || main.iter().any(|params| params.target() == Target::BuiltIn) => {
            "a tail call costs".to_owned()
        }
        [only] => format!("{only} costs"),
        several => format!("{} cost", counted(several.len(), "chain")),
    };
    Lead {
        title: format!("What {subject} {}", place(results)).trim_end().to_owned(),
        verdict: None,
        answer: answer(results),
    }
}
