//! Which results are replicates: those of one workload, on machines that are set up alike.

use std::collections::BTreeMap;

use super::sides::Pair;
use crate::model::Param;
use crate::results::{ResultFile, Setting};
use crate::util::text::distinct;

/// The settings that move the figures, and that stay the same from one run to the next.
const SETTINGS: [Setting; 15] = [
    Setting::Cmdline,
    Setting::BpfJitEnable,
    Setting::BpfJitHarden,
    Setting::Retbleed,
    Setting::SpecRstackOverflow,
    Setting::IndirectTargetSelection,
    Setting::Smt,
    Setting::Virtualised,
    Setting::Governor,
    Setting::CoreType,
    Setting::Hook,
    Setting::JumpThunk,
    Setting::ReturnThunk,
    Setting::SpeculationStoreBypass,
    Setting::SpeculationIndirectBranch,
];

/// The facts of a result in which replicates agree. Those that tell a reader most come first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Facts(Vec<(&'static str, Option<String>)>);

impl Facts {
    /// The facts of the machine.
    fn of_machine(result: &ResultFile) -> Facts {
        let machine = &result.environment;
        let mut facts = Vec::new();
        for (name, value) in [("cpu", &machine.cpu), ("kernel", &machine.kernel), ("arch", &machine.arch)] {
            facts.push((name, Some(value.clone())));
        }
        facts.extend(SETTINGS.map(|setting| (setting.name(), machine.setting(setting))));
        facts.push(("spectre_v2", Some(machine.spectre_v2.clone())));
        Facts(facts)
    }

    /// Those, and the parts of the workload that a measurement's name leaves out.
    pub fn of(result: &ResultFile) -> Facts {
        let Facts(mut facts) = Facts::of_machine(result);
        facts.push(("object", result.object_digest().map(str::to_owned)));
        for param in [Param::Packet, Param::Setup] {
            facts.push((param.name(), result.measurements.first().and_then(|figure| figure.params.get(param))));
        }
        Facts(facts)
    }
}

/// Pairs are alike if their old sides are, and their new sides are too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Likeness {
    old: Facts,
    new: Facts,
}

impl Likeness {
    pub fn of(pair: &Pair) -> Likeness {
        let old = Facts::of(&pair.old.result);
        let mut new = Facts::of(&pair.new.result);
        // A run that gave no figure does not say what it ran, and still belongs with its fellows.
        if pair.new.result.measurements.is_empty() {
            let Facts(machine) = Facts::of_machine(&pair.new.result);
            new = Facts([&machine, &old.0[machine.len()..]].concat());
        }
        Likeness { old, new }
    }

    /// The name of each fact, with its value or the change in it.
    fn described(&self) -> Vec<(&'static str, String)> {
        let text = |value: &Option<String>| value.clone().filter(|text| !text.is_empty()).unwrap_or("-".to_owned());
        let mut described = Vec::new();
        for ((name, old), (_, new)) in self.old.0.iter().zip(&self.new.0) {
            described.push((*name, if old == new { text(new) } else { format!("{} → {}", text(old), text(new)) }));
        }
        described
    }
}

/// For each of `all`, just enough of its facts to tell it from the others. For a single one, that is none.
pub fn distinctions(all: &[&Likeness]) -> Vec<BTreeMap<&'static str, String>> {
    let described: Vec<_> = all.iter().map(|likeness| likeness.described()).collect();
    let mut shown = vec![BTreeMap::new(); all.len()];
    for place in 0..described.first().map_or(0, Vec::len) {
        let mut with_this = shown.clone();
        for (facts, described) in with_this.iter_mut().zip(&described) {
            let (name, value) = described[place].clone();
            facts.insert(name, value);
        }
        if distinct(&with_this).len() > distinct(&shown).len() {
            shown = with_this;
        }
    }
    shown
}
