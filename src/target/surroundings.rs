//! The network namespace that a user's chain runs in.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::user_chain::UserChain;
use crate::kernel::netns::{Entered, NetNamespace};
use crate::kernel::privilege;
use crate::model::{InterfaceIndex, WarningCode};
use crate::results::ResultFile;
use crate::util::text::some_names;

/// A chain that takes its indexes from packets could ask for any number of interfaces.
const MOST_INTERFACES: usize = 256;

struct Isolation {
    namespace: NetNamespace,
    /// The helper or kfunc that calls for it.
    cause: String,
    /// The indexes that were asked for, and whether each now has an interface.
    interfaces: RefCell<BTreeMap<InterfaceIndex, bool>>,
}

/// While it lives, the thread that made it is where the chains are to run.
pub struct Surroundings {
    isolation: Option<Isolation>,
    _entered: Option<Entered>,
}

impl Surroundings {
    /// Enters a new namespace if any of the chains could send or write outside its maps, or else the `chosen` one.
    pub fn enter(chains: &[&UserChain], chosen: Option<&Path>) -> Result<Surroundings> {
        let cause = chains.iter().find_map(|chain| chain.effects.writes_outside.clone());
        match (cause, chosen) {
            (None, None) => Ok(Surroundings { isolation: None, _entered: None }),
            (None, Some(path)) => {
                let entered = NetNamespace::open(path).and_then(|namespace| namespace.enter()).with_context(|| {
                    format!("cannot enter {}; --netns takes a file such as /run/netns/NAME, and root", path.display())
                })?;
                Ok(Surroundings { isolation: None, _entered: Some(entered) })
            }
            (Some(cause), Some(_)) => bail!(
                "the chain calls {cause}, which would send from that namespace or change it; leave --netns out, and \
                 it runs in a namespace of its own"
            ),
            (Some(cause), None) => Surroundings::isolate(chains, cause),
        }
    }

    fn isolate(chains: &[&UserChain], cause: String) -> Result<Surroundings> {
        let work = format!("a network namespace for a chain that calls {cause}");
        let explain = |error: std::io::Error| match error.kind() {
            ErrorKind::PermissionDenied => privilege::lacking(&work, "CAP_SYS_ADMIN"),
            _ => anyhow!("cannot make {work} ({error}); the kernel needs CONFIG_NET_NS"),
        };
        let namespace = NetNamespace::new().map_err(explain)?;
        let entered = namespace.enter().map_err(explain)?;
        let isolation = Isolation { namespace, cause, interfaces: RefCell::default() };
        let surroundings = Surroundings { isolation: Some(isolation), _entered: Some(entered) };
        for chain in chains {
            surroundings.provide(chain.context_interface());
        }
        Ok(surroundings)
    }

    /// Gives each of these indexes an interface, in a namespace of our own. It says whether any is new.
    pub fn provide(&self, indexes: impl IntoIterator<Item = InterfaceIndex>) -> bool {
        let Some(Isolation { namespace, interfaces, .. }) = &self.isolation else { return false };
        let mut interfaces = interfaces.borrow_mut();
        let count_before = interfaces.len();
        // No interface can have another index, so sending there fails in production too.
        for index in indexes.into_iter().filter(|index| i32::try_from(index.0).is_ok_and(|index| index > 0)) {
            if interfaces.len() < MOST_INTERFACES {
                interfaces.entry(index).or_insert_with(|| namespace.provide_interface(index).is_ok());
            }
        }
        interfaces.len() > count_before
    }

    fn interfaces(&self, are_there: bool) -> Vec<InterfaceIndex> {
        let Some(isolation) = &self.isolation else { return Vec::new() };
        isolation
            .interfaces
            .borrow()
            .iter()
            .filter(|(_, is_there)| **is_there == are_there)
            .map(|(at, _)| *at)
            .collect()
    }

    /// Gives another namespace of our own the same interfaces.
    pub fn furnish(&self, namespace: &NetNamespace) -> Result<()> {
        let provide =
            |index| namespace.provide_interface(index).with_context(|| format!("cannot make interface {index}"));
        self.interfaces(true).into_iter().try_for_each(provide)
    }

    pub fn record(&self, result: &mut ResultFile) {
        let Some(Isolation { cause, interfaces, .. }) = &self.isolation else { return };
        let list = |indexes: Vec<InterfaceIndex>| {
            let names: Vec<String> = indexes.iter().map(InterfaceIndex::to_string).collect();
            (!names.is_empty()).then(|| some_names(names.iter().map(String::as_str)))
        };
        let mut message =
            format!("the chain calls {cause}, so it ran in a network namespace of its own, with no routes or sockets");
        if let Some(indexes) = list(self.interfaces(true)) {
            message += &format!("; a dummy stood for interface {indexes}, so no driver's work is in the figures");
        }
        if let Some(indexes) = list(self.interfaces(false)) {
            message += &format!("; sending to interface {indexes} failed, since the kernel has no dummy driver");
        }
        if interfaces.borrow().len() == MOST_INTERFACES {
            message += &format!("; sending failed beyond the first {MOST_INTERFACES} interfaces");
        }
        result.warn(WarningCode::OwnNamespace, message);
    }
}
