//! `tailcost inspect`

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::{ArgGroup, Args, ValueEnum};
use strum::VariantArray;

use super::console;
use super::exit::Exit;
use super::live::LiveArgs;
use crate::inspect::advice::{self, Code, Finding};
use crate::inspect::analysis::Analysis;
use crate::model::{Arch, Metric, Param};
use crate::object::elf;
use crate::output::inspect;
use crate::results::ResultFile;
use crate::results::file::to_json;
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::live;
use crate::target::setup::{self, SlotSetting};
use crate::util::text::some_names;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    /// Tables, the tree and the findings
    Text,
    /// The graph for Graphviz; direct hops are solid
    Dot,
}

/// `--deny CODE[:FUNCTION]`
#[derive(Clone, Debug)]
struct Denial {
    code: Code,
    function: Option<String>,
}

impl FromStr for Denial {
    type Err = Error;

    fn from_str(text: &str) -> Result<Denial> {
        let (code, function) =
            text.split_once(':').map_or((text, None), |(code, function)| (code, Some(function.to_owned())));
        let known = || Code::VARIANTS.iter().map(Code::to_string).collect::<Vec<_>>().join(", ");
        Ok(Denial {
            code: Code::from_str(code).map_err(|_| anyhow!("unknown code {code:?}; the codes are {}", known()))?,
            function,
        })
    }
}

impl Denial {
    /// Whoever forbids an indirect site wants it proven direct, so the other ways of not being so count too.
    fn covers(&self, finding: &Finding) -> bool {
        let not_direct = [Code::ForcedIndirect, Code::UnknownForm, Code::SlotOutOfRange].contains(&finding.code);
        (self.code == finding.code || (self.code == Code::IndirectSite && not_direct))
            && self.function.as_ref().is_none_or(|name| finding.concerns.contains(name))
    }

    /// Refuses a denial that could never fail.
    fn check(&self, analysis: &Analysis) -> Result<()> {
        let names = || analysis.object.functions.iter().map(|function| function.name.as_str());
        if let Some(name) = self.function.as_deref() {
            ensure!(
                names().any(|known| known == name),
                "--deny names {name:?}, and there is no such function (was it inlined?); there are {}",
                some_names(names())
            );
        }
        let arch = analysis.arch;
        ensure!(
            self.code != Code::IndirectSite || arch.has_direct_form(),
            "every site is indirect on {arch}, so --deny indirect-site says nothing; add --arch x86_64"
        );
        Ok(())
    }
}

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("target").required(true), after_help = "Examples:
  tailcost inspect pipeline.o
  tailcost inspect pipeline.o --deny indirect-site:dispatch
  sudo tailcost inspect --name cil_from_container --costs chain.json")]
pub struct InspectArgs {
    /// A compiled BPF object; nothing is loaded
    #[arg(group = "target")]
    pub file: Option<PathBuf>,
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
    fn analysis(&self) -> Result<Analysis> {
        let Some(selector) = self.live.selector() else {
            let (mut object, _) = elf::read(self.file.as_deref().context("name a file or a running program")?)?;
            setup::fill_slots(&mut object, &self.slot)?;
            return Ok(Analysis::of(object, self.arch.unwrap_or(Arch::host())));
        };
        let (analysis, all_read) = live::Chain::of(selector.open()?)?.analysis()?;
        if !all_read && Arch::host().has_direct_form() {
            console::warning(&format!("some forms could not be read: the JIT is off, or {HIDDEN_IMAGE}"));
        }
        Ok(analysis)
    }

    fn costs(&self, arch: Arch) -> Result<Option<ResultFile>> {
        let Some(path) = &self.costs else { return Ok(None) };
        let mut results = ResultFile::read(path)?;
        ensure!(results.len() == 1, "{} holds several results, and --costs takes one", path.display());
        let measured_on = &results[0].environment.arch;
        ensure!(
            measured_on.is_empty() || Arch::named(measured_on) == arch,
            "{} has costs from {measured_on}, which say nothing of {arch}; measure there",
            path.display()
        );
        let kinds: Vec<String> =
            results[0].figures(Metric::PerHop).filter_map(|figure| figure.params.get(Param::Kind)).collect();
        let missing: Vec<&str> = ["direct", "indirect", "global"]
            .into_iter()
            .filter(|kind| !kinds.iter().any(|known| known == kind))
            .collect();
        if !missing.is_empty() {
            console::warning(&format!(
                "{} has no cost for {}, so some findings have no price; measure with `tailcost chain --kind all`",
                path.display(),
                missing.join(", ")
            ));
        }
        Ok(results.pop())
    }

    pub fn run(&self) -> Result<Exit> {
        let analysis = self.analysis()?;
        self.deny.iter().try_for_each(|denial| denial.check(&analysis))?;
        let description = analysis.describe(advice::findings(&analysis, self.costs(analysis.arch)?.as_ref()));
        console::print(&match self.format {
            _ if self.json => to_json(&description),
            Format::Text => inspect::text(&description, self.all),
            Format::Dot => inspect::dot(&description),
        })?;
        let denied: Vec<&Finding> = description
            .findings
            .iter()
            .filter(|finding| self.deny.iter().any(|denial| denial.covers(finding)))
            .collect();
        denied.iter().for_each(|finding| {
            console::error(&anyhow!("denied {}: {}{}", finding.code, inspect::place(finding), finding.message))
        });
        Ok(if denied.is_empty() { Exit::Done } else { Exit::Regression })
    }
}
