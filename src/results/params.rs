//! The options that identify a measurement.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bpf::prog_type::{BpfProgType, ProgType};
use crate::model::{Frame, Kind, Param, Target};

/// Named options of a workload, such as `kind` and `hops`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Params(BTreeMap<String, Value>);

/// A JSON value as text, without the quotes of a string.
pub(super) fn unquoted(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// The parameters that say what ran. A summary starts with their values, and leaves out their names.
const SUBJECT: [Param; 3] = [Param::Kind, Param::Entry, Param::Program];

/// Whether a summary leaves a parameter out: it has its default value, or it is a digest, which tells a reader nothing.
fn is_left_out_of_summary(param: Param, value: &str) -> bool {
    match param {
        Param::Stack | Param::SavedRegs | Param::Work => value == "0",
        Param::ProgType => value == ProgType::Tc.as_str(),
        Param::Packet | Param::Setup | Param::Arguments => true,
        _ => false,
    }
}

impl Params {
    /// The option as text, whatever its type in the file.
    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(unquoted)
    }

    /// The option, if it is a whole number.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.as_u64()
    }

    /// Every name and value, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(|(name, value)| (name.as_str(), unquoted(value)))
    }

    /// The parameters that identify a built-in chain, less its length.
    pub(crate) fn of_chain(kind: Kind, prog_type: BpfProgType, frame: Frame) -> Params {
        Params::default()
            .with(Param::Kind, kind.name())
            .with(Param::ProgType, prog_type.to_string())
            .with(Param::Stack, frame.stack_bytes)
            .with(Param::SavedRegs, frame.saved_regs)
            .with(Param::Work, frame.work)
    }

    pub(crate) fn with(mut self, param: Param, value: impl Into<Value>) -> Params {
        self.0.insert(param.name().to_owned(), value.into());
        self
    }

    pub(crate) fn without(&self, param: Param) -> Params {
        let mut params = self.clone();
        params.0.remove(param.name());
        params
    }

    pub(crate) fn get(&self, param: Param) -> Option<String> {
        self.text(param.name())
    }

    /// The chain's length. It is a plain number and not a `Hops`, since a file may come from a kernel with another limit.
    pub(crate) fn hops(&self) -> Option<u64> {
        self.number(Param::Hops.name())
    }

    /// The kind of a built-in chain, if this release knows it.
    pub(crate) fn kind(&self) -> Option<Kind> {
        Kind::named(&self.get(Param::Kind)?)
    }

    pub(crate) fn target(&self) -> Target {
        if self.get(Param::Source).as_deref() == Some(Param::LIVE_SOURCE) {
            Target::Live
        } else if self.get(Param::Entry).is_some() {
            Target::Object
        } else {
            Target::BuiltIn
        }
    }

    /// The parts of a short name for people: what ran, then `name=value` for each option that is worth saying.
    pub(crate) fn summary_parts(&self) -> Vec<String> {
        let mut parts = Vec::new();
        for param in SUBJECT {
            if let Some(value) = self.get(param)
                && value != Param::OBJECT_KIND
            {
                parts.push(value);
            }
        }
        for (name, value) in self.iter() {
            let left_out =
                name.parse().is_ok_and(|param| SUBJECT.contains(&param) || is_left_out_of_summary(param, &value));
            if !left_out {
                parts.push(format!("{name}={value}"));
            }
        }
        parts
    }

    pub(crate) fn summary(&self) -> String {
        self.summary_parts().join(" ")
    }
}
