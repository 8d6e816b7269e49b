//! What a set of results says, in plain sentences.

use crate::model::{Clock, Param};
use crate::output::number::{self, figure_with_unit};
use crate::output::terminal::COUNTS_CAVEAT;
use crate::results::{Measurement, ResultFile};
use crate::util::text::distinct;

fn subject(figure: &Measurement) -> String {
    let what = figure.params.without(Param::Hops).summary();
    match (figure.benchmark.as_str(), figure.metric.as_str()) {
        ("chain", _) => format!("One hop ({what}) costs"),
        ("syscall", _) => format!("Under system calls, one hop ({what}) costs"),
        ("net", "per_hop") => format!("Under traffic, one hop ({what}) costs"),
        ("net", _) => format!("Under traffic, one packet through {what} costs"),
        ("profile", "share") => format!("The share of {what} is"),
        _ => format!("One run of {} costs", figure.params.summary()),
    }
}

pub fn sentences(results: &[ResultFile]) -> Vec<String> {
    let all: Vec<(&ResultFile, &Measurement)> =
        results.iter().flat_map(|result| result.headlines().map(move |figure| (result, figure))).collect();
    let mut sentences = Vec::new();
    for (name, unit) in distinct(all.iter().map(|(_, figure)| (figure.name(), &figure.unit))) {
        let mut found: Vec<_> =
            all.iter().filter(|(_, figure)| figure.unit == *unit && figure.name() == name).collect();
        found.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));
        let (least, most) = (found[0], found[found.len() - 1]);
        let on = |(result, figure): &(&ResultFile, &Measurement)| {
            format!("{} on {}", figure_with_unit(figure), result.label)
        };
        sentences.push(match found.len() {
            1 => format!("{} {}.", subject(least.1), on(least)),
            count if least.1.value == most.1.value => {
                format!("{} {} {unit} in all {count} results.", subject(least.1), number::value(least.1.value, unit))
            }
            _ if least.1.value > 0.0 => format!(
                "{} from {} to {}, {:.1} times as much.",
                subject(least.1),
                on(least),
                on(most),
                most.1.value / least.1.value
            ),
            _ => format!("{} from {} to {}.", subject(least.1), on(least), on(most)),
        });
    }
    if all.iter().any(|(_, figure)| figure.low.is_some()) {
        sentences.push("Each ± and each band is a 95% interval.".to_owned());
    }
    if results.iter().any(|result| result.environment.clock == Clock::Instructions) {
        sentences.push(COUNTS_CAVEAT.to_owned());
    }
    sentences
}
