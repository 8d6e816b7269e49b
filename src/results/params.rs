//! The options that identify a measurement.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Named options of a workload, such as `kind` and `hops`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Params(BTreeMap<String, Value>);

/// Text without JSON's quotes.
pub(crate) fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

impl Params {
    pub(crate) fn with(mut self, name: &str, value: impl Into<Value>) -> Params {
        self.0.insert(name.to_owned(), value.into());
        self
    }

    pub(crate) fn without(&self, name: &str) -> Params {
        let mut params = self.clone();
        params.0.remove(name);
        params
    }

    /// The option as text, whatever its type in the file.
    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(plain)
    }

    /// The option, if it is a whole number.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.as_u64()
    }

    /// Every name and value, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(|(name, value)| (name.as_str(), plain(value)))
    }

    /// A short name for people: what ran first, then the options that are not at their defaults.
    pub(crate) fn summary(&self) -> String {
        const BARE: [&str; 3] = ["kind", "entry", "program"];
        let usual = |name: &str, value: &str| {
            matches!(
                (name, value),
                ("stack" | "saved_regs" | "work", "0") | ("prog_type", "tc") | ("packet" | "setup", _)
            )
        };
        let rest = self.iter().filter(|(name, value)| !BARE.contains(name) && !usual(name, value));
        let bare = BARE.iter().filter_map(|name| self.text(name)).filter(|text| text != "object");
        bare.chain(rest.map(|(name, value)| format!("{name}={value}"))).collect::<Vec<_>>().join(" ")
    }
}
