//! Workloads and figures in words, for a reader who has never seen a flag or a result file.

use std::collections::BTreeSet;

use super::names::joined;
use crate::model::{BenchmarkName, Kind, Metric, Param};
use crate::results::Params;
use crate::util::text::{counted, distinct};

/// These are digests, which are named only where nothing else tells two workloads apart.
const DIGESTS: [Param; 3] = [Param::Packet, Param::Setup, Param::Arguments];
const SHOWN_OF_A_DIGEST: usize = 6;

/// One step of a kind, with its article.
fn step(kind: &str) -> String {
    let Some(kind) = Kind::named(kind) else {
        return if kind == Param::NO_KIND { "nothing attached".to_owned() } else { kind.to_owned() };
    };
    let words = match kind {
        Kind::Direct => "a direct hop",
        Kind::Indirect => "an indirect hop",
        Kind::IndirectRandom => "a hop to a random target",
        Kind::Subprog => "a hop from a function",
        Kind::Mixed => "a hop from a function in every other run",
        Kind::Inline => "an inlined step",
        Kind::Call => "a call to a static function",
        Kind::Global => "a call to a global function",
        Kind::Freplace => "a call to a replaced function",
        Kind::Loop => "a round of bpf_loop",
        Kind::Gotox => "a jump through a table",
        Kind::Miss => "a tail call to an empty slot",
    };
    words.to_owned()
}

pub fn kind(kind: &str) -> String {
    let step = step(kind);
    step.strip_prefix("a ").or(step.strip_prefix("an ")).unwrap_or(&step).to_owned()
}

/// One parameter. It is empty where the value is the usual one.
fn param(name: &str, value: &str) -> String {
    let Ok(param) = name.parse::<Param>() else { return format!("{} {value}", name.replace('_', " ")) };
    let count = |noun| value.parse().map_or(format!("{value} {noun}s"), |count: u64| counted(count, noun));
    let digest: String = value.chars().take(SHOWN_OF_A_DIGEST).collect();
    match param {
        Param::Kind if value == Param::OBJECT_KIND => String::new(),
        Param::Stack | Param::SavedRegs | Param::Work if value == "0" => String::new(),
        Param::Kind => kind(value),
        Param::Entry | Param::Program | Param::Scenario | Param::Change => value.to_owned(),
        Param::ProgType => format!("{} programs", value.replace("xdp", "XDP").replace('_', " ")),
        Param::Hops => format!("chain of {value}"),
        Param::Stack => format!("{} of stack", count("byte")),
        Param::SavedRegs => count("saved register"),
        Param::Work => format!("{} of work", count("instruction")),
        Param::ShortHops => format!("short path of {}", count("hop")),
        Param::LongShare => format!("long path in {value}% of runs"),
        Param::Producers => format!("{} making calls", count("thread")),
        Param::Timer if value == "stats" => "timed by run-time statistics".to_owned(),
        Param::Timer => format!("timed by the {value}"),
        Param::Traffic => format!("{} traffic", value.to_uppercase()),
        Param::PacketSize => format!("{value}-byte packets"),
        Param::Packet => format!("packets {digest}"),
        Param::Setup => format!("set-up {digest}"),
        Param::Arguments => format!("arguments {digest}"),
        Param::State => format!("{value} maps"),
        Param::Attach => format!("attached to {value}"),
        Param::Command => format!("running {value}"),
        Param::Site => format!("at {value}"),
        Param::Source => "as it runs".to_owned(),
    }
}

/// The parameters that say what ran come first.
fn in_order(params: &Params) -> Vec<(&str, String)> {
    let mut all: Vec<(&str, String)> = params.iter().collect();
    let place =
        |name: &str| [Param::Kind, Param::Entry, Param::Scenario, Param::Program].map(|param| param.name() != name);
    all.sort_by_key(|(name, _)| place(name));
    all
}

fn is_digest(name: &str) -> bool {
    DIGESTS.iter().any(|digest| digest.name() == name)
}

/// Tells workloads apart by the parameters in which they differ.
pub struct Workloads(BTreeSet<String>);

