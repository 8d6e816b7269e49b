//! A user's tracing chain, with the hook that it is for.

use anyhow::{Result, bail, ensure};

use super::attach_point::AttachPoint;
use super::effects::Effects;
use super::safety;
use super::settings::apply;
use super::settings::request::Request;
use super::settings::running::RunningState;
use super::setup::Setup;
use crate::model::{MapState, Param};
use crate::results::Params;

pub struct Agent {
    pub setup: Setup,
    pub point: AttachPoint,
    pub effects: Effects,
}

impl Agent {
    /// Reads the objects, and checks the settings against them. Nothing is loaded yet.
    pub fn read(request: &Request, running: Option<&RunningState>) -> Result<Agent> {
        let mut setup = apply::setup_of(request, running)?;
        let (entry, prog_type) = (setup.object().function(setup.entry), setup.prog_type);
        let name = &entry.name;
        if !prog_type.is_attached() {
            let remedy = match prog_type.takes_packets() {
                true => {
                    "`tailcost profile` with no command times it on packets, and `tailcost net --object` under traffic"
                        .to_owned()
                }
                false => format!("load it with its own loader, then use live mode: tailcost profile --name {name}"),
            };
            bail!("{name} is a {prog_type} program, which a process's events do not run; {remedy}");
        }
        let for_test_runs = [
            (request.packet.is_some(), "a packet"),
            (request.context.iter().any(|setting| !setting.place.is_in_file()), "--ctx"),
            (request.expected_return.is_some(), "an expected return value"),
            (request.state == Some(MapState::Fresh), "the fresh state"),
        ];
        for (is_given, setting) in for_test_runs {
            ensure!(!is_given, "{setting} is for test runs, and here {name} runs on real events; leave it out");
        }
        let point = match &request.attach_to {
            Some(hook) => hook.read(|hook| AttachPoint::of(prog_type, &entry.section, Some(hook))),
            None => AttachPoint::of(prog_type, &entry.section, None)
                .map_err(|error| error.context(format!("the section of {name} is {:?}", entry.section))),
        }?;
        safety::check_is_harmless(&setup, Some(&point))?;
        if let AttachPoint::ByBtf { attach_type, name, .. } = &point {
            setup.kernel_target = Some((*attach_type, name.clone()));
        }
        Ok(Agent { effects: Effects::of(&setup), setup, point })
    }

    pub fn params(&self) -> Params {
        self.setup.params([]).with(Param::Attach, self.point.to_string())
    }
}
