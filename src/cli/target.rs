//! Flags that name users' programs.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use clap::Args;

use crate::model::{ProgramId, Slot};
use crate::object::Object;
use crate::target::live::Selector;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "A running program, in place of a file")]
pub struct LiveArgs {
    /// Its id
    #[arg(long, value_name = "N", group = "target")]
    id: Option<ProgramId>,
    /// Where it is pinned
    #[arg(long, value_name = "PATH", group = "target")]
    pinned: Option<PathBuf>,
    /// Its name
    #[arg(long, value_name = "NAME", group = "target")]
    name: Option<String>,
}

impl LiveArgs {
    pub fn selector(&self) -> Option<Selector> {
        self.id
            .map(Selector::Id)
            .or(self.pinned.clone().map(Selector::Pinned))
            .or(self.name.clone().map(Selector::Name))
    }
}

/// `--slot MAP:INDEX=PROGRAM`
#[derive(Clone, Debug)]
pub struct SlotArg {
    map: String,
    slot: Slot,
    program: String,
}

impl FromStr for SlotArg {
    type Err = Error;

    fn from_str(text: &str) -> Result<SlotArg> {
        let parse = || {
            let (place, program) = text.split_once('=')?;
            let (map, index) = place.rsplit_once(':')?;
            Some(SlotArg {
                map: map.to_owned(),
                slot: Slot(crate::util::text::integer(index)?.try_into().ok()?),
                program: program.to_owned(),
            })
        };
        parse().context("expected MAP:INDEX=PROGRAM, such as jumps:3=parse_ipv4")
    }
}

pub fn fill_slots(object: &mut Object, slots: &[SlotArg]) -> Result<()> {
    slots.iter().try_for_each(|SlotArg { map, slot, program }| {
        object.fill(map, *slot, program).with_context(|| format!("--slot {map}:{slot}={program}"))
    })
}
