//! What a set of results says, in plain sentences.

use crate::model::{BenchmarkName, Clock, Metric, Param, Unit};
use crate::output::number::{self, figure_with_unit};
use crate::output::prose::COUNTS_CAVEAT;
use crate::output::{replay, tune};
use crate::results::{Cycles, Measurement, ResultFile};
use crate::util::text::distinct;

/// A headline figure, and the result that has it.
struct Headline<'a> {
    result: &'a ResultFile,
    figure: &'a Measurement,
}

/// Headlines that agree in all of this can be compared, and share a sentence.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Topic<'a> {
    name: String,
    unit: &'a Unit,
    clock: &'a str,
}

impl<'a> Headline<'a> {
    /// The same hop in a chain as short as most real ones.
    fn in_short_chain(&self) -> Option<Headline<'a>> {
        let workload = self.figure.params.without(Param::Hops);
        let mut figures = self.result.figures(Metric::ShortChainHop);
        let figure = figures.find(|figure| figure.params.without(Param::Hops) == workload)?;
        Some(Headline { result: self.result, figure })
    }

    fn topic(&self) -> Topic<'_> {
        Topic { name: self.figure.name(), unit: &self.figure.unit, clock: self.result.environment.clock_name() }
    }

    fn value_and_label(&self) -> String {
        let cycles = number::cycles(self.figure).map(|cycles| format!(" ({cycles} {})", Cycles::unit()));
        let state = if self.result.is_of_busy_core() { " with a busy core" } else { "" };
        let mark = replay::mark(self.result, self.figure);
        format!("{}{mark}{} on {}{state}", figure_with_unit(self.figure), cycles.unwrap_or_default(), self.result.label)
    }
}

pub fn sentences(results: &[ResultFile]) -> Vec<String> {
    let mut headlines = Vec::new();
    for result in results {
        headlines.extend(result.headlines().map(|figure| Headline { result, figure }));
    }
    let mut sentences = Vec::new();
    for topic in distinct(headlines.iter().map(Headline::topic)) {
        let mut of_topic: Vec<&Headline> = headlines.iter().filter(|headline| headline.topic() == topic).collect();
        of_topic.sort_by(|a, b| a.figure.value.total_cmp(&b.figure.value));
        sentences.push(sentence(&of_topic));
        let mut short: Vec<Headline> = of_topic.iter().filter_map(|headline| headline.in_short_chain()).collect();
        short.sort_by(|a, b| a.figure.value.total_cmp(&b.figure.value));
        if !short.is_empty() {
            sentences.push(sentence(&short.iter().collect::<Vec<_>>()));
        }
    }
    for (scenario, part) in results.iter().flat_map(ResultFile::parts) {
        let titles = (results.len() > 1).then(|| part.label.clone()).into_iter().chain(scenario);
        sentences
            .extend(tune::conclusion(&part).map(|text| titles.map(|title| title + ": ").collect::<String>() + &text));
    }
    if headlines.iter().any(|headline| headline.figure.low.is_some()) {
        sentences.push("Each ± and each band is a 95% interval.".to_owned());
    }
    if results.iter().any(|result| result.environment.clock == Clock::Instructions) {
        sentences.push(COUNTS_CAVEAT.to_owned());
    }
    sentences.extend(replay::notes(&results.iter().collect::<Vec<_>>()));
    sentences
}

/// `headlines` are those of one topic, lowest first. There is at least one.
fn sentence(headlines: &[&Headline]) -> String {
    let count = headlines.len();
    let lowest = headlines[0];
    let highest = headlines[count - 1];
    let Measurement { value, unit, .. } = lowest.figure;

    let mut sentence = opening(lowest.figure);
    if count == 1 {
        sentence += &format!(" {}", lowest.value_and_label());
    } else if *value == highest.figure.value {
        sentence += &format!(" {} {unit} in all {count} results", number::value(*value, unit));
    } else {
        sentence += &format!(" from {} to {}", lowest.value_and_label(), highest.value_and_label());
        if *value > 0.0 {
            sentence += &format!(", {:.1} times as much", highest.figure.value / value);
        }
    }
    let machine = &lowest.result.environment;
    if machine.clock.needs_naming() {
        sentence += &format!(", by the {} clock", machine.clock_name());
    }
    sentence + "."
}

/// The subject and the verb of the sentence about a headline.
fn opening(figure: &Measurement) -> String {
    let workload = figure.params.without(Param::Hops).summary();
    let chain = figure.params.hops().map(|hops| format!(" in a chain of {hops}")).unwrap_or_default();
    match (figure.known_benchmark(), figure.known_metric()) {
        (Some(BenchmarkName::Chain | BenchmarkName::Explain), _) => format!("One hop ({workload}){chain} costs"),
        (Some(BenchmarkName::Syscall), _) => format!("Under system calls, one hop ({workload}) costs"),
        (Some(BenchmarkName::Net), Some(Metric::PerHop)) => format!("Under traffic, one hop ({workload}) costs"),
        (Some(BenchmarkName::Net), _) => format!("Under traffic, one packet through {workload} costs"),
        (Some(BenchmarkName::Profile), Some(Metric::Share)) => format!("The share of {workload} is"),
        _ => format!("One run of {} costs", figure.params.summary()),
    }
}