impl Workloads {
    pub fn among<'a>(all: impl IntoIterator<Item = &'a Params>) -> Workloads {
        let all: Vec<&Params> = all.into_iter().collect();
        // System calls with nothing attached have no type and no shape, which sets no other workload apart.
        let has_say = |params: &&&Params, name: &str| {
            name == Param::Kind.name() || params.get(Param::Kind).as_deref() != Some(Param::NO_KIND)
        };
        let differs = |name: &&str| {
            distinct(all.iter().filter(|params| has_say(params, name)).map(|params| params.text(name))).len() > 1
        };
        let names = distinct(all.iter().flat_map(|params| params.iter().map(|(name, _)| name)));
        let by_all = Workloads(names.into_iter().filter(differs).map(str::to_owned).collect());
        let by_words = Workloads(by_all.0.iter().filter(|name| !is_digest(name)).cloned().collect());
        let count = |by: &Workloads| distinct(all.iter().map(|params| by.name(params))).len();
        if count(&by_words) == count(&by_all) { by_words } else { by_all }
    }

    /// It is empty where all workloads are alike.
    pub fn name(&self, params: &Params) -> String {
        let name = self.without(params, &[]);
        if name.is_empty() && !self.0.is_empty() { "the default".to_owned() } else { name }
    }

    fn without(&self, params: &Params, said: &[Param]) -> String {
        let is_told = |name: &str| self.0.contains(name) && said.iter().all(|param| param.name() != name);
        joined(in_order(params).into_iter().filter(|(name, _)| is_told(name)).map(|(name, value)| param(name, &value)))
    }

    /// What a figure is the cost of, such as "a direct hop" or "one run of ingress". Its setting is apart.
    pub fn subject(&self, metric: &str, params: &Params) -> String {
        let kind = params.get(Param::Kind).unwrap_or_default();
        let is_of_hop = matches!(metric.parse(), Ok(Metric::PerHop | Metric::ShortChainHop));
        let thing = self::metric(metric).replace("the cost of ", "");
        let subject = match (params.get(Param::Entry), metric.parse()) {
            (None, _) if is_of_hop => step(&kind),
            (None, Ok(Metric::Mean)) => "one run".to_owned(),
            (None, _) => thing,
            (Some(entry), Ok(Metric::PerPacket)) => format!("one packet through {entry}"),
            (Some(entry), Ok(Metric::PerRun)) if params.get(Param::Attach).is_some() => format!("one event in {entry}"),
            (Some(entry), Ok(Metric::PerRun | Metric::Mean)) => format!("one run of {entry}"),
            (Some(entry), _) => format!("{thing} of {entry}"),
        };
        let unsaid_kind =
            if is_of_hop || params.get(Param::Entry).is_some() { String::new() } else { self::kind(&kind) };
        let others = self.without(params, &[Param::Kind, Param::Entry, Param::Hops, Param::Source, Param::Attach]);
        match joined([unsaid_kind, others]) {
            rest if rest.is_empty() => subject,
            rest => format!("{subject} ({rest})"),
        }
    }
}

/// What all of these workloads have in common, beyond what runs and how long its chain is.
pub fn shared<'a>(all: impl IntoIterator<Item = &'a Params>) -> String {
    let all: Vec<&Params> = all.into_iter().collect();
    let Some(first) = all.first() else { return String::new() };
    let is_said = |name: &str| {
        is_digest(name) || matches!(name.parse(), Ok(Param::Kind | Param::Entry | Param::Hops | Param::Program))
    };
    let is_shared = |(name, value): &(&str, String)| all.iter().all(|params| params.text(name).as_ref() == Some(value));
    joined(
        in_order(first)
            .into_iter()
            .filter(|pair| !is_said(pair.0) && is_shared(pair))
            .map(|(name, value)| param(name, &value)),
    )
}

pub fn metric(name: &str) -> String {
    let words = match name.parse() {
        Ok(Metric::PerHop | Metric::ShortChainHop) => "the cost of one hop",
        Ok(Metric::PerRun) => "the cost of one run",
        Ok(Metric::PerPacket) => "the cost of one packet",
        Ok(Metric::PerSyscall) => "the cost of one system call",
        Ok(Metric::Mean) => "the mean of single runs",
        Ok(Metric::Sd) => "the standard deviation of single runs",
        Ok(Metric::CpuTime) => "the CPU time",
        Ok(Metric::TimerCost) => "the cost of the timer alone",
        Ok(known) => known.label(),
        Err(_) => return name.replace('_', " "),
    };
    words.to_owned()
}

/// Where a figure was taken, such as "under traffic, in a chain of 32". It is empty for a test run of an object.
pub fn setting(benchmark: &str, hops: Option<u64>) -> String {
    let driver = match benchmark.parse() {
        Ok(BenchmarkName::Syscall) => "under system calls".to_owned(),
        Ok(BenchmarkName::Net) => "under traffic".to_owned(),
        Ok(_) => String::new(),
        Err(_) => format!("by the {benchmark} benchmark"),
    };
    joined([driver, hops.map(|hops| format!("in a chain of {hops}")).unwrap_or_default()])
}

/// `text` must start with a word of ours, and not with a user's name.
pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_named_only_where_nothing_else_differs() {
        let params = |entry: &str, packet: &str| {
            Params::default().with(Param::Entry, entry).with(Param::Packet, packet).with(Param::ProgType, "xdp")
        };
        let names = |all: [Params; 2]| all.each_ref().map(|params| Workloads::among(&all).name(params));
        assert_eq!(names([params("a", "0123456789"), params("b", "abcdef0123")]), ["a", "b"]);
        assert_eq!(names([params("a", "0123456789"), params("a", "abcdef0123")]), ["packets 012345", "packets abcdef"]);
        assert_eq!(names([params("a", "0"), params("a", "0")]), ["", ""]);
    }
}
