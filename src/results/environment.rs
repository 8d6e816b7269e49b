//! The machine that a result comes from.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::IntoStaticStr;

use super::params::unquoted;
use crate::model::{Clock, CoreState, Ending};

/// The value of `net.core.bpf_jit_harden` that blinds the constants of root's programs too.
const HARDENED_FOR_EVERYONE: &str = "2";

/// The machine that a result comes from. Empty text means unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "Stored", into = "Stored")]
#[non_exhaustive]
pub struct Environment {
    /// The kernel's release.
    pub kernel: String,
    /// The architecture, as `uname -m` names it.
    pub arch: String,
    /// The CPU's model.
    pub cpu: String,
    /// The kernel's report on Spectre v2.
    pub spectre_v2: String,
    /// What the figures are counted in.
    pub clock: Clock,
    /// The file's name for the clock, where that is [`Clock::Unknown`].
    pub(crate) unknown_clock: Option<String>,
    /// Further settings that move the figures, those of later releases included.
    pub(crate) settings: Map<String, Value>,
}

/// An [`Environment`] as the file has it.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, expecting = "struct Environment")]
struct Stored {
    kernel: String,
    arch: String,
    cpu: String,
    spectre_v2: String,
    clock: String,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

impl Default for Stored {
    fn default() -> Stored {
        Environment::default().into()
    }
}

impl From<Environment> for Stored {
    fn from(environment: Environment) -> Stored {
        let clock = environment.clock_name().to_owned();
        let Environment { kernel, arch, cpu, spectre_v2, settings, .. } = environment;
        Stored { kernel, arch, cpu, spectre_v2, clock, settings }
    }
}

impl From<Stored> for Environment {
    fn from(stored: Stored) -> Environment {
        let Stored { kernel, arch, cpu, spectre_v2, clock: clock_name, settings } = stored;
        let clock = Clock::named(&clock_name);
        let unknown_clock = if clock == Clock::Unknown { Some(clock_name) } else { None };
        Environment { kernel, arch, cpu, spectre_v2, clock, unknown_clock, settings }
    }
}

/// A further fact about a machine. The result file has these names in snake case.
#[derive(Clone, Copy, Debug, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Setting {
    Retbleed,
    SpecRstackOverflow,
    IndirectTargetSelection,
    BpfJitEnable,
    BpfJitHarden,
    /// The words of the kernel's command line that bear on mitigations.
    Cmdline,
    /// In a guest, the `--mitigations` or `--cmdline` that it was booted with.
    BootedWith,
    /// In a guest, how the JIT ends an indirect site.
    IndirectEnding,
    Smt,
    Virtualised,
    /// The cpufreq governor of the CPU that ran the benchmark.
    Governor,
    /// Which state of the core the figures describe.
    CoreState,
    /// Which size of core ran the benchmark, on a hybrid CPU.
    CoreType,
    /// How replayed code makes its indirect jumps, and how it returns.
    JumpThunk,
    ReturnThunk,
    /// How the process that replayed it was allowed to speculate, in the words of its kernel.
    SpeculationStoreBypass,
    SpeculationIndirectBranch,
    /// Where `net` attached its programs.
    Hook,
    /// The name of the table that `import` read.
    ImportedFrom,
}

impl Setting {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Environment {
    /// Which state of the core the figures describe. There is none for counts, or if the file does not say.
    pub fn core_state(&self) -> Option<CoreState> {
        Some(self.setting(Setting::CoreState)?.parse().unwrap_or(CoreState::Unknown))
    }

    /// The clock as the file names it. Only figures whose clocks have one name can be compared, pooled or drawn
    /// together, so use this and not `clock`, under which all unknown clocks are equal.
    pub(crate) fn clock_name(&self) -> &str {
        match (self.clock, &self.unknown_clock) {
            (Clock::Unknown, Some(name)) => name,
            (clock, _) => clock.name(),
        }
    }

    pub(crate) fn set(&mut self, setting: Setting, value: impl Into<Value>) {
        self.settings.insert(setting.name().to_owned(), value.into());
    }

    /// Takes a setting from another machine, or drops it if that has none.
    pub(crate) fn copy_setting(&mut self, setting: Setting, from: &Environment) {
        match from.settings.get(setting.name()) {
            Some(value) => self.set(setting, value.clone()),
            None => _ = self.settings.shift_remove(setting.name()),
        }
    }

    pub(crate) fn setting(&self, setting: Setting) -> Option<String> {
        self.settings.get(setting.name()).map(unquoted)
    }

    /// The name and value of every fact that is known, in the file's order.
    pub(crate) fn facts(&self) -> Vec<(String, String)> {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return Vec::new() };
        let mut facts = Vec::new();
        for (name, value) in fields {
            let value = unquoted(&value);
            if !value.is_empty() {
                facts.push((name, value));
            }
        }
        facts
    }

    pub(crate) fn set_ending(&mut self, ending: Option<Ending>) {
        if let Some(ending) = ending {
            self.set(Setting::IndirectEnding, serde_json::json!(ending));
        }
    }

    pub(crate) fn ending(&self) -> Option<Ending> {
        Ending::deserialize(self.settings.get(Setting::IndirectEnding.name())?).ok()
    }

    pub(crate) fn is_hardened(&self) -> bool {
        self.setting(Setting::BpfJitHarden).as_deref() == Some(HARDENED_FOR_EVERYONE)
    }

    /// The Spectre v2 mode in a word or two, and hardening if it is on.
    pub(crate) fn mitigation(&self) -> String {
        let mode = self.spectre_v2.trim_start_matches("Mitigation: ").split([';', ',']).next().unwrap_or("");
        if mode.is_empty() {
            self.setting(Setting::ImportedFrom).unwrap_or("not recorded".to_owned())
        } else if self.is_hardened() {
            format!("{mode}, JIT hardened")
        } else {
            mode.to_owned()
        }
    }
}
