//! `tailcost inspect`

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::{ArgGroup, Args, ValueEnum};

use super::console;
use super::exit::Exit;
use super::live::LiveArgs;
use super::object::request_for;
use super::setup_file::SetupFileArgs;
use crate::inspect::advice;
use crate::inspect::analysis::Analysis;
use crate::inspect::costs::Costs;
use crate::inspect::denial::Denial;
use crate::inspect::description::Description;
use crate::model::{Arch, Kind};
use crate::output::inspect;
use crate::results::ResultFile;
use crate::results::file::to_json;
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::live::{self, Selector};
use crate::target::settings::apply;
use crate::target::settings::request::{Request, SlotSetting};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    /// Tables, the tree and the findings
    Text,
    /// The graph for Graphviz; direct hops are solid
    Dot,
}

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("target").conflicts_with_all(["objects", "setup"]), after_help = "Examples:
  tailcost inspect pipeline.o
  tailcost inspect pipeline.o --deny indirect-site:dispatch
  sudo tailcost inspect --name cil_from_container --costs chain.json")]
pub struct InspectArgs {
    /// Compiled BPF objects, which make one chain; nothing is loaded
    #[arg(value_name = "FILE", required_unless_present_any = ["setup", "target"])]
    objects: Vec<PathBuf>,
    #[command(flatten)]
    setup: SetupFileArgs,
    /// Say what the loader puts in a slot
    #[arg(long, value_name = "MAP:INDEX=PROGRAM", conflicts_with_all = ["id", "pinned", "name"])]
    slot: Vec<SlotSetting>,
    /// Predict for this architecture, such as x86_64 or arm64 [default: this machine's]
    #[arg(long, value_name = "ARCH", hide_possible_values = true, conflicts_with_all = ["id", "pinned", "name"])]
    arch: Option<Arch>,
    /// A result of `tailcost chain --kind all`, to price the findings with
    #[arg(long, value_name = "RESULT")]
    pub costs: Option<PathBuf>,
    /// Exit 1 on this finding, anywhere or in one function; docs/advice.md lists the codes
    #[arg(long, value_name = "CODE[:FUNCTION]", value_delimiter = ',')]
    deny: Vec<Denial>,
    /// Show every program, site and finding, however many
    #[arg(long)]
    all: bool,
    /// How to print it
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    /// Print the whole description as JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    live: LiveArgs,
}

impl InspectArgs {
    pub fn run(&self) -> Result<Exit> {
        let analysis = match self.live.selector() {
            Some(selector) => analyse_running(&selector)?,
            None => self.analyse_file()?,
        };
        for denial in &self.deny {
            denial.check(&analysis)?;
        }
        let costs = self.read_costs(analysis.arch)?;
        let description = Description::new(&analysis, advice::findings(&analysis, &costs));
        console::print(&self.render(&description))?;

        let mut exit = Exit::Done;
        for finding in &description.findings {
            if self.deny.iter().any(|denial| denial.covers(finding)) {
                console::error(&anyhow!("denied {}: {}", finding.code, inspect::placed_message(finding)));
                exit = Exit::Regression;
            }
        }
        Ok(exit)
    }

    fn analyse_file(&self) -> Result<Analysis> {
        let plan = self.setup.plan(Request { slots: self.slot.clone(), ..request_for(&self.objects) })?;
        let scenario = match &self.setup.scenario[..] {
            [] => &Request::default(),
            [_] => &plan.scenarios[0],
            _ => bail!("inspect shows one chain; give one --scenario"),
        };
        let object = apply::object_of(&plan.request(scenario))?;
        apply::map_disagreements(&object).iter().for_each(|warning| console::warning(&warning.message));
        Ok(Analysis::of(object, self.arch.unwrap_or(Arch::host())))
    }

    fn read_costs(&self, arch: Arch) -> Result<Costs> {
        let Some(path) = &self.costs else { return Ok(Costs::default()) };
        let costs = Costs::new(&ResultFile::read(path)?, path, arch)?;
        let missing: Vec<&str> = costs.missing_kinds().into_iter().map(Kind::as_str).collect();
        if !missing.is_empty() {
            console::warning(&format!(
                "{} has no cost for {}, so some findings have no price; measure with `tailcost chain --kind all`",
                path.display(),
                missing.join(", ")
            ));
        }
        Ok(costs)
    }

    fn render(&self, description: &Description) -> String {
        if self.json {
            return to_json(description);
        }
        match self.format {
            Format::Text => inspect::text(description, self.all),
            Format::Dot => inspect::dot(description),
        }
    }
}

fn analyse_running(selector: &Selector) -> Result<Analysis> {
    let running = live::analyse(&live::Chain::of(selector.open()?)?)?;
    if !running.all_forms_read && Arch::host().has_direct_form() {
        console::warning(&format!("some forms could not be read: the JIT is off, or {HIDDEN_IMAGE}"));
    }
    Ok(running.analysis)
}
